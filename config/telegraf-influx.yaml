# yaml-language-server: $schema=schema.json
# Line protocol, Telegraf's default. The paths are those of its JSON: name, tags.*, fields.* and timestamp.
#   pump,device=p-7,site=north\ hall rpm=1480i,running=true,mode="auto, eco" 1798761600000000000
name: telegraf-influx
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP_SERVERS:-localhost:9092}
input:
  topics: [telegraf]
  format: influx
output:
  topic: telegraf.scored
pipelines:
  - name: cpu
    where: {name: cpu, tags.cpu: cpu-total}
    key: tags.host
    timestamp: timestamp
    features:
      user: fields.usage_user
      system: fields.usage_system

  - name: pumps
    where: {name: pump}
    key: [tags.site, tags.device]
    timestamp: timestamp
    include: [fields.mode] # copied into each record, for whoever reads the alert
    features:
      rpm: fields.rpm
      running: fields.running # a boolean is 0 or 1
