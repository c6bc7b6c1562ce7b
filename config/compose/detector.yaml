# What the workers of docker-compose.yml run.
name: host-metrics
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP_SERVERS:-127.0.0.1:9092}
input:
  topics: [metrics]
output:
  topic: metrics.scored
state:
  history: 1h
pipelines:
  - name: hosts
    features: [cpu, memory, requests, latency_ms]
    timestamp: timestamp
