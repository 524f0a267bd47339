"""Why an allocation is stopped, in the words that `alloc status` shows."""

from serai.model.allocation import Allocation

JOB_STOPPED = "alloc not needed as job is stopped"
NOT_NEEDED = "alloc not needed due to job update"
NODE_UNSUITED = "alloc not needed as node no longer suits the job"
UPDATED = "alloc is being updated due to job update"
MIGRATED = "alloc is being migrated"
LOST = "alloc is lost since its node is down"
RUNNER_LOST = "alloc is lost since its node's runner is gone"
RESCHEDULED = "alloc was rescheduled because it failed"
ENDED = "alloc was replaced because it ended"
REQUESTED = "alloc was stopped by an operator"
DEVICE_FAILED = "alloc is being moved since its device has failed or is gone"

FINAL = frozenset({JOB_STOPPED, NOT_NEEDED, NODE_UNSUITED})
"""Nothing takes the place of an allocation that was stopped for one of these."""

LOSSES = frozenset({LOST, RUNNER_LOST})

TRIGGERS = {
    MIGRATED: "node-drain",
    LOST: "node-update",
    RUNNER_LOST: "node-update",
    NODE_UNSUITED: "node-update",
    DEVICE_FAILED: "node-update",
    RESCHEDULED: "alloc-failure",
    ENDED: "alloc-failure",
    REQUESTED: "alloc-stop",
}
"""The cause of an evaluation that stops an allocation for this reason."""


def may_be_replaced(stopped: Allocation) -> bool:
    """Whether a stopped allocation has no replacement yet, and was stopped for a reason that allows one."""
    return not stopped.next_id and stopped.desired_description not in FINAL
