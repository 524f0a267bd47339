"""Which trouble is the worst."""

from typing import get_args

from serai.model.chain import Concern, Severity, Trouble

_SEVERITIES, _KINDS = get_args(Severity), get_args(Trouble)


def worst_first(concern: Concern) -> tuple[int, int, float]:
    """A sort key. Of two alike, the newer comes first, and notices go by time alone."""
    kind = 0 if concern.severity == "notice" else _KINDS.index(concern.kind)
    return _SEVERITIES.index(concern.severity), kind, -concern.since
