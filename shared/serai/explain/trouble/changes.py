"""What changed on nodes and in tasks' inputs before a symptom, and who changed it."""

import re
from collections.abc import Iterable, Iterator, Sequence

from serai.events.catalogue import EventType
from serai.explain.trouble.differences import is_particular
from serai.explain.trouble.facts import Records
from serai.explain.trouble.wording import value_text
from serai.model.allocation import Allocation, TaskEvent
from serai.model.chain import Change
from serai.model.event import Event
from serai.model.job import Task
from serai.model.pool import SYSCTL_PREFIX
from serai.model.wording import listed

JUST_BEFORE_S = 900.0
SLACK_S = 10.0
"""A probe reports a change a moment after it was made. Meta is mostly set in the cluster, which knows at once."""
MAX_NODES = 20
"""The histories that are read for one chain."""

_SAME_REQUEST_S = 30.0

RECORDED = "the runner recorded it as the reason"


def node_events(records: Records, node_ids: Iterable[str], until: float) -> dict[str, list[Event]]:
    """By key, each node's last change of it before that time. It leaves out what no task could notice."""
    found: dict[str, dict[str, Event]] = {}
    for node_id in list(dict.fromkeys(node_ids))[:MAX_NODES]:
        for event in records.history(node_id):
            noticeable = event.type in (EventType.ATTRIBUTE_CHANGE, EventType.CAPACITY_CHANGE) or event.key == "fault"
            slack_s = 1 if event.key.startswith("meta.") else SLACK_S
            if event.key and noticeable and event.time <= until + slack_s and not is_particular(event.key):
                found.setdefault(event.key, {})[node_id] = event
    return {key: sorted(by_node.values(), key=lambda each: each.time) for key, by_node in found.items()}


def attribute_change(records: Records, events: Sequence[Event], evidence: str = "") -> Change:
    """One key's change on several nodes. It names the pool whose change brought it about, if one did."""
    last = events[-1]
    alike = sorted({each.node for each in events if each.new == last.new})
    text = f"{last.key} went from {value_text(last.old)} to {value_text(last.new)} on {listed(alike)}"
    origin = pool_change(records, last)
    return Change(
        kind="sysctl" if last.key.startswith(SYSCTL_PREFIX) else "attribute",
        text=text + (f', as pool "{origin.data["pool"]}" sets it' if origin else ""),
        time=last.time,
        actor=(origin or last).actor,
        evidence=evidence,
    )


def pool_change(records: Records, event: Event) -> Event | None:
    """The change of the node's pool that set this sysctl or meta key."""
    kind, _, name = event.key.partition(".")
    if kind not in ("sysctl", "meta") or not (node := records.nodes([event.node_id]).get(event.node_id)):
        return None
    if kind == "meta" and node.pool_meta.get(name) != event.new:
        return None
    for each in reversed(records.logged(EventType.POOL_CHANGE)):
        sets_it = event.key in each.data.get("keys", ())
        if each.data.get("pool") == node.node_pool and each.index < event.index and sets_it:
            # A later change of the same key on this node was somebody else's doing.
            earlier = (other for other in records.history(node.id) if other.key == event.key)
            return None if any(each.index < other.index < event.index for other in earlier) else each
    return None


def trigger_change(records: Records, allocation: Allocation, trigger: TaskEvent, evidence: str) -> Change:
    """The change for which the runner restarted or signalled a task."""
    if "template" in trigger.message.lower() or "token" in trigger.message.lower():
        paths = re.findall(r'variable "([^"]+)"', trigger.message)
        writes = [
            each for each in _variable_writes(records, allocation, trigger.time) if each.data["variable"] in paths
        ]
        actor = writes[-1].actor if writes else ""
        return Change(kind="template", text=trigger.message, time=trigger.time, actor=actor, evidence=evidence)
    kind = EventType.ALLOCATION_SIGNALED if trigger.type == "Signaling" else EventType.ALLOCATION_RESTARTED
    asked = request_for(records, kind, allocation, trigger.time)
    actor = asked.actor if asked and abs(asked.time - trigger.time) < _SAME_REQUEST_S else ""
    return Change(kind="request", text=trigger.message, time=trigger.time, actor=actor, evidence=evidence)


def request_for(records: Records, event_type: str, allocation: Allocation, around: float) -> Event | None:
    """The request about the allocation that is nearest to that time."""
    about = [each for each in records.logged(event_type) if each.data.get("allocation") == allocation.id]
    return min(about, key=lambda each: abs(each.time - around), default=None)


def variable_changes(
    records: Records, allocation: Allocation, task: Task, start: float, end: float
) -> Iterator[Change]:
    """The last write in that time of each variable that the task names."""
    texts = [*(each.data for each in task.templates), *(f'"{each.path}"' for each in task.secrets)]
    writes = _variable_writes(records, allocation, end) if texts else []
    for path, event in {each.data["variable"]: each for each in writes if each.time >= start}.items():
        if any(f'"{path}"' in text for text in texts):
            text = f'The variable "{path}", which the task reads, was written'
            yield Change(kind="template", text=text, time=event.time, actor=event.actor)


def _variable_writes(records: Records, allocation: Allocation, until: float) -> list[Event]:
    logged = records.logged(EventType.VARIABLE_WRITTEN)
    return [each for each in logged if each.namespace == allocation.namespace and each.time <= until + 1]
