"""Why a job is blocked, as one word from a fixed list."""

from collections import Counter
from typing import Literal, get_args

from serai.model.evaluation import Evaluation

Reason = Literal[
    "no_nodes", "constraint", "driver", "network", "volume", "device", "taint", "distinct",
    "ports", "cores", "cpu", "memory", "disk", "other_jobs",
]  # fmt: skip
REASONS: tuple[Reason, ...] = get_args(Reason)

# The reason for each prefix of the scheduler's labels. Any other label is the text of a constraint.
_FILTERS: tuple[tuple[str, Reason], ...] = (
    ("missing runner", "no_nodes"),
    ("missing drivers", "driver"),
    ("missing network", "network"),
    ("missing host network", "network"),
    ("missing compatible host volumes", "volume"),
    ("missing CSI", "volume"),
    ("missing devices", "device"),
    ("untolerated taint", "taint"),
    ("distinct_", "distinct"),
    ("missing property", "distinct"),
)
_DIMENSIONS: dict[str, Reason] = {
    "cores": "cores",
    "cpu": "cpu",
    "memory": "memory",
    "disk": "disk",
    "devices": "device",
}


def reason_of(blocked: Evaluation) -> Reason:
    """The main reason of the group that has the most unplaced allocations."""
    if not blocked.failures:
        return "other_jobs"
    failure = max(blocked.failures.values(), key=lambda each: each.unplaced)
    counts: Counter[Reason] = Counter()
    # Exhausted nodes count first, since they came nearer than any node that was filtered out.
    for label, nodes in failure.dimension_exhausted.items():
        counts[_DIMENSIONS.get(label, "volume" if label.startswith("single writer") else "ports")] += nodes
    for label, nodes in () if counts else failure.constraint_filtered.items():
        counts[next((reason for start, reason in _FILTERS if label.startswith(start)), "constraint")] += nodes
    if "distinct" in counts:
        return "distinct"
    return counts.most_common(1)[0][0] if counts else "no_nodes"


def unplaced(blocked: Evaluation) -> int:
    return sum(failure.unplaced for failure in blocked.failures.values())
