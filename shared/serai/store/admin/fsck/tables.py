"""The hashes that hold records, and a search of them for any that cannot be read."""

from collections.abc import Iterator

from pydantic import BaseModel

from serai.model.acl import AclPolicy, AclRole, AclToken
from serai.model.allocation import Allocation, AllocationState
from serai.model.deployment import Deployment
from serai.model.evaluation import Evaluation
from serai.model.job_history import ScalingEvents, VersionTags
from serai.model.joining import JoinToken, NodeCredential
from serai.model.keyring import Key
from serai.model.namespace import Namespace
from serai.model.node import Node, RunnerTrouble
from serai.model.pool import Pool, SysctlReport, SysctlRollout
from serai.model.scheduler_config import SchedulerConfig
from serai.model.service_instance import ServiceInstance
from serai.model.stored_job import JobState, StoredJob
from serai.model.variable import StoredVariable
from serai.model.volume import DynamicVolume, VolumeClaim
from serai.store.redis import keys
from serai.store.redis.connection import FIELDS_PER_COMMAND, Store
from serai.store.redis.failures import DamageError
from serai.store.redis.parsing import pairs, parse_one

KINDS: dict[str, type[BaseModel]] = {
    keys.NODES: Node,
    keys.RUNNER_TROUBLES: RunnerTrouble,
    keys.NODE_CREDENTIALS: NodeCredential,
    keys.JOIN_TOKENS: JoinToken,
    keys.POOLS: Pool,
    keys.ROLLOUTS: SysctlRollout,
    keys.SYSCTL_REPORTS: SysctlReport,
    keys.CONFIG: SchedulerConfig,
    keys.JOBS: StoredJob,
    keys.JOB_STATES: JobState,
    keys.VERSION_TAGS: VersionTags,
    keys.SCALING_EVENTS: ScalingEvents,
    keys.EVALUATIONS: Evaluation,
    keys.DEPLOYMENTS: Deployment,
    keys.ALLOCATIONS: Allocation,
    keys.ALLOCATION_STATES: AllocationState,
    keys.SERVICES: ServiceInstance,
    keys.NAMESPACES: Namespace,
    keys.ACL_POLICIES: AclPolicy,
    keys.ACL_ROLES: AclRole,
    keys.ACL_TOKENS: AclToken,
    keys.KEYRING: Key,
    keys.VARIABLES: StoredVariable,
    keys.VOLUMES: DynamicVolume,
    keys.VOLUME_CLAIMS: VolumeClaim,
}


def unreadable(store: Store) -> list[str]:
    """A sentence for each record that cannot be read. Unlike a full check, it never blocks Redis."""
    found = set()
    for table, kind in KINDS.items():
        try:
            for name, text in _scan(store, table):
                try:
                    parse_one(kind, table, name, text)
                except DamageError as error:
                    found.add(str(error))
        except DamageError:
            found.add(f"The key {table} is not a hash.")
    return sorted(found)


def _scan(store: Store, table: str) -> Iterator[tuple[str, str]]:
    cursor = None
    while cursor != "0":
        reply, flat = store.call("HSCAN", table, cursor or 0, "COUNT", FIELDS_PER_COMMAND)
        cursor = str(reply)
        yield from pairs(flat).items()
