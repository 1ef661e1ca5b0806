apiVersion: 1
providers:
  - name: skidway
    type: file
    options:
      path: /etc/grafana/dashboards
