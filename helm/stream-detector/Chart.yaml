apiVersion: v2
name: stream-detector
description: Per-key anomaly detection on Kafka, with the models inside the transaction
type: application
version: 0.1.0
appVersion: "0.1.0"
keywords: [kafka, anomaly-detection, streaming]
