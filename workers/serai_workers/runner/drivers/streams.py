"""Waiting on the descriptors of an operator's command. A runner has too many open for `select`."""

import os
import select
from collections.abc import Iterable

END_OF_INPUT = b"\x04"
"""Ctrl-D, since a terminal cannot be closed in one direction."""
TERM = "xterm"


def readable(descriptors: Iterable[int], timeout_s: float) -> list[int]:
    poll = select.poll()
    for descriptor in descriptors:
        poll.register(descriptor, select.POLLIN)
    return [descriptor for descriptor, _ in poll.poll(max(0, timeout_s) * 1000)]


def write_some(descriptor: int, data: bytes, timeout_s: float) -> int:
    """Writes what fits to a descriptor that does not block, once something does. Returns the number of bytes."""
    poll, written = select.poll(), 0
    poll.register(descriptor, select.POLLOUT)
    while written < len(data) and (events := poll.poll(0 if written else timeout_s * 1000)):
        if events[0][1] & select.POLLHUP:
            raise BrokenPipeError
        try:
            written += os.write(descriptor, data[written:])
        except BlockingIOError:
            break
    return written
