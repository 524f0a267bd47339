"""A job: what a user wants to run."""

from typing import Any

from pydantic import Field

from serai.model.job.fields import Block, field
from serai.model.job.group import TaskGroup
from serai.model.job.launch import Parameterized, Periodic
from serai.model.job.multiregion import Multiregion
from serai.model.job.placement import Affinity, Constraint, Spread
from serai.model.job.policies import Migrate, Reschedule, Update
from serai.model.job.presentation import Ui
from serai.model.job.source import Source


class Job(Block):
    """Task groups, and the rules for running them."""

    id: str = field("", "Its ID, unique in the namespace; by default the label.", api="ID", label=True)
    name: str = field("", "Its name; by default the ID.")
    namespace: str = field("default", "Its namespace.")
    type: str = field("service", "`service`, `batch`, `system` or `sysbatch`.")
    priority: int = field(50, "From 1 to 100. Higher goes first.")
    region: str = field("global", "Its region.")
    datacenters: list[str] = field(lambda: ["*"], "Where it may run; `*` is a wildcard.")
    node_pool: str = field("default", "The pool that it runs in, or `all`.")
    all_at_once: bool = field(False, "Commit all of a plan's placements or none.")
    groups: list[TaskGroup] = field(list, "Its task groups.", hcl="group", api="TaskGroups")
    constraints: list[Constraint] = field(list, "Conditions on the node, for every group.", hcl="constraint")
    affinities: list[Affinity] = field(list, "Preferences among nodes, for every group.", hcl="affinity")
    spreads: list[Spread] = field(list, "How to distribute every group.", hcl="spread")
    meta: dict[str, str] = field(dict, "Metadata; tasks see it as `NOMAD_META_<key>`.")
    update: Update | None = field(None, "The default for its groups.")
    migrate: Migrate | None = field(None, "The default for its groups.")
    reschedule: Reschedule | None = field(None, "The default for its groups.")
    periodic: Periodic | None = field(None, "Launch it on a timetable.")
    parameterized: Parameterized | None = field(None, "Launch it on request.", api="ParameterizedJob")
    multiregion: Multiregion | None = field(None, "Run it in several regions.")
    ui: Ui | None = field(None, "A description and links.", api="UI")
    stop: bool = field(False, "Register it stopped.", hcl=False)
    parent_id: str = field("", "The job that launched this one.", hcl=False, api="ParentID")
    dispatched: bool = field(False, "Whether a dispatch launched it.", hcl=False)
    dispatch_idempotency_token: str = field("", "That dispatch's token.", hcl=False)
    payload_base64: str = field("", "That dispatch's payload, in base64.", hcl=False, api="Payload")

    # Once set, every value counts as written: storing a job forgets which ones were.
    admitted: bool = False
    # What a server wrote into the JSON that this job was read from (`Status`, `CreateIndex`). Admission drops it.
    server_fields: dict[str, Any] = Field(default_factory=dict)
    source: Source | None = Field(default=None, exclude=True, repr=False)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Job) and self.__dict__ | {"source": None} == other.__dict__ | {"source": None}

    @property
    def is_batch(self) -> bool:
        """Whether its tasks are meant to finish."""
        return self.type in ("batch", "sysbatch")

    @property
    def is_system(self) -> bool:
        """Whether it runs on every node that it fits."""
        return self.type in ("system", "sysbatch")

    @property
    def is_parent(self) -> bool:
        """Whether it only launches other jobs, and has no allocations of its own."""
        return self.periodic is not None or (self.parameterized is not None and not self.dispatched)

    @property
    def is_foreign(self) -> bool:
        """Whether another scheduler admitted it and runs it, so that what serai's runner cannot do is of no account."""
        return self.admitted and bool(self.server_fields)

    def group(self, name: str) -> TaskGroup | None:
        return next((group for group in self.groups if group.name == name), None)

    def to_api(self) -> dict[str, Any]:
        """The job in the shape of Nomad's API: what was written or, once admitted, every value."""
        from serai.model.job.api import job_to_api

        return job_to_api(self)
