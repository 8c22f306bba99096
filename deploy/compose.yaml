# The whole monitor on one machine. It has no default passwords: docs/deployment.md shows how to put them in .env.
# Only Kafka, the dashboard and Grafana are published, and only on 127.0.0.1.

name: ndr

x-environment: &environment
  NDR_DATABASE_URL: postgresql://ndr@postgres:5432/ndr
  PGPASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
  NDR_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in deploy/.env}@redis:6379/0
  NDR_KAFKA: kafka:19092
  NDR_PUBLIC_URL: ${NDR_PUBLIC_URL:-}
  NDR_SMTP_URL: ${NDR_SMTP_URL:-}
  NDR_MAIL_FROM: ${NDR_MAIL_FROM:-}
  NDR_WORKERS: ${NDR_WORKERS:-}
  NDR_FETCH_NETWORKS: ${NDR_FETCH_NETWORKS:-}
  NDR_WEBHOOK_NETWORKS: ${NDR_WEBHOOK_NETWORKS:-}

x-logging: &logging
  driver: local # It rotates, which the default does not.

x-ndr: &ndr
  image: ndr:0.3.0
  pull_policy: never # The service "migrate" builds it.
  environment: *environment
  volumes: ["blobs:/var/lib/ndr/blobs"]
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: *logging

x-role: &role
  <<: *ndr
  restart: unless-stopped
  stop_grace_period: 20s
  depends_on:
    migrate: {condition: service_completed_successfully}

x-check: &check
  interval: 60s
  timeout: 20s
  start_period: 120s
  start_interval: 5s

services:
  postgres:
    image: postgres:18
    restart: unless-stopped
    command: [postgres, --max_connections=300, --jit=off, --autovacuum_naptime=10s, --log_min_error_statement=panic]
    environment:
      POSTGRES_USER: ndr
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
    volumes: ["postgres:/var/lib/postgresql"]
    shm_size: 256mb
    logging: *logging
    healthcheck:
      # Over TCP, since the image first runs a server for its own setup on the socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, ndr]
      interval: 5s
      start_period: 120s

  redis: # Celery's broker. It keeps nothing, since PostgreSQL holds the jobs.
    image: redis:8
    restart: unless-stopped
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in deploy/.env}"]
    logging: *logging

  kafka:
    image: apache/kafka:4.2.1
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://0.0.0.0:19092,OUTSIDE://0.0.0.0:9092,CONTROLLER://127.0.0.1:19093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:19093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      # A lone broker has no replica to fall back on, so what it confirms must be on disk.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    logging: *logging
    healthcheck:
      <<: *check
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]

  migrate:
    <<: *ndr
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [migrate]
    volumes: ["blobs:/var/lib/ndr/blobs", "backups:/backups"]
    depends_on:
      postgres: {condition: service_healthy}
      kafka: {condition: service_healthy}

  worker:
    <<: *role
    command: [run, worker]
    volumes: ["index:/var/lib/ndr", "blobs:/var/lib/ndr/blobs"]
    healthcheck: {<<: *check, test: [CMD, ndr, health, worker]}

  dispatcher:
    <<: *role
    command: [run, dispatcher]
    healthcheck: {<<: *check, test: [CMD, ndr, health, dispatcher]}

  bridge:
    <<: *role
    command: [run, bridge]
    healthcheck: {<<: *check, test: [CMD, ndr, health, bridge]}

  relay:
    <<: *role
    command: [run, relay]
    healthcheck: {<<: *check, test: [CMD, ndr, health, relay]}

  fetcher:
    <<: *role
    command: [run, fetcher]
    healthcheck: {<<: *check, test: [CMD, ndr, health, fetcher]}

  notifier:
    <<: *role
    command: [run, notifier]
    healthcheck: {<<: *check, test: [CMD, ndr, health, notifier]}

  web:
    <<: *role
    command: [run, web]
    ports: ["127.0.0.1:8470:8470"]
    healthcheck: {<<: *check, test: [CMD, ndr, health, web]}

  grafana-login: # Makes the read-only database user that Grafana logs in as.
    <<: *role
    restart: "no"
    command: [logins, create, --name, grafana]
    environment:
      <<: *environment
      NDR_LOGIN_PASSWORD: ${GRAFANA_SQL_PASSWORD:?set it in deploy/.env}

  grafana:
    image: grafana/grafana:12.2.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in deploy/.env}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      NDR_SQL_HOST: postgres:5432
      NDR_SQL_DATABASE: ndr
      NDR_LOGIN_PASSWORD: ${GRAFANA_SQL_PASSWORD:?set it in deploy/.env}
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - grafana:/var/lib/grafana
      - ./grafana/dashboards:/var/lib/grafana/dashboards:ro
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
    logging: *logging
    depends_on:
      grafana-login: {condition: service_completed_successfully}

volumes:
  postgres:
  kafka:
  blobs:
  index:
  backups:
  grafana:
