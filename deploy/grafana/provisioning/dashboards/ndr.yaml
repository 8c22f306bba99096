apiVersion: 1
providers:
  - name: ndr
    type: file
    options:
      path: /var/lib/grafana/dashboards
