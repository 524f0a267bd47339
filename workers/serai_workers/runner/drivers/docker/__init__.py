"""The drivers that run containers through Docker's API: docker, podman and containerd-driver."""
