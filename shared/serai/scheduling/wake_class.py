"""Which waiting jobs ask the same of a node."""

from collections.abc import Hashable, Iterable

from serai.model.job import Job
from serai.scheduling.feasibility.demand import demand_of
from serai.scheduling.feasibility.distinct import distinct_rules
from serai.scheduling.feasibility.filters import conditions_of


def wake_class(job: Job, groups: Iterable[str], watches: tuple[str, ...]) -> Hashable:
    """All that `wake.worth_waking` reads of the job, so that it gives one answer for jobs for which this is equal."""
    asked = tuple(
        (tuple(conditions_of(job, group)), demand_of(group), tuple(distinct_rules(job, group)))
        for group in filter(None, map(job.group, groups))
    )
    return job.type, job.priority, watches, asked
