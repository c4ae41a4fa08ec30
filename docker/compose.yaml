# docs/install.md has the steps. Secrets go in `.env` beside this file.
name: lymphlens

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  logging:
    driver: local

x-appliance: &appliance
  <<: *confined
  tmpfs: ["/tmp:size=256m,mode=1777"]
  stop_grace_period: 30s
  env_file:
    - path: .env
      required: false
  environment:
    LYMPHLENS_CONFIG: /etc/lymphlens/lymphlens.toml
  volumes:
    - data:/data
    - ${INBOX:-inbox}:/data/inbox:ro
    - ./site:/etc/lymphlens:ro
  depends_on:
    postgres:
      condition: service_healthy
      required: false

services:
  lymphlens:
    <<: *appliance
    image: lymphlens:cpu
    build: { context: .., dockerfile: docker/Dockerfile, target: cpu }
    hostname: lymphlens
    ports: ["8501:8501", "11112:11112"]

  gpu-worker:
    <<: *appliance
    profiles: [gpu]
    image: lymphlens:cuda
    build: { context: .., dockerfile: docker/Dockerfile, target: cuda }
    command: [worker]
    healthcheck:
      disable: true # It has no port, and exits when any part of it fails.
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

  postgres:
    <<: *confined
    profiles: [postgres, gpu]
    image: postgres:15-bookworm
    user: postgres
    tmpfs: [/tmp, "/var/run/postgresql:mode=1777"]
    environment:
      POSTGRES_USER: lymphlens
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-} # It refuses to start without one.
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=lymphlens]
      interval: 5s

  prometheus:
    <<: *confined
    profiles: [monitoring]
    image: prom/prometheus:v2.42.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../helm/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus

  grafana:
    <<: *confined
    profiles: [monitoring]
    image: grafana/grafana-oss:11.6.0
    ports: ["127.0.0.1:3000:3000"]
    tmpfs: [/tmp]
    entrypoint: [sh, -c, ': "$${GF_SECURITY_ADMIN_PASSWORD:?set GRAFANA_PASSWORD}" && exec /run.sh']
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:-}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    configs:
      - { source: grafana-source, target: /etc/grafana/provisioning/datasources/lymphlens.yaml }
      - { source: grafana-folder, target: /etc/grafana/provisioning/dashboards/lymphlens.yaml }
    volumes:
      - ../helm/files/grafana.json:/etc/grafana/dashboards/lymphlens.json:ro
      - grafana:/var/lib/grafana

configs:
  grafana-source: { file: ./grafana-source.yaml }
  grafana-folder: { file: ./grafana-folder.yaml }

volumes:
  data:
  inbox:
  postgres:
  prometheus:
  grafana:
