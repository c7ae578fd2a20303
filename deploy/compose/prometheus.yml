# For a Prometheus that is not on the coordinator's loopback, and so needs a token.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: vlactl
    authorization:
      credentials_file: /run/secrets/viewer.token
    static_configs:
      - targets: ["coordinator:7451"]
