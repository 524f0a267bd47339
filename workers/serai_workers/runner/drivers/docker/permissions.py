"""What a node lets a container do to the host."""

from collections.abc import Iterable
from dataclasses import dataclass

from serai.model.drivers.docker import ContainerOptions, DockerConfig
from serai_workers.runner.errors import RefusedError

# Docker's own defaults, but for NET_RAW, with which a container can forge its neighbours' packets.
_DEFAULT_CAPABILITIES = frozenset(
    {"AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE"}
    | {"SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"}
)
_OWN_USER_NAMESPACES = ("", "auto", "keep-id", "nomap", "private")


@dataclass(frozen=True)
class Permissions:
    privileged: bool = False
    volumes: bool = False
    extra_capabilities: frozenset[str] = frozenset()

    def check(self, options: ContainerOptions) -> None:
        """Raises `RefusedError` for the first option that needs a privileged node, unless this is one."""
        if self.privileged:
            return
        config = options.docker
        if added := capability_names(config.cap_add) - _DEFAULT_CAPABILITIES - self.extra_capabilities:
            names = ", ".join(sorted(added))
            settings = "that in SERAI_DOCKER_EXTRA_CAPS, or with SERAI_DOCKER_PRIVILEGED=true"
            raise RefusedError(f'"cap_add {names}" needs a node with {settings}')
        asked = {
            "privileged": config.privileged,
            "devices": config.devices,
            "pid_mode": config.pid_mode not in ("", "private"),
            "ipc_mode": config.ipc_mode.partition(":")[0] not in ("", "private", "none", "shareable", "task"),
            "uts_mode": config.uts_mode not in ("", "private"),
            "userns_mode": config.userns_mode.partition(":")[0] not in _OWN_USER_NAMESPACES,
            "cgroupns": config.cgroupns == "host",
            "security_opt": any(not option.startswith("no-new-privileges") for option in config.security_opt),
        }
        if option := next((option for option, wanted in asked.items() if wanted), ""):
            raise RefusedError(f'"{options.name(option)}" needs a node with SERAI_DOCKER_PRIVILEGED=true')

    def require_volumes(self, what: str) -> None:
        if not self.volumes:
            raise RefusedError(f"{what} needs a node with SERAI_DOCKER_VOLUMES=true")


def capability_names(written: Iterable[str]) -> frozenset[str]:
    return frozenset(name.strip().upper().removeprefix("CAP_") for name in written)


def dropped_capabilities(config: DockerConfig) -> list[str]:
    """The task's `cap_drop`, and NET_RAW unless it asks for that."""
    named = capability_names((*config.cap_add, *config.cap_drop))
    return [*config.cap_drop, *([] if config.privileged or named & {"ALL", "NET_RAW"} else ["NET_RAW"])]
