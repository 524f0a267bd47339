"""Remembers how allocations ended after their folders are gone, so that none runs again if the store is restored.

Each outcome is an empty file, `runner/outcomes/<allocation ID>.<outcome>`.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import Literal, get_args

from serai.model.allocation import AllocationState

Outcome = Literal["complete", "failed", "interrupted"]
MOST_KEPT = 50_000
PRUNE_EVERY = 1000


def outcome_of(state: AllocationState) -> Outcome:
    """How a finished allocation ended."""
    return "interrupted" if state.interrupted else "complete" if state.status == "complete" else "failed"


def state_after(stored: AllocationState, outcome: Outcome, description: str) -> AllocationState:
    """The state to report when only the outcome is known: the stored one, with its tasks ended."""
    failed = outcome == "failed"
    return stored.changed(
        status="failed" if failed else "complete",
        interrupted=outcome == "interrupted",
        description=description,
        tasks={name: task.changed(state="dead") for name, task in stored.tasks.items()},
    )


class Outcomes:
    def __init__(self, data_dir: Path) -> None:
        self._folder = data_dir / "runner/outcomes"
        self._recorded = 0

    def record(self, allocation_id: str, outcome: Outcome) -> None:
        """Stores the outcome. It raises nothing, so that folders are still removed from a disk too full for this."""
        with suppress(OSError):
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            (self._folder / f"{allocation_id}.{outcome}").touch()
            if self._recorded % PRUNE_EVERY == 0:
                self._prune()
            self._recorded += 1

    def recall(self, allocation_id: str) -> Outcome | None:
        return next(
            (each for each in get_args(Outcome) if os.access(f"{self._folder}/{allocation_id}.{each}", os.F_OK)), None
        )

    def _prune(self) -> None:
        if len(files := list(self._folder.iterdir())) > MOST_KEPT:
            for file in sorted(files, key=lambda each: each.stat().st_mtime)[:-MOST_KEPT]:
                file.unlink()
