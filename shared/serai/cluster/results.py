"""The results of those operations that return more than one record. Importing them does not import the store."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic import ConfigDict

from serai.model.allocation import Allocation, Usage
from serai.model.deployment import Deployment
from serai.model.evaluation import Evaluation
from serai.model.event import Event
from serai.model.node import Node
from serai.model.pool import Pool
from serai.model.record import Value
from serai.model.runner_request import RunnerReply
from serai.model.server_facts import ServerFacts
from serai.model.stored_job import JobState, StoredJob
from serai.model.submission import Verdict


@dataclass(frozen=True)
class NodeSnapshot:
    """Every node and its usage, by node ID. A cache reuses the same `nodes` object until a node changes."""

    nodes: Mapping[str, Node] = field(default_factory=dict)
    usage: Mapping[str, Usage] = field(default_factory=dict)
    index: int = 0


@dataclass(frozen=True)
class JobStatus:
    stored: StoredJob
    state: JobState


class Binary(Value):
    """Bytes, which travel as base64."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    contents: bytes


class SubmissionOutcome(NamedTuple):
    verdict: Verdict | None
    evaluation: Evaluation | None


class Answer(NamedTuple):
    """What has become of a submission that no longer waits for the validator."""

    refusal: Verdict | None
    job_id: str
    """The job that it changed or started. Empty if that is no longer on record."""


class JobNews(NamedTuple):
    jobs: list[str] | None
    """The keys of the jobs that may have ended. None if that can be any, since the log has a gap."""
    cursor: int
    more: bool


class EventBatch(NamedTuple):
    events: list[Event]
    """Those that the caller may see, so it can be empty although the log goes on."""
    cursor: int
    """The index to go on from."""
    more: bool
    """False at the end of the log."""


class LogChunk(NamedTuple):
    allocation_id: str
    task: str
    reply: RunnerReply


class JobDetails(NamedTuple):
    """A job and all that belongs to it. The lists are oldest first."""

    stored: StoredJob
    state: JobState
    deployment: Deployment | None
    allocations: list[Allocation]
    evaluations: list[Evaluation]
    versions: list[StoredJob]
    child_count: int


class RecordsById(NamedTuple):
    allocations: dict[str, Allocation]
    evaluations: dict[str, Evaluation]
    deployments: dict[str, Deployment]
    nodes: dict[str, Node]
    pools: dict[str, Pool]


class Diagnostics(NamedTuple):
    server: ServerFacts
    probed_nodes: int
    """Those that reach Redis themselves."""
    """How many nodes send heartbeats, and so hold connections."""
    unreadable: list[str]
    """A sentence for each record that cannot be read."""
