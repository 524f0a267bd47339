"""Why each blocked job is blocked now.

A job's blocked evaluation is rewritten only when the job is planned, and a change that swaps one obstacle for
another does not wake it. So an explanation, which plans afresh, can know better.
"""

import time
from collections.abc import Callable

from serai.model.evaluation import Evaluation
from serai.model.explanation import Explanation
from serai_workers.api.monitoring.reasons import Reason, reason_of

KEPT_S = 60
"""A page that shows the job renews it long before. The audit has by then usually rewritten the evaluation."""


class CurrentReasons:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._by_evaluation: dict[str, tuple[Reason, float]] = {}

    def learn(self, eval_id: str, explanation: Explanation) -> Reason | None:
        """Returns the reason by the explanation, or None if it finds nothing that waits for a node."""
        if not (failures := {group.group: group.failure for group in explanation.groups if group.failure}):
            return None
        now, reason = self._clock(), reason_of(Evaluation(id=eval_id, job_id="", triggered_by="", failures=failures))
        kept = {name: each for name, each in self._by_evaluation.items() if now < each[1]}
        self._by_evaluation = kept | {eval_id: (reason, now + KEPT_S)}
        return reason

    def of(self, blocked: Evaluation) -> Reason:
        found = self._by_evaluation.get(blocked.id)
        return found[0] if found and self._clock() < found[1] else reason_of(blocked)
