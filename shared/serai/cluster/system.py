"""The workers that are running, garbage collection on request, and planning jobs again."""

from serai.cluster.base import LARGE_BYTES, operation, query
from serai.cluster.nodes import NodeOperations
from serai.model.evaluation import Evaluation
from serai.model.problem import not_found
from serai.model.upkeep import Collected, Member
from serai.security.rules import MANAGER, READ_NODES, WRITE_NODES, either, on_scope
from serai.store.nodes import api_workers
from serai.store.queues import inbox
from serai.store.redis import keys

READ_MEMBERS = either(READ_NODES, on_scope("agent", "read"))


# Every command imports this module, so what only a few need is imported on first use.
class SystemOperations(NodeOperations):
    @query(READ_MEMBERS)
    def members(self) -> list[Member]:
        """The api workers, the one that has served longest first, and then the others."""
        serving = sorted(api_workers.alive(self._store), key=lambda each: (each.serving_since_ms, each.url))
        return [
            *(Member(role="api", name=url) for url in dict.fromkeys(each.url for each in serving)),
            *(Member(role=role, name=name) for role in inbox.NAMES for name in inbox.status(self._store, role).workers),
        ]

    @operation(MANAGER, cost="computes")
    def collect_garbage(self) -> Collected:
        from serai.store.admin import forced_collection

        return forced_collection.collect(self._store)

    @operation(MANAGER, repeatable=True, cost="computes")
    def reconcile_summaries(self) -> int:
        """Returns how many jobs were queued for it."""
        from serai.store.admin import replanning

        return replanning.plan_every_job(self._store)

    @operation(WRITE_NODES)
    def evaluate_node(self, node: str) -> list[str]:
        """Returns the IDs of the evaluations."""
        from serai.store.admin import replanning

        return replanning.evaluate_node(self._store, self.node(node).id)

    @operation(MANAGER, cost="computes", max_bytes=LARGE_BYTES)
    def delete_evaluations(self, eval_ids: list[str]) -> int:
        """Returns how many were deleted. An ID that is given alone must exist, and may be a prefix."""
        from serai.store.admin import replanning

        if len(eval_ids) != 1:
            return replanning.delete_evaluations(self._store, eval_ids)
        full_id = self._full_id(keys.EVALUATIONS, "evaluation", eval_ids[0], Evaluation)
        if not replanning.delete_evaluations(self._store, [full_id]):
            raise not_found("evaluation", eval_ids[0])
        return 1
