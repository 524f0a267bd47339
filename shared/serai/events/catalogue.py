"""Every message and every event, with who sends it and who takes it.

A message asks one worker to do something, and is gone once that is done. An event records what happened in the log,
for anyone to read. Both are written in the transaction that makes the change. A "user" is a script, the command line
or the HTTP API; one that reports nodes or allocations sends what a probe or a runner would.
"""

from enum import StrEnum

from serai.events.message import Message, ToKeeper, ToPlacement, ToValidator


class ValidateSubmission(ToValidator):
    """Admit or refuse the job's oldest submissions. From a user, the keeper (a launch) or placement (a revert)."""

    kind = "job"
    job: str


class ReleaseJob(ToValidator):
    """Let the job go on if its dependencies have ended, and start those of its runs whose turn has come.

    From placement when a job ends, and from the validator itself.
    """

    kind = "release"
    job: str


class EvaluateJob(ToPlacement):
    """Plan the job. From the validator, a runner's report, a user, the keeper (a drain) or placement itself."""

    kind = "job"
    job: str


class NodeChanged(ToPlacement):
    """Place the waiting jobs that can now use the node. From whoever logs one of the first five events below."""

    kind = "node"
    node_id: str


class RecheckJob(ToPlacement):
    """Plan the waiting job if any node may suit it. From placement, when it may have missed a node's change."""

    kind = "recheck"
    job: str


class RecheckBlockedJobs(ToPlacement):
    """Recheck every blocked job. From a user or placement when who may preempt whom changes, and from a repair."""

    kind = "reconsider"


class AuditBlockedJobs(ToPlacement):
    """Plan some blocked jobs again, and count any that a change should have woken. From the keeper."""

    kind = "audit"


class FollowDrain(ToKeeper):
    """Follow the node's drain to its end. From the user who starts it."""

    kind = "drain"
    node_id: str


class PurgeDownNode(ToKeeper):
    """Purge the node once it has been down for long enough. From the keeper, when it marks the node down."""

    kind = "forget"
    node_id: str


class DeleteTombstone(ToKeeper):
    """Delete what tells caches that the node is gone. From the user or the keeper that purged it."""

    kind = "tombstone"
    node_id: str


class CollectCredential(ToKeeper):
    """Delete the node's credential once it is long expired. From the api, when the node joins."""

    kind = "credential"
    node_id: str


class CollectJoinTokens(ToKeeper):
    """Delete the join tokens that are long expired. From a user who creates one."""

    kind = "join-tokens"


class UpdatePoolNodes(ToKeeper):
    """Give every node its pool's meta and taints. From a user who changes a pool, in case that user dies first."""

    kind = "pools"


class AdvanceRollout(ToKeeper):
    """Take the pool's sysctl rollout one step. From a user, a probe's report, or the step before."""

    kind = "rollout"
    pool: str


class LaunchPeriodicJob(ToKeeper):
    """Launch the periodic job whenever it is due. From the validator, when it stores the job."""

    kind = "periodic"
    job: str


class CollectJob(ToKeeper):
    """Delete the job's finished records once they are old, and in the end the job. From placement."""

    kind = "collect"
    job: str


class CollectToken(ToKeeper):
    """Delete the ACL token a while after it expires. From the user who creates it."""

    kind = "token"
    accessor_id: str


class CollectReceipts(ToKeeper):
    """Delete the verdicts of old submissions. From the keeper, which keeps one queued."""

    kind = "receipts"


class RequestAudit(ToKeeper):
    """Send `AuditBlockedJobs` at intervals. From the keeper, which keeps one queued."""

    kind = "audit"


class CheckHeartbeats(ToKeeper):
    """Look for silent nodes. From a keeper of the first release only: later ones look every second, unasked."""

    kind = "heartbeats"


class EventType(StrEnum):
    """The values of `Event.type` in this release. That field is plain text, since a newer release may log others.

    `Client.events`, `serai events`, the API's event stream and the dashboard take them all.
    """

    # Placement takes these five, through `NodeChanged`.
    NODE_REGISTERED = "node-registered"  # From a probe.
    ATTRIBUTE_CHANGE = "attribute-change"  # From a probe, or from a change to the node's pool.
    CAPACITY_CHANGE = "capacity-change"  # From a probe (a resize), or a runner or placement (an allocation ended).
    NODE_CHANGE = "node-change"  # From a probe, a runner, the keeper or a user: status, eligibility, drain and so on.
    NODE_PURGED = "node-purged"  # From a user or the keeper.

    # From the validator. All but the last go with `EvaluateJob`.
    JOB_REGISTERED = "job-registered"
    JOB_STOPPED = "job-stopped"
    JOB_RETRIED = "job-retried"
    JOB_RELEASED = "job-released"  # It no longer waits for other jobs, or for its turn.
    JOB_CANCELED = "job-canceled"  # A job that it waited for has failed.
    JOB_REJECTED = "job-rejected"

    # From placement. It also notifies the runner of each node whose allocations change.
    ALLOCATIONS_PLACED = "allocations-placed"
    ALLOCATIONS_UPDATED = "allocations-updated"
    EVALUATION_COMPLETE = "evaluation-complete"
    EVALUATION_BLOCKED = "evaluation-blocked"
    EVALUATION_CANCELED = "evaluation-canceled"
    EVALUATION_FAILED = "evaluation-failed"
    JOB_ENDED = "job-ended"  # With `ReleaseJob`, for each job that waited only for it.
    DEPLOYMENT_UPDATED = "deployment-updated"  # Also from a user, with `EvaluateJob`.

    # From a machine.
    ALLOCATION_REPORTED = "allocation-reported"  # From its runner, with `EvaluateJob`.
    NODE_JOINED = "node-joined"  # From its probe or runner, with a join token.
    NODE_REFUSED = "node-refused"  # From its probe or runner. `serai doctor` looks for it.
    SYSCTL_PUT_BACK = "sysctl-put-back"  # From its probe.
    SYSCTL_FAILED = "sysctl-failed"  # From its probe.
    SERVICE_REGISTERED = "service-registered"  # From its runner, for an instance that is new or has changed.
    SERVICE_DEREGISTERED = "service-deregistered"  # From its runner, or from whoever ends the allocation first.

    # From a user.
    ALLOCATION_STOP_REQUESTED = "allocation-stop-requested"  # With `EvaluateJob`.
    JOB_VERSION_TAGGED = "job-version-tagged"
    JOB_VERSION_UNTAGGED = "job-version-untagged"  # With `CollectJob`.
    JOB_STABILITY_SET = "job-stability-set"  # With `EvaluateJob`.
    EVALUATIONS_DELETED = "evaluations-deleted"
    JOIN_TOKEN_CREATED = "join-token-created"
    JOIN_TOKEN_DELETED = "join-token-deleted"
    NODE_CREDENTIAL_REVOKED = "node-credential-revoked"
    ALLOCATION_RESTARTED = "allocation-restarted"
    ALLOCATION_SIGNALED = "allocation-signaled"
    ALLOCATION_EXEC_REQUESTED = "allocation-exec-requested"  # It names the program or the action, and no argument.
    NODE_REJOIN_ORDERED = "node-rejoin-ordered"  # The node's runner is notified.
    POOL_CHANGE = "pool-change"  # With `UpdatePoolNodes`.
    POOL_DELETED = "pool-deleted"  # With `UpdatePoolNodes`.
    SCHEDULER_CONFIGURED = "scheduler-configured"
    PARKED_WORK_RETRIED = "parked-work-retried"
    STORE_REPAIRED = "store-repaired"
    SNAPSHOT_RESTORED = "snapshot-restored"  # Only if a token asked for it.
    NAMESPACE_APPLIED = "namespace-applied"
    NAMESPACE_DELETED = "namespace-deleted"
    VOLUME_APPLIED = "volume-applied"  # A dynamic host volume was created, registered or changed.
    VOLUME_DELETED = "volume-deleted"
    VOLUME_CLAIM_DELETED = "volume-claim-deleted"  # With `EvaluateJob`.
    VARIABLE_WRITTEN = "variable-written"
    VARIABLE_DELETED = "variable-deleted"
    VARIABLE_LOCKED = "variable-locked"
    VARIABLE_UNLOCKED = "variable-unlocked"
    KEYRING_ROTATED = "keyring-rotated"
    KEYRING_KEY_REMOVED = "keyring-key-removed"

    # From a user, but for the last, which is from the keeper. Only management tokens are shown these.
    ACL_BOOTSTRAPPED = "acl-bootstrapped"
    ACL_POLICY_APPLIED = "acl-policy-applied"
    ACL_POLICY_DELETED = "acl-policy-deleted"
    ACL_ROLE_APPLIED = "acl-role-applied"
    ACL_ROLE_DELETED = "acl-role-deleted"
    ACL_TOKEN_CREATED = "acl-token-created"
    ACL_TOKEN_UPDATED = "acl-token-updated"
    ACL_TOKEN_DELETED = "acl-token-deleted"
    ACL_TOKEN_COLLECTED = "acl-token-collected"

    # From the keeper. A user who changes a pool logs the first three too.
    ROLLOUT_RUNNING = "rollout-running"
    ROLLOUT_HALTED = "rollout-halted"
    ROLLOUT_COMPLETE = "rollout-complete"
    JOB_COLLECTED = "job-collected"

    # Never logged. Placement gives these as an evaluation's `woken_by` when no one event woke it.
    FLEET_CHANGED = "fleet-changed"
    AUDIT = "audit"

    # Never logged. A reader of the log gets these in place of events that were trimmed away, or are damaged.
    EVENTS_MISSED = "events-missed"
    UNREADABLE = "unreadable"


MESSAGE_TYPES = {(each.queue, each.kind): each for base in Message.__subclasses__() for each in base.__subclasses__()}


def parse_message(queue: str, item: str) -> Message | None:
    """The message that an item of that inbox stands for, or None if this release does not know it."""
    kind, _, subject = item.partition(":")
    if (message_type := MESSAGE_TYPES.get((queue, kind))) is None:
        return None
    message = message_type(**dict.fromkeys(message_type.model_fields, subject))
    return message if message.item == item else None
