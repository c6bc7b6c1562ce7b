# yaml-language-server: $schema=schema.json
# Debezium change events from a payments table, without the schema envelope.
name: payments
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP_SERVERS:-localhost:9092}
input:
  topics: [pay.public.payments]
output:
  topic: payments.scored
pipelines:
  - name: merchants
    where: {op: c} # each payment once: not its snapshot read, updates or delete
    key: after.merchant_id # the Kafka key is the row's id
    timestamp: {path: after.created_at, unit: us}
    include: [after.id]
    features:
      amount: {path: after.amount, decimal_scale: 2} # NUMERIC(12, 2), in base64: "MpY=" is 129.50
      fx_rate: {path: after.fx_rate, decimal_scale: 0} # {"scale": 4, "value": "Kkk="} brings its own scale
