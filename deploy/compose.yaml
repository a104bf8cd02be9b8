# Three NATS servers with TLS and the four pools. Needs Docker Engine 26 or later, for `subpath`.
#
#     docker compose -f deploy/compose.yaml up --build --detach
#     docker compose -f deploy/compose.yaml run --rm cli list --as ops
#
# `prepare` makes the keys and certificates once. Every other container mounts only its own secrets.
name: countersign

x-base: &base
  image: countersign:local
  pull_policy: never
  restart: unless-stopped
  cap_drop: [ALL]
  depends_on: {prepare: {condition: service_completed_successfully}}

x-node: &node
  <<: *base
  command: [nats-server, -c, cluster.conf]

x-node-environment: &node-environment
  NODE_STORE: '"store"'
  NODE_STORE_LIMIT: 10GB
  NODE_LISTEN: '"0.0.0.0:4222"'
  NODE_ROUTE_LISTEN: '"0.0.0.0:6222"'

x-pool: &pool
  <<: *base
  depends_on: [nats1, nats2, nats3]
  environment: {COUNTERSIGN_CONFIG: /config/countersign.yaml, COUNTERSIGN_DIR: /data}
  # Longer than a target's timeout, so that a stop leaves no unknown outcome.
  stop_grace_period: 90s

x-config: &config {type: volume, source: cluster, target: /config, read_only: true, volume: {subpath: config}}
x-checkpoints: &checkpoints {type: volume, source: cluster, target: /checkpoints, read_only: true, volume: {subpath: checkpoints}}

services:
  prepare:
    build: ..
    image: countersign:local
    command: [cluster, --prepare, --dir, /data]
    volumes: [cluster:/data]

  nats1:
    <<: *node
    environment:
      <<: *node-environment
      NODE_NAME: nats1
      NODE_ROUTE_ADVERTISE: '"nats1:6222"'
      NODE_ROUTES: '["tls://nats2:6222", "tls://nats3:6222"]'
    ports: ["127.0.0.1:4222:4222"]
    volumes: [{type: volume, source: cluster, target: /data, volume: {subpath: nats1}}]

  nats2:
    <<: *node
    environment:
      <<: *node-environment
      NODE_NAME: nats2
      NODE_ROUTE_ADVERTISE: '"nats2:6222"'
      NODE_ROUTES: '["tls://nats1:6222", "tls://nats3:6222"]'
    ports: ["127.0.0.1:4223:4222"]
    volumes: [{type: volume, source: cluster, target: /data, volume: {subpath: nats2}}]

  nats3:
    <<: *node
    environment:
      <<: *node-environment
      NODE_NAME: nats3
      NODE_ROUTE_ADVERTISE: '"nats3:6222"'
      NODE_ROUTES: '["tls://nats1:6222", "tls://nats2:6222"]'
    ports: ["127.0.0.1:4224:4222"]
    volumes: [{type: volume, source: cluster, target: /data, volume: {subpath: nats3}}]

  review-service:
    <<: *pool
    command: [review-service, --http, ":8080"]
    ports: ["127.0.0.1:8080:8080"]
    volumes: [*config, {<<: *checkpoints, read_only: false}, {type: volume, source: cluster, target: /data, volume: {subpath: review-service}}]

  review-projector:
    <<: *pool
    command: [review-projector, --http, ":8080"]
    volumes: [*config, {type: volume, source: cluster, target: /data, volume: {subpath: review-projector}}]

  effect-worker:
    <<: *pool
    command: [effect-worker, --http, ":8080"]
    volumes: [*config, *checkpoints, {type: volume, source: cluster, target: /data, volume: {subpath: effect-worker}}]

  reconciler:
    <<: *pool
    command: [reconciler, --http, ":8080"]
    volumes: [*config, *checkpoints, {type: volume, source: cluster, target: /data, volume: {subpath: reconciler}}]

  cli:
    <<: *base
    profiles: [cli]
    restart: "no"
    entrypoint: [countersign]
    environment: {COUNTERSIGN_DIR: /data, COUNTERSIGN_CA: /config/ca.pem}
    volumes: [*config, {type: volume, source: cluster, target: /data, volume: {subpath: review-service}}]

volumes:
  cluster:
