# yaml-language-server: $schema=schema.json
# Kafka Connect's JsonConverter with schemas.enable=true: {"schema": {...}, "payload": {...}}.
# The envelope is just the first step of each path.
name: connect-payments
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP_SERVERS:-localhost:9092}
input:
  topics: [payments]
output:
  topic: payments.scored
pipelines:
  - name: merchants
    key: payload.merchant_id
    timestamp: payload.created_at
    include: [payload.id]
    features:
      amount: {path: payload.amount, decimal_scale: 2} # the schema's parameters.scale
