# Adds Prometheus with the alert rules, and Grafana with the dashboard:
#
#   docker compose -f docker-compose.yml -f deploy/compose.monitoring.yml up --build --wait
#
# The dashboard is then at http://127.0.0.1:3000, and the alerts at http://127.0.0.1:9090/alerts.
# See docs/monitoring.md.

x-monitor: &monitor
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

services:
  prometheus:
    <<: *monitor
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=15d
      - --storage.tsdb.retention.size=2GB
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes:
      - ./deploy/monitoring/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  # It has no account and no password: whoever reaches the port may look, and nobody may change anything.
  grafana:
    <<: *monitor
    image: ${GRAFANA_IMAGE:-grafana/grafana:12.3.1}
    environment:
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/skidway.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    depends_on: [prometheus]
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    volumes:
      - ./deploy/monitoring/grafana/datasource.yml:/etc/grafana/provisioning/datasources/skidway.yml:ro
      - ./deploy/monitoring/grafana/provider.yml:/etc/grafana/provisioning/dashboards/skidway.yml:ro
      - ./deploy/monitoring/grafana/dashboard.json:/etc/grafana/dashboards/skidway.json:ro

volumes:
  prometheus:
