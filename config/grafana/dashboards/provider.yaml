apiVersion: 1
providers:
  - name: stream-detector
    type: file
    options: {path: /etc/dashboards}
