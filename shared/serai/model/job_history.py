"""What is kept beside a job's versions: the files that they came from, their tags, and how the job was scaled."""

from typing import Literal

from pydantic import Field

from serai.model.record import Record, Value

MAX_SOURCE_BYTES = 1 << 20
MAX_MESSAGE_LENGTH = 1024
SCALING_EVENTS_KEPT = 20
"""For each group."""


class SubmittedSource(Value):
    """A job's file and variables, as its submitter gave them. Nothing checks that they make the job."""

    text: str
    format: Literal["hcl1", "hcl2", "json"] = "hcl2"
    variable_flags: dict[str, str] = Field(default_factory=dict)
    """The values of `-var` and of `NOMAD_VAR_*`, by name."""
    variable_files: str = ""
    """The text of each `-var-file`, one after the other."""

    @property
    def size_bytes(self) -> int:
        texts = (self.text, self.variable_files, *self.variable_flags, *self.variable_flags.values())
        return sum(len(text.encode(errors="replace")) for text in texts)


class StoredSource(Record):
    source: SubmittedSource
    submitted_at: float
    """That of its version. An earlier release collects a job without its sources, and the ID may be used again."""


class VersionTag(Value):
    """A name for one version of a job. The version is not collected while it has it."""

    name: str
    version: int
    description: str = ""
    tagged_at: float = 0


class VersionTags(Record):
    tags: tuple[VersionTag, ...] = ()
    """By version."""


class ScalingEvent(Value):
    group: str
    count: int
    previous_count: int
    message: str = ""
    eval_id: str = ""
    actor: str = ""
    time: float = 0


class ScalingEvents(Record):
    events: tuple[ScalingEvent, ...] = ()
    """Newest first."""

    def with_event(self, event: ScalingEvent) -> "ScalingEvents":
        same = [each for each in self.events if each.group == event.group]
        dropped = same[SCALING_EVENTS_KEPT - 1 :]
        return self.changed(events=(event, *(each for each in self.events if each not in dropped)))
