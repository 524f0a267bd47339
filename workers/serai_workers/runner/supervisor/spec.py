"""The JSON that a runner sends to a supervisor, and the JSON that the supervisor writes back."""

from typing import NotRequired, TypedDict

ENDED_BYTES = 4096


class LogSpec(TypedDict):
    task: str
    max_files: int
    max_file_bytes: int
    disabled: bool


class ProcessIdentity(TypedDict):
    uid: int
    gid: int
    groups: list[int]


class Bind(TypedDict):
    source: str
    target: str
    read_only: bool


class CgroupSpec(TypedDict):
    folder: str
    limits: dict[str, str]
    """File name to value, in the order to write them."""
    join: str
    """The file through which a process enters."""


class PathRule(TypedDict):
    path: str
    rights: str
    """Some of r(ead), w(rite), (e)x(ecute) and c(reate or remove), for the path and all below it."""
    required: bool
    """Whether it is an error that the path is missing."""


class SandboxSpec(TypedDict):
    source: list[str] | int
    """Bubblewrap's command, or the ID of a sandbox that is there."""
    cgroups: list[CgroupSpec]
    """Those of a sandbox that is there. They are entered, and neither made nor removed."""
    private: list[str]
    """Bubblewrap's mounts that are to get none of the host's later ones."""
    devices: list[str]
    """The host's device files that it shows, besides those that every sandbox has."""
    root: str
    capabilities: list[int]
    path_rules: list[PathRule] | None
    """With these, every other access to a file is denied."""


class ProcessSpec(TypedDict):
    programs: list[str]
    """The first of these that is a file is run."""
    argv: list[str]
    env: dict[str, str]
    cwd: str
    identity: ProcessIdentity | None
    network_namespace: str
    binds: list[Bind]
    """In a sandbox, each source is one of bubblewrap's mounts, which is read-only or not already."""
    cgroups: list[CgroupSpec]
    cores: list[int]
    oom_score_adj: int
    sandbox: SandboxSpec | None


class Spec(TypedDict):
    logs: LogSpec
    process: ProcessSpec | None
    """None when the supervisor only copies a container's output."""
    terminal: NotRequired[bool]
    """Whether the container has a terminal, whose output comes as one stream without frames."""


class SessionSpec(TypedDict, total=False):
    """For an operator's command. It has one of the two."""

    process: ProcessSpec
    """The first of its cgroups is made and removed, and the others are only entered."""
    mark: str
    """What is in the environment of a command that a container engine runs."""


class Started(TypedDict):
    pid: int
    """0 while the task is being started, if it has cgroups by which to find it."""
    time: float
    cgroups: list[str]
    sandbox: NotRequired[int]
    """The ID of the first process in the task's sandbox."""


class Ended(TypedDict, total=False):
    time: float
    code: int
    """The exit code, or minus the signal."""
    out_of_memory: bool
    peak_memory_bytes: int
    cpu_s: float
    """Of its first process, and of the others that were waited for."""
    error: str
    """Why the task never ran."""
    not_found: bool
    """Whether that is because its program is missing or cannot run here, which no other attempt would change."""
