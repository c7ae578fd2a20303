# A coordinator, a worker, Prometheus and Grafana on one host. docs/deploy.md has the steps.
name: vlactl

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]

services:
  coordinator:
    <<: *confined
    image: vlactl:cpu
    pull_policy: never
    command:
      - vla-server
      - --managed
      - --secrets=/run/secrets
      - --share=${VLA_HOST:-localhost}:7452
      - --http_listen=0.0.0.0
      - --http_port=7451
      - --http_url=http://127.0.0.1:7451
      - --output_dir=/srv/vlactl/jobs
    secrets: [certificate.pem, key.pem, admin.token, viewer.token, worker.token]
    volumes:
      - coordinator:/var/lib/vlactl
      - ${VLA_SHARED:-shared}:/srv/vlactl
    networks: [cluster, monitoring]
    ports:
      - ${VLA_PUBLISH:-127.0.0.1}:7452:7452
      # It has no TLS, so it stays on this host.
      - 127.0.0.1:7451:7451
    healthcheck:
      test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://127.0.0.1:7451/healthz"]
      interval: 10s
      start_period: 5m

  worker:
    <<: *confined
    image: vlactl:cpu
    pull_policy: never
    # Its name in the cluster.
    hostname: worker
    command: [vla-worker, "--server=coordinator:7452", --grace=120, --http_port=7453]
    environment:
      # Or a vlactl in this container would start a cluster of its own.
      VLA_SERVER: coordinator:7452
      VLA_TOKEN_FILE: /run/secrets/worker.token
    secrets: [worker.token]
    volumes:
      - worker:/var/lib/vlactl
      - ${VLA_SHARED:-shared}:/srv/vlactl
    networks: [cluster]
    shm_size: 8gb
    # More than --grace.
    stop_grace_period: 135s
    # So it also stops first, while the coordinator can record its jobs' checkpoints.
    depends_on:
      coordinator: {condition: service_healthy}
    healthcheck:
      test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://127.0.0.1:7453/readyz"]
      interval: 10s
      start_period: 1m

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus]
    secrets: [viewer.token]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    networks: [monitoring]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.1
    # It has no accounts. Whoever is on this host may look, and nobody may edit.
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/vlactl.json
    volumes:
      - ./datasource.yml:/etc/grafana/provisioning/datasources/vlactl.yml:ro
      - ../grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    networks: [monitoring]
    ports: ["127.0.0.1:3000:3000"]

networks:
  cluster:
  monitoring:

volumes:
  coordinator:
  worker:
  shared:
  prometheus:
  grafana:

# From `vla-server --make_secrets secrets`.
secrets:
  certificate.pem: {file: secrets/certificate.pem}
  key.pem: {file: secrets/key.pem}
  admin.token: {file: secrets/admin.token}
  viewer.token: {file: secrets/viewer.token}
  worker.token: {file: secrets/worker.token}
