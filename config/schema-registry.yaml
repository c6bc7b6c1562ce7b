# yaml-language-server: $schema=schema.json
# Avro, Protobuf or JSON Schema, even mixed in one topic. Needs: pip install '.[registry]'
name: sensors
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP_SERVERS:-localhost:9092}
input:
  topics: [readings]
  format: registry
  schema_registry:
    url: ${SCHEMA_REGISTRY_URL:-http://localhost:8081}
    # basic.auth.user.info: ${file:/run/secrets/registry}
output:
  topic: readings.scored
pipelines:
  - name: sensors
    features:
      temperature: temperature
      vibration: {missing: 0} # added by a later version of the schema
