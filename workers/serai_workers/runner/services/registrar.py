"""Keeping one allocation's services registered, each with its provider."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import structlog

from serai.model.problem import SeraiError
from serai.model.service_instance import CheckResult
from serai.retry import LOCAL_DAEMON
from serai_workers.runner.allocation.health import GROUP, Observation
from serai_workers.runner.errors import RefusedError
from serai_workers.runner.extensions import AllocationContext, ServiceProvider, ServiceRegistration
from serai_workers.runner.services.resolve import registrations

log = structlog.get_logger()


class Offer(NamedTuple):
    """What a task's services can read only once it runs."""

    driver_address: str = ""
    from_templates: Mapping[str, str] | None = None


class ServiceRegistrar:
    def __init__(self, providers: Mapping[str, ServiceProvider], offered: Mapping[str, Offer]) -> None:
        self._providers = providers
        self._lock = threading.Lock()
        self._owners = dict(offered)
        """The group, and each task whose services are offered."""
        self._wanted: list[ServiceRegistration] = []
        self._used: set[str] = set()
        self._unreadable: set[str] = set()
        self._failed_syncs = 0
        self._retry_at = 0.0
        self._in_step = False
        self.trouble = ""
        """Why the providers are not in step."""

    def offer(self, context: AllocationContext, owner: str, offer: Offer | None = None) -> None:
        with self._lock:
            self._owners[owner] = offer or Offer()
            self._sync(context)

    def withdraw(self, context: AllocationContext, owner: str | None) -> None:
        """Deregisters a task's services or the group's. None stands for all."""
        with self._lock:
            self._owners = {name: offer for name, offer in self._owners.items() if owner not in (None, name)}
            self._sync(context)

    def refresh(self, context: AllocationContext) -> None:
        with self._lock:
            self._sync(context, force=True)

    @property
    def retry_due(self) -> bool:
        return bool(self.trouble) and time.monotonic() > self._retry_at

    def _sync(self, context: AllocationContext, *, force: bool = False) -> None:
        """Brings the providers up to date. One failure holds up nothing else, and the first is raised at the end."""
        wanted: list[ServiceRegistration] = []
        failures: list[Exception] = []
        for owner, offer in self._owners.items():
            try:
                wanted.extend(registrations(context, context.group.task(owner), *offer))
            except Exception as error:
                failures.append(error)
        if force or not self._in_step or wanted != self._wanted:
            self._wanted = wanted
            untold = list(self._tell_providers(context))
            self._in_step = not untold
            failures += untold
        self.trouble = str(failures[0]) or repr(failures[0]) if failures else ""
        self._failed_syncs = self._failed_syncs + 1 if failures else 0
        if failures:
            self._retry_at = time.monotonic() + LOCAL_DAEMON.pause_s(self._failed_syncs)
            raise failures[0]

    def _tell_providers(self, context: AllocationContext) -> Iterator[Exception]:
        self._used |= {service.provider for service in context.group.all_services()}
        for name in sorted(self._used):
            own = [registration for registration in self._wanted if registration.service.provider == name]
            try:
                if provider := self._providers.get(name):
                    provider.sync(context, own)
                elif own:
                    raise RefusedError(f'this runner has no service provider "{name}"')
            except OSError as error:
                yield SeraiError(f"Cannot keep a record of the services: {error.strerror or error}")
            except Exception as error:
                yield error

    def _health(self, provider: str, allocation_id: str) -> Mapping[str, Sequence[CheckResult]]:
        """A provider that fails has no results: its services are not healthy, and restart nothing."""
        try:
            return self._providers[provider].health(allocation_id)
        except Exception:
            if provider not in self._unreadable:
                log.exception("could not read the results of checks", allocation=allocation_id, provider=provider)
            self._unreadable.add(provider)
            return {}

    def missing(self, context: AllocationContext) -> str:
        """A task counts as running a moment before its services are offered."""
        lasting = [task for task in context.group.tasks if task.lifecycle is None or task.lifecycle.sidecar]
        expected = {task.name for task in lasting if task.services} | ({GROUP} if context.group.services else set())
        return "a service is not registered" if expected - {found.task for found in self._wanted} else ""

    def observe(self, allocation_id: str) -> Iterator[Observation]:
        wanted = self._wanted
        names = {registration.service.provider for registration in wanted} & self._providers.keys()
        health = {name: self._health(name, allocation_id) for name in names}
        for registration in wanted:
            service = registration.service
            results = health.get(service.provider, {}).get(registration.id)
            if results is None:
                yield Observation(registration.id, "", None, CheckResult(name=f"{service.name} is registered"))
                continue
            checks = {endpoint.check.name: endpoint.check for endpoint in registration.checks}
            unheard = [CheckResult(name=name) for name in checks.keys() - {result.name for result in results}]
            for result in (*results, *unheard):
                check = checks.get(result.name)
                task = registration.task or (check.task if check else "") or service.task
                yield Observation(registration.id, task, check, result, service.name)
