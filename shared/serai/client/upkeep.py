"""Backups, checks of the store, garbage collection, and parked work."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from serai.client.base import ClientBase
from serai.cluster.results import Binary
from serai.model.upkeep import Collected

if TYPE_CHECKING:
    from serai.store.admin.fsck import Fault
    from serai.store.admin.snapshot import Summary

IDS_PER_REQUEST = 50_000
"""The api refuses a body of over 100,000 values."""


class UpkeepCalls(ClientBase):
    def save_snapshot(self, file: str | PathLike[str]) -> None:
        """Writes the whole store, as it is at one instant. Workers may keep running."""
        from serai.store.admin import snapshot

        snapshot.write(self._cluster.take_snapshot().contents, Path(file))

    def restore_snapshot(self, file: str | PathLike[str], *, force: bool = False) -> None:
        """Replaces the store with a saved one. Without `force`, only a store that has no jobs or pools."""
        from serai.store.admin import snapshot

        self._cluster.restore_snapshot(Binary(contents=snapshot.read(Path(file))), str(file), force)

    def fsck(self, *, repair: bool = False) -> "list[Fault]":
        """What is wrong with the store. `repair` rebuilds the indexes that are."""
        return self._cluster.fsck(repair)

    def collect_garbage(self) -> Collected:
        """Deletes dead jobs, finished records and down nodes now, whatever their age. Results and tagged jobs stay."""
        return self._cluster.collect_garbage()

    def reconcile_summaries(self) -> int:
        """Has every job planned again, which counts its summary anew. Returns how many jobs were queued."""
        return self._cluster.reconcile_summaries()

    def delete_evaluations(self, eval_ids: Iterable[str]) -> int:
        """Returns how many were deleted. A pending one needs placement to be paused, and a blocked one is refused."""
        wanted = [eval_ids] if isinstance(eval_ids, str) else list(eval_ids)
        parts = (wanted[start : start + IDS_PER_REQUEST] for start in range(0, len(wanted), IDS_PER_REQUEST))
        return sum(map(self._cluster.delete_evaluations, parts))

    def retry_parked(self, item: str | None = None, *, drop_submission: bool = False) -> list[str]:
        """Queues one parked item again, or all, and returns them.

        `drop_submission` first refuses the submission that a parked validator item is stuck on.
        """
        return self._cluster.retry_parked(item, drop_submission)


def summarize_snapshot(file: Path) -> "Summary":
    from serai.store.admin import snapshot

    return snapshot.summary(snapshot.read(file), str(file))
