global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: tracedock
    authorization:
      # A token with the read scope.
      credentials_file: /run/secrets/tracedock_token
    static_configs:
      # Name every server, not their load balancer: each counts only its own work.
      - targets: ["tracedock:8470"]
