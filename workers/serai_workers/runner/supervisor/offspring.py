"""Finding and ending all that a command started."""

import os
import signal
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import NamedTuple

HANG_UP_S = 1.0
KILL_S = 5.0
_PAUSE_S = 0.02


class Listed(NamedTuple):
    pid: int
    parent: int
    session: int
    started_ticks: int
    ended: bool


def look_up(pid: int) -> Listed:
    with open(f"/proc/{pid}/stat", "rb", 0) as file:
        fields = file.read().rpartition(b")")[2].split()
    # A process whose first thread has ended shows as a zombie while its others run.
    return Listed(pid, int(fields[1]), int(fields[3]), int(fields[19]), fields[0] == b"Z" and fields[17] == b"1")


def end_all(is_root: Callable[[Listed], bool]) -> None:
    """Ends the processes that pass the test, and their descendants: with SIGHUP, and after a moment with SIGKILL.

    None that is older than this process is touched.
    """
    started, known = time.monotonic(), set[tuple[int, int]]()
    while (waited_s := time.monotonic() - started) < KILL_S:
        # One whose parent has ended is no descendant any more.
        found = _family(lambda each: (each.pid, each.started_ticks) in known or is_root(each))
        if not (left := [each for each in found if _send(each.pid, 0)]):
            return
        for each in left:
            if waited_s >= HANG_UP_S:
                _send(each.pid, signal.SIGKILL)
            elif (each.pid, each.started_ticks) not in known:
                _send(each.pid, signal.SIGHUP)
            known.add((each.pid, each.started_ticks))
        time.sleep(_PAUSE_S)


def _send(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except OSError:
        return False
    return True


def _family(is_root: Callable[[Listed], bool]) -> Collection[Listed]:
    own, younger = look_up(os.getpid()), []
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError, IndexError):
            if (each := look_up(int(name))).started_ticks >= own.started_ticks and not each.ended:
                younger.append(each)
    found = {each.pid: each for each in younger if each.pid != own.pid and is_root(each)}
    while children := {each.pid: each for each in younger if each.parent in found and each.pid not in found}:
        found |= children
    return found.values()
