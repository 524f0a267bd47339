"""A driver's connection to its container engine, and the names of its containers there."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

from docker import APIClient
from docker.errors import APIError, NotFound

from serai.host.docker import FAILURES, DockerError, Endpoint, is_podman
from serai.retry import LOCAL_DAEMON
from serai_workers.runner.drivers.protocol import Run

# A container's output is lost until the runner is connected again.
RECONNECT = LOCAL_DAEMON._replace(longest_s=1)


def container_name(run: Run) -> str:
    task = "".join(letter if letter.isascii() and letter.isalnum() else "-" for letter in run.task.name)
    # Two task names may differ only in what was replaced.
    suffix = "" if task == run.task.name else f".{run.task.name.encode().hex()}"
    return f"serai-{task}-{run.allocation_id}-{run.number}{suffix}"


class Engine:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint

    @cached_property
    def api(self) -> APIClient:
        return self.endpoint.connect().api

    @cached_property
    def is_podman(self) -> bool:
        return is_podman(self.api.version())

    @contextmanager
    def translating_errors(self, action: str) -> Iterator[None]:
        try:
            yield
        except APIError as error:
            raise DockerError(f"could not {action}: {error.explanation or error}") from None
        except FAILURES as error:
            raise self.endpoint.unreachable(error) from None

    def remove(self, name: str) -> None:
        with suppress(NotFound):
            self.api.remove_container(name, v=True, force=True)
