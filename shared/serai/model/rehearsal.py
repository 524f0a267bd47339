"""A change to try on a copy of the cluster, and what came of it."""

import sys
from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError

from serai.model.evaluation import Failure
from serai.model.explanation import Drift
from serai.model.pool import Pool
from serai.model.problem import SeraiError
from serai.model.record import Value, job_key, split_job_key
from serai.model.stored_form import first_error
from serai.model.wording import counted

DEFAULT_DRAIN_DEADLINE_S = 3600
MAX_SELECTORS = 2000
MAX_CHANGES = 20

Entry = Annotated[str, Field(max_length=2000)]


class Scenario(Value):
    """Changes to a fleet, as typed on the command line.

    NODES is a name, in which `*` matches anything, an ID, or KEY=VALUE such as `meta.rack=r1`.
    """

    lose: tuple[Entry, ...] = Field((), max_length=MAX_SELECTORS)
    """NODES that go down and stay down."""
    drain: tuple[Entry, ...] = Field((), max_length=MAX_SELECTORS)
    """NODES to drain."""
    deadline_s: float | None = Field(DEFAULT_DRAIN_DEADLINE_S, allow_inf_nan=False)
    """That of the drains. None waits for ever."""
    ignore_system_jobs: bool = False
    add: tuple[Entry, ...] = Field((), max_length=MAX_CHANGES)
    """NODE[:COUNT]: empty copies of a node."""
    set: tuple[Entry, ...] = Field((), max_length=MAX_CHANGES)
    """[NODES:]KEY=VALUE"""
    unset: tuple[Entry, ...] = Field((), max_length=MAX_CHANGES)
    """[NODES:]KEY"""
    pools: tuple[Pool, ...] = ()
    """Those of a pool file to apply."""

    @classmethod
    def checked(cls, **fields: Any) -> Self:
        """Raises SeraiError for a field that is not valid."""
        try:
            return cls(**fields)
        except ValidationError as error:
            raise SeraiError(f"That cannot be rehearsed: {first_error(error)}.") from None

    @property
    def is_empty(self) -> bool:
        return not (self.lose or self.drain or self.add or self.set or self.unset or self.pools)


class ChangedNode(Value):
    id: str
    name: str
    change: Literal["lost", "drained", "changed", "added"]


class Move(Value):
    """An allocation that leaves its node, or one that the change lets start."""

    job: str
    """As `namespace/id`."""
    group: str
    allocation: str
    allocation_id: str
    """Empty, as `from_node` is, for a new one."""
    cause: Literal["lost", "drained", "evicted", "unsuited", "new"]
    """`unsuited`: its node is no longer in the job's pool or datacenters, or has lost its device."""
    outcome: Literal["placed", "waits", "ends", "stays"]
    """`waits`: it stops, and nothing takes its place yet. `ends`: nothing is meant to, as for a system job.
    `stays`: it runs on, and a drain with no deadline waits for it."""
    from_node: str
    to_node: str
    """Empty unless it is placed."""
    evicted_by: str = ""
    """The job that preempts it, as `namespace/id`."""


class Shortfall(Value):
    """A group that the change leaves with fewer copies than it would have had."""

    job: str
    """As `namespace/id`."""
    job_type: str
    group: str
    count: int
    """How many it should have. For a system job, one for each node that suits it, and at least one."""
    before: int
    """How many it has without the change."""
    after: int
    reason: str
    """Why the others wait."""
    failure: Failure | None = None

    def describe(self) -> str:
        left = f"{self.after:,} of {self.count:,}" if self.after else f"none of {self.count:,}"
        return f'{job_in_words(self.job)}, group "{self.group}", would have {left}: {self.reason}'


class Rehearsal(Value):
    """What a change would do once the scheduler has finished with it. What is wrong without it is left out."""

    harmful: bool
    """A group falls short, or an allocation is evicted or left violating a constraint; in any job, readable or not."""
    summary: str
    nodes: tuple[ChangedNode, ...]
    shortfalls: tuple[Shortfall, ...]
    """Those with no copy left come first."""
    moves: tuple[Move, ...]
    drift: tuple[Drift, ...]
    """The allocations that run on, on a node that now fails their constraints."""
    interrupted: tuple[str, ...]
    """The services, as `namespace/id`, that recover, but have a group with no copy until a replacement has started."""
    hidden_jobs: int
    """How many jobs are harmed that the caller may not read, and that the lists therefore leave out."""
    notes: tuple[str, ...]

    @property
    def evictions(self) -> tuple[Move, ...]:
        return tuple(move for move in self.moves if move.cause == "evicted")

    def harms(self, most: int = sys.maxsize) -> list[str]:
        """Each harm as a clause, the gravest first. Those past `most` are counted in a last one."""
        evicted = Counter(move.job for move in self.evictions)
        drifted = Counter(job_key(each.namespace, each.job_id) for each in self.drift)
        found = [each.describe() for each in self.shortfalls]
        for jobs, effect in ((evicted, "evicted"), (drifted, "left violating a constraint")):
            found += [
                f"{job_in_words(job)} would have {counted(count, 'allocation')} {effect}" for job, count in jobs.items()
            ]
        if self.hidden_jobs:
            found.append(f"{counted(self.hidden_jobs, 'job')} that this token may not read would be harmed")
        return found if len(found) <= most else [*found[:most], f"and {len(found) - most:,} more"]


class SingleFailure(Value):
    value: str
    rehearsal: Rehearsal
    """That of losing the nodes with this value. It lists only the moves that are evictions or find no node."""


class SingleFailures(Value):
    """The loss of the nodes with each value of one key, such as each rack, tried one at a time."""

    harmful: bool
    summary: str
    key: str
    tried: int
    unabsorbed: tuple[SingleFailure, ...]
    """The harmful ones, the gravest first."""
    nodes_without_key: int
    """How many nodes are in none of the failures."""
    notes: tuple[str, ...]


def job_in_words(job: str) -> str:
    namespace, job_id = split_job_key(job)
    return f'job "{job_id}"' + ("" if namespace == "default" else f' in namespace "{namespace}"')
