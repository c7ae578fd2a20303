# Run it on the coordinator's machine, since /metrics is on loopback:
#
#   prometheus --config.file=deploy/prometheus/prometheus.yml --web.listen-address=127.0.0.1:9090
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: vlactl
    static_configs:
      # As `vlactl up` prints it.
      - targets: ["127.0.0.1:7451"]
