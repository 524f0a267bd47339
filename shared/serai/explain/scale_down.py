"""The commands that rid a job of certain allocations. A job loses its highest indexes first, so others may go too."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from serai.explain.fleet import ExplainedFleet
from serai.model.allocation import Allocation
from serai.model.commands import command_line
from serai.model.job import Job
from serai.scheduling.plan import JobView


class ScaleDown(NamedTuple):
    view: JobView
    counts: dict[str, int]
    """The lower count of each group. Empty if the job must be stopped."""

    @property
    def job(self) -> Job:
        job = self.view.stored.job
        groups = [group.model_copy(update={"count": self.counts.get(group.name, group.count)}) for group in job.groups]
        return job.model_copy(update={"groups": groups})

    @property
    def cost(self) -> int:
        """About how many allocations it stops."""
        live = [each for each in self.view.allocations if each.live]
        return sum(each.index >= self.counts.get(each.group, each.index + 1) or not self.counts for each in live)

    def commands(self) -> list[str]:
        job = self.view.stored.job
        scales = [command_line("job scale", job.id, *each, namespace=job.namespace) for each in self.counts.items()]
        return scales or [command_line("job stop", job.id, namespace=job.namespace)]


def scale_downs(unwanted: Sequence[Allocation], fleet: ExplainedFleet) -> Iterator[ScaleDown]:
    """How to scale each job down so that these allocations stop. A job that cannot be read is left out."""
    lowest: dict[str, dict[str, int]] = {}
    for each in unwanted:
        indexes = lowest.setdefault(each.job_key, {})
        indexes[each.group] = min(each.index, indexes.get(each.group, each.index))
    for key, view in fleet.views(lowest).items():
        counts = {
            name: len(
                {each.index for each in view.allocations if each.live and each.group == name and each.index < low}
            )
            for name, low in lowest[key].items()
        }
        yield ScaleDown(view, counts if _can_scale(view.stored.job, counts) else {})


def _can_scale(job: Job, counts: dict[str, int]) -> bool:
    for name, count in counts.items():
        group = job.group(name)
        if group is None or count >= group.count or (group.scaling and count < (group.scaling.min or 0)):
            return False
    return not job.is_system
