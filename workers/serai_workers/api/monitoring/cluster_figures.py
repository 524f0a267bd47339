"""The metrics of the cluster as a whole: its queues, jobs and nodes."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import accumulate

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.utils import floatToGoString

from serai.model.counters import WAKE_BUCKETS_S, Counters
from serai.model.job_entry import JobEntry
from serai.model.node import Node
from serai.model.queue_status import QueueStatus
from serai.security.rights import DIRECT
from serai_workers.api.backend import Backend
from serai_workers.api.monitoring.reasons import REASONS, reason_of, unplaced
from serai_workers.api.statuses import JOB_STATUSES, NODE_STATUSES, job_status, node_status

MAX_PROBE_LABELS = 32
"""Limited because users name their own probes, so there can be any number."""


def cluster_families(backend: Backend) -> Iterator[Metric]:
    """They count every namespace, and name no job or node."""
    backend = backend.as_caller(DIRECT)
    yield from _queues(backend.client.queues())
    yield from _jobs(backend.cluster.job_entries())
    yield from _nodes(backend.cluster.nodes().values())
    yield from _counters(backend.cluster.counters())


def _gauge(name: str, description: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"serai_{name}", description, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def _queues(queues: Sequence[QueueStatus]) -> Iterator[Metric]:
    for name, description, values in (
        ("queue_depth", "Items that are due and that no worker holds.", [each.due for each in queues]),
        ("queue_age_seconds", "How long the oldest due item has waited.", [each.oldest_s for each in queues]),
        ("queue_leased", "Items that workers hold.", [each.leased for each in queues]),
        ("queue_timers", "Items that are due later.", [each.timers for each in queues]),
        ("queue_parked", "Items set aside for failing again and again.", [len(each.parked) for each in queues]),
        ("workers", "Workers seen within the last 5 s.", [len(each.workers) for each in queues]),
    ):
        yield _gauge(name, description, "queue", dict(zip((each.name for each in queues), values, strict=True)))


def _jobs(entries: Sequence[JobEntry]) -> Iterator[Metric]:
    statuses = Counter(map(job_status, entries))
    yield _gauge("jobs", "Jobs by status.", "status", {status: statuses[status] for status in JOB_STATUSES})
    blocked = [entry.blocked for entry in entries if entry.blocked]
    reasons = Counter(map(reason_of, blocked))
    yield _gauge("blocked_jobs", "Blocked jobs by main reason.", "reason", {each: reasons[each] for each in REASONS})
    yield GaugeMetricFamily("serai_unplaced_allocations", "Allocations that wait.", sum(map(unplaced, blocked)))


def _nodes(nodes: Collection[Node]) -> Iterator[Metric]:
    statuses = Counter(map(node_status, nodes))
    yield _gauge("nodes", "Nodes by status.", "status", {status: statuses[status] for status in NODE_STATUSES})
    up = (node for node in nodes if node.status == "ready")
    failing = Counter(probe for node in up for probe in {note.probe for note in node.notes if note.failed})
    named = Counter(dict(failing.most_common(MAX_PROBE_LABELS)))
    named["other"] += failing.total() - named.total()
    yield _gauge("probe_failures", "Nodes that are up and on which a probe fails.", "probe", named)


def _counters(counters: Counters) -> Iterator[Metric]:
    yield HistogramMetricFamily(
        "serai_wake_latency_seconds",
        "From a change in the fleet to the plan that placed a job which waited for it.",
        buckets=list(zip(map(floatToGoString, WAKE_BUCKETS_S), accumulate(counters.wakes_by_bucket), strict=True)),
        sum_value=counters.wake_latency_sum_s,
    )
    yield CounterMetricFamily(
        "serai_audit_placed", "Jobs that the audit placed since no change had woken them.", counters.audit_placed
    )
    yield GaugeMetricFamily(
        "serai_submissions_waiting", "Submissions that wait for a validator.", counters.submissions_waiting
    )
