"""The `config` options of the podman driver."""

from typing import Annotated, Literal

from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field, ValidationInfo, field_validator

from serai.model.drivers.config import MERGE_BLOCKS, ConfigBlock, Text, TextMap
from serai.model.drivers.container_values import Bytes, Device, ExtraHost, bad_value
from serai.model.drivers.docker import (
    ContainerConfig,
    ContainerOptions,
    DockerConfig,
    Logging,
    PodmanPull,
    RegistryAuth,
)

_ARCHIVES = ("docker-archive", "oci-archive")
_OTHER_TRANSPORTS = ("containers-storage:", "dir:/", "docker-daemon:", "oci:/", "ostree:")


def _known_transport(image: str) -> str:
    name = image.removeprefix("docker://")
    if not name or "://" in name or name.startswith(_OTHER_TRANSPORTS):
        raise bad_value("it must name an image in a registry, or a file after docker-archive: or oci-archive:")
    return image


def _as_list(value: object) -> object:
    return ([value] if value else []) if isinstance(value, str) else value


class PodmanAuth(ConfigBlock):
    username: str = ""
    password: str = Field("", repr=False)
    tls_verify: bool = Field(True, validation_alias=AliasChoices("tls_verify", "tlsVerify"))


class PodmanLogging(ConfigBlock):
    driver: Literal["", "nomad", "journald"] = ""
    options: TextMap = Field(default_factory=dict)


class PodmanConfig(ContainerConfig):
    image: Annotated[str, AfterValidator(_known_transport)]
    auth: Annotated[PodmanAuth, MERGE_BLOCKS] = Field(default_factory=PodmanAuth)
    auth_soft_fail: bool = False
    force_pull: bool = False
    image_pull_timeout: str = "5m"
    os: str = ""
    arch: str = ""
    variant: str = ""
    socket: str = ""
    entrypoint: Annotated[tuple[Text, ...], BeforeValidator(_as_list)] = ()
    command: str = ""
    args: tuple[Text, ...] = ()
    working_dir: str = ""
    tty: bool = False
    init: bool = False
    init_path: str = ""
    labels: TextMap = Field(default_factory=dict)
    logging: Annotated[PodmanLogging, MERGE_BLOCKS] = Field(default_factory=PodmanLogging)
    ports: tuple[str, ...] = ()
    port_map: Annotated[dict[str, int], MERGE_BLOCKS] = Field(default_factory=dict)
    network_mode: str = ""
    ipv4_address: str = ""
    ipv6_address: str = ""
    static_mac: str = ""
    hostname: str = ""
    dns: tuple[str, ...] = ()
    extra_hosts: tuple[ExtraHost, ...] = ()
    volumes: tuple[str, ...] = ()
    tmpfs: tuple[str, ...] = ()
    readonly_rootfs: bool = False
    devices: tuple[Device, ...] = ()
    cpu_hard_limit: bool = False
    cpu_cfs_period: int = Field(100_000, ge=1000, le=1_000_000)
    memory_reservation: Bytes = Field(0, ge=0)
    memory_swap: Bytes = Field(0, ge=-1)
    memory_swappiness: int | None = Field(None, ge=0, le=100)
    pids_limit: int = Field(0, ge=0)
    shm_size: Bytes = Field(0, ge=0)
    oom_score_adj: int = Field(0, ge=0, le=1000)
    ulimit: TextMap = Field(default_factory=dict)
    sysctl: TextMap = Field(default_factory=dict)
    privileged: bool = False
    cap_add: tuple[str, ...] = ()
    cap_drop: tuple[str, ...] = ()
    security_opt: tuple[str, ...] = ()
    selinux_opts: tuple[str, ...] = ()
    apparmor_profile: str = ""
    ipc_mode: str = ""
    userns: str = ""

    @field_validator("socket")
    @classmethod
    def _is_the_only_socket(cls, name: str) -> str:
        if name not in ("", "default"):
            raise bad_value('a node has one socket, named "default"')
        return name

    @field_validator("init_path")
    @classmethod
    def _is_used(cls, path: str, info: ValidationInfo) -> str:
        if path and not info.data.get("init", True):
            raise bad_value("it needs init = true")
        return path

    def container_options(self) -> ContainerOptions:
        transport, _, path = self.image.partition(":")
        login = RegistryAuth(username=self.auth.username, password=self.auth.password)
        labels = [f"label={option}" for option in self.selinux_opts]
        profile = [f"apparmor={self.apparmor_profile}"] if self.apparmor_profile else []
        docker = DockerConfig(
            image=self.image.removeprefix("docker://"),
            auth=login,
            auth_soft_fail=self.auth_soft_fail,
            force_pull=self.force_pull,
            image_pull_timeout=self.image_pull_timeout,
            entrypoint=self.entrypoint,
            command=self.command,
            args=self.args,
            work_dir=self.working_dir,
            tty=self.tty,
            init=self.init and not self.init_path,
            labels=self.labels,
            logging=Logging(type="journald", config=self.logging.options)
            if self.logging.driver == "journald"
            else None,
            ports=self.ports,
            port_map=self.port_map,
            network_mode=self.network_mode,
            ipv4_address=self.ipv4_address,
            ipv6_address=self.ipv6_address,
            mac_address=self.static_mac,
            hostname=self.hostname,
            dns_servers=self.dns,
            extra_hosts=self.extra_hosts,
            volumes=self.volumes,
            readonly_rootfs=self.readonly_rootfs,
            devices=self.devices,
            cpu_hard_limit=self.cpu_hard_limit,
            cpu_cfs_period=self.cpu_cfs_period,
            pids_limit=self.pids_limit,
            shm_size=self.shm_size,
            oom_score_adj=self.oom_score_adj,
            ulimit=self.ulimit,
            sysctl=self.sysctl,
            privileged=self.privileged,
            cap_add=self.cap_add,
            cap_drop=self.cap_drop,
            security_opt=(*self.security_opt, *labels, *profile),
            ipc_mode=self.ipc_mode,
            userns_mode=self.userns,
        )
        security = "selinux_opts" if labels else "apparmor_profile" if profile else "security_opt"
        archive = path if transport in _ARCHIVES else ""
        return ContainerOptions(
            docker,
            names={
                "userns_mode": "userns",
                "mac_address": "static_mac",
                "dns_servers": "dns",
                "security_opt": security,
            },
            podman_pull=PodmanPull(archive, self.auth.tls_verify, self.os, self.arch, self.variant),
            init_path=self.init_path,
            tmpfs={path: flags for path, _, flags in (each.partition(":") for each in self.tmpfs)},
            memory_reservation_bytes=self.memory_reservation,
            memory_swap_bytes=self.memory_swap,
            memory_swappiness=self.memory_swappiness,
        )
