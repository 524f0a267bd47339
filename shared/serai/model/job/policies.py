"""What happens when a task fails, a job changes or a node goes away.

The defaults here are those of a service job; admission fills in those of the other types.
"""

from typing import Any

from serai.model.job.fields import HOUR, MINUTE, SECOND, Block, field


class Restart(Block):
    """Restarts of a failed task on the same node."""

    attempts: int = field(2, "Restarts allowed in an interval; 3 for batch jobs.")
    interval_ns: int = field(30 * MINUTE, "The window that attempts are counted in; 24h for batch jobs.")
    delay_ns: int = field(15 * SECOND, "The wait before a restart.")
    mode: str = field("fail", "When attempts run out: `fail`, or `delay` until the next interval.")
    render_templates: bool = field(False, "Render templates again on a restart.")


class Reschedule(Block):
    """Replacement of a failed allocation on another node. System jobs have none."""

    attempts: int = field(0, "Replacements allowed in an interval; 1 for batch jobs.")
    interval_ns: int = field(0, "The window that attempts are counted in; 24h for batch jobs.")
    delay_ns: int = field(30 * SECOND, "The wait before the first replacement; 5s for batch jobs.")
    delay_function: str = field("exponential", "Or `fibonacci`, or `constant` (the default for batch jobs).")
    max_delay_ns: int = field(HOUR, "The longest wait.")
    unlimited: bool = field(True, "Never give up; false for batch jobs.")

    @property
    def enabled(self) -> bool:
        return self.unlimited or self.attempts > 0


class Update(Block):
    """How a new version of a group is rolled out."""

    max_parallel: int = field(1, "Allocations replaced at a time; 0 replaces all at once, with no deployment.")
    health_check: str = field("checks", "What makes an allocation healthy: `checks`, `task_states` or `manual`.")
    min_healthy_time_ns: int = field(10 * SECOND, "How long it must stay healthy.")
    healthy_deadline_ns: int = field(5 * MINUTE, "How long it has to become healthy.")
    progress_deadline_ns: int = field(10 * MINUTE, "How long the deployment may go with no new healthy allocation.")
    canary: int = field(0, "New allocations to try before any old one stops.")
    auto_revert: bool = field(False, "Go back to the last stable version on failure.")
    auto_promote: bool = field(False, "Promote once every canary is healthy.")
    stagger_ns: int = field(30 * SECOND, "The pause between batches of a system job.")


class Migrate(Block):
    """How a service's allocations leave a draining node."""

    max_parallel: int = field(1, "Allocations moved at a time.")
    health_check: str = field("checks", "What makes a replacement healthy: `checks` or `task_states`.")
    min_healthy_time_ns: int = field(10 * SECOND, "How long it must stay healthy.")
    healthy_deadline_ns: int = field(5 * MINUTE, "How long it has to become healthy.")


class Disconnect(Block):
    """What becomes of allocations on a node that falls silent."""

    lost_after_ns: int = field(0, "How long they count as unknown before they are lost.")
    replace: bool = field(True, "Place replacements meanwhile.")
    reconcile: str = field("best_score", "Which to keep: or `keep_original`, `keep_replacement`, `longest_running`.")
    stop_on_client_after_ns: int | None = field(None, "How long the node keeps them running when cut off.")


class Scaling(Block):
    """Bounds on a group's count, and a policy for an outside autoscaler."""

    min: int | None = field(None, "The lowest count; by default the group's count.")
    max: int | None = field(None, "The highest count. Required on a group.")
    enabled: bool = field(True, "Whether an autoscaler should act on it.")
    policy: dict[str, Any] = field(dict, "The autoscaler's own settings.")
    type: str = field("horizontal", '`horizontal`; a task\'s `scaling "cpu"` or `scaling "mem"` is vertical.')
