"""The `config` options of the drivers that run a program of the host's in a sandbox: exec, java and exec2."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from serai.model.drivers.config import DriverConfig, Text
from serai.model.drivers.container_values import bad_value

SANDBOXED_DRIVERS = ("exec", "exec2", "java")
CAPABILITIES = (
    *("chown", "dac_override", "dac_read_search", "fowner", "fsetid", "kill", "setgid", "setuid", "setpcap"),
    *("linux_immutable", "net_bind_service", "net_broadcast", "net_admin", "net_raw", "ipc_lock", "ipc_owner"),
    *("sys_module", "sys_rawio", "sys_chroot", "sys_ptrace", "sys_pacct", "sys_admin", "sys_boot", "sys_nice"),
    *("sys_resource", "sys_time", "sys_tty_config", "mknod", "lease", "audit_write", "audit_control", "setfcap"),
    *("mac_override", "mac_admin", "syslog", "wake_alarm", "block_suspend", "audit_read", "perfmon", "bpf"),
    "checkpoint_restore",
)
"""Linux's capabilities, each at the index that is its number."""


def _capability(text: str) -> str:
    name = text.lower().removeprefix("cap_")
    if name not in (*CAPABILITIES, "all"):
        raise bad_value(f'"{text}" is not a capability')
    return name


def _absolute(path: str) -> str:
    if path and not path.startswith("/"):
        raise bad_value("it is not an absolute path")
    return path


def _unveil(text: str) -> str:
    if not re.fullmatch("[rwxc]+:/[^\0]*", text):
        raise bad_value('it is not some of the letters r, w, x and c, a colon and an absolute path, like "r:/srv"')
    return text


Capability = Annotated[str, AfterValidator(_capability)]
WorkDir = Annotated[str, AfterValidator(_absolute)]


class SandboxedConfig(DriverConfig):
    args: tuple[Text, ...] = ()
    work_dir: WorkDir = ""


class OwnRootConfig(SandboxedConfig):
    """What exec and java share."""

    pid_mode: Literal["", "private", "host"] = ""
    ipc_mode: Literal["", "private", "host"] = ""
    cap_add: tuple[Capability, ...] = ()
    cap_drop: tuple[Capability, ...] = ()


class ExecConfig(OwnRootConfig):
    command: str = Field(min_length=1)


class JavaConfig(OwnRootConfig):
    jar_path: str = ""
    class_name: str = Field("", alias="class")
    class_path: str = ""
    jvm_options: tuple[Text, ...] = ()

    @model_validator(mode="after")
    def _names_what_to_run(self) -> Self:
        if not (self.jar_path or self.class_name):
            raise bad_value('it needs "jar_path" or "class"')
        return self


class Exec2Config(SandboxedConfig):
    own_root = False

    command: str = Field(min_length=1)
    unveil: tuple[Annotated[str, AfterValidator(_unveil)], ...] = ()
    oom_score_adj: int = Field(0, ge=0, le=1000)
