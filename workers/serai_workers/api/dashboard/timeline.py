"""What has happened to a job: its versions, their deployments, and the changes that woke or moved it."""

from collections.abc import Iterator, Mapping, Sequence

from serai.model.allocation import Allocation
from serai.model.deployment import Deployment
from serai.model.evaluation import Evaluation
from serai.model.stored_job import StoredJob
from serai.model.wording import counted, listed
from serai.scheduling.reconcile.reasons import UPDATED
from serai_workers.api.dashboard.replies import Json, event_row

MAX_NAMED = 3


def rollbacks(versions: Sequence[StoredJob], deployments: Sequence[Deployment]) -> dict[int, Deployment]:
    """The versions that `auto_revert` made, each with the deployment that failed."""
    by_number = {each.version: each for each in versions}
    found = {}
    for failed in deployments:
        if failed.reverted_to is not None and (made := by_number.get(failed.job_version + 1)):
            # Someone else's version can have come first, and the revert is then refused.
            stable = by_number.get(failed.reverted_to)
            if not made.stop and (stable is None or stable.job == made.job):
                found[made.version] = failed
    return found


def timeline(
    versions: Sequence[StoredJob],
    deployments: Sequence[Deployment],
    evaluations: Sequence[Evaluation],
    allocations: Sequence[Allocation],
) -> list[Json]:
    """The entries, newest first. The arguments are oldest first."""
    entries = [
        *_versions(versions, rollbacks(versions, deployments)),
        *_deployments(deployments),
        *_placements(evaluations, allocations),
    ]
    return sorted(entries, key=lambda entry: entry["time"])[::-1]


def _versions(versions: Sequence[StoredJob], reverts: Mapping[int, Deployment]) -> Iterator[Json]:
    for position, each in enumerate(versions):
        before = versions[position - 1] if position else None
        same = next((old for old in reversed(versions[:position]) if old.job == each.job and not old.stop), None)
        kind, text = "version", f"Version {each.version} was submitted"
        if failed := reverts.get(each.version):
            kind, text = (
                "rolled back",
                f"Version {each.version} went back to version {failed.reverted_to}, by auto_revert",
            )
        elif each.stop:
            kind, text = "stopped", f"Version {each.version} stopped the job"
        elif same:
            text = f"Version {each.version} went back to version {same.version}"
        elif before and (scaled := _scaling(before, each)):
            text = f"Version {each.version} scaled {scaled}"
        compared = {"from": before.version, "to": each.version} if before else None
        yield _entry(f"version {each.version}", each.submitted_at, kind, text, by=each.submitted_by, compare=compared)


def _scaling(before: StoredJob, after: StoredJob) -> str:
    """Which counts changed, if nothing else did."""
    counts = {group.name: group.count for group in before.job.groups}
    undone = [group.model_copy(update={"count": counts.get(group.name)}) for group in after.job.groups]
    if after.job.model_copy(update={"groups": undone}) != before.job:
        return ""
    changed = [group for group in after.job.groups if group.count != counts[group.name]]
    return listed([f'group "{group.name}" from {counts[group.name]:,} to {group.count:,}' for group in changed])


def _deployments(deployments: Sequence[Deployment]) -> Iterator[Json]:
    for each in deployments:
        name = f"The deployment of version {each.job_version}"
        yield _entry(f"{each.id} began", each.created_at, "deployment", f"{name} began")
        if each.status == "successful":
            yield _entry(each.id, each.modified_at, each.status, f"{name} succeeded")
        elif each.status != "running":
            verb = {"failed": "failed", "paused": "is paused", "cancelled": "was cancelled"}[each.status]
            detail = "" if each.status == "paused" else each.description
            yield _entry(each.id, each.modified_at, each.status, f"{name} {verb}", detail=detail)


def _placements(evaluations: Sequence[Evaluation], allocations: Sequence[Allocation]) -> Iterator[Json]:
    """An entry for each evaluation that a change woke, or that replaced allocations other than to update them."""
    by_id, by_evaluation = {each.id: each for each in allocations}, {each.id: each for each in evaluations}
    replaced: dict[str, list[tuple[Allocation, Allocation]]] = {}
    for new in allocations:
        if (old := by_id.get(new.previous_id)) and old.desired_description != UPDATED:
            replaced.setdefault(new.eval_id, []).append((old, new))
    for eval_id, pairs in replaced.items():
        old, new = pairs[0]
        cause = by_evaluation[eval_id].woken_by if eval_id in by_evaluation else None
        kind = "moved" if any(old.node_id != new.node_id for old, new in pairs) else "replaced"
        yield _entry(
            eval_id,
            new.created_at,
            kind,
            f"{counted(len(pairs), 'allocation')} {kind if kind == 'moved' else 'placed again'}",
            detail="It failed" if old.state.status == "failed" else old.desired_description,
            event=cause and event_row(cause),
            moves=[_move(*pair) for pair in pairs[:MAX_NAMED]],
        )
    for each in evaluations:
        if each.woken_by and each.id not in replaced and (work := _work(each)):
            yield _entry(each.id, each.modified_at, "woken", f"A change {work}", event=event_row(each.woken_by))


def _work(evaluation: Evaluation) -> str:
    stopped = sum(each.stop for each in evaluation.changes.values())
    done = [(verb, count) for verb, count in (("placed", evaluation.placed), ("stopped", stopped)) if count]
    return " and ".join(f"{verb} {counted(count, 'allocation')}" for verb, count in done)


def _move(old: Allocation, new: Allocation) -> Json:
    return {
        "id": new.id,
        "name": f"{new.group}[{new.index}]",
        "from": (old.node, old.node_id),
        "to": (new.node, new.node_id),
    }


def _entry(key: str, time: float, kind: str, text: str, **details: object) -> Json:
    return {"key": key, "time": time, "kind": kind, "text": text} | {name: v for name, v in details.items() if v}
