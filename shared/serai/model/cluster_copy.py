"""Another cluster's records, as they were when they were read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from serai.model.allocation import Allocation
from serai.model.deployment import Deployment
from serai.model.evaluation import Evaluation
from serai.model.event import Event
from serai.model.node import Node
from serai.model.pool import Pool
from serai.model.scheduler_config import SchedulerConfig
from serai.model.stored_job import JobState, StoredJob
from serai.model.volume import VolumeClaim


@dataclass(frozen=True)
class ClusterCopy:
    nodes: Sequence[Node]
    node_histories: Mapping[str, Sequence[Event]]
    """By node ID, oldest first."""
    pools: Sequence[Pool]
    scheduler: SchedulerConfig
    versions: Mapping[str, Sequence[StoredJob]]
    """By job key, the current one last."""
    states: Mapping[str, JobState]
    allocations: Sequence[Allocation]
    deployments: Sequence[Deployment]
    evaluations: Sequence[Evaluation]
    volume_claims: Sequence[VolumeClaim]
