global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: stream-detector
    static_configs:
      - targets: ["worker-1:9464", "worker-2:9464"]
