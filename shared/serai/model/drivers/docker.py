"""The `config` options of the docker driver."""

from typing import Annotated, Literal

from pydantic import Field

from serai.model.drivers.config import MERGE_BLOCKS, ConfigBlock, DriverConfig, Text, TextMap


class RegistryAuth(ConfigBlock):
    username: str = ""
    password: str = Field("", repr=False)
    email: str = ""
    server_address: str = ""


class _TmpfsOptions(ConfigBlock):
    size: int = 0
    mode: int = 0


class _BindOptions(ConfigBlock):
    propagation: str = ""


class Mount(ConfigBlock):
    type: Literal["bind", "volume", "tmpfs"] = "volume"
    source: str = ""
    target: str
    readonly: bool = False
    bind_options: Annotated[_BindOptions | None, MERGE_BLOCKS] = None
    tmpfs_options: Annotated[_TmpfsOptions | None, MERGE_BLOCKS] = None


class HostDevice(ConfigBlock):
    host_path: str
    container_path: str = ""
    cgroup_permissions: str = "rwm"


class DockerConfig(DriverConfig):
    container = True
    harmless = frozenset({"advertise_ipv6_address", "auth_soft_fail", "healthchecks", "logging", "tty"})

    image: str = Field(min_length=1)
    auth: Annotated[RegistryAuth | None, MERGE_BLOCKS] = None
    force_pull: bool = False
    image_pull_timeout: str = "5m"
    load: str = ""
    entrypoint: tuple[Text, ...] = ()
    command: str = ""
    args: tuple[Text, ...] = ()
    work_dir: str = ""
    interactive: bool = False
    init: bool = False
    labels: TextMap = Field(default_factory=dict)
    ports: tuple[str, ...] = ()
    port_map: Annotated[dict[str, int], MERGE_BLOCKS] = Field(default_factory=dict)
    network_mode: str = ""
    network_aliases: tuple[str, ...] = ()
    ipv4_address: str = ""
    ipv6_address: str = ""
    mac_address: str = ""
    hostname: str = ""
    dns_servers: tuple[str, ...] = ()
    dns_search_domains: tuple[str, ...] = ()
    dns_options: tuple[str, ...] = ()
    extra_hosts: tuple[str, ...] = ()
    volumes: tuple[str, ...] = ()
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
    runtime: str = ""
