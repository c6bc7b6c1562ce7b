# yaml-language-server: $schema=schema.json
# Flat JSON, keyed by host, such as {"cpu": 41.2, "memory": 63.0}. Each Kafka key gets its own model.
name: host-metrics
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP_SERVERS:-localhost:9092}
input:
  topics: [metrics]
output:
  topic: metrics.scored
pipelines:
  - name: hosts
    features: [cpu, memory]
