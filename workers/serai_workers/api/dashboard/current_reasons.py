"""Why each blocked job is blocked now.

A job's blocked evaluation is rewritten only when the job is planned, and a change that swaps one obstacle for
another does not wake it. So a plan that is made afresh can know better.
"""

import time
from collections.abc import Callable, Mapping

from serai.model.evaluation import Evaluation, Failure
from serai_workers.api.dashboard.slow_cache import MAX_COOLDOWN_S
from serai_workers.api.monitoring.reasons import Reason, reason_of

KEPT_S = 2 * MAX_COOLDOWN_S
"""A page that shows the job renews it before. The audit has by then usually rewritten the evaluation."""


class CurrentReasons:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._by_evaluation: dict[str, tuple[Reason, float]] = {}

    def learn(self, plans: Mapping[str, dict[str, Failure]]) -> dict[str, Reason]:
        """Takes the failures of fresh plans, by the ID of each job's blocked evaluation, and returns the reasons."""
        now = self._clock()
        reasons = {
            eval_id: reason_of(Evaluation(id=eval_id, job_id="", triggered_by="", failures=failures))
            for eval_id, failures in plans.items()
            if failures
        }
        kept = {name: each for name, each in self._by_evaluation.items() if now < each[1]}
        self._by_evaluation = kept | {eval_id: (reason, now + KEPT_S) for eval_id, reason in reasons.items()}
        return reasons

    def of(self, blocked: Evaluation) -> Reason:
        found = self._by_evaluation.get(blocked.id)
        return found[0] if found and self._clock() < found[1] else reason_of(blocked)
