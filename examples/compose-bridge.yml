# Gives the agent and the runner what bridge networks need: privileges, and /run/serai as a mount that the engine shares.
#   docker compose -f docker-compose.yml -f examples/compose-bridge.yml --profile runner up --build
x-makes-networks: &makes-networks
  privileged: true # Docker's socket already makes it root on the host.
  # If Docker mounted these folders inside the volume, the shared /run/serai would make those mounts leak to the host.
  entrypoint:
    - sh
    - -ec
    - |
      mount --make-rprivate /var/lib/serai
      for name in allocations containers host_volumes networks; do
        mkdir -p "/host/var/lib/serai/$$name" "/var/lib/serai/$$name"
        mount --bind "/host/var/lib/serai/$$name" "/var/lib/serai/$$name"
      done
      exec serai "$$@"
    - sh

services:
  agent:
    <<: *makes-networks
    volumes: !override
      - probe:/var/lib/serai
      - /var/lib/serai:/host/var/lib/serai
      - /run/serai:/run/serai:rshared
      - /etc/resolv.conf:/host/etc/resolv.conf:ro
      - /run/systemd/resolve:/host/run/systemd/resolve:ro
      - /proc:/host/proc:ro
      - /sys:/host/sys:ro
      - /etc/os-release:/host/etc/os-release:ro
      - ${SERAI_CONFIG_ROOT:-/etc/serai}:/etc/serai:ro
      - ${SERAI_CNI_ROOT:-/opt/cni}:/opt/cni:ro
      - ${SERAI_DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock

  runner:
    <<: *makes-networks
    volumes: !override
      - probe:/var/lib/serai
      - keys:/var/lib/serai-keys
      - /var/lib/serai:/host/var/lib/serai
      - /run/serai:/run/serai:rshared
      - /etc/resolv.conf:/host/etc/resolv.conf:ro
      - /run/systemd/resolve:/host/run/systemd/resolve:ro
      - ${SERAI_CONFIG_ROOT:-/etc/serai}:/etc/serai:ro
      - ${SERAI_CNI_ROOT:-/opt/cni}:/opt/cni:ro
      - ${SERAI_DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
