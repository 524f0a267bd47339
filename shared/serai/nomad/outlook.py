"""Whether a job of Nomad's is to be imported, and whether it would run under serai."""

import re
from collections import defaultdict
from collections.abc import Sequence

from serai.explain.conditions import condition_of, never_fits
from serai.explain.diagnosis import diagnose
from serai.explain.fleet import NO_RECORDS, ExplainedFleet
from serai.explain.matrix import ConditionMatrix
from serai.model.allocation import Allocation
from serai.model.explanation import Condition
from serai.model.import_report import Outlook
from serai.model.job import Job
from serai.model.saved_fleet import SavedFleet
from serai.model.stored_job import StoredJob
from serai.model.wording import counted, listed
from serai.nomad.api import Json
from serai.scheduling.fleet.table import NodeTable
from serai.scheduling.plan import EvaluationContext, JobView
from serai.validation import warnings
from serai.validation.job_warnings import will_not_run
from serai.validation.violations import to_problems


def reason_to_skip(stub: Json) -> str:
    """Why importing the entry of Nomad's list would do work again. Empty if it would not."""
    if stub.get("ParentID"):
        return "a run of a periodic or parameterized job"
    if stub["Stop"]:
        return "stopped"
    if stub["Type"] not in ("batch", "sysbatch") or stub["Periodic"] or stub["ParameterizedJob"]:
        return ""
    if stub["Status"] == "dead":
        return "batch work that has ended"
    groups = ((stub.get("JobSummary") or {}).get("Summary") or {}).values()
    begun = any(count for group in groups for status, count in group.items() if status != "Queued")
    return "batch work that has begun there" if begun else ""


def limitations(job: Job, now: float) -> tuple[list[str], list[str]]:
    """What keeps a part of an admitted job from starting under serai, and the job's other warnings."""
    fatal = [str(problem) for problem in to_problems(job, will_not_run(job, now), "warning")]
    return fatal, [text for problem in warnings(job, now) if (text := str(problem)) not in fatal]


class Placing:
    """Places jobs on a fleet one after another, each in the room that the ones before it left."""

    def __init__(self, fleet: SavedFleet, now: float) -> None:
        self._table = NodeTable(fleet.nodes)
        self._context = EvaluationContext("", now, fleet.scheduler.changed(preempting=()))
        self._placed: dict[str, list[Allocation]] = defaultdict(list)
        for allocation in fleet.allocations:
            if self._table.get(allocation.node_id):
                self._placed[allocation.job_key].append(allocation)
                self._table.take([allocation])

    def outlook(self, job: Job) -> tuple[Outlook, Sequence[str]]:
        """The job gives up the room that it has, and is placed afresh. For a parent, one run is tried."""
        stored = StoredJob(job=job.model_copy(update={"periodic": None, "parameterized": None}))
        own = self._placed.pop(stored.key, [])
        self._table.release(own)
        diagnosis = diagnose(JobView(stored), ExplainedFleet(self._table, self._context, NO_RECORDS))
        plan = diagnosis.plan
        # Where it runs already it keeps its place, which leaves the jobs after it theirs.
        self._table.take(own or ([] if job.is_parent else plan.placements))
        reasons = [
            f'group "{matrix.group.name}", {plan.failures[matrix.group.name].unplaced:,} unplaced: {_obstacle(matrix)}'
            for matrix in diagnosis.matrices
        ]
        if reasons:
            return "waits", reasons
        return "runs", [
            "each time that it is launched" if job.is_parent else counted(len(plan.placements), "allocation")
        ]


def _obstacle(matrix: ConditionMatrix) -> str:
    if too_large := never_fits(matrix):
        return too_large
    conditions = sorted((condition_of(matrix, each) for each in matrix.conditions), key=lambda each: each.passing)
    if impossible := [each for each in conditions if not each.passing]:
        return f"no node has {_in_words(impossible)}"
    scarce = [each for each in conditions if each.passing < each.nodes]
    return f"no node has all of {_in_words(scarce)}" if scarce else "no node is left"


def _in_words(conditions: Sequence[Condition]) -> str:
    """Of those that one block implies, such as the five plugins of bridge mode, only the first is named."""
    named: dict[str, str] = {}
    for each in conditions:
        text = re.sub(r"\$\{(?:attr\.)?(.*?)\}", r"\1", each.wanted)
        named.setdefault(each.implied_by or text, f"{text} (for {each.implied_by})" if each.implied_by else text)
    return listed(list(named.values()))
