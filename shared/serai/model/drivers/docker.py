"""The `config` options of the docker driver, in whose terms the other container drivers state theirs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from serai.model.drivers.config import MERGE_BLOCKS, ConfigBlock, DriverConfig, Text, TextMap
from serai.model.drivers.container_values import ExtraHost, HostDevice

Propagation = Literal["", "private", "rprivate", "shared", "rshared", "slave", "rslave"]
_BUILT_IN_NETWORKS = ("", "default", "bridge", "host", "none")


class RegistryAuth(ConfigBlock):
    username: str = ""
    password: str = Field("", repr=False)
    email: str = ""
    server_address: str = ""


class _TmpfsOptions(ConfigBlock):
    size: int = 0
    mode: int = 0


class BindOptions(ConfigBlock):
    propagation: Propagation = ""


class _VolumeDriver(ConfigBlock):
    name: str = ""
    options: TextMap = Field(default_factory=dict)


class _VolumeOptions(ConfigBlock):
    no_copy: bool = False
    labels: TextMap = Field(default_factory=dict)
    driver_config: Annotated[_VolumeDriver | None, MERGE_BLOCKS] = None


class Mount(ConfigBlock):
    type: Literal["bind", "volume", "tmpfs"] = "volume"
    source: str = ""
    target: str
    readonly: bool = False
    bind_options: Annotated[BindOptions | None, MERGE_BLOCKS] = None
    tmpfs_options: Annotated[_TmpfsOptions | None, MERGE_BLOCKS] = None
    volume_options: Annotated[_VolumeOptions | None, MERGE_BLOCKS] = None


class Logging(ConfigBlock):
    type: str = ""
    driver: str = ""
    """Another name for `type`."""
    config: TextMap = Field(default_factory=dict)


class _Healthchecks(ConfigBlock):
    disable: bool = False


class ContainerConfig(DriverConfig):
    """The `config` block of a driver that runs containers."""

    container = True

    def container_options(self) -> "ContainerOptions":
        raise NotImplementedError


class DockerConfig(ContainerConfig):
    image: str = Field(min_length=1)
    auth: Annotated[RegistryAuth | None, MERGE_BLOCKS] = None
    auth_soft_fail: bool = False
    force_pull: bool = False
    image_pull_timeout: str = "5m"
    load: str = ""
    entrypoint: tuple[Text, ...] = ()
    command: str = ""
    args: tuple[Text, ...] = ()
    work_dir: str = ""
    interactive: bool = False
    tty: bool = False
    init: bool = False
    logging: Annotated[Logging | None, MERGE_BLOCKS] = None
    healthchecks: Annotated[_Healthchecks | None, MERGE_BLOCKS] = None
    container_exists_attempts: int = Field(5, ge=0)
    labels: TextMap = Field(default_factory=dict)
    ports: tuple[str, ...] = ()
    port_map: Annotated[dict[str, int], MERGE_BLOCKS] = Field(default_factory=dict)
    network_mode: str = ""
    network_aliases: tuple[str, ...] = ()
    ipv4_address: str = ""
    ipv6_address: str = ""
    advertise_ipv6_address: bool = False
    mac_address: str = ""
    hostname: str = ""
    dns_servers: tuple[str, ...] = ()
    dns_search_domains: tuple[str, ...] = ()
    dns_options: tuple[str, ...] = ()
    extra_hosts: tuple[ExtraHost, ...] = ()
    volumes: tuple[str, ...] = ()
    volume_driver: str = ""
    storage_opt: TextMap = Field(default_factory=dict)
    mount: tuple[Mount, ...] = ()
    mounts: tuple[Mount, ...] = ()
    readonly_rootfs: bool = False
    cpu_hard_limit: bool = False
    cpu_cfs_period: int = Field(100_000, ge=1000, le=1_000_000)
    cpuset_cpus: str = ""
    memory_hard_limit: int = Field(0, ge=0)
    pids_limit: int = Field(0, ge=0)
    shm_size: int = Field(0, ge=0)
    oom_score_adj: int = Field(0, ge=0, le=1000)
    ulimit: TextMap = Field(default_factory=dict)
    sysctl: TextMap = Field(default_factory=dict)
    group_add: tuple[str, ...] = ()
    cap_add: tuple[str, ...] = ()
    cap_drop: tuple[str, ...] = ()
    security_opt: tuple[str, ...] = ()
    privileged: bool = False
    devices: tuple[HostDevice, ...] = ()
    pid_mode: str = ""
    ipc_mode: str = ""
    uts_mode: str = ""
    userns_mode: str = ""
    cgroupns: Literal["", "host", "private"] = ""
    runtime: str = ""

    def container_options(self) -> "ContainerOptions":
        image = self.image.removeprefix("https://").removeprefix("http://")
        return ContainerOptions(self.model_copy(update={"image": image}))


@dataclass(frozen=True)
class PodmanPull:
    """How Podman itself gets an image: by its own short names and logins, and only if it is missing."""

    archive: str = ""
    """The path of a file to load in place of a pull."""
    tls_verify: bool = True
    os: str = ""
    arch: str = ""
    variant: str = ""


@dataclass(frozen=True)
class ContainerOptions:
    """A container as any of the drivers asks for it: the docker driver's options, and what those cannot say."""

    docker: DockerConfig
    names: Mapping[str, str] = field(default_factory=dict)
    """What the task's own driver calls a docker option, for messages."""
    podman_pull: PodmanPull | None = None
    fallback_network: str = ""
    """The network mode where neither the task nor its group has one. Default: the engine's."""
    host_dns: bool = True
    init_path: str = ""
    tmpfs: Mapping[str, str] = field(default_factory=dict)
    """Mount options by path."""
    non_recursive: frozenset[str] = frozenset()
    """The targets of the bind mounts that leave out the mounts below their source."""
    memory_reservation_bytes: int = 0
    memory_swap_bytes: int = 0
    memory_swappiness: int | None = None

    def name(self, option: str) -> str:
        return self.names.get(option, option)


def advertises_own_address(driver: str, config: Mapping[str, Any]) -> bool:
    """Whether a task's services register its container's address by default, as on a user-defined network."""
    mode = str(config.get("network_mode") or "")
    user_defined = mode not in _BUILT_IN_NETWORKS and ":" not in mode
    return driver == "docker" and (user_defined or config.get("advertise_ipv6_address") in (True, "true"))
