"""The `config` options of containerd-driver, whose containers Docker's engine runs."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, ValidationInfo, field_validator, model_validator

from serai.model.drivers.config import MERGE_BLOCKS, ConfigBlock, Text, TextMap
from serai.model.drivers.container_values import Bytes, Device, ExtraHost, bad_value
from serai.model.drivers.docker import (
    BindOptions,
    ContainerConfig,
    ContainerOptions,
    DockerConfig,
    Mount,
    Propagation,
    RegistryAuth,
)

_PROPAGATIONS: tuple[Propagation, ...] = get_args(Propagation)[1:]


class ContainerdMount(ConfigBlock):
    type: Literal["bind", "volume", "tmpfs"] = "volume"
    source: str = ""
    target: str
    options: tuple[str, ...] = ()
    """As in fstab."""

    @property
    def is_bind(self) -> bool:
        return self.type == "bind" or (self.type == "volume" and bool({"bind", "rbind"} & {*self.options}))

    @model_validator(mode="after")
    def _engine_has_its_options(self) -> Self:
        known = ("defaults", "ro", "rw", *(("bind", "rbind", *_PROPAGATIONS) if self.is_bind else ()))
        if self.type != "tmpfs" and (others := [option for option in self.options if option not in known]):
            raise bad_value(f'the engine cannot give a {self.type} mount the option "{others[0]}"')
        return self

    def as_docker(self) -> Mount:
        propagation = next((each for each in _PROPAGATIONS if each in self.options), None)
        return Mount(
            type="bind" if self.is_bind else "volume",
            source=self.source,
            target=self.target,
            readonly="ro" in self.options,
            bind_options=BindOptions(propagation=propagation) if propagation else None,
        )


class ContainerdConfig(ContainerConfig):
    image: str = Field(min_length=1)
    auth: Annotated[RegistryAuth | None, MERGE_BLOCKS] = None
    image_pull_timeout: str = "5m"
    entrypoint: tuple[Text, ...] = ()
    command: str = ""
    args: tuple[Text, ...] = ()
    cwd: str = ""
    host_network: bool = False
    hostname: str = ""
    host_dns: bool = True
    extra_hosts: tuple[ExtraHost, ...] = ()
    mounts: tuple[ContainerdMount, ...] = ()
    readonly_rootfs: bool = False
    devices: tuple[Device, ...] = ()
    pids_limit: int = Field(0, ge=0)
    file_limit: int = Field(0, ge=0)
    shm_size: Bytes = Field(0, ge=0)
    sysctl: TextMap = Field(default_factory=dict)
    privileged: bool = False
    cap_add: tuple[str, ...] = ()
    cap_drop: tuple[str, ...] = ()
    pid_mode: Literal["", "host"] = ""
    seccomp: bool = False
    """Every container that is not privileged has the engine's default profile, with this or without."""
    seccomp_profile: str = ""

    @field_validator("seccomp")
    @classmethod
    def _can_hold(cls, seccomp: bool, info: ValidationInfo) -> bool:
        if seccomp and info.data.get("privileged"):
            raise bad_value("the engine gives a privileged container no seccomp profile")
        return seccomp

    @field_validator("seccomp_profile")
    @classmethod
    def _is_used(cls, path: str, info: ValidationInfo) -> str:
        if path and not info.data.get("seccomp", True):
            raise bad_value("it needs seccomp = true")
        return path

    def container_options(self) -> ContainerOptions:
        docker = DockerConfig(
            image=self.image,
            auth=self.auth,
            image_pull_timeout=self.image_pull_timeout,
            entrypoint=self.entrypoint,
            command=self.command,
            args=self.args,
            work_dir=self.cwd,
            network_mode="host" if self.host_network else "",
            hostname=self.hostname,
            extra_hosts=self.extra_hosts,
            mounts=tuple(mount.as_docker() for mount in self.mounts if mount.type != "tmpfs"),
            readonly_rootfs=self.readonly_rootfs,
            devices=self.devices,
            pids_limit=self.pids_limit,
            ulimit={"nofile": str(self.file_limit)} if self.file_limit else {},
            shm_size=self.shm_size,
            sysctl=self.sysctl,
            privileged=self.privileged,
            cap_add=self.cap_add,
            cap_drop=self.cap_drop,
            pid_mode=self.pid_mode,
            security_opt=(f"seccomp={self.seccomp_profile}",) if self.seccomp and self.seccomp_profile else (),
        )
        return ContainerOptions(
            docker,
            names={"security_opt": "seccomp_profile", "network_mode": "host_network"},
            fallback_network="none",
            host_dns=self.host_dns,
            # Docker's tmpfs is noexec by default, and fstab's is not. Of the two words, the later one counts.
            tmpfs={each.target: ",".join(("exec", *each.options)) for each in self.mounts if each.type == "tmpfs"},
            non_recursive=frozenset(
                each.target for each in self.mounts if "bind" in each.options and "rbind" not in each.options
            ),
        )
