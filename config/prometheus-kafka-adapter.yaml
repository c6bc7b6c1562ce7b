# yaml-language-server: $schema=schema.json
# prometheus-kafka-adapter: one sample to a message, no Kafka key, and the value as a string.
#   {"timestamp":"2027-01-01T00:00:00Z","value":"0.82","name":"node_load1","labels":{"instance":"web-01:9100",...}}
name: prometheus
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP_SERVERS:-localhost:9092}
input:
  topics: [metrics]
output:
  topic: metrics.scored
pipelines:
  - name: gauges
    unless: {name: ["*_total", "*_sum", "*_count", "*_bucket"]}
    key: labels # the whole label map: one model for each series
    timestamp: timestamp
    features:
      value: {missing: skip} # Prometheus marks a stale series with "NaN". "+Inf" becomes a dead letter.
    streams: {idle_ttl: 1d} # series come and go with their pods

  - name: counters
    where: {name: "*_total"}
    key: labels
    timestamp: timestamp
    features:
      per_second: {path: value, as: rate, missing: skip}
    streams: {idle_ttl: 1d}
