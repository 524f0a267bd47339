"""The `config` options of each task driver, one file a driver. The runner reads these; validation warns of the rest."""

from serai.model.drivers.config import DriverConfig
from serai.model.drivers.containerd import ContainerdConfig
from serai.model.drivers.docker import DockerConfig
from serai.model.drivers.podman import PodmanConfig
from serai.model.drivers.raw_exec import RawExecConfig
from serai.model.drivers.sandboxed import Exec2Config, ExecConfig, JavaConfig

DRIVER_CONFIGS: dict[str, type[DriverConfig]] = {
    "containerd-driver": ContainerdConfig,
    "docker": DockerConfig,
    "exec": ExecConfig,
    "exec2": Exec2Config,
    "java": JavaConfig,
    "podman": PodmanConfig,
    "raw_exec": RawExecConfig,
}
