"""Why jobs wait or fail, what needs attention, and what runs where it no longer should."""

from typing import overload

from serai.client.base import ClientBase
from serai.model.chain import Findings, SubjectKind
from serai.model.explanation import Drift, Explanation, Remedies
from serai.model.problem import SeraiError


class ExplainCalls(ClientBase):
    @overload
    def why(self, job_id: str) -> Explanation: ...

    @overload
    def why(self, job_id: None = None) -> Remedies: ...

    @overload
    def why(self, *, allocation: str) -> Findings: ...

    @overload
    def why(self, *, node: str) -> Findings: ...

    @overload
    def why(self, *, deployment: str) -> Findings: ...

    def why(
        self,
        job_id: str | None = None,
        *,
        allocation: str | None = None,
        node: str | None = None,
        deployment: str | None = None,
    ) -> Explanation | Remedies | Findings:
        """What is wrong with one job, allocation, node or deployment, as `chains` from symptom to cause.

        For a job, also every condition that keeps it from a node, and the smallest changes that would place it.
        With no argument: what needs `attention`, and the changes that would unblock the most jobs.
        It changes nothing, and needs no worker.
        """
        names: dict[SubjectKind, str | None] = {
            "job": job_id,
            "allocation": allocation,
            "node": node,
            "deployment": deployment,
        }
        given = [(kind, name) for kind, name in names.items() if name is not None]
        if len(given) > 1:
            raise SeraiError("Ask about one job, allocation, node or deployment at a time.")
        if job_id is not None:
            return self._cluster.why(self._key(job_id), job_id)
        return self._cluster.findings(*given[0]) if given else self._cluster.remedies(self.namespace)

    def drift(self) -> list[Drift]:
        """The live allocations whose node no longer meets their constraints, has a fault or is down."""
        return self._cluster.drift(self.namespace)
