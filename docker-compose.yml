# The server on Postgres. `--profile monitoring` adds Prometheus and Grafana. docs/operations.md has the steps.
name: tracedock

services:
  tracedock:
    image: tracedock
    build:
      context: .
      dockerfile: deploy/Dockerfile
    restart: unless-stopped
    environment:
      TRACEDOCK_DATABASE: postgres://tracedock@postgres:5432/tracedock
      # Apart from the URL, so that it needs no escaping.
      PGPASSWORD: ${POSTGRES_PASSWORD:?put it in .env; openssl rand -hex 24 makes one}
      TRACEDOCK_ADMIN_TOKEN: ${TRACEDOCK_ADMIN_TOKEN:?put it in .env; openssl rand -hex 24 makes one}
      TRACEDOCK_SQL_LISTEN: 0.0.0.0:8471
    ports:
      - ${TRACEDOCK_PUBLISH:-127.0.0.1:8470}:8470
      - ${TRACEDOCK_SQL_PUBLISH:-127.0.0.1:8471}:8471
    volumes:
      # Uploads wait here, and can be larger than memory.
      - scratch:/tmp
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 15s
    depends_on:
      postgres:
        condition: service_healthy
    healthcheck:
      test: [CMD, tracedock, health]
      interval: 10s
      timeout: 5s
      start_period: 30s

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: tracedock
      POSTGRES_DB: tracedock
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put it in .env; openssl rand -hex 24 makes one}
    volumes:
      - postgres:/var/lib/postgresql/data
    shm_size: 256mb
    healthcheck:
      # Over TCP, since the server that runs during the first set-up answers on the Unix socket only.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=tracedock]
      interval: 5s
      timeout: 5s
      start_period: 60s

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    restart: unless-stopped
    secrets: [tracedock_token]
    volumes:
      - ./deploy/prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]
      interval: 10s
      timeout: 5s
      start_period: 30s

  grafana:
    image: grafana/grafana:12.1.0
    profiles: [monitoring]
    restart: unless-stopped
    # Compose would insist on a required variable even with this profile off, and Grafana would fall back on "admin".
    entrypoint:
      - sh
      - -c
      - ': "$${GF_SECURITY_ADMIN_PASSWORD:?put GRAFANA_PASSWORD in .env}" && exec /run.sh'
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:-}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      TRACEDOCK_TOKEN: ${TRACEDOCK_READ_TOKEN:-}
    ports:
      - ${GRAFANA_PUBLISH:-127.0.0.1:3000}:3000
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    depends_on:
      tracedock:
        condition: service_healthy
      prometheus:
        condition: service_healthy
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      timeout: 5s
      start_period: 60s

secrets:
  tracedock_token:
    environment: TRACEDOCK_READ_TOKEN

volumes:
  scratch:
  postgres:
  prometheus:
  grafana:
