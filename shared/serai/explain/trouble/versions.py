"""The version of a job as a change: what it altered, who submitted it, and whether failures follow it."""

from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from typing import Any

from serai.explain.trouble import secrecy
from serai.explain.trouble.facts import JobFacts
from serai.explain.trouble.wording import MAX_VALUE_LENGTH, value_text
from serai.model.allocation import Allocation
from serai.model.chain import Change
from serai.model.stored_job import StoredJob
from serai.model.wording import listed

MAX_LINES = 8
MAX_LOOK_BACK = 10


def has_worked(allocation: Allocation, failing: Collection[str]) -> bool:
    """Whether it shows that its version can work. `failing` has the IDs of the allocations that have a symptom."""
    if allocation.healthy is not None:
        return allocation.healthy
    ran = any(task.started_at for task in allocation.state.tasks.values()) or allocation.state.status == "complete"
    return ran and allocation.id not in failing and not allocation.deployment_id and not _is_running_batch(allocation)


def _is_running_batch(allocation: Allocation) -> bool:
    return allocation.job_type in ("batch", "sysbatch") and allocation.state.status != "complete"


def working_versions(facts: JobFacts, group: str, failing: Collection[str]) -> set[int]:
    """The versions under which the group is known to have worked."""
    shown = {each.job_version for each in facts.allocations if each.group == group and has_worked(each, failing)}
    return shown | set(facts.entry.state.stable_versions)


def version_change(facts: JobFacts, number: int, group: str = "", base: int | None = None) -> Change | None:
    """What the version altered of the job and that group since `base`, which defaults to the version before it."""
    base = number - 1 if base is None else base
    old, new = facts.version(base) if base >= 0 else None, facts.version(number)
    if not (old and new):
        return None
    between = (facts.version(each) for each in range(max(base + 1, number - MAX_LOOK_BACK), number + 1))
    actors = sorted({each.submitted_by for each in between if each and each.submitted_by})
    lines = list(islice(_diff_lines(facts, old, new, group), MAX_LINES + 1))
    more = ["and more"] * (len(lines) > MAX_LINES)
    text = "The job was stopped" if new.stop else f"Version {number} was submitted"
    return Change(
        kind="version",
        text=text + (f", with these changes since version {base}" if lines else ""),
        time=new.submitted_at,
        actor=listed(actors),
        details=(*lines[:MAX_LINES], *more),
    )


def only_scales(change: Change) -> bool:
    return all(": Count: " in line for line in change.details)


def _diff_lines(facts: JobFacts, old: StoredJob, new: StoredJob, group: str) -> Iterator[str]:
    diff, secrets = facts.records.diff(old.job, new.job), secrecy.secrets_in(old.job) | secrecy.secrets_in(new.job)
    for each in diff.get("TaskGroups", ()):
        if group in ("", each["Name"]):
            for task in each["Tasks"]:
                yield from _lines(task, f'task "{task["Name"]}": ', secrets)
            yield from _lines(each, f'group "{each["Name"]}": ', secrets)
    yield from _lines(diff, "job: ", secrets)


def _lines(block: Mapping[str, Any], place: str, secrets: Collection[str]) -> Iterator[str]:
    if block.get("Type") in ("Added", "Deleted"):
        yield f"{place}{'added' if block['Type'] == 'Added' else 'removed'}"
    else:
        yield from (place + line for line in _fields(block, "", secrets))


def _fields(block: Mapping[str, Any], path: str, secrets: Collection[str]) -> Iterator[str]:
    for field in block.get("Fields", ()):
        name = field["Name"]
        if field["Type"] == "None":
            continue
        if name == "EmbeddedTmpl":
            yield f"{path.removesuffix('.')}: its text has changed"
            continue
        old, new = (secrecy.shown_value(secrets, name, field[side]) for side in ("Old", "New"))
        if old == new and field["Type"] == "Edited":
            yield f"{path}{name}: has changed, and looks like a secret"
            continue
        old, new = _from_first_difference(old, new)
        before, after = None if field["Type"] == "Added" else old, None if field["Type"] == "Deleted" else new
        yield f"{path}{name}: {value_text(before)} -> {value_text(after)}"
    for inner in block.get("Objects", ()):
        yield from _fields(inner, f"{path}{inner['Name']}.", secrets)


def _from_first_difference(old: str, new: str) -> tuple[str, str]:
    """Two long values without most of the start that they share, so that cutting their ends hides no difference."""
    shared = next(
        (at for at, (one, other) in enumerate(zip(old, new, strict=False)) if one != other), min(len(old), len(new))
    )
    start = shared - MAX_VALUE_LENGTH // 4
    return (old, new) if shared < MAX_VALUE_LENGTH * 3 // 4 else (f"...{old[start:]}", f"...{new[start:]}")
