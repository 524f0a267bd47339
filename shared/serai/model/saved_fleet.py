"""A fleet in a file, to plan against with no cluster."""

from typing import Literal

from pydantic import ConfigDict

from serai.model.allocation import Allocation
from serai.model.node import Node
from serai.model.record import Value
from serai.model.scheduler_config import SchedulerConfig


class SavedFleet(Value):
    """It holds no job, since jobs carry secrets in their environment and such a file is passed around."""

    model_config = ConfigDict(extra="forbid")

    format: Literal[1] = 1
    saved_at: float = 0
    nodes: list[Node]
    allocations: tuple[Allocation, ...] = ()
    """Those that hold a claim."""
    scheduler: SchedulerConfig = SchedulerConfig()
