# ClickHouse, the collector and Grafana. Run ./make-secrets once, then: docker compose up --detach
name: tracegrade

services:
  clickhouse:
    image: clickhouse/clickhouse-server:26.8
    restart: unless-stopped
    environment:
      CLICKHOUSE_DB: tracegrade
      CLICKHOUSE_USER: tracegrade
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?run ./make-secrets first}
      CLICKHOUSE_GRAFANA_PASSWORD: ${CLICKHOUSE_GRAFANA_PASSWORD:?run ./make-secrets first}
    volumes:
      - clickhouse:/var/lib/clickhouse
      - ./clickhouse/grafana-user.xml:/etc/clickhouse-server/users.d/grafana-user.xml:ro
    ulimits:
      nofile: 262144
    healthcheck:
      # By name: while it sets itself up, a temporary server answers on loopback only.
      test: [CMD, wget, --quiet, --spider, "http://clickhouse:8123/ping"]
      interval: 5s
      retries: 24

  collector:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    restart: unless-stopped
    stop_grace_period: 40s
    depends_on:
      clickhouse:
        condition: service_healthy
    environment:
      TRACEGRADE_CLICKHOUSE: http://tracegrade:${CLICKHOUSE_PASSWORD}@clickhouse:8123/tracegrade
      TRACEGRADE_INGEST_TOKEN: ${TRACEGRADE_INGEST_TOKEN:?run ./make-secrets first}
      TRACEGRADE_READ_TOKEN: ${TRACEGRADE_READ_TOKEN:?run ./make-secrets first}
      # For alerts and for a judge. Each is passed on only if it is set, in the shell or in .env.
      TRACEGRADE_WEBHOOK_URL:
      OPENAI_API_KEY:
      ANTHROPIC_API_KEY:
    volumes:
      - ./tracegrade.toml:/home/tracegrade/tracegrade.toml:ro
    ports:
      - 127.0.0.1:4317:4317
      - 127.0.0.1:4318:4318

  grafana:
    image: grafana/grafana:12.3.0
    restart: unless-stopped
    depends_on:
      collector:
        condition: service_healthy
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_ADMIN_PASSWORD:?run ./make-secrets first}
      GF_PLUGINS_PREINSTALL_SYNC: grafana-clickhouse-datasource@4.20.0
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/tracegrade-overview.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      TRACEGRADE_SQL_HOST: clickhouse
      TRACEGRADE_SQL_PORT: "8123"
      TRACEGRADE_SQL_PATH: ""
      TRACEGRADE_SQL_PASSWORD: ${CLICKHOUSE_GRAFANA_PASSWORD}
    volumes:
      - grafana:/var/lib/grafana
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    ports:
      - 127.0.0.1:3000:3000

volumes:
  clickhouse:
  grafana:
