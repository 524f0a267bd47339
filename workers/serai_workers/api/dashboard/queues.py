"""Queues, workers and the latest events."""

from collections import Counter

from fastapi import APIRouter, Response

from serai.model import figures
from serai.security.rules import READ_NODES, READ_OPERATOR
from serai_workers.api.backend import BackendDep
from serai_workers.api.dashboard.actions import offers
from serai_workers.api.dashboard.replies import event_row, figure, reply
from serai_workers.api.http.rules import needs

LATEST_EVENTS = 30
MAX_PARKED = 50

router = APIRouter()


@router.get("/queues", dependencies=needs(READ_OPERATOR))
def queues(backend: BackendDep) -> Response:
    counters, statuses = backend.cluster.counters(), backend.client.queues()
    wakes = sum(counters.wakes_by_bucket)
    nodes = backend.cluster.nodes().values() if READ_NODES.allows(backend.caller.rights) else ()
    up = [node for node in nodes if node.status == "ready"]
    failing = [(note, node) for node in up for note in node.notes if note.failed]
    examples = {note.probe: {"message": note.message, "node": node.name, "node_id": node.id} for note, node in failing}
    counts = Counter(note.probe for note, _ in failing)
    parked = [(each.name, item) for each in statuses for item in each.parked]
    return reply(
        queues=[
            each.model_dump() | {"parked": len(each.parked), "oldest": figure(each.oldest_s, figures.duration)}
            for each in statuses
        ],
        parked=[(queue, item, offers.for_parked(backend.caller.rights, item)) for queue, item in parked[:MAX_PARKED]],
        wakes=wakes,
        wake_s=counters.wake_latency_sum_s / wakes if wakes else None,
        audit_placed=counters.audit_placed,
        up=len(up),
        runners=sum(node.has_runner for node in up),
        probes=[{"probe": probe, "nodes": count} | examples[probe] for probe, count in counts.most_common(20)],
        events=[event_row(event) for event in reversed(backend.client.latest_events(LATEST_EVENTS))],
    )
