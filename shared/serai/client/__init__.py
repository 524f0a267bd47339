"""`Client`, on which scripts, the command line and the HTTP API are built. Each topic's methods have a module."""

from serai.client.admin import AdminCalls
from serai.client.batch import BatchCalls
from serai.client.deployments import DeploymentCalls
from serai.client.events import EventCalls
from serai.client.explaining import ExplainCalls
from serai.client.jobs import JobCalls
from serai.client.nodes import NodeCalls
from serai.client.planning import PlanCalls
from serai.client.pools import PoolCalls
from serai.client.tasks import TaskCalls
from serai.client.upkeep import UpkeepCalls
from serai.client.variables import VariableCalls
from serai.cluster.operations import ClusterOperations


class Client(
    PlanCalls,
    BatchCalls,
    TaskCalls,
    JobCalls,
    DeploymentCalls,
    NodeCalls,
    PoolCalls,
    EventCalls,
    ExplainCalls,
    AdminCalls,
    UpkeepCalls,
    VariableCalls,
):
    """A connection to a serai cluster, through its HTTP API or its Redis. Safe to share between threads.

    The URL defaults to `$SERAI_ADDR`, `$SERAI_REDIS_URL` or `$NOMAD_ADDR`, in that order. Several HTTP addresses, with
    commas between them, are tried in turn. For those, `token` defaults to `$SERAI_TOKEN` or `$NOMAD_TOKEN`, and
    `ca_cert`, the file of the authority to trust, to `$SERAI_CACERT` or `$NOMAD_CACERT`.

    Jobs and variables are looked up in `namespace`. Where a method takes the ID of a node, allocation, evaluation or
    deployment, a unique prefix will do.
    """


def operations_of(client: Client) -> ClusterOperations:
    """The private operations, on the client's connections. Not a method, because every method is public."""
    return client._cluster


def client_on(operations: ClusterOperations) -> Client:
    """A client that calls these operations, with whatever caches and rights they have."""
    client = Client.__new__(Client)
    client.namespace, client._cluster = "default", operations
    return client
