# Scrapes a local `countersign serve`:
#
#     prometheus --config.file deploy/prometheus/prometheus.yml
#
# For pools, list the --http address of every copy. Scrape each copy itself and not
# through a load balancer, since a counter holds only what its own process did.

global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # The alerts know the job by this name.
  - job_name: countersign
    static_configs:
      - targets: ["127.0.0.1:8080"]
