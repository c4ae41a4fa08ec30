apiVersion: 1
providers:
  - name: LymphLens
    type: file
    options:
      path: /etc/grafana/dashboards
