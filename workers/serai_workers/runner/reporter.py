"""Telling the store what happens here. Nothing that runs a task waits for Redis."""

import threading
import time
from collections.abc import Collection

import structlog

from serai.model.allocation import AllocationState
from serai.model.problem import SeraiError
from serai.model.service_instance import ServiceInstance
from serai.store import allocations, services
from serai.store.connection import Store

RETRY_S = 0.5

log = structlog.get_logger()


class Reporter:
    """Keeps only the latest word on each allocation, so an outage of any length costs no memory."""

    def __init__(self, store: Store, node_id: str) -> None:
        self._store, self._node_id = store, node_id
        self._changed = threading.Condition()
        self._states: dict[str, AllocationState] = {}
        self._services: dict[str, list[ServiceInstance]] = {}
        self._services_due = False
        self._awaited: set[str] = set()
        self._sending = False
        self._told: dict[str, AllocationState] = {}
        """The last word on each unfinished allocation, to say again to a Redis that may have lost it."""
        self._connections = store.connections_made
        threading.Thread(target=self._send_forever, name="reporter", daemon=True).start()

    def set_state(self, allocation_id: str, state: AllocationState) -> None:
        with self._changed:
            self._states[allocation_id] = state
            self._changed.notify_all()

    def set_services(self, allocation_id: str, instances: list[ServiceInstance]) -> None:
        with self._changed:
            self._awaited.discard(allocation_id)
            self._services.pop(allocation_id, None)
            if instances:
                self._services[allocation_id] = instances
            self.resend_services()

    def keep_only_services_of(self, allocation_ids: Collection[str]) -> None:
        """What an earlier runner stored for these stays until they say otherwise, so a restart leaves no gap."""
        with self._changed:
            self._awaited = set(allocation_ids)
            self.resend_services()

    def resend_services(self) -> None:
        with self._changed:
            self._services_due = True
            self._changed.notify_all()

    def flush(self, timeout_s: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not (self._sending or self._due()), timeout_s)

    def _due(self) -> bool:
        return bool(self._states) or self._services_due

    def _send_forever(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(self._due)
                if self._connections != self._store.connections_made:
                    self._states, self._connections = self._told | self._states, self._store.connections_made
                self._told = {name: state for name, state in (self._told | self._states).items() if not state.finished}
                states, self._states, self._sending = self._states, {}, True
                services_due, self._services_due = self._services_due, False
                instances = [instance for own in self._services.values() for instance in own]
                self._awaited -= {name for name, state in states.items() if state.finished}
                awaited = set(self._awaited)
            failed = False
            try:
                if services_due:
                    services.set_on_node(self._store, self._node_id, instances, leave=awaited)
                if states:
                    allocations.report_states(self._store, states)
            except Exception as error:
                failed = True
                # The main loop tells of an outage.
                if not isinstance(error, SeraiError):
                    log.exception("could not report")
            with self._changed:
                if failed:
                    self._states = states | self._states
                    self._services_due |= services_due
                self._sending = False
                self._changed.notify_all()
            if failed:
                time.sleep(RETRY_S)
