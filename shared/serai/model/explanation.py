"""The answers of `serai why` and `serai drift`."""

from typing import Literal

from serai.model.record import Value


class Seen(Value):
    value: str | None
    """None where the property is not set."""
    nodes: int


class Condition(Value):
    """One thing that a group asks of a node, counted by itself."""

    kind: str
    """pool, datacenter, availability, constraint, driver, network, host_network, volume, device, taint, distinct,
    port, cores, cpu, memory or disk."""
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

    def __str__(self) -> str:
        return "; ".join(self.steps)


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
    """Those that place every copy first, then the smallest."""

    @property
    def blockers(self) -> tuple[Condition, ...]:
        return tuple(condition for condition in self.conditions if condition.passing < condition.nodes)


class Explanation(Value):
    namespace: str
    job_id: str
    status: Literal["blocked", "placeable", "settled"]
    """`placeable`: allocations are missing, and there is room for them. `settled`: nothing waits for a node."""
    summary: str
    groups: tuple[GroupExplanation, ...] = ()
    """The groups that cannot be placed in full."""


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
    """Those that unblock the most jobs first."""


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
