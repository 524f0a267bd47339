"""Remembers large batch jobs between plans, so that one allocation's end does not cost a reading of them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from serai.model.record import job_key
from serai.scheduling.fleet.table import NodeTable
from serai.scheduling.reconcile.settling import Settler, is_large_batch
from serai.store.jobs import views
from serai.store.jobs.change_feed import ChangeFeed, allocations_named
from serai.store.jobs.views import JobSnapshot
from serai.store.redis.connection import Store
from serai.store.redis.failures import UnreadableError

# Beyond either, the jobs that were planned longest ago are forgotten.
MAX_JOBS = 256
MAX_ALLOCATIONS = 100_000


@dataclass
class _Remembered:
    settler: Settler
    unsettled: set[str]
    changed: set[str] = field(default_factory=set)
    """The allocations that events have named since the job was last loaded."""

    def to_read(self) -> set[str]:
        for name in self.changed:
            self.settler.settled.discard(name)
        self.unsettled, self.changed = self.unsettled | self.changed, set()
        return self.unsettled


class LargeJobs:
    """Loads jobs for planning. Pass each snapshot from `load` through `for_planning` once the fleet is refreshed."""

    def __init__(self, store: Store) -> None:
        self._store, self._feed = store, ChangeFeed(store)
        self._jobs: dict[str, _Remembered] = {}

    def load(
        self, jobs: Sequence[str], on_unreadable: Callable[[str, UnreadableError], None]
    ) -> dict[str, JobSnapshot]:
        """As `views.load`, but a remembered job comes without its settled allocations."""
        marks = self._follow_log([job for job in jobs if job in self._jobs])
        only = {job: self._jobs[job].to_read() for job in marks}
        found, outdated = views.load(self._store, jobs, on_unreadable, only), []
        for job, (token, size) in marks.items():
            settler, snapshot = self._jobs[job].settler, found.pop(job, None)
            same_job = snapshot is not None and snapshot.view.stored.revision == settler.revision
            if snapshot and same_job and size == len(settler.settled) + len(snapshot.view.allocations):
                # A later token would vouch for another worker's plan, of which the events read so far say nothing.
                found[job] = replace(snapshot, token=token, view=replace(snapshot.view, settled=settler.settled))
            else:
                del self._jobs[job]
                outdated += [job] if snapshot else []
        found |= views.load(self._store, outdated, on_unreadable)
        self._remember([each for each in found.values() if each.key not in self._jobs and is_large_batch(each.view)])
        return found

    def for_planning(self, job: JobSnapshot, table: NodeTable) -> JobSnapshot | None:
        """The snapshot to plan on. None if the job has to be loaded again, which then gives all of it."""
        remembered = self._jobs.pop(job.key, None)
        view = remembered.settler.narrow(job.view, job.evaluations.state, table) if remembered else None
        if remembered is None or view is None:
            return job if job.view.settled is None else None
        remembered.unsettled = {each.id for each in view.allocations}
        self._jobs[job.key] = remembered
        return replace(job, view=view)

    def _follow_log(self, known: list[str]) -> dict[str, tuple[str, int]]:
        """Notes what has changed. Returns the plan token and number of allocations of each job still remembered."""
        if not known:
            return {}
        events, replies = self._feed.read_with(views.marks(known))
        if events is None:
            self._jobs.clear()
            return {}
        for event in events:
            if remembered := self._jobs.get(job_key(event.namespace, event.job_id)):
                remembered.changed.update(allocations_named(event))
        tokens, *sizes = replies
        return {job: (token or "", size) for job, token, size in zip(known, tokens, sizes, strict=True)}

    def _remember(self, snapshots: list[JobSnapshot]) -> None:
        if not snapshots:
            return
        if not self._jobs:
            # A job's state is read before its allocations, so they reflect every event up to its revision.
            self._feed.skip_to(min(each.evaluations.state.revision for each in snapshots))
        held = sum(len(each.settler.settled) + len(each.changed) for each in self._jobs.values())
        while self._jobs and (len(self._jobs) + len(snapshots) > MAX_JOBS or held > MAX_ALLOCATIONS):
            oldest = self._jobs.pop(next(iter(self._jobs)))
            held -= len(oldest.settler.settled) + len(oldest.changed)
        for each in snapshots:
            self._jobs[each.key] = _Remembered(Settler(each.view.stored), {one.id for one in each.view.allocations})
