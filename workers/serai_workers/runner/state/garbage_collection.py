"""Deletes the folders of finished allocations and deleted volumes, and frees the allocations' memory."""

import ctypes
import gc
import os
import shutil
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import structlog

from serai_workers.runner.node_allocations import NodeAllocations
from serai_workers.runner.settings import RunnerSettings
from serai_workers.runner.state.folders import Folders
from serai_workers.runner.state.removal import remove_tree
from serai_workers.runner.storage.host_volumes import deleted_folders

EVERY_S = 5
LONGEST_PAUSE_S = 600
FULL_DISK = 0.9
# Even on a full disk, whoever ran a job gets a moment to read its logs.
GRACE_S = 600

log = structlog.get_logger()


def expired(ended_at: Mapping[str, float], keep: int, max_age_s: float, now: float) -> list[str]:
    newest_first = sorted(ended_at, key=ended_at.__getitem__, reverse=True)
    return [name for rank, name in enumerate(newest_first) if rank >= keep or now - ended_at[name] > max_age_s]


def collect_forever(allocations: NodeAllocations, settings: RunnerSettings) -> None:
    collector = FolderCollector(allocations, settings)
    while True:
        time.sleep(EVERY_S)
        collector.collect(time.time())


class FolderCollector:
    def __init__(self, allocations: NodeAllocations, settings: RunnerSettings) -> None:
        self._allocations, self._settings = allocations, settings
        self._seen: set[str] = set()
        self._failures: dict[str, tuple[float, float]] = {}
        """For each folder that could not be removed, when that was first tried, and when last."""

    def collect(self, now: float) -> None:
        """Removes the folders that are due. One that fails is tried again, after pauses that double."""
        settings = self._settings
        disk, max_age_s = shutil.disk_usage(settings.data_dir), settings.keep_allocations_hours * 3600
        if disk.used > FULL_DISK * (disk.used + disk.free):
            max_age_s = min(max_age_s, GRACE_S)
        finished = self._allocations.removable()
        if finished.keys() - self._seen:
            _release_memory()
        self._seen = set(finished)
        due: dict[str, Callable[[], None]] = {each.root.name: each.remove for each in _remnants(settings.data_dir)}
        old = expired(finished, settings.keep_allocations, max_age_s, now)
        wanted = self._allocations.with_wanted_disks(old)
        due |= {name: partial(self._allocations.remove, name) for name in old if name not in wanted}
        due |= {path.name: partial(remove_tree, path) for path in deleted_folders(settings)}
        self._failures = {name: times for name, times in self._failures.items() if name in due}
        for name, remove in due.items():
            first, last = self._failures.get(name, (now, now))
            if now < last + min(last - first, LONGEST_PAUSE_S):
                continue
            try:
                remove()
            except Exception as error:
                self._failures[name] = (first, now)
                log.warning("could not remove an allocation's folder", allocation=name, reason=str(error))


def _remnants(data_dir: Path) -> list[Folders]:
    """What is left of folders that an earlier release removed only in part: they have neither records nor logs."""
    found = (Folders.of(data_dir, path.name) for path in (data_dir / "allocations").glob("*-*-*-*-*"))
    return [each for each in found if not (os.path.lexists(each.state_dir) or os.path.lexists(each.shared / "logs"))]


def _release_memory() -> None:
    """Frees the memory of finished allocations: they hold reference cycles, and glibc keeps freed pages until asked."""
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
