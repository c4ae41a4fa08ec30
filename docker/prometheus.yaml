global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: lymphlens
    static_configs:
      - targets: ["lymphlens:9464"]
