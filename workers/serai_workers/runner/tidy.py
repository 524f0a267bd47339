"""Giving back the disk and the memory of finished allocations."""

import ctypes
import gc
import shutil
import time
from collections.abc import Mapping

from serai_workers.runner.roster import Roster
from serai_workers.runner.settings import RunnerSettings

EVERY_S = 5
FULL_DISK = 0.9
# Even on a full disk, whoever ran a job gets a moment to read its logs.
GRACE_S = 600


def expired(ended_at: Mapping[str, float], keep: int, max_age_s: float, now: float) -> list[str]:
    newest_first = sorted(ended_at, key=ended_at.__getitem__, reverse=True)
    return [name for rank, name in enumerate(newest_first) if rank >= keep or now - ended_at[name] > max_age_s]


def keep_tidy(roster: Roster, settings: RunnerSettings) -> None:
    seen: set[str] = set()
    while True:
        time.sleep(EVERY_S)
        disk, max_age_s = shutil.disk_usage(settings.data_dir), settings.keep_allocations_hours * 3600
        if disk.used > FULL_DISK * (disk.used + disk.free):
            max_age_s = min(max_age_s, GRACE_S)
        finished = roster.removable()
        if finished.keys() - seen:
            _release_memory()
        seen = set(finished)
        for name in expired(finished, settings.keep_allocations, max_age_s, time.time()):
            roster.remove(name)


def _release_memory() -> None:
    """An allocation and its tasks refer to each other, and glibc keeps what their threads freed until it is asked."""
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
