"""Keeping one allocation's services registered, each with its provider."""

import threading
import time
from collections.abc import Iterator, Mapping

from serai.model.problem import SeraiError
from serai.model.service_instance import CheckResult
from serai_workers.runner.allocation.health import Observation
from serai_workers.runner.errors import RefusedError
from serai_workers.runner.extensions import Context, Registration, ServiceProvider
from serai_workers.runner.services.resolve import registrations

GROUP = ""
RETRY_S = 2.0


class ServiceBook:
    def __init__(self, providers: Mapping[str, ServiceProvider], offered: Mapping[str, str]) -> None:
        self._providers = providers
        self._lock = threading.Lock()
        self._owners = dict(offered)
        """The group, and each task whose services are offered, with its driver's address."""
        self._wanted: list[Registration] = []
        self._used: set[str] = set()
        self._tried_at = 0.0
        self._in_step = False
        self.trouble = ""
        """Why the providers are not in step."""

    def offer(self, context: Context, owner: str, address: str = "") -> None:
        with self._lock:
            self._owners[owner] = address
            self._sync(context)

    def withdraw(self, context: Context, owner: str | None) -> None:
        """None stands for all."""
        with self._lock:
            self._owners = {name: address for name, address in self._owners.items() if owner not in (None, name)}
            self._sync(context)

    def refresh(self, context: Context) -> None:
        with self._lock:
            self._sync(context, force=True)

    @property
    def retry_due(self) -> bool:
        return bool(self.trouble) and time.monotonic() > self._tried_at + RETRY_S

    def _sync(self, context: Context, *, force: bool = False) -> None:
        self._tried_at = time.monotonic()
        try:
            wanted = [
                registration
                for owner, address in self._owners.items()
                for registration in registrations(context, context.group.task(owner), address)
            ]
            if force or not self._in_step or wanted != self._wanted:
                self._wanted, self._in_step = wanted, False
                self._tell_providers(context)
        except SeraiError as error:
            self.trouble = str(error)
            raise
        self.trouble, self._in_step = "", True

    def _tell_providers(self, context: Context) -> None:
        """One provider's failure does not keep the news from another."""
        self._used |= {service.provider for service in context.group.all_services()}
        failures: list[SeraiError] = []
        for name in sorted(self._used):
            own = [registration for registration in self._wanted if registration.service.provider == name]
            try:
                if provider := self._providers.get(name):
                    provider.sync(context, own)
                elif own:
                    raise RefusedError(f'this runner has no service provider "{name}"')
            except SeraiError as error:
                failures.append(error)
            except OSError as error:
                failures.append(SeraiError(f"Cannot keep a record of the services: {error.strerror or error}"))
        if failures:
            raise failures[0]

    def missing(self, context: Context) -> str:
        """A task counts as running a moment before its services are offered."""
        lasting = [task for task in context.group.tasks if task.lifecycle is None or task.lifecycle.sidecar]
        expected = {task.name for task in lasting if task.services} | ({GROUP} if context.group.services else set())
        return "a service is not registered" if expected - {found.task for found in self._wanted} else ""

    def observe(self, allocation_id: str) -> Iterator[Observation]:
        wanted = self._wanted
        names = {registration.service.provider for registration in wanted} & self._providers.keys()
        health = {name: self._providers[name].health(allocation_id) for name in names}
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
                yield Observation(registration.id, task, check, result)
