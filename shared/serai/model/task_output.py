"""The end of a batch task's output, which its runner sends with its last report."""

from collections.abc import Iterable

from pydantic import Field

from serai.model.record import Record, Value

DEFAULT_TAIL_BYTES = 64 * 1024
MAX_TAIL_BYTES = 1024 * 1024
DEFAULT_BUDGET_MB = 256
REDACTED = b"[redacted]"
# Anything shorter, such as a port or "true", would be replaced all over output that holds no secret.
MIN_SECRET_BYTES = 6
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


class Tail(Value):
    """The end of one stream."""

    text: str = ""
    cut: bool = False
    """The stream had more before this."""
    binary: bool = False
    """It was not UTF-8, so U+FFFD stands for some of its bytes."""


class TaskOutput(Value):
    stdout: Tail = Tail()
    stderr: Tail = Tail()


class AllocationOutput(Record):
    """The output of those of an allocation's tasks that wrote any."""

    tasks: dict[str, TaskOutput] = Field(default_factory=dict)


def tail_of(data: bytes, limit_bytes: int, secrets: Iterable[str] = (), *, cut: bool = False) -> Tail:
    """The end of `data`, without the secrets, as text that takes at most `limit_bytes` in UTF-8.

    `cut` says that the stream had more before `data`. Give more than the limit, by the length of the longest secret,
    so that one which lies across the cut is still recognized.
    """
    start = max(0, len(data) - limit_bytes)
    cut = cut or start > 0
    data = _redacted(data, start, secrets)
    if cut:
        data = _from_whole_character(data)
    try:
        data.decode()
        binary = False
    except UnicodeDecodeError:
        data, binary = data.decode(errors="replace").encode(), True
    if len(data) > limit_bytes:
        data, cut = _from_whole_character(data[len(data) - limit_bytes :]), True
    return Tail(text=data.decode(), cut=cut, binary=binary)


def _redacted(data: bytes, start: int, secrets: Iterable[str]) -> bytes:
    """`data` from `start` on, with a mark in place of each stretch that one or more secrets cover."""
    spans = []
    for secret in {each.strip().encode(errors="replace") for each in secrets}:
        found = data.find(secret) if len(secret) >= MIN_SECRET_BYTES else -1
        while found >= 0:
            spans.append((found, found + len(secret)))
            found = data.find(secret, found + len(secret))
    parts: list[bytes] = []
    for begin, end in sorted(spans):
        if end > start:
            if begin >= start or not parts:
                parts += (data[start:begin], REDACTED)
            start = end
    return b"".join((*parts, data[start:]))


def _from_whole_character(data: bytes) -> bytes:
    return data[:3].lstrip(_CONTINUATION_BYTES) + data[3:]
