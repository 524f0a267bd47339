"""Every operation that a client can ask for, over Redis or HTTP. Each topic's are in a module of their own."""

from typing import Literal

from serai.cluster.acl import AclOperations
from serai.cluster.allocations import AllocationOperations
from serai.cluster.base import query
from serai.cluster.deployments import DeploymentOperations
from serai.cluster.dispatching import DispatchOperations
from serai.cluster.events import EventOperations
from serai.cluster.explaining import ExplainOperations
from serai.cluster.joining import JoinOperations
from serai.cluster.keyring import KeyringOperations
from serai.cluster.namespaces import NamespaceOperations
from serai.cluster.outcomes import OutcomeOperations
from serai.cluster.pools import PoolOperations
from serai.cluster.rehearsing import RehearsalOperations
from serai.cluster.searching import SearchOperations
from serai.cluster.submissions import SubmissionOperations
from serai.cluster.system import SystemOperations
from serai.cluster.task_files import TaskFileOperations
from serai.cluster.task_sessions import TaskSessionOperations
from serai.cluster.upkeep import UpkeepOperations
from serai.cluster.usage import UsageOperations
from serai.cluster.variables import VariableOperations
from serai.cluster.volumes import VolumeOperations
from serai.security.rules import READ_NODES, READ_SOMETHING
from serai.store.redis import keys

NameKind = Literal["job", "node", "pool", "allocation", "evaluation", "deployment", "namespace", "policy", "role"]


class ClusterOperations(
    SubmissionOperations,
    DispatchOperations,
    OutcomeOperations,
    TaskFileOperations,
    TaskSessionOperations,
    UsageOperations,
    AllocationOperations,
    DeploymentOperations,
    PoolOperations,
    RehearsalOperations,
    ExplainOperations,
    SearchOperations,
    SystemOperations,
    EventOperations,
    UpkeepOperations,
    JoinOperations,
    NamespaceOperations,
    AclOperations,
    KeyringOperations,
    VariableOperations,
    VolumeOperations,
):
    @query(READ_SOMETHING)
    def names(self, kind: NameKind) -> list[str]:
        """The key of every job, or the name of every record that has one, or else its ID; sorted."""
        if kind == "namespace":
            return [each.name for each in self.namespaces()]
        if kind == "policy":
            return [each.name for each in self.acl_policies()]
        if kind == "role":
            return [each.name for each in self.acl_roles()]
        if kind == "job":
            return self._job_keys("*", "list-jobs", "read-job")
        if kind == "pool":
            return [name for name in self._store.names(keys.POOLS, "") if self.rights.on_node_pool(name, "read")]
        if kind == "node":
            READ_NODES.check(self.rights)
        elif not self.rights.management:
            listing = {"allocation": self.allocations, "evaluation": self.evaluations, "deployment": self.deployments}
            return sorted(each.id for each in listing[kind]("*"))  # type: ignore[operator]
        tables = {"node": keys.NODE_NAMES, "allocation": keys.ALLOCATIONS, "evaluation": keys.EVALUATIONS}
        return self._store.names(tables.get(kind, keys.DEPLOYMENTS), "")
