"""Jobs, their summaries and their plans."""

from collections import Counter
from collections.abc import Sequence

from serai.cluster.results import JobStatus
from serai.model.allocation import Allocation
from serai.model.job_history import ScalingEvent, SubmittedSource, VersionTag
from serai.model.problem import Problem
from serai.model.stored_job import GroupSummary, JobState, StoredJob
from serai.preview.dry_run import DryRun
from serai_workers.api.shapes import allocations, evaluations
from serai_workers.api.shapes.common import Json, bulleted, indexes, nanoseconds, timestamp


def _status_fields(stored: StoredJob, state: JobState) -> Json:
    return {
        "ParentID": stored.parent_id,
        "Stop": stored.stop,
        "Status": state.status,
        "StatusDescription": "",
        "SubmitTime": nanoseconds(stored.submitted_at),
        "JobModifyIndex": stored.revision,
        **indexes(stored.revision, state.revision),
    }


def job(stored: StoredJob, state: JobState, tags: Sequence[VersionTag] = ()) -> Json:
    version: Json = {"Version": stored.version, "Stable": stored.version in state.stable_versions}
    if tag := next((each for each in tags if each.version == stored.version), None):
        version["VersionTag"] = version_tag(tag)
    submitter = {"SubmittedBy": stored.submitted_by} if stored.submitted_by else {}
    return stored.job.to_api() | _status_fields(stored, state) | version | submitter


def version_tag(tag: VersionTag) -> Json:
    return {"Name": tag.name, "Description": tag.description, "TaggedTime": nanoseconds(tag.tagged_at)}


def submission(source: SubmittedSource) -> Json:
    return {
        "Source": source.text,
        "Format": source.format,
        "VariableFlags": source.variable_flags or None,
        "Variables": source.variable_files,
    }


def stub(status: JobStatus, launched: Counter[str], *, meta: bool) -> Json:
    found = status.stored.job
    return {
        "ID": found.id,
        "Name": found.name,
        "Namespace": found.namespace,
        "NodePool": found.node_pool,
        "Datacenters": found.datacenters,
        "Type": found.type,
        "Priority": found.priority,
        "Periodic": found.periodic is not None,
        "ParameterizedJob": found.parameterized is not None and not found.dispatched,
        "JobSummary": summary(status, launched),
        **({"Meta": found.meta} if meta else {}),
        **_status_fields(status.stored, status.state),
    }


def summary(status: JobStatus, launched: Counter[str]) -> Json:
    """`launched` counts the job's children by status."""
    found = status.stored.job
    groups = {group.name: GroupSummary() for group in found.groups} | status.state.summary
    return {
        "JobID": found.id,
        "Namespace": found.namespace,
        "Summary": {name: {column.title(): count for column, count in counts} for name, counts in groups.items()},
        "Children": {"Pending": launched["pending"], "Running": launched["running"], "Dead": launched["dead"]},
        **indexes(status.stored.revision, status.state.revision),
    }


def _scaling_event(event: ScalingEvent) -> Json:
    return {
        "Count": event.count,
        "PreviousCount": event.previous_count,
        "Message": event.message,
        "EvalID": event.eval_id,
        "Time": nanoseconds(event.time),
        "Error": False,
        "Meta": None,
    }


def scale_status(stored: StoredJob, placed: Sequence[Allocation], events: Sequence[ScalingEvent]) -> Json:
    def counts(group: str) -> Json:
        live = [each for each in placed if each.live and each.group == group]
        return {
            "Placed": len(live),
            "Running": sum(each.client_status == "running" for each in live),
            "Healthy": sum(each.healthy is True for each in live),
            "Unhealthy": sum(each.healthy is False for each in live),
            "Events": [_scaling_event(each) for each in events if each.group == group] or None,
        }

    return {
        "JobID": stored.job.id,
        "Namespace": stored.job.namespace,
        "JobCreateIndex": stored.revision,
        "JobModifyIndex": stored.revision,
        "JobStopped": stored.stop,
        "TaskGroups": {group.name: {"Desired": group.count, **counts(group.name)} for group in stored.job.groups},
    }


def plan(run: DryRun, *, diff: bool) -> Json:
    evicted = [allocations.stub(each) for each in run.evictions]
    kept = [Problem(run.kept.describe(), severity="warning")] if run.kept else []
    return {
        "Annotations": evaluations.annotations(run.changes) | {"PreemptedAllocs": evicted or None},
        "CreatedEvals": None,
        "Diff": run.diff if diff else None,
        "FailedTGAllocs": evaluations.failures(run.failures),
        "Index": run.check_index,
        "JobModifyIndex": run.check_index,
        "NextPeriodicLaunch": timestamp(run.next_launch_at),
        "Warnings": bulleted([*run.warnings, *kept], "warning"),
    }
