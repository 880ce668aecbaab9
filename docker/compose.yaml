# The whole centre on one machine, with Prometheus and Grafana:
#   docker/prepare.sh && docker compose -f docker/compose.yaml up -d --build
name: vocfleet

x-restricted: &restricted
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}

x-tls: &tls
  {type: bind, source: ./secrets/tls, target: /etc/vocfleet/tls, read_only: true}

x-settings: &settings
  VOCFLEET_DATABASE_URL: &database postgres://vocfleet:${POSTGRES_PASSWORD:?run docker/prepare.sh}@postgresql/vocfleet?sslmode=verify-full&sslrootcert=/etc/vocfleet/tls/ca.crt
  VOCFLEET_REDIS_URL: rediss://:${REDIS_PASSWORD:?run docker/prepare.sh}@redis:6379
  VOCFLEET_LISTEN: 0.0.0.0:7400
  VOCFLEET_PROBES_LISTEN: 0.0.0.0:9400
  VOCFLEET_TLS_CERT: /etc/vocfleet/tls/tls.crt
  VOCFLEET_TLS_KEY: /etc/vocfleet/tls/tls.key
  VOCFLEET_CA: /etc/vocfleet/tls/ca.crt
  SSL_CERT_DIR: /etc/ssl/certs:/etc/vocfleet/tls
  VOCFLEET_CALIBRATION_URL: https://calibration:7400
  VOCFLEET_FILTER_LIFECYCLE_URL: https://filter-lifecycle:7400
  VOCFLEET_SURROGATE_PREDICTOR_URL: https://surrogate-predictor:7400
  VOCFLEET_OPTIMIZER_URL: https://optimizer:7400
  VOCFLEET_HISTORIAN_URL: https://historian:7400

x-service: &service
  <<: *restricted
  build: {context: .., dockerfile: docker/Dockerfile, target: vocfleet}
  environment: *settings
  env_file: [{path: vocfleet.env, required: false}]
  volumes: [*tls]
  stop_grace_period: 30s
  depends_on:
    postgresql: {condition: service_healthy}
    redis: {condition: service_started}

services:
  hub:
    <<: *service
    command: [serve, hub]
    environment:
      <<: *settings
      VOCFLEET_ADMIN_TOKEN: ${ADMIN_TOKEN:?run docker/prepare.sh}
    ports: ["${HUB_ADDRESS:-127.0.0.1:7400}:7400"]
  calibration:
    <<: *service
    command: [serve, calibration]
  filter-lifecycle:
    <<: *service
    command: [serve, filter-lifecycle]
  surrogate-predictor:
    <<: *service
    build: {context: .., dockerfile: docker/Dockerfile, target: surrogate-predictor}
    command: [serve, surrogate-predictor]
  optimizer:
    <<: *service
    command: [serve, optimizer]
  historian:
    <<: *service
    command: [serve, historian]

  postgresql:
    <<: *restricted
    image: &postgres postgres:17-bookworm
    user: "999:999"
    entrypoint: [sh, /postgres.sh, -c, max_connections=200]
    environment:
      PGDATA: /var/lib/postgresql/data/postgresql
      PGHOST: /tmp
      VOCFLEET_PASSWORD: ${POSTGRES_PASSWORD}
      GRAFANA_PASSWORD: ${GRAFANA_DATABASE_PASSWORD:?run docker/prepare.sh}
    volumes:
      - *tls
      - ../helm/vocfleet/files/postgres.sh:/postgres.sh:ro
      - postgresql:/var/lib/postgresql/data
    shm_size: 256m
    stop_grace_period: 60s
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, vocfleet]
      interval: 5s
      start_period: 5m

  redis:
    <<: *restricted
    image: redis:7.2-bookworm
    user: "999:999"
    entrypoint: [sh, /redis.sh]
    environment:
      REDIS_PASSWORD: ${REDIS_PASSWORD}
    volumes:
      - *tls
      - ../helm/vocfleet/files/redis.sh:/redis.sh:ro

  grafana-grants:
    <<: *restricted
    image: *postgres
    user: "999:999"
    # It fails until a service has made the tables.
    restart: on-failure
    entrypoint: [psql, -X1, -v, ON_ERROR_STOP=1, -f, /grafana-grants.sql, *database]
    volumes:
      - *tls
      - ../helm/vocfleet/files/grafana-grants.sql:/grafana-grants.sql:ro
    depends_on: [hub]

  prometheus:
    <<: *restricted
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../helm/vocfleet/files/alerts.yaml:/etc/vocfleet/alerts.yaml:ro
      - prometheus:/prometheus

  grafana:
    <<: *restricted
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_ADMIN_PASSWORD:?run docker/prepare.sh}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/vocfleet/dashboards/fleet.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      DATABASE_PASSWORD: ${GRAFANA_DATABASE_PASSWORD}
    volumes:
      - ./secrets/tls/ca.crt:/etc/vocfleet/ca.crt:ro
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/vocfleet.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/vocfleet.yaml:ro
      - ../helm/vocfleet/files/dashboards:/etc/vocfleet/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]

volumes:
  postgresql:
  prometheus:
  grafana:
