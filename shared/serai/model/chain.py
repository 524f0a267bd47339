"""What `serai why` says of work that is placed, and of nodes: chains from a symptom to its cause."""

from typing import Literal

from pydantic import Field

from serai.model.record import Value

SubjectKind = Literal["job", "allocation", "node", "deployment"]

Trouble = Literal[
    "no-worker", "node-down", "runner-silent", "out-of-memory", "crash-loop", "cannot-start", "failed", "unhealthy",
    "deployment-failed", "blocked", "waiting", "unknown", "kept", "node-fault", "parked", "drain", "deployment",
    "rolled-back", "rollout-halted", "restarted", "moved", "replaced", "stopped", "ineligible",
]  # fmt: skip
"""The worst first. `drain` and `deployment`: one that is under way, or stuck. `waiting`: a task lacks an input."""

Severity = Literal["critical", "warning", "notice"]
"""`critical`: work that should run does not. `warning`: it needs someone, and can wait. `notice`: it needs no one."""


class Subject(Value):
    """What was asked about."""

    kind: SubjectKind
    id: str
    name: str
    namespace: str = ""


class Link(Value):
    """One recorded fact on the way from a symptom to its cause."""

    text: str
    time: float = 0
    """0 for what holds now."""


class Change(Value):
    """Something that changed before the symptom. No field holds a secret's value."""

    kind: Literal["version", "attribute", "sysctl", "template", "node", "request"]
    text: str
    time: float = 0
    actor: str = ""
    """The name of the token that made it. Empty if that is not recorded."""
    details: tuple[str, ...] = ()
    """For a version, the lines of its diff."""
    evidence: str = ""
    """What ties it to the symptom. Empty if only its time does, so that it may be a coincidence."""


class Difference(Value):
    """A node property that has some values where copies fail, and others where they are healthy."""

    attribute: str
    failing: tuple[str | None, ...]
    healthy: tuple[str | None, ...]
    """None stands for a property that is not set."""
    failing_nodes: int
    healthy_nodes: int
    exceptions: int = 0
    """The further nodes, at most a tenth of either side, that have a value of the other side."""


class Output(Value):
    """The last lines that a task wrote, without its secrets."""

    stdout: tuple[str, ...] = ()
    stderr: tuple[str, ...] = ()
    missing: str = ""
    """Why there are none."""


class Step(Value):
    purpose: str
    command: str
    """It works as pasted into a shell."""


class Concern(Value):
    """Something that is wrong, in brief. The IDs of whatever it does not concern are empty."""

    kind: Trouble
    severity: Severity
    summary: str
    """The symptom. It does not name the job, which is in `job_id`."""
    cause: str = ""
    since: float = 0
    namespace: str = ""
    job_id: str = ""
    group: str = ""
    task: str = ""
    allocation_id: str = ""
    """The clearest case, if it has several."""
    allocations: int = 0
    node: str = ""
    node_id: str = ""
    deployment_id: str = ""
    pool: str = ""
    item: str = ""
    """For `parked`, the queue's item."""
    alike: int = 0
    """How many more runs of the same periodic or parameterized job it stands for."""
    next: tuple[Step, ...] = ()
    """What to type, the first step first."""


class Chain(Concern):
    """A concern, with the facts that lead from its symptom to its cause."""

    job_version: int | None = None
    exit_code: int | None = None
    links: tuple[Link, ...] = ()
    output: Output | None = None
    """None where no output would help, as for a task that never started."""
    differences: tuple[Difference, ...] = ()
    changes: tuple[Change, ...] = ()
    """Those with evidence first."""


class Findings(Value):
    subject: Subject
    summary: str
    """Its state, as a sentence."""
    chains: tuple[Chain, ...] = ()
    """The worst first."""


class Attention(Value):
    """Everything that needs someone, of what the caller may read."""

    concerns: tuple[Concern, ...] = ()
    """The worst first, up to the limit that was asked for. None is a `notice`, and each has one step."""
    counts: dict[Trouble, int] = Field(default_factory=dict)
    """How many there are of each kind, beyond the limit too."""
    elsewhere: int = 0
    """How many more there are in other namespaces."""
