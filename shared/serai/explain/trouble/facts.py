"""What a chain is decided from."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from serai.explain.trouble.secrecy import secrets_in
from serai.model.allocation import Allocation
from serai.model.deployment import Deployment
from serai.model.event import Event
from serai.model.job import Job, Task
from serai.model.job_entry import JobEntry
from serai.model.node import Node
from serai.model.stored_job import StoredJob


@dataclass(frozen=True)
class Records:
    """Further records, each read only if a chain needs it. They give nothing that the caller may not read."""

    nodes: Callable[[Collection[str]], Mapping[str, Node]] = lambda node_ids: {}
    history: Callable[[str], Sequence[Event]] = lambda node_id: ()
    """A node's latest changes, oldest first."""
    logged: Callable[[str], Sequence[Event]] = lambda event_type: ()
    """The latest events of one type, oldest first."""
    version: Callable[[str, int], StoredJob | None] = lambda job, version: None
    diff: Callable[[Job, Job], Mapping[str, Any]] = lambda old, new: {}
    """In the shape of the diff in Nomad's plan API."""


@dataclass(frozen=True)
class JobFacts:
    entry: JobEntry
    now: float
    allocations: Sequence[Allocation] = ()
    deployments: Sequence[Deployment] = ()
    """The latest ones, oldest first."""
    records: Records = Records()
    sampled: bool = False
    """The job has more allocations in trouble than `allocations` holds."""
    brief: bool = False
    """Only the symptoms of now are wanted, and not what led to them."""

    def version(self, number: int) -> StoredJob | None:
        return self.records.version(self.entry.key, number)

    def task(self, allocation: Allocation, name: str) -> Task | None:
        """The task as the allocation's version has it."""
        stored = self.version(allocation.job_version)
        group = stored and stored.job.group(allocation.group)
        return group.task(name) if group else None

    def secrets(self, number: int | None) -> set[str]:
        """What looks secret in that version of the job, or else in the current one."""
        stored = self.version(self.entry.job.version if number is None else number)
        return secrets_in(stored.job) if stored else set()

    @property
    def is_batch(self) -> bool:
        return self.entry.job.type in ("batch", "sysbatch")
