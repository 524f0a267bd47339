"""The runner's main loop: reads the node's allocations, resends reports that were lost, and sends heartbeats."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

import structlog

from serai.model.problem import DuplicateNodeError, SeraiError
from serai.node_api.protocol import NodeApi
from serai.retry import CLUSTER, retry
from serai_workers.runner.node_allocations import NodeAllocations
from serai_workers.runner.reporter import AllocationReporter

NO_PROBE = "No probe has registered this node yet: run `serai worker probe` on the same data folder."
DETACHED_ADVICE = "Tasks run on. `serai doctor` names the ways out."
CUT_OFF_POLL_S = 0.5
CUT_OFF_HEARTBEATS = 3
"""However short a job's limit is, one late heartbeat must not stop it."""

log = structlog.get_logger()


class ClusterLink:
    def __init__(
        self, api: NodeApi, allocations: NodeAllocations, reporter: AllocationReporter, stopping: threading.Event
    ) -> None:
        self._api, self._allocations, self._reporter, self._stopping = api, allocations, reporter, stopping
        self.displaced = False
        """True once another machine has become this node. `stopping` is set too."""
        self._trouble = self._objection = ""
        self._heartbeat_at, self._session = 0.0, api.session
        self._answered_at = 0.0
        """When the cluster last answered a heartbeat."""

    def wait_for_claim(self) -> None:
        """Returns once the cluster has confirmed that this machine is the node, or the runner is stopping."""
        self._until_done(self._api.claim_node)

    def follow(self) -> None:
        """Keeps the node's allocations in step with the cluster until the runner is stopping."""
        while not self._stopping.is_set():
            self._until_done(self._sync_and_wait)

    def watch_for_cut_off(self) -> None:
        """Carries out `stop_on_client_after`. It needs a thread of its own, since a call to the cluster can hang."""
        started_at = time.monotonic()
        while not self._stopping.wait(CUT_OFF_POLL_S):
            silent_s, interval_s = time.monotonic() - max(started_at, self._answered_at), self._api.heartbeat_interval_s
            if silent_s >= CUT_OFF_HEARTBEATS * interval_s:
                self._allocations.stop_cut_off(silent_s - interval_s)

    def _until_done(self, step: Callable[[], None]) -> None:
        with suppress(SeraiError):
            retry(step, CLUSTER, SeraiError, failed=self._log_failure, stopping=self._stopping)

    def _sync_and_wait(self) -> None:
        stored, objection = self._allocations.sync(), self._allocations.objection
        if objection != self._objection:
            self._objection, self._heartbeat_at = objection, 0.0
            if objection:
                log.error("taking no orders", reason=f"{objection}. {DETACHED_ADVICE}")
            else:
                log.info("taking orders again")
        session = self._api.session
        if time.monotonic() >= self._heartbeat_at or session != self._session:
            self._reporter.correct(stored)
            registered = self._api.runner_heartbeat(objection)
            self._answered_at = time.monotonic()
            if not registered:
                self._log_failure(SeraiError(NO_PROBE))
                self._api.wait_for_change(self._api.heartbeat_interval_s)
                return
            self._heartbeat_at, self._session = time.monotonic() + self._api.heartbeat_interval_s, session
        # A change that is missed here is found at the next heartbeat.
        until = min(self._heartbeat_at, self._allocations.full_read_due_at or self._heartbeat_at)
        self._api.wait_for_change(max(0, until - time.monotonic()))
        if self._trouble:
            log.info("in touch with the cluster")
        self._trouble = ""

    def _log_failure(self, error: Exception) -> None:
        if isinstance(error, DuplicateNodeError):
            self.displaced = True
            self._stopping.set()
        elif str(error) != self._trouble:
            log.warning("waiting", reason=str(error))
        self._trouble = str(error)
