# The host names are the services in deploy/compose/compose.yaml.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: thor
    # A service name resolves to one address per replica.
    dns_sd_configs:
      - { names: [router, host, worker, api], type: A, port: 7400 }
  - job_name: kafka
    static_configs:
      - targets: ["kafka-exporter:9308"]
