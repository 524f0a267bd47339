# The agent and the runner without privileges or shared mounts. They take no group that has a network of its own.
#   docker compose -f docker-compose.yml -f examples/compose-unprivileged.yml --profile runner up --build
services:
  runner: &unprivileged
    privileged: false
    entrypoint: [serai]
    volumes:
      - /run/serai:/run/serai:rprivate
      - /var/lib/serai/allocations:/var/lib/serai/allocations
      - /var/lib/serai/containers:/var/lib/serai/containers
      - /var/lib/serai/host_volumes:/var/lib/serai/host_volumes
      - /var/lib/serai/networks:/var/lib/serai/networks
  agent: *unprivileged
