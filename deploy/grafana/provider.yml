apiVersion: 1
providers:
  - name: thor
    options: { path: /etc/grafana/dashboards }
