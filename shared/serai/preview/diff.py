"""The difference between two versions of a job, in the shape of the diff in Nomad's plan API.

Each part has a `Type`: Added, Deleted, Edited or None. Only what differs is listed, but for groups and tasks, which
are all there, and the name that tells an edited block from its siblings.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from serai.model.evaluation import GroupChanges
from serai.model.job import Block, Job, Task, TaskGroup
from serai.model.job.durations import format_duration
from serai.model.job.schema import FieldSpec, fields_of
from serai.model.stored_job import StoredJob
from serai.scheduling.reconcile.in_place import task_restarts

Diff = dict[str, Any]

UPDATE_NAMES = {
    "place": "create",
    "stop": "destroy",
    "migrate": "migrate",
    "canary": "canary",
    "destructive": "create/destroy update",
    "in_place": "in-place update",
    "ignore": "ignore",
}
# What tells a block from others in its list, where HCL gives it no label.
_IDENTIFYING = ("name", "destination", "destination_name", "mode", "port")


def job_diff(old: Job | None, new: Job | None, changes: Mapping[str, GroupChanges] | None = None) -> Diff:
    """`changes`, from a plan, adds each group's `Updates`."""
    groups = [_group(*pair) for pair in _pairs(old.groups if old else [], new.groups if new else [])]
    for group in groups:
        counts = (changes or {}).get(group["Name"], GroupChanges()).model_dump()
        group["Updates"] = {name: counts[field] for field, name in UPDATE_NAMES.items() if counts[field]}
    either = new or old
    return {"ID": either.id if either else "", **_block(old, new, children=groups), "TaskGroups": groups}


def version_diff(old: StoredJob | None, new: StoredJob, changes: Mapping[str, GroupChanges] | None = None) -> Diff:
    """As `job_diff`, with stopping or starting the job as one more change."""
    before, after = (each.job.model_copy(update={"stop": each.stop}) if each else None for each in (old, new))
    return job_diff(before, after, changes)


def _group(name: str, old: TaskGroup | None, new: TaskGroup | None) -> Diff:
    tasks = [_task(*pair) for pair in _pairs(old.tasks if old else [], new.tasks if new else [])]
    diff = {"Name": name, **_block(old, new, children=tasks), "Tasks": tasks}
    for field in diff["Fields"]:
        if field["Name"] == "Count" and old and new:
            field["Annotations"] = ["forces create" if new.count > old.count else "forces destroy"]
    return diff


def _task(name: str, old: Task | None, new: Task | None) -> Diff:
    diff = {"Name": name, **_block(old, new), "Annotations": []}
    if old is None or new is None:
        diff["Annotations"] = ["forces create" if new else "forces destroy"]
    elif diff["Type"] == "Edited":
        diff["Annotations"] = ["forces create/destroy update" if task_restarts(old, new) else "forces in-place update"]
    return diff


def _block(old: Block | None, new: Block | None, children: Sequence[Diff] = ()) -> Diff:
    fields: list[Diff] = []
    objects: list[Diff] = []
    either = new or old
    for spec in fields_of(type(either)) if either else ():
        before, after = getattr(old, spec.name, None), getattr(new, spec.name, None)
        if (
            before == after
            or spec.block in (TaskGroup, Task)
            or (spec.label and isinstance(either, Job | TaskGroup | Task))
        ):
            continue
        if spec.kind in ("block", "blocks", "free", "strings", "numbers"):
            objects += _objects(spec, before, after)
        elif spec.kind == "duration":
            fields += _fields(*({} if ns is None else {spec.api: format_duration(ns)} for ns in (before, after)))
        elif spec.api:
            fields += _fields(dict(_flat(spec.api, before)), dict(_flat(spec.api, after)))
    edited = bool(fields or objects) or any(child["Type"] != "None" for child in children)
    return {
        "Type": _type(old is not None, new is not None, edited),
        "Fields": sorted(fields, key=lambda field: field["Name"]),
        "Objects": sorted(objects, key=lambda each: each["Name"]),
    }


def _objects(spec: FieldSpec, before: Any, after: Any) -> Iterator[Diff]:
    if spec.kind == "block":
        yield {"Name": spec.api, **_block(before, after)}
    elif spec.kind == "blocks":
        for _, old, new in _pairs(before or [], after or []):
            if old != new:
                diff = {"Name": spec.hcl.title().replace("_", "") or spec.api, **_block(old, new)}
                if old and new and (key := _identifier(new)):
                    text = str(getattr(new, key.name))
                    diff["Fields"].insert(
                        0, {"Type": "None", "Name": key.api, "Old": text, "New": text, "Annotations": []}
                    )
                yield diff
    elif before or after:
        fields = (
            _fields(dict(_flat("", before)), dict(_flat("", after)))
            if spec.kind == "free"
            else _members(spec.api, before or [], after or [])
        )
        yield {"Name": spec.api, "Type": _type(bool(before), bool(after), True), "Fields": fields, "Objects": []}


def _members(name: str, before: list[Any], after: list[Any]) -> list[Diff]:
    """What left a list and what joined it or, if only the order changed, each position."""
    old, new = set(before), set(after)
    left = [field for item in before if item not in new for field in _fields({name: str(item)}, {})]
    joined = [field for item in after if item not in old for field in _fields({}, {name: str(item)})]
    return left + joined or _fields(dict(_flat(name, before)), dict(_flat(name, after)))


def _identifier(block: Block) -> FieldSpec | None:
    specs = {spec.name: spec for spec in fields_of(type(block))}
    labels = [spec for spec in specs.values() if spec.label]
    return next(iter(labels + [specs[name] for name in _IDENTIFYING if name in specs]), None)


def _pairs(old: Sequence[Block], new: Sequence[Block]) -> list[tuple[str, Any, Any]]:
    """Blocks of the same name side by side. Those that have none, such as constraints, pair only when equal."""

    def keyed(blocks: Sequence[Block]) -> dict[tuple[str, int], Block]:
        result: dict[tuple[str, int], Block] = {}
        seen: dict[str, int] = {}
        for block in blocks:
            spec = _identifier(block)
            name = str(getattr(block, spec.name)) if spec else block.model_dump_json()
            seen[name] = seen.get(name, 0) + 1
            result[name, seen[name]] = block
        return result

    before, after = keyed(old), keyed(new)
    return [(key[0], before.get(key), after.get(key)) for key in before | after]


def _flat(name: str, value: object) -> Iterator[tuple[str, str]]:
    """Nested values under names such as `args[0]` and `Meta[owner]`. An empty text at the top is no value."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            inner = f"{name}[{key}]" if name else str(key)
            yield from [(inner, "")] if item == "" else _flat(inner, item)
    elif value is not None and value != "":
        yield name, str(value).lower() if isinstance(value, bool) else str(value)


def _fields(old: Mapping[str, str], new: Mapping[str, str]) -> list[Diff]:
    return [
        {
            "Type": _type(name in old, name in new, True),
            "Name": name,
            "Old": old.get(name, ""),
            "New": new.get(name, ""),
            "Annotations": [],
        }
        for name in {**old, **new}
        if old.get(name) != new.get(name)
    ]


def _type(was_there: bool, is_there: bool, edited: bool) -> str:
    if was_there != is_there:
        return "Added" if is_there else "Deleted"
    return "Edited" if edited else "None"


def history_diffs(newest_first: Sequence[StoredJob], reference: StoredJob | None = None) -> list[Diff]:
    """How each version differs from `reference` or, without one, each but the oldest from the one before it."""
    if reference:
        return [version_diff(reference, each) for each in newest_first]
    return [version_diff(old, new) for new, old in pairwise(newest_first)]
