"""The failures of copies or runs, grouped by cause."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from serai.model.outcome import TaskResult
from serai_workers.api.dashboard.replies import Json

MAX_CAUSES = 10
MAX_EXAMPLES = 3
MAX_TEXT_LENGTH = 300

# What differs between two failures of one cause: quoted names, paths, file names, and any word with a digit.
_PARTICULARS = re.compile(r"""(?<!\w)(?:"[^"]*"|'[^']*')|\S*(?:[\d/]|\w\.\w)\S*""")


class Failure(NamedTuple):
    job: str
    error: str
    task: TaskResult | None = None
    """The first that failed. None for a job that never ran."""
    last_line: str = ""
    """Of its stderr, for a caller who may read logs."""


def by_cause(failures: Iterable[Failure]) -> Json:
    """The commonest causes, each in the words of its first failure, and how many failures have another."""
    groups: dict[object, list[Failure]] = {}
    for each in failures:
        which = each.task and (each.task.task, each.task.exit_code)
        groups.setdefault((which, _pattern(each.error), _pattern(each.last_line)), []).append(each)
    ranked = sorted(groups.values(), key=len, reverse=True)
    return {"causes": [_row(group) for group in ranked[:MAX_CAUSES]], "others": sum(map(len, ranked[MAX_CAUSES:]))}


def _pattern(text: str) -> str:
    # A dotted name that starts the line, as in `json.decoder.JSONDecodeError:`, is the cause itself.
    head, colon, rest = text[:MAX_TEXT_LENGTH].partition(": ")
    if colon and re.fullmatch(r"[\w.]*(Error|Exception)", head):
        return head + colon + _PARTICULARS.sub("_", rest)
    return _PARTICULARS.sub("_", head + colon + rest)


def _row(group: list[Failure]) -> Json:
    first, nodes = group[0], {each.task.node for each in group if each.task}
    return {
        "count": len(group),
        "error": first.error[:MAX_TEXT_LENGTH],
        "last_line": first.last_line,
        "task": first.task and first.task.task,
        "nodes": len(nodes),
        "node": next(iter(nodes)) if len(nodes) == 1 else None,
        "examples": [
            {"job": each.job, "allocation": each.task and each.task.allocation_id} for each in group[:MAX_EXAMPLES]
        ],
    }
