"""Every Redis key, for Python and Lua alike. With the records in `serai.model`, this is the store's format."""

from typing import Literal

FORMAT_VERSION = 1

PREFIX = "serai:"
FORMAT = "serai:format"
INDEX = "serai:index"
# A random ID, set by the first runner. Runners know by it whether this is the store that gave them their tasks.
CLUSTER_ID = "serai:cluster-id"
# A random token that each restore of a snapshot replaces.
EPOCH = "serai:epoch"
EVENTS = "serai:events"
COUNTERS = "serai:counters"
# A channel that nobody listens to: see `Store.script`.
REPLICATED = "serai:replicated"
# Never stored. Deleting it is a write that changes nothing.
NOTHING = "serai:nothing"

# Hashes of records, by ID or job key.
NODES = "serai:nodes"
JOBS = "serai:jobs"
JOB_STATES = "serai:job-states"
EVALUATIONS = "serai:evaluations"
ALLOCATIONS = "serai:allocations"
ALLOCATION_STATES = "serai:allocation-states"
SERVICES = "serai:services"
DEPLOYMENTS = "serai:deployments"
VERDICTS = "serai:verdicts"
CONFIG = "serai:config"
LAUNCHES = "serai:launches"
POOLS = "serai:pools"
ROLLOUTS = "serai:rollouts"
SYSCTL_REPORTS = "serai:sysctl-reports"
NAMESPACES = "serai:namespaces"
ACL_POLICIES = "serai:acl-policies"
ACL_ROLES = "serai:acl-roles"
ACL_TOKENS = "serai:acl-tokens"
NODE_CREDENTIALS = "serai:node-credentials"
# By the digest of the secret.
JOIN_TOKENS = "serai:join-tokens"
# By key ID. Each holds its key material encrypted with a key that is never in Redis.
KEYRING = "serai:keyring"
# By `namespace/path`. Each holds its items encrypted with a key of the keyring.
VARIABLES = "serai:variables"
VOLUMES = "serai:volumes"
VOLUME_CLAIMS = "serai:volume-claims"
# By job key, for the jobs that have any.
VERSION_TAGS = "serai:version-tags"
SCALING_EVENTS = "serai:scaling-events"

# Hash: the digest of an ACL token's secret, to its accessor ID.
ACL_SECRETS = "serai:acl-secrets"
# Hash: the fields of `AclState`.
ACL_STATE = "serai:acl-state"
ACL_KEYS = (ACL_POLICIES, ACL_ROLES, ACL_TOKENS, ACL_SECRETS, ACL_STATE)
# Hash: the namespaces that were deleted, so that their dead jobs do not bring them back.
DELETED_NAMESPACES = "serai:deleted-namespaces"
# Hash: namespace to how many submissions it has taken. A deletion is refused if that rises meanwhile.
NAMESPACE_USES = "serai:namespace-uses"

# Hash: node ID to its `runner_trouble`. It is kept apart because the first release refuses a node with a new field.
RUNNER_TROUBLES = "serai:runner-troubles"
# Hash: node ID to the token of the machine that is this node.
NODE_HOLDERS = "serai:node-holders"
# Hash: a parameterized job's key and an idempotency token, to the key of the job that was dispatched with it.
DISPATCH_TOKENS = "serai:dispatch-tokens"
# Hash, which expires: each api worker's address, and when it was last seen.
API_WORKERS = "serai:api-workers"
# Pub/sub channel, for the api workers: "change ID" beside each notice on `node_channel`, "request ID",
# and "data ID,ID,... TOPIC" beside those on `reader_channel`.
NODE_NOTICES = "serai:node-notices"
# Hash: node name to ID.
NODE_NAMES = "serai:node-names"
# Hash: node ID to "cpu memory disk token token ...", the sum of the claims on it.
USAGE = "serai:usage"
# Sorted sets: node ID by the index of its last change. They are the event log compacted to one entry a node.
NODES_CHANGED = "serai:nodes-changed"
USAGE_CHANGED = "serai:usage-changed"
# Sorted set: node ID by the time, on Redis's clock in ms, at which it counts as silent.
HEARTBEATS = "serai:heartbeats"
# The same for the node's runner.
RUNNER_HEARTBEATS = "serai:runner-heartbeats"
# The same for its holder, after which another machine may become this node.
HOLDER_HEARTBEATS = "serai:holder-heartbeats"
# Sorted set: node ID by the time at which its runner was found silent, until it is back or lost.
SILENT_RUNNERS = "serai:silent-runners"
# Set: the nodes whose detached runner an operator has told to follow this store.
REJOINING = "serai:rejoining"
# Hash: job key to a random token. Whatever changes a job's allocations replaces it, which invalidates older plans.
PLAN_TOKENS = "serai:plan-tokens"
# Set: the keys of the jobs that have a blocked evaluation.
BLOCKED = "serai:blocked"
# Hash: each allocation whose report shows trouble, to its urgency and its job. See `serai.store.jobs.troubled`.
TROUBLED = "serai:troubled-allocations"
# Sorted set, by time: the IDs of the submissions that have been seen.
RECEIPTS = "serai:receipts"
# Hash: the key of a job that a queued submission will make or change, to that submission's ID.
QUEUED_JOBS = "serai:queued-jobs"
# Hash: the key of a job that waits for others, to "cancel" or "run", which it is to do if one of them fails.
DEPENDENT_JOBS = "serai:dependent-jobs"
# Hash: the key of such a job, to why it is about to be cancelled.
FAILED_DEPENDENCIES = "serai:failed-dependencies"


def occupants(node_id: str) -> str:
    """Set: the allocations that count against the node's capacity."""
    return f"serai:node-occupants:{node_id}"


def node_allocations(node_id: str) -> str:
    """Set: all of the node's allocations, until they are collected."""
    return f"serai:node-allocations:{node_id}"


def node_services(node_id: str) -> str:
    """Set: the service instances that the node's runner registered."""
    return f"serai:node-services:{node_id}"


def node_volumes(node_id: str) -> str:
    """Set: the node's dynamic host volumes. It outlasts a purge of the node."""
    return f"serai:node-volumes:{node_id}"


def service_instances(service: str) -> str:
    """Set: the instances of one `namespace/name`."""
    return f"serai:service-instances:{service}"


def runner_requests(node_id: str) -> str:
    """A short-lived list that the node's runner blocks on."""
    return f"serai:runner-requests:{node_id}"


def runner_reply(request_id: str) -> str:
    """A short-lived list that the sender of a request blocks on."""
    return f"serai:runner-reply:{request_id}"


def request_taker(request_id: str) -> str:
    """Short-lived: the ID of the node to which an api worker has handed the request."""
    return f"serai:request-taker:{request_id}"


def request_sent(request_id: str) -> str:
    """Short-lived: a request that its sender repeats is on its way, and need not be sent again."""
    return f"serai:request-sent:{request_id}"


def usage_sample(node_id: str) -> str:
    """Short-lived: the CPU and memory that the node and its tasks used when its runner last reported."""
    return f"serai:usage-sample:{node_id}"


def node_changes(node_id: str) -> str:
    """Hash: watch key to the latest event about it that placement has not acted on."""
    return f"serai:node-changes:{node_id}"


def node_history(node_id: str) -> str:
    """List: the node's latest events, newest first."""
    return f"serai:node-history:{node_id}"


def node_channel(node_id: str) -> str:
    """Pub/sub channel: tells the node's probe and runner to read the store again."""
    return f"serai:node:{node_id}"


def readers(topic: str) -> str:
    """Sorted set, which expires: the nodes whose tasks read a topic, each by the time at which that lapses."""
    return f"serai:readers:{topic}"


def topic_changed(topic: str) -> str:
    """Short-lived: the store's index at the topic's last change. It is kept only while the topic has `readers`."""
    return f"serai:topic-changed:{topic}"


def reader_channel(node_id: str) -> str:
    """Pub/sub channel: tells the node's runner of each topic that has changed, among those that its tasks read."""
    return f"serai:node-reads:{node_id}"


def appliers(pool: str) -> str:
    """Set: the pool's nodes that have opted in to its sysctls."""
    return f"serai:pool-appliers:{pool}"


def submissions(job: str) -> str:
    """List: what waits for the validator. A submission's place in it is its sequence number."""
    return f"serai:job-submissions:{job}"


def versions(job: str) -> str:
    return f"serai:job-versions:{job}"


def job_sources(job: str) -> str:
    """Hash: a version's number, to the file and the variables that it was submitted as."""
    return f"serai:job-sources:{job}"


def job_allocations(job: str) -> str:
    return f"serai:job-allocations:{job}"


def job_volume_claims(job: str) -> str:
    return f"serai:job-volume-claims:{job}"


def job_evaluations(job: str) -> str:
    """Sorted set, oldest first."""
    return f"serai:job-evaluations:{job}"


def pending_evaluations(job: str) -> str:
    """Sorted set, oldest first."""
    return f"serai:job-pending:{job}"


def job_deployments(job: str) -> str:
    return f"serai:job-deployments:{job}"


def children(job: str) -> str:
    return f"serai:job-children:{job}"


def watchers(watch_key: str) -> str:
    """Set: the keys of the jobs that this kind of node change may wake."""
    return f"serai:watchers:{watch_key}"


def answered(submission_id: str) -> str:
    """A short-lived list that a waiting client blocks on."""
    return f"serai:answered:{submission_id}"


InboxPart = Literal[
    "due",  # Sorted set: item by the time it is due. An item can be here and leased, if it was sent again.
    "leased",  # Sorted set: item by the time its lease runs out.
    "tokens",  # Hash: item to the token of its lease.
    "failures",  # Hash: item to how often in a row its worker failed or died.
    "reasons",  # Hash: item to why it last failed.
    "parked",  # Sorted set: item by the time it was parked.
    "lanes",  # Set: the names of the lanes that have items.
    "bell",  # List of at most one entry, which signals new work to a worker that blocks on it.
]


def inbox(name: str, part: InboxPart) -> str:
    return f"serai:inbox:{name}:{part}"


def wake_ups(name: str) -> str:
    """List: the RQ queue of one kind of worker."""
    from rq import Queue  # Slow to import, and a command that only reads never gets here.

    return Queue.redis_queue_namespace_prefix + name


def workers(name: str) -> str:
    """Sorted set: the processes of one kind of worker, by when each was last seen."""
    return f"serai:workers:{name}"


# Hash: `namespace/allocation ID` to the end of its tasks' output, or to the empty text once that has made room.
OUTPUT = "serai:output"
# Sorted set: the fields of `OUTPUT` that are not empty, oldest first.
OUTPUT_ORDER = "serai:output-order"
# Hash: the bytes that `OUTPUT` holds, and its budget.
OUTPUT_SPACE = "serai:output-space"
# Hash: the key of a batch job that has been collected, to its outcome.
OUTCOMES = "serai:outcomes"
# Sorted set: the same keys, by when each was collected.
OUTCOME_ORDER = "serai:outcome-order"


def job_attempts(job: str) -> str:
    """Hash: what the outcome of a batch job needs of its collected allocations, until the job is collected too."""
    return f"serai:job-attempts:{job}"


def awaited(job: str) -> str:
    """Set: the keys of the job's dependencies that have not ended."""
    return f"serai:job-awaited:{job}"


def dependents(job: str) -> str:
    """Set: the keys of the jobs that wait for this one to end."""
    return f"serai:job-dependents:{job}"


def started_runs(job: str) -> str:
    """Set: the parameterized job's runs that have had their turn and have not ended."""
    return f"serai:job-started-runs:{job}"


def held_runs(job: str) -> str:
    """Sorted set, the next first: the parameterized job's runs that wait for their turn."""
    return f"serai:job-held-runs:{job}"


def held_run_owners(job: str) -> str:
    """Hash: each owner of runs in `held_runs`, to the score of its last one."""
    return f"serai:job-held-run-owners:{job}"


def dispatched_runs(call_id: str) -> str:
    """Short-lived: the answer to a `dispatch_many`, for a caller that did not get it."""
    return f"serai:dispatched-runs:{call_id}"


def lane(name: str, lane_name: str) -> str:
    """List: the items of one large call that have yet to enter the inbox. See `lua/claim.lua`."""
    return f"serai:inbox:{name}:lane:{lane_name}"
