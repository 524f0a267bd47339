"""Which task drivers can take work now."""

import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from serai.host import docker
from serai.model.node import Note
from serai_workers.probe.reading import Reading

if TYPE_CHECKING:
    from docker import DockerClient

TIMEOUT_S = 3

PING_INTERVAL_S = 1.5
"""A healthy engine is pinged on every second poll. A missing one is looked for on each, since jobs wait for it."""

DETAILS_INTERVAL_S = 60
"""A ping is cheap. Asking the version is not: Podman runs the package manager to answer."""

Describe = Callable[["DockerClient", Reading], Reading]
"""Reads an engine's attributes, given its last reading."""


def raw_exec(enabled: bool) -> Reading:
    if enabled:
        return Reading({"driver.raw_exec": "1"})
    message = "raw_exec is off; SERAI_RAW_EXEC=true turns it on"
    return Reading(notes=(Note(probe="raw_exec", about="driver.raw_exec", message=message),))


class _Engine:
    """Reads an engine's attributes for as long as it answers."""

    def __init__(self, endpoint: docker.Endpoint, describe: Describe, clock: Callable[[], float]) -> None:
        self._endpoint, self._describe, self._clock = endpoint, describe, clock
        self._client: DockerClient | None = None
        self._reading = Reading()
        self._ping_due = self._details_due = 0.0

    def __call__(self) -> Reading:
        if not self._client:
            self._client = self._endpoint.connect(TIMEOUT_S)
            self._ping_due = self._details_due = self._clock()
        if self._clock() < self._ping_due:
            return self._reading
        self._ping_due = self._clock() + PING_INTERVAL_S
        try:
            self._client.ping()
            if self._clock() >= self._details_due:
                self._reading = self._describe(self._client, self._reading)
                self._details_due = self._clock() + DETAILS_INTERVAL_S
        except docker.FAILURES as error:
            self._client.close()
            self._client = None
            raise self._endpoint.unreachable(error) from error
        return self._reading


class DockerEngine(_Engine):
    """The drivers `docker` and `containerd-driver`."""

    def __init__(self, environ: Mapping[str, str] = os.environ, clock: Callable[[], float] = time.monotonic) -> None:
        super().__init__(docker.docker_endpoint(environ), _describe_docker, clock)


class PodmanEngine(_Engine):
    def __init__(self, environ: Mapping[str, str] = os.environ, clock: Callable[[], float] = time.monotonic) -> None:
        super().__init__(docker.podman_endpoint(environ), _describe_podman, clock)


def _describe_docker(client: "DockerClient", last: Reading) -> Reading:
    version = client.version()
    details = {"driver.docker.version": version.get("Version"), "driver.docker.os_type": version.get("Os")}
    if not docker.is_podman(version):
        # An engine that is slow to give these, or will not, can still run tasks.
        details |= {key: last.attributes.get(key) for key in ("driver.docker.runtimes", "driver.docker.bridge_ip")}
        with suppress(*docker.FAILURES):
            details["driver.docker.runtimes"] = ",".join(sorted(client.info().get("Runtimes") or ()))
        with suppress(*docker.FAILURES):
            subnets = client.api.inspect_network("bridge").get("IPAM", {}).get("Config") or [{}]
            details["driver.docker.bridge_ip"] = subnets[0].get("Gateway")
    drivers = {"driver.docker": "1", "driver.containerd-driver": "1"}
    return Reading(drivers | {key: str(value) for key, value in details.items() if value})


def _describe_podman(client: "DockerClient", last: Reading) -> Reading:
    if not docker.is_podman(version := client.version()):
        message = "The engine at CONTAINER_HOST is not Podman"
        return Reading(notes=(Note(probe="podman", about="driver.podman", message=message),))
    return Reading({"driver.podman": "1", "driver.podman.version": str(version.get("Version"))})
