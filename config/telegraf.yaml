# yaml-language-server: $schema=schema.json
# Telegraf's Kafka output with data_format = "json". Several measurements share the topic:
#   {"name":"cpu","tags":{"cpu":"cpu-total","host":"web-01"},"fields":{"usage_user":21.5,...},"timestamp":1798761600}
name: telegraf
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP_SERVERS:-localhost:9092}
input:
  topics: [telegraf]
output:
  topic: telegraf.scored
pipelines:
  - name: cpu
    where: {name: cpu, tags.cpu: cpu-total} # not the rows of single cores
    key: tags.host
    # With routing_tag = "host" in Telegraf, `partitioned_by_key: true` saves the repartition.
    timestamp: timestamp # seconds here; the number's size tells
    features:
      user: fields.usage_user
      system: fields.usage_system

  - name: memory
    where: {name: mem}
    key: tags.host
    timestamp: timestamp
    features:
      used: {path: fields.used_percent, direction: up, max: 95} # past 95, an anomaly even during warm-up

  - name: network
    where: {name: net}
    unless: {tags.interface: [all, lo, "veth*"]}
    key: [tags.host, tags.interface]
    timestamp: timestamp
    features:
      # Counters. A stream's first reading, and the one after a reset, are counted skips.
      received: {path: fields.bytes_recv, as: rate}
      errors: {path: fields.err_in, as: rate, direction: up}
