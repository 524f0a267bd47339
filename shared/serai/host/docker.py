"""Reaching a container engine through Docker's API: Docker's own at `DOCKER_HOST`, and Podman at `CONTAINER_HOST`."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import docker
import docker.errors

from serai.model.problem import SeraiError

DEFAULT_HOST = "unix:///var/run/docker.sock"

FAILURES = (docker.errors.DockerException, OSError)
"""What a call of the SDK raises: it passes on the errors of requests, which are OSErrors."""


class DockerError(SeraiError):
    """The engine cannot be used."""


@dataclass(frozen=True)
class Endpoint:
    name: str
    address: str
    environ: Mapping[str, str] = field(default_factory=dict, repr=False)
    """For DOCKER_TLS_VERIFY and DOCKER_CERT_PATH."""

    def connect(self, timeout_s: int = 60) -> docker.DockerClient:
        """A client for an engine that has just answered."""
        try:
            if self.address.startswith("unix:///"):
                # A machine without the engine asks every second, and the SDK takes twenty times as long to find out.
                Path(self.address.removeprefix("unix://")).stat()
            return docker.from_env(environment={**self.environ, "DOCKER_HOST": self.address}, timeout=timeout_s)
        except (*FAILURES, ValueError) as error:
            raise self.unreachable(error) from error

    def unreachable(self, error: BaseException) -> DockerError:
        """An error whose message stays the same. The SDK's own nests four exceptions, and their memory addresses."""
        while deeper := error.__cause__ or error.__context__:
            error = deeper
        reason = getattr(error, "strerror", None) or str(error)
        return DockerError(re.sub(r"(?<=://)[^/\s]*@", "", f"Cannot reach {self.name} at {self.address}: {reason}"))


def docker_endpoint(environ: Mapping[str, str] = os.environ) -> Endpoint:
    return Endpoint("Docker", environ.get("DOCKER_HOST") or DEFAULT_HOST, environ)


def podman_endpoint(environ: Mapping[str, str] = os.environ) -> Endpoint:
    """By default the socket of this user's Podman, where its systemd unit puts it."""
    user = os.geteuid()
    folder = environ.get("XDG_RUNTIME_DIR") or f"/run/user/{user}" if user else "/run"
    return Endpoint("Podman", environ.get("CONTAINER_HOST") or f"unix://{folder}/podman/podman.sock")


def is_podman(version: Mapping[str, Any]) -> bool:
    """Whether this answer to `GET /version` is Podman's."""
    return any("Podman" in part["Name"] for part in version.get("Components", ()))
