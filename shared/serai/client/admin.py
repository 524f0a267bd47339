"""The workers and their queues, the scheduler's configuration, and search."""

from collections.abc import Iterable

from serai.client.base import ClientBase
from serai.model.problem import SeraiError
from serai.model.queue_status import QueueStatus
from serai.model.scheduler_config import Algorithm, SchedulerConfig
from serai.model.search import CONTEXTS, Context, SearchResult
from serai.model.upkeep import Member


class AdminCalls(ClientBase):
    def queues(self) -> list[QueueStatus]:
        """What waits for each kind of worker, and which workers are running."""
        return self._cluster.queues()

    def members(self) -> list[Member]:
        """The api workers, validators, placement workers and keepers that are running."""
        return self._cluster.members()

    def search(self, text: str, *, context: Context | None = None, fuzzy: bool = False) -> SearchResult:
        """Finds the records whose ID starts with the text or, if `fuzzy`, whose name has it in any letter case."""
        if context not in (None, *CONTEXTS):
            raise SeraiError(f'The context is one of {", ".join(CONTEXTS)}, not "{context}".')
        return self._cluster.search(self.namespace, text, context, fuzzy)

    def scheduler_config(self) -> SchedulerConfig:
        return self._cluster.scheduler_config()

    def configure_scheduler(
        self, *, algorithm: Algorithm | None = None, preempting: Iterable[str] | None = None, paused: bool | None = None
    ) -> SchedulerConfig:
        """Sets how nodes are scored, which job types may evict jobs of lower priority, and whether placement pauses."""
        if algorithm not in (None, "binpack", "spread"):
            raise SeraiError(f'The algorithm is binpack or spread, not "{algorithm}".')
        job_types = None if preempting is None else list(preempting)
        changed = self._cluster.configure_scheduler(algorithm, job_types, paused=paused)
        assert changed  # Only a change that names a revision can be refused.
        return changed
