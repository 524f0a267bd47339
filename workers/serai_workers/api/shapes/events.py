"""Turning entries of the event log into Nomad's events."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from serai.events.catalogue import EventType
from serai.model.event import Event
from serai_workers.api.shapes.common import Json

TOPICS = ("Allocation", "Deployment", "Evaluation", "Job", "Node", "NodePool", "Service")

_TYPES: dict[str, tuple[str, str]] = {
    EventType.JOB_REGISTERED: ("Job", "JobRegistered"),
    EventType.JOB_STOPPED: ("Job", "JobDeregistered"),
    EventType.JOB_COLLECTED: ("Job", "JobDeregistered"),
    EventType.ALLOCATIONS_PLACED: ("Allocation", "PlanResult"),
    EventType.ALLOCATIONS_UPDATED: ("Allocation", "PlanResult"),
    EventType.ALLOCATION_REPORTED: ("Allocation", "AllocationUpdated"),
    EventType.ALLOCATION_STOP_REQUESTED: ("Allocation", "AllocationUpdateDesiredStatus"),
    EventType.DEPLOYMENT_UPDATED: ("Deployment", "DeploymentStatusUpdate"),
    EventType.NODE_REGISTERED: ("Node", "NodeRegistration"),
    EventType.NODE_PURGED: ("Node", "NodeDeregistration"),
    EventType.POOL_CHANGE: ("NodePool", "NodePoolUpserted"),
    EventType.POOL_DELETED: ("NodePool", "NodePoolDeleted"),
    EventType.SERVICE_REGISTERED: ("Service", "ServiceRegistration"),
    EventType.SERVICE_DEREGISTERED: ("Service", "ServiceDeregistration"),
}
_NODE_TYPES = {"drain": "NodeDrain", "eligibility": "NodeEligibility", "status": "NodeEvent"}


class Subject(NamedTuple):
    """One record that an entry is about."""

    topic: str
    type: str
    key: str
    entry: Event


def subjects(entry: Event) -> list[Subject]:
    """The records that the entry is about. Empty where Nomad has no such event, as for freed capacity."""
    if entry.type.startswith("evaluation-"):
        topic, kind = "Evaluation", "EvaluationUpdated"
    elif entry.node_id and entry.key:
        topic, kind = "Node", _NODE_TYPES.get(entry.key, "NodeRegistration")
    elif entry.type in _TYPES:
        topic, kind = _TYPES[entry.type]
    else:
        return []
    own = {
        "Job": entry.job_id,
        "Node": entry.node_id,
        "NodePool": entry.data.get("pool"),
        "Service": entry.data.get("instance"),
    }
    keys = entry.data.get("allocations") or [own.get(topic) or entry.data[topic.lower()]]
    return [Subject(topic, kind, key, entry) for key in keys]


def event(subject: Subject, record: Json | None) -> Json:
    """Nomad's event for one subject. `record` is None once it has been collected."""
    entry = subject.entry
    record = record or {"Name" if subject.topic == "NodePool" else "ID": subject.key}
    also = [] if subject.topic == "Job" else [entry.job_id, record.get("DeploymentID"), record.get("ServiceName")]
    return {
        "Topic": subject.topic,
        "Type": subject.type,
        "Key": subject.key,
        "Namespace": entry.namespace,
        "FilterKeys": [key for key in also if key] or None,
        "Index": entry.index,
        "Payload": {subject.topic: record},
        **({"Actor": entry.actor} if entry.actor else {}),
    }


def subscription(filters: Sequence[str]) -> dict[str, set[str]]:
    """The wanted keys of each topic, from filters such as `Job:web`, `Node` and `*`. Raises ValueError."""
    wanted: dict[str, set[str]] = {}
    for text in filters or ["*"]:
        topic, _, key = text.partition(":")
        if topic not in ("*", *TOPICS):
            raise ValueError(f"the topics are {', '.join(TOPICS)} and *")
        for each in TOPICS if topic == "*" else [topic]:
            wanted.setdefault(each, set()).add(key or "*")
    return wanted


def matches(found: Json, wanted: Mapping[str, set[str]]) -> bool:
    return not wanted[found["Topic"]].isdisjoint(["*", found["Key"], *(found["FilterKeys"] or ())])
