"""The state of one kind of worker's queue."""

from pydantic import Field

from serai.model.record import Value


class QueueStatus(Value):
    name: str
    due: int
    leased: int
    timers: int
    """Items that are not due yet."""
    oldest_s: float
    """How long the oldest due item has waited."""
    parked: tuple[str, ...]
    workers: tuple[str, ...]
    reasons: dict[str, str] = Field(default_factory=dict)
    """Why each parked item was parked."""
    paused: bool = False
    """An operator has told its workers to take nothing."""
