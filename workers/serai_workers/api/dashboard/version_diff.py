"""The difference between two versions of a job, as one row for each field."""

import difflib
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from serai.model.stored_job import StoredJob
from serai.preview.diff import Diff, version_diff

MAX_COMPARED_LINES = 2000
"""Comparing takes quadratic time, so longer texts are shown as replaced whole."""
MAX_SHOWN_LINES = 200
MAX_LINE_LENGTH = 1000


class ChangedField(NamedTuple):
    place: str
    """The group and the task that it is in. Empty for the job itself."""
    name: str
    old: str | None
    new: str | None
    effect: str
    """What a change of its task does to the allocations, in the words of `job plan`."""


def changed_fields(old: StoredJob, new: StoredJob) -> Iterator[ChangedField]:
    diff = version_diff(old, new)
    yield from _fields(diff, "", "", "")
    for group in diff["TaskGroups"]:
        place = f"group {group['Name']}"
        yield from _fields(group, place, "", "")
        for task in group["Tasks"]:
            yield from _fields(task, f"{place}, task {task['Name']}", "", ", ".join(task["Annotations"]))


def _fields(part: Diff, place: str, prefix: str, effect: str) -> Iterator[ChangedField]:
    for field in part["Fields"]:
        if field["Type"] == "None":  # The name that tells this block from its siblings.
            prefix = f"{prefix.removesuffix('.')}[{field['New']}]."
            continue
        old, new = (
            None if field["Type"] == "Added" else field["Old"],
            None if field["Type"] == "Deleted" else field["New"],
        )
        yield ChangedField(place, prefix + field["Name"], old, new, ", ".join(field["Annotations"]) or effect)
    for inner in part["Objects"]:
        yield from _fields(inner, place, f"{prefix}{inner['Name']}.", effect)


def changed_lines(field: ChangedField) -> list[tuple[str, str]]:
    """The lines to show, each with its mark: "-", "+", " " for context, or "@" where some are left out."""
    old, new = ([] if text is None else text.split("\n") for text in (field.old, field.new))
    lines = list(islice(_marked(old, new), MAX_SHOWN_LINES + 1))
    if len(lines) > MAX_SHOWN_LINES:
        lines[-1] = ("@", "… `serai job history -p` shows the rest")
    return [(mark, text if len(text) <= MAX_LINE_LENGTH else f"{text[:MAX_LINE_LENGTH]}…") for mark, text in lines]


def _marked(old: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    if max(len(old), len(new)) > MAX_COMPARED_LINES:
        yield from (("-", line) for line in old)
        yield from (("+", line) for line in new)
        return
    # After the two lines of file names and the first hunk's header.
    for line in islice(difflib.unified_diff(old, new, n=2, lineterm=""), 3, None):
        yield ("@", "…") if line.startswith("@@") else (line[0], line[1:])
