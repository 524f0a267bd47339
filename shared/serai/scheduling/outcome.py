"""How a job ended, which decides what becomes of the jobs that wait for it."""

from collections.abc import Sequence

from serai.model.allocation import Allocation
from serai.model.evaluation import Evaluation
from serai.model.stored_job import JobState, Outcome
from serai.model.wording import counted
from serai.scheduling.plan import JobView, Plan


def fields(view: JobView, old: JobState, pending: Sequence[Evaluation], status: str, plan: Plan) -> dict[str, str]:
    """The outcome and its reason, as fields of the job's next state."""
    outcome, reason = _outcome(view, old, pending, plan) if status == "dead" else ("", "")
    return {"outcome": outcome, "outcome_reason": reason}


def _outcome(view: JobView, old: JobState, pending: Sequence[Evaluation], plan: Plan) -> tuple[Outcome, str]:
    if view.stored.stop:
        # To stop a job that has ended, in order to tidy up, does not change how its work went.
        if old.outcome and all(each.triggered_by == "job-deregister" for each in pending):
            return old.outcome, old.outcome_reason
        return "stopped", "it was purged" if view.stored.purge else "it was stopped"
    if view.finished and old.outcome:
        return old.outcome, old.outcome_reason
    latest = {each.id: each for each in (*view.allocations, *plan.updates)}.values()
    if failed := unsuccessful(list(latest), plan.kept.version if plan.kept else view.stored.version):
        return "failed", f"{counted(len(failed), 'allocation')} failed"
    return "complete", ""


def unsuccessful(allocations: Sequence[Allocation], version: int) -> list[Allocation]:
    """Of a dead job's allocations, the last of each copy of that version, where that did not complete."""
    last: dict[tuple[str, int, str], Allocation] = {}
    for each in sorted(allocations, key=lambda each: each.created_at):
        if each.job_version == version and not each.next_id:
            last[each.group, each.index, each.node_id if each.job_type == "sysbatch" else ""] = each
    return [each for each in last.values() if each.client_status != "complete"]
