# Scrapes the nodes of docker-compose.yml. See docs/monitoring.md.

global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # The rules and the dashboard need this job's name, and tell clusters apart by the label below.
  - job_name: skidway
    # With TLS and logins, take the marks off these three lines, and put the two files beside this one.
    # scheme: https
    # tls_config: {ca_file: ca.crt}
    # basic_auth: {username: prometheus, password_file: prometheus.password}
    static_configs:
      - labels: {cluster: skidway}
        targets:
          - controller-1:7402
          - controller-2:7402
          - controller-3:7402
          - broker-1:7402
          - broker-2:7402
          - broker-3:7402
