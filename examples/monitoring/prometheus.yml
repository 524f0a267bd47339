# prometheus --config.file=examples/monitoring/prometheus.yml
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: serai
    # Every api worker gives the same figures, so name one, or the load balancer in front of them.
    static_configs: [{ targets: ["127.0.0.1:4646"] }]
    # If the API has tokens:
    # authorization: { credentials_file: /etc/prometheus/serai-token }
