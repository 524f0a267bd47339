"""Every driver, by the name that a task gives as `driver`.

To add one, implement `protocol.Driver` in a file or folder here, and list a function that makes it in `DRIVERS`.
Its `config` block goes in `serai.model.drivers`, and its `driver.<name>` attribute in the probe's fingerprints.
"""

from collections.abc import Callable
from functools import partial

from serai_workers.runner.drivers.limits import Limits
from serai_workers.runner.drivers.protocol import Driver
from serai_workers.runner.drivers.raw_exec import RawExec
from serai_workers.runner.drivers.sandboxed.exec import Exec
from serai_workers.runner.drivers.sandboxed.exec2 import Exec2
from serai_workers.runner.drivers.sandboxed.java import Java
from serai_workers.runner.settings import RunnerSettings
from serai_workers.runner.supervisor.handle import Launcher


def _containers(name: str, settings: RunnerSettings, launcher: Launcher) -> Driver:
    # The Docker SDK is large, so a runner imports it only for its first container.
    from serai_workers.runner.drivers.docker.driver import container_driver

    return container_driver(name, settings, launcher)


DRIVERS: dict[str, Callable[[RunnerSettings, Launcher], Driver]] = {
    "containerd-driver": partial(_containers, "containerd-driver"),
    "docker": partial(_containers, "docker"),
    "exec": lambda settings, launcher: Exec(launcher, Limits(), settings),
    "exec2": lambda settings, launcher: Exec2(launcher, Limits(), settings),
    "java": lambda settings, launcher: Java(launcher, Limits(), settings),
    "podman": partial(_containers, "podman"),
    "raw_exec": lambda settings, launcher: RawExec(launcher, Limits()),
}
