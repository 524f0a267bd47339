"""Sends allocations' states and services to the cluster from a thread of its own, so that no task waits for Redis."""

import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial

import structlog

from serai.model.allocation import Allocation, AllocationState
from serai.model.problem import FormatError, UnavailableError
from serai.model.service_instance import ServiceInstance
from serai.model.task_output import AllocationOutput
from serai.node_api.protocol import OTHER_RELEASE, NodeApi
from serai.retry import CLUSTER, retry
from serai.threads import keep_running
from serai_workers.runner.state.outputs import json_bytes

MAX_STATES = 200
MAX_OUTPUT_BYTES = 1 << 20
"""With `MAX_STATES`, what one request holds, unless one allocation alone has more."""

log = structlog.get_logger()


class AllocationReporter:
    """Keeps only the latest state of each allocation, so an outage of any length costs no memory."""

    def __init__(self, api: NodeApi) -> None:
        self._api = api
        self.output_of: Callable[[str], AllocationOutput | None] = lambda allocation_id: None
        """Reads a finished allocation's output, which is stored together with its last state."""
        self._changed = threading.Condition()
        self._states: dict[str, AllocationState] = {}
        self._services: dict[str, list[ServiceInstance]] = {}
        self._services_due = False
        self._awaited: set[str] = set()
        self._sending = self._closed = False
        self._sent: dict[str, AllocationState] = {}
        """The last state sent of each unfinished allocation."""
        self._last_error = ""
        keep_running("reporter", self._send_forever)

    def close(self) -> None:
        """Sends nothing more."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def correct(self, stored: Mapping[str, Allocation]) -> None:
        """Queues the services again, and each state in which `stored` is behind what was sent."""
        with self._changed:
            for name in stored.keys() & self._sent.keys():
                if _is_behind(stored[name], self._sent[name]):
                    self._states.setdefault(name, self._sent[name])
            self.resend_services()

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
        """Keeps these allocations' stored services until each sets its own, so that a restart leaves no gap."""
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
        return not self._closed and (bool(self._states) or self._services_due)

    def _send_forever(self) -> None:
        while True:
            retry(self._send, CLUSTER, UnavailableError)

    def _send(self) -> None:
        """Waits until something is due, and sends it. If any of it is left to send again, it raises."""
        with self._changed:
            self._changed.wait_for(self._due)
            self._sent = {name: state for name, state in (self._sent | self._states).items() if not state.finished}
            states, self._states, self._sending = self._states, {}, True
            services_due, self._services_due = self._services_due, False
            instances = [instance for own in self._services.values() for instance in own]
            self._awaited -= {name for name, state in states.items() if state.finished}
            awaited = set(self._awaited)
        set_services = partial(self._api.report_services, instances, keep=awaited)
        services_unsent = services_due and not self._attempt(set_services)
        unsent = self._send_states(states)
        with self._changed:
            self._states = unsent | self._states
            self._services_due |= services_unsent
            self._sending = False
            self._changed.notify_all()
        if unsent or services_unsent:
            raise UnavailableError("A report was not stored.")

    def _send_states(self, states: dict[str, AllocationState]) -> dict[str, AllocationState]:
        """Sends the states, and returns those that were not stored. One that is refused holds up no other."""
        unsent = dict(states)
        for batch, outputs in self._batches(states):
            if self._report(batch, outputs):
                unsent = {name: state for name, state in unsent.items() if name not in batch}
            elif not self._last_error:
                break
            elif len(batch) > 1:
                for name, state in batch.items():
                    if not self._send_states({name: state}):
                        del unsent[name]
        return unsent

    def _report(self, states: dict[str, AllocationState], outputs: dict[str, AllocationOutput]) -> bool:
        if self._attempt(partial(self._api.report_allocations, states, outputs or None)):
            return True
        # An api worker of an earlier release refuses output, and an allocation's end must be known even so.
        refused = len(states) == len(outputs) == 1 and OTHER_RELEASE in self._last_error
        return refused and self._attempt(partial(self._api.report_allocations, states))

    def _batches(
        self, states: dict[str, AllocationState]
    ) -> Iterator[tuple[dict[str, AllocationState], dict[str, AllocationOutput]]]:
        batch: dict[str, AllocationState] = {}
        outputs: dict[str, AllocationOutput] = {}
        total = 0
        for name, state in states.items():
            output = self.output_of(name) if state.finished else None
            size = json_bytes(output) if output else 0
            if batch and (len(batch) == MAX_STATES or total + size > MAX_OUTPUT_BYTES):
                yield batch, outputs
                batch, outputs, total = {}, {}, 0
            batch[name], total = state, total + size
            if output:
                outputs[name] = output
        if batch:
            yield batch, outputs

    def _attempt(self, send: Callable[[], None]) -> bool:
        """Whether `send` succeeded. A failure is logged once, unless it is the store's, which `ClusterLink` logs."""
        try:
            send()
        except (UnavailableError, FormatError):
            self._last_error = ""
        except Exception as error:
            if repr(error) != self._last_error:
                log.exception("could not report")
            self._last_error = repr(error)
        else:
            return True
        return False


def _is_behind(stored: Allocation, sent: AllocationState) -> bool:
    state = stored.state
    verdict_lost = sent.healthy is not None and sent.health_version != state.health_version
    return not state.finished and (verdict_lost or (state.status, state.tasks) != (sent.status, sent.tasks))
