# Each host reports the pipelines that it runs, so scrape every host, and not a load balancer.

rule_files: [alerts.yaml] # a copy of configs/alerts.yaml

scrape_configs:
  - job_name: wasmark
    scrape_interval: 15s
    authorization:
      credentials_file: wasmark-token # holds a read token
    static_configs:
      - targets: ["host1:8470", "host2:8470", "host3:8470"]
