"""A change that a page asks for, and what it is told before it confirms."""

from collections.abc import Callable, Sequence
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from serai.security.rules import Rule

Action = Literal[
    "promote", "fail", "revert", "scale", "stop-job", "restart-job", "retry-job",
    "restart", "stop-allocation", "drain", "end-drain", "retry-parked",
]  # fmt: skip
Deadline = Literal["10m", "1h", "none", "now"]
Natural = Annotated[int, Field(ge=0, lt=2**31)]


class ActionRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    action: Action
    subject: str
    """A job's key, a parked item, or the ID of a deployment, an allocation or a node."""
    group: str = ""
    count: Natural | None = None
    version: Natural | None = None
    deadline: Deadline = "1h"
    after: str = ""
    """Where a change that takes several requests has got to."""


class Unfinished(NamedTuple):
    progress: str
    after: str
    """To be sent with the same request, for its next part."""


class Proposal(NamedTuple):
    title: str
    effects: Sequence[str]
    """What it will do, in sentences."""
    command: str
    rule: Rule
    state: object
    """What the effects rest on. If its `repr` differs when the change is confirmed, the change is refused."""
    carry_out: Callable[[], str | Unfinished]
    """Makes the change, and returns its outcome as a sentence."""
