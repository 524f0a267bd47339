"""The `config` options that each driver carries out. Validation warns of the rest, and the runner reads these."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from serai.model.problem import SeraiError


class ConfigError(SeraiError):
    """A task's `config` cannot be carried out."""


def _text(value: object) -> object:
    return str(value).lower() if isinstance(value, bool) else value


def _merged(value: object) -> object:
    """HCL gives `labels { ... }` as a list of maps, and `labels = { ... }` as one."""
    if isinstance(value, list) and all(isinstance(part, dict) for part in value):
        return {key: item for part in value for key, item in part.items()}
    return value


Text = Annotated[str, BeforeValidator(_text)]
TextMap = Annotated[dict[str, Text], BeforeValidator(_merged)]


class _Options(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, coerce_numbers_to_str=True, extra="forbid")


class DriverConfig(_Options):
    harmless: ClassVar[frozenset[str]] = frozenset()
    """Options that are not carried out, and that a task is safe to run without."""

    @classmethod
    def read(cls, config: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(
                {name: value for name, value in config.items() if name not in cls.harmless and value is not None}
            )
        except ValidationError as error:
            raise ConfigError("; ".join(map(_describe, error.errors()))) from None


def _describe(error: Mapping[str, Any]) -> str:
    name = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        return f'the config option "{name}" is not carried out, and it is not safe to run without it'
    return f'config option "{name}": {error["msg"].lower()}'


class RawExecConfig(DriverConfig):
    command: str = Field(min_length=1)
    args: tuple[Text, ...] = ()
    work_dir: str = ""
    oom_score_adj: int = Field(0, ge=0, le=1000)
    denied_envvars: tuple[str, ...] = ()


class RegistryAuth(_Options):
    username: str = ""
    password: str = Field("", repr=False)
    email: str = ""
    server_address: str = ""


class _TmpfsOptions(_Options):
    size: int = 0
    mode: int = 0


class _BindOptions(_Options):
    propagation: str = ""


class Mount(_Options):
    type: Literal["bind", "volume", "tmpfs"] = "volume"
    source: str = ""
    target: str
    readonly: bool = False
    bind_options: Annotated[_BindOptions | None, BeforeValidator(_merged)] = None
    tmpfs_options: Annotated[_TmpfsOptions | None, BeforeValidator(_merged)] = None


class HostDevice(_Options):
    host_path: str
    container_path: str = ""
    cgroup_permissions: str = "rwm"


class DockerConfig(DriverConfig):
    harmless = frozenset({"advertise_ipv6_address", "auth_soft_fail", "healthchecks", "logging", "tty"})

    image: str = Field(min_length=1)
    auth: Annotated[RegistryAuth | None, BeforeValidator(_merged)] = None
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
    port_map: Annotated[dict[str, int], BeforeValidator(_merged)] = Field(default_factory=dict)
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


DRIVER_CONFIGS: dict[str, type[DriverConfig]] = {"docker": DockerConfig, "raw_exec": RawExecConfig}
