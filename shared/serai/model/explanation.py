"""The answers of `serai why` and `serai drift`."""

from typing import Literal, Self

from pydantic import Field

from serai.model.allocation import Allocation
from serai.model.chain import Attention, Chain
from serai.model.evaluation import Failure, Kept
from serai.model.need import Need
from serai.model.record import Value, split_job_key
from serai.model.wording import counted

Effect = Literal["stopped", "evicted", "restarted", "rerun", "drifted"]
"""`rerun`: batch work that has finished runs again. `drifted`: it runs on, on a node that fails its constraints."""

_MOST_NAMED = 3
_WORDING: dict[Effect, str] = {
    "stopped": "stops {}",
    "evicted": "evicts {}",
    "restarted": "restarts {}",
    "rerun": "runs {} again",
    "drifted": "leaves {} violating a constraint",
}


class Seen(Value):
    value: str | None
    """None where the property is not set."""
    nodes: int


class Condition(Value):
    """One thing that a group asks of a node, counted by itself."""

    kind: str
    """pool, datacenter, availability, runner, fault, constraint, driver, network, host_network, volume,
    volume_claim, device, taint, distinct, port, writer, devices, cores, cpu, memory or disk."""
    wanted: str
    passing: int
    nodes: int
    """How many were asked: those in the job's pool and datacenters or, where there are none, all."""
    implied_by: str = ""
    """The block that brought in a condition which the job does not spell out."""
    seen: tuple[Seen, ...] = ()
    """The commonest values on the nodes that fail."""
    details: tuple[str, ...] = ()


class NearNode(Value):
    node: str
    node_id: str
    needs: tuple[str, ...]


class AllocationName(Value):
    id: str
    name: str
    node: str

    @classmethod
    def of(cls, allocation: Allocation) -> Self:
        return cls(id=allocation.id, name=allocation.name, node=allocation.node)


class Harm(Value):
    """What a fix does to some allocations of one job."""

    effect: Effect
    job: str = ""
    """As `namespace/id`. Empty, as `allocations` then is, for tasks that the cluster has no record of."""
    reason: str
    allocations: tuple[AllocationName, ...] = ()

    def describe(self, most: int = _MOST_NAMED) -> str:
        """A sentence about the fix, without its subject. It names up to `most` of the allocations."""
        count, (namespace, job_id) = len(self.allocations), split_job_key(self.job)
        if not count:
            return f"{_WORDING[self.effect].format('tasks')}: {self.reason}"
        job = f'job "{job_id}"' + ("" if namespace == "default" else f' in namespace "{namespace}"')
        names = [f"{each.name} on {each.node}" for each in self.allocations[:most]]
        names += [f"{count - most:,} more"] * (count > most)
        what = _WORDING[self.effect].format(f"{counted(count, 'allocation')} of {job}")
        return f"{what} ({', '.join(names)}): {self.reason}"


class Fix(Value):
    """A change that the scheduler was run with, and what it then did."""

    where: Literal["job", "node", "cluster"]
    steps: tuple[str, ...]
    nodes: tuple[str, ...] = ()
    """The names of the nodes to change."""
    places: int
    """How many more allocations were placed."""
    unplaced: int
    """How many still found no node."""
    evicts: int = 0
    harms: tuple[Harm, ...] = ()
    """What it does to the allocations that there are, of any job; the gravest first."""

    def __str__(self) -> str:
        return "; ".join([*self.steps, *(f"this {harm.describe()}" for harm in self.harms)])


class GroupExplanation(Value):
    group: str
    unplaced: int
    conditions: tuple[Condition, ...]
    note: str = ""
    """What these allocations are, if not plain copies: an update, canaries, or an older version."""
    never_fits: str = ""
    """Why no node could take it even if it were empty."""
    nearest: tuple[NearNode, ...] = ()
    fixes: tuple[Fix, ...] = ()
    """The harmless ones first. Of each sort, those that place every copy first, then the smallest."""
    failure: Failure | None = None
    """How the scheduler would report it now. The job's blocked evaluation has it as of the job's last plan."""

    @property
    def blockers(self) -> tuple[Condition, ...]:
        return tuple(condition for condition in self.conditions if condition.passing < condition.nodes)


class Unreported(Value):
    """A job's allocations on one node whose state is unknown."""

    node: str
    node_id: str
    cause: str
    fix: str
    allocations: tuple[AllocationName, ...]


class Lack(Value):
    """Something that one task of a job cannot have, in one or more allocations."""

    group: str
    task: str
    running: bool
    """The task runs, with what it last had. Otherwise it waits to start."""
    allocations: int
    need: Need
    fix: str


class Explanation(Value):
    namespace: str
    job_id: str
    status: Literal["blocked", "kept", "unknown", "placeable", "waiting", "settled"]
    """The first that holds. `kept` and `unknown`: see those fields. `placeable`: allocations are missing, and there is
    room for them. `waiting`: a placed task cannot start, see `lacks`. `settled`: nothing waits."""
    summary: str
    groups: tuple[GroupExplanation, ...] = ()
    """The groups that cannot be placed in full."""
    kept: Kept | None = None
    """Set if the job's version is known not to start, so that an older one goes on."""
    unknown: tuple[Unreported, ...] = ()
    lacks: tuple[Lack, ...] = ()
    chains: tuple[Chain, ...] = ()
    """What is wrong with its placed work, or happened to it lately; the worst first. `status` is not about these."""


class Remedy(Value):
    fix: Fix
    unblocks: tuple[str, ...]
    """The jobs, as `namespace/id`, that it places in full."""
    helps: tuple[str, ...] = ()
    """Those that it places in part."""


class Remedies(Value):
    blocked: tuple[str, ...]
    """Every job that cannot be placed in full, as `namespace/id`."""
    remedies: tuple[Remedy, ...] = ()
    """The harmless ones first. Of each sort, those that unblock the most jobs first."""
    kept: tuple[str, ...] = ()
    """The jobs whose version is known not to start, so that an older one goes on."""
    unknown: tuple[str, ...] = ()
    """The jobs that have allocations on which nobody reports."""
    waiting: tuple[str, ...] = ()
    """The jobs with a pending allocation that waits for a key, a variable, a secret or a permission."""
    attention: Attention = Field(default_factory=Attention)
    """Everything that needs someone, these jobs included."""


class Drift(Value):
    """A live allocation on a node that would no longer be chosen for it."""

    allocation_id: str
    allocation: str
    namespace: str
    job_id: str
    group: str
    node: str
    node_id: str
    unmet: tuple[str, ...]
