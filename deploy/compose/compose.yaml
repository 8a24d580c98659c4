# The shop example with its servers and monitoring, on one machine. See docs/operations/deployment.md.
name: thor

x-healthy: &healthy { condition: service_healthy }
x-health-check: &health-check { interval: 5s, timeout: 10s, retries: 24 }

x-thor: &thor
  build: { context: ../.., dockerfile: deploy/image/Dockerfile }
  environment:
    THOR_TOKEN: ${THOR_TOKEN:?Set it to a secret, such as the output of openssl rand -hex 16}
    THOR_SOURCE_URL: postgres://postgres:thor@postgres:5432/catalog
    THOR_SOURCE_COMMUNITY_URL: postgres://postgres:thor@postgres:5432/community
    THOR_KAFKA_BROKERS: kafka:9092
    THOR_MONGO_URL: mongodb://mongo:27017/?replicaSet=thor
    THOR_REDIS_URL: redis://redis:6379
    THOR_CACHE_URL: redis://cache:6379
  depends_on:
    seed: { condition: service_completed_successfully }
    kafka: *healthy
    mongo: *healthy
    redis: *healthy
    cache: *healthy
  healthcheck:
    <<: *health-check
    test: [CMD, node, -e, "fetch('http://127.0.0.1:7400/healthz').then(({ ok }) => process.exit(ok ? 0 : 1))"]
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  restart: unless-stopped
  stop_grace_period: 30s

services:
  router:
    <<: *thor
    command: [start, --roles, router]
  host:
    <<: *thor
    command: [start, --roles, host]
    scale: 2
  worker:
    <<: *thor
    command: [start, --roles, worker]
  api:
    <<: *thor
    command: [start, --roles, api]
    ports: ["127.0.0.1:7400:7400"]

  seed:
    build: { context: ../.., dockerfile: deploy/image/Dockerfile, target: build }
    command: [node, deploy/compose/seed.ts, "postgres://postgres:thor@postgres:5432/postgres"]
    environment:
      THOR_DEMO_PRODUCTS: ${THOR_DEMO_PRODUCTS:-}
    depends_on: { postgres: *healthy }

  postgres:
    image: postgres:15
    command: [postgres, -c, wal_level=logical, -c, max_slot_wal_keep_size=4GB, -c, max_connections=300]
    environment: { POSTGRES_PASSWORD: thor }
    healthcheck: { <<: *health-check, test: [CMD, pg_isready, -h, 127.0.0.1] }
    volumes: ["postgres:/var/lib/postgresql/data"]
  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    healthcheck:
      <<: *health-check
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 15s
    volumes: ["kafka:/var/lib/kafka/data"]
  mongo:
    image: mongo:8.0
    command: [mongod, --replSet, thor, --bind_ip_all]
    healthcheck:
      <<: *health-check
      # The first health check also initiates the replica set.
      test:
        - CMD
        - mongosh
        - --quiet
        - --eval
        - >-
          if (!db.hello().setName) rs.initiate({ _id: 'thor', members: [{ _id: 0, host: 'mongo:27017' }] });
          quit(db.hello().isWritablePrimary ? 0 : 1)
    volumes: ["mongo:/data/db"]
  redis:
    image: redis:7
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    healthcheck: { <<: *health-check, test: [CMD, redis-cli, ping] }
    volumes: ["redis:/data"]
  # A separate Redis, because the cache must evict keys and the queues must not.
  cache:
    image: redis:7
    command: [redis-server, --save, "", --maxmemory, 256mb, --maxmemory-policy, allkeys-lru]
    healthcheck: { <<: *health-check, test: [CMD, redis-cli, ping] }

  kafka-exporter:
    image: danielqsj/kafka-exporter:v1.9.0
    command: ["--kafka.server=kafka:9092"]
    depends_on: { kafka: *healthy }
    restart: unless-stopped
  prometheus:
    image: prom/prometheus:v2.53.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["../prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
  alertmanager:
    image: prom/alertmanager:v0.27.0
    ports: ["127.0.0.1:9093:9093"]
    volumes: ["../prometheus/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro"]
    configs: [{ source: slack-webhook, target: /run/secrets/slack-webhook }]
  grafana:
    image: grafana/grafana:11.6.0
    environment: { GF_AUTH_ANONYMOUS_ENABLED: "true", GF_ANALYTICS_REPORTING_ENABLED: "false" }
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../grafana/datasource.yml:/etc/grafana/provisioning/datasources/thor.yml:ro
      - ../grafana/provider.yml:/etc/grafana/provisioning/dashboards/thor.yml:ro
      - ../grafana/dashboard.json:/etc/grafana/dashboards/thor.json:ro

configs:
  slack-webhook:
    content: ${SLACK_WEBHOOK_URL:-unset}

volumes: { postgres: {}, kafka: {}, mongo: {}, redis: {}, prometheus: {} }
