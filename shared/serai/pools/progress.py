"""How many of a pool's nodes a rollout has reached, and why it has not reached the others."""

from collections import Counter
from typing import Literal, NamedTuple

from serai.model.wording import counted
from serai.pools.status import NodeStatus, PoolStatus

_NOT_OPTED_IN = "not opted in; start the probe there with SERAI_APPLY_SYSCTLS=true"


class RolloutProgress(NamedTuple):
    state: Literal["running", "halted", "complete", "incomplete", "not applied", "ended"]
    """A rollout ends once the nodes that take part have had their turn. It is `complete` only if that was all nodes."""
    applied: int
    nodes: int
    reasons: list[str]

    @property
    def reach(self) -> str:
        return f"{self.applied:,} of {self.nodes:,} applied" if self.nodes else "no nodes to show"

    @property
    def summary(self) -> str:
        return self.reach if self.state in ("incomplete", "not applied") else f"{self.state}, {self.reach}"


def rollout_progress(status: PoolStatus) -> RolloutProgress | None:
    """None if the pool has had no rollout."""
    if (rollout := status.rollout) is None:
        return None
    behind = Counter(reason for node in status.nodes if (reason := _why_behind(node)))
    applied = len(status.nodes) - behind.total()
    reasons = [f"halted at {rollout.description}"] if rollout.status == "halted" else []
    reasons += [f"{counted(count, 'node')}: {reason}" for reason, count in behind.most_common()]
    progress = RolloutProgress(rollout.status, applied, len(status.nodes), reasons)
    if rollout.status != "complete":
        return progress
    if not status.nodes:
        return progress._replace(state="ended")
    return progress._replace(state="incomplete" if applied else "not applied") if behind else progress


def _why_behind(node: NodeStatus) -> str:
    """Empty if the node has the pool's values."""
    if node.matches:
        return ""
    if not node.applies:
        return _NOT_OPTED_IN
    if node.status != "ready":
        return "down; the values are applied on its return"
    for finding in node.findings:
        if finding.state == "failed":
            return f"{finding.key} failed: {finding.detail}"
    # What only differs has been written: the probe has yet to report it, or is about to put it back.
    return "waiting for a turn" if any(finding.state == "waiting" for finding in node.findings) else ""
