# A fleet, whose machines reach only the API, over TLS:
#   docker compose up --build --detach server
#   docker compose exec server serai node token create
#   SERAI_JOIN_TOKEN=... docker compose up --build --detach agent    # on each machine
# Or one machine, with a service for each worker:
#   docker compose up --build --scale placement=3 --scale validator=2
# docs/how-to/deployment.md explains the variables.
name: serai

x-worker: &worker
  build:
    context: .
    args:
      BASE_IMAGE: ${SERAI_BASE_IMAGE:-python:3.12-slim}
  restart: unless-stopped
  init: true
  stop_grace_period: 30s # Unless it is set, Podman kills at once.
  environment:
    SERAI_REDIS_URL: redis://:${SERAI_REDIS_PASSWORD:-}@redis:6379/0
  depends_on:
    redis:
      condition: service_healthy

# Tasks run on the host's engine, which must find their folders under the same paths as the runner does.
# examples/compose-bridge.yml adds what bridge networks need.
x-runs-tasks: &runs-tasks
  user: root
  network_mode: host

services:
  # It shares the host's network and name, so that its certificate and join tokens have the host's address.
  server:
    <<: *worker
    command: [server]
    profiles: [server]
    network_mode: host
    uts: host
    environment:
      SERAI_REDIS_URL: ${SERAI_SERVER_REDIS_URL:-unix:///run/redis/socket}
      SERAI_HTTP_ADDR: 0.0.0.0:${SERAI_HTTP_PORT:-4646}
      SERAI_ADVERTISED_URL:
      SERAI_SCALE:
      SERAI_OIDC_ISSUER:
    volumes:
      - server:/var/lib/serai
      - server-redis:/run/redis
    depends_on:
      server-redis:
        condition: service_healthy

  # It has no network. The server reaches it by a socket in a volume that only the two of them mount.
  server-redis:
    image: ${SERAI_REDIS_IMAGE:-redis:8-alpine}
    profiles: [server]
    command:
      [redis-server, --appendonly, "yes", --appendfsync, always, --save, "", --port, "0",
       --unixsocket, /data/socket, --unixsocketperm, "666"]
    network_mode: none
    restart: unless-stopped
    stop_grace_period: 30s
    volumes:
      - server-redis:/data
    healthcheck:
      test: [CMD-SHELL, redis-cli -s /data/socket ping | grep -q PONG]
      interval: 2s
      timeout: 3s
      retries: 30

  # One a machine, in place of the probe and the runner below, whose mounts and node it has.
  agent:
    <<: [*runs-tasks, *worker]
    command: [agent]
    profiles: [agent]
    uts: host
    environment:
      SERAI_JOIN_TOKEN:
      SERAI_ADDR:
      SERAI_HOST_ROOT: /host
      SERAI_NODE_NAME:
      SERAI_NODE_POOL:
      SERAI_NODE_CLASS:
      SERAI_DATACENTER:
      SERAI_META:
      SERAI_ATTRIBUTES:
      SERAI_HEARTBEAT_TTL_S:
      CONSUL_HTTP_ADDR:
      CONSUL_HTTP_TOKEN:
      VAULT_ADDR:
      VAULT_CACERT:
      SERAI_BRIDGE_NAME:
      SERAI_BRIDGE_SUBNET:
      SERAI_DOCKER_NETWORK_IMAGE:
    volumes:
      - probe:/var/lib/serai
      - /var/lib/serai/allocations:/var/lib/serai/allocations
      - /var/lib/serai/containers:/var/lib/serai/containers
      - /var/lib/serai/host_volumes:/var/lib/serai/host_volumes
      - /var/lib/serai/networks:/var/lib/serai/networks
      - /etc/resolv.conf:/host/etc/resolv.conf:ro
      - /run/systemd/resolve:/host/run/systemd/resolve:ro
      - /proc:/host/proc:ro
      - /sys:/host/sys:ro
      - /etc/os-release:/host/etc/os-release:ro
      - ${SERAI_CONFIG_ROOT:-/etc/serai}:/etc/serai:ro
      - ${SERAI_CNI_ROOT:-/opt/cni}:/opt/cni:ro
      - ${SERAI_DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
    depends_on: {}

  redis:
    image: ${SERAI_REDIS_IMAGE:-redis:8-alpine}
    # appendfsync always: a job that was acknowledged is on disk.
    command:
      [redis-server, --appendonly, "yes", --appendfsync, always, --save, "", --requirepass, "${SERAI_REDIS_PASSWORD:-}"]
    restart: unless-stopped
    stop_grace_period: 30s
    environment:
      REDISCLI_AUTH: ${SERAI_REDIS_PASSWORD:-}
    ports:
      - 127.0.0.1:${SERAI_REDIS_PORT:-6379}:6379
    volumes:
      - redis:/data
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      timeout: 3s
      retries: 30

  validator:
    <<: *worker
    command: [worker, validator]

  placement:
    <<: *worker
    command: [worker, placement]

  keeper:
    <<: *worker
    command: [worker, keeper]

  # One a machine. It shares the host's network and name, so that it describes the host and not its container.
  probe:
    <<: *worker
    command: [worker, probe]
    user: root # For Docker's socket.
    network_mode: host
    uts: host
    environment:
      SERAI_REDIS_URL: ${SERAI_PROBE_REDIS_URL:-redis://:${SERAI_REDIS_PASSWORD:-}@127.0.0.1:${SERAI_REDIS_PORT:-6379}/0}
      SERAI_HOST_ROOT: /host
      SERAI_NODE_NAME:
      SERAI_NODE_POOL:
      SERAI_NODE_CLASS:
      SERAI_DATACENTER:
      SERAI_META:
      SERAI_ATTRIBUTES:
      SERAI_HEARTBEAT_TTL_S:
      CONSUL_HTTP_ADDR:
      CONSUL_HTTP_TOKEN:
      VAULT_ADDR:
      VAULT_CACERT:
    volumes:
      - probe:/var/lib/serai
      - /proc:/host/proc:ro
      - /sys:/host/sys:ro
      - /etc/os-release:/host/etc/os-release:ro
      - ${SERAI_CONFIG_ROOT:-/etc/serai}:/etc/serai:ro
      - ${SERAI_CNI_ROOT:-/opt/cni}:/opt/cni:ro
      - ${SERAI_DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock

  # docker compose --profile runner up
  runner:
    <<: [*runs-tasks, *worker]
    command: [worker, runner]
    profiles: [runner]
    environment:
      SERAI_REDIS_URL: ${SERAI_PROBE_REDIS_URL:-redis://:${SERAI_REDIS_PASSWORD:-}@127.0.0.1:${SERAI_REDIS_PORT:-6379}/0}
      CONSUL_HTTP_ADDR:
      CONSUL_HTTP_TOKEN:
      VAULT_ADDR:
      VAULT_CACERT:
      SERAI_KEY_FILE: /var/lib/serai-keys/root.key
      SERAI_OIDC_ISSUER:
      SERAI_HOST_ROOT: /host
      SERAI_HEARTBEAT_TTL_S:
      SERAI_BRIDGE_NAME:
      SERAI_BRIDGE_SUBNET:
      SERAI_DOCKER_NETWORK_IMAGE:
    volumes:
      - probe:/var/lib/serai
      - keys:/var/lib/serai-keys
      - /var/lib/serai/allocations:/var/lib/serai/allocations
      - /var/lib/serai/containers:/var/lib/serai/containers
      - /var/lib/serai/host_volumes:/var/lib/serai/host_volumes
      - /var/lib/serai/networks:/var/lib/serai/networks
      - /etc/resolv.conf:/host/etc/resolv.conf:ro
      - /run/systemd/resolve:/host/run/systemd/resolve:ro
      - ${SERAI_CONFIG_ROOT:-/etc/serai}:/etc/serai:ro
      - ${SERAI_CNI_ROOT:-/opt/cni}:/opt/cni:ro
      - ${SERAI_DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock

  # SERAI_HTTP_TOKEN=... docker compose --profile api up
  # Other containers can reach it, so it refuses to start without a token.
  api:
    <<: *worker
    command: [worker, api]
    profiles: [api]
    environment:
      SERAI_REDIS_URL: redis://:${SERAI_REDIS_PASSWORD:-}@redis:6379/0
      SERAI_HTTP_ADDR: 0.0.0.0:4646
      SERAI_HTTP_TOKEN:
      SERAI_HTTP_READ_TOKEN:
      SERAI_KEY_FILE: /var/lib/serai-keys/root.key
      SERAI_OIDC_ISSUER:
    volumes:
      - keys:/var/lib/serai-keys
    ports:
      - 127.0.0.1:${SERAI_HTTP_PORT:-4646}:4646

  # docker compose --profile consul up
  consul:
    image: ${SERAI_CONSUL_IMAGE:-hashicorp/consul:1.20}
    profiles: [consul]
    command: [agent, -dev, -log-level=info, -bind=127.0.0.1, -client=127.0.0.1, -hcl, disable_update_check = true]
    network_mode: host

volumes:
  server:
  server-redis:
  redis:
  probe:
  # The root key, for the api and the runner. It is apart from Redis's data, and from all that a task mounts.
  keys:
