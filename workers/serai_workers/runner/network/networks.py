"""Giving each allocation the network that its group asks for."""

import sys
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import structlog

from serai import threads
from serai.host import network_lacks
from serai.host.cni_networks import read_networks
from serai.model import job
from serai.model.interpolation import interpolate
from serai.model.problem import SeraiError
from serai.retry import LOCAL_DAEMON, retry
from serai_workers.runner.errors import RefusedError
from serai_workers.runner.extensions import AllocationContext, GroupNetwork
from serai_workers.runner.network import bridge, cni, forwarding, ports, resolver
from serai_workers.runner.network.attachments import AttachmentRecord, Attachments
from serai_workers.runner.network.cni import Attachment, CniError, Json
from serai_workers.runner.network.namespace import RUN_DIR
from serai_workers.runner.network.settings import NetworkSettings
from serai_workers.runner.task.environment import group_values

log = structlog.get_logger()

REMOVAL = LOCAL_DAEMON._replace(longest_s=20)


@dataclass(frozen=True)
class NetworkAdditions:
    """What the mesh adds to a network."""

    plugins: tuple[Json, ...] = ()
    arguments: dict[str, str] = field(default_factory=dict)
    dns: job.Dns | None = None


class GroupNetworks:
    def __init__(
        self, settings: NetworkSettings, additions: Callable[[AllocationContext], NetworkAdditions] | None = None
    ) -> None:
        self._settings, self._additions = settings, additions or (lambda context: NetworkAdditions())
        self._attachments = Attachments(settings.data_dir / "networks", RUN_DIR / "netns", settings.cni_path)
        self._retries: dict[str, tuple[threading.Thread, threading.Event]] = {}

    def set_up(self, context: AllocationContext) -> GroupNetwork:
        allocation_id = context.allocation.id
        wanted = context.group.network and interpolate(context.group.network, group_values(context))
        if wanted is None or wanted.mode in ("", "host"):
            return self._use_host_network(context, wanted.dns if wanted else None)
        if sys.platform != "linux":
            raise RefusedError(f'network mode "{wanted.mode}" needs Linux')
        self._stop_retrying(allocation_id)
        if record := self._attachments.find(allocation_id):
            try:
                _allow_forwarding(wanted, record)  # An earlier release made networks without the rule.
            except CniError as error:
                log.warning("other machines may not reach its ports", allocation=allocation_id, error=str(error))
            return self._describe(wanted, record)
        try:
            self._attachments.delete(allocation_id)
            return self._create(context, wanted)
        except (SeraiError, OSError) as error:
            self.tear_down(allocation_id)
            if isinstance(error, PermissionError):
                raise RefusedError(f'network mode "{wanted.mode}" needs a runner that is root: {error}') from error
            if isinstance(error, OSError):
                raise SeraiError(f"Cannot set up the network: {error}") from error
            raise

    def tear_down(self, allocation_id: str) -> None:
        """Removes the network, and raises nothing: a removal that fails is repeated in the background."""
        self._stop_retrying(allocation_id)
        try:
            self._attachments.delete(allocation_id)
        except Exception as error:
            _warn_not_removed(allocation_id, error)
            cancelled = threading.Event()
            thread = threads.run_once("network removal", partial(self._retry_delete, allocation_id, cancelled))
            self._retries[allocation_id] = (thread, cancelled)

    def _retry_delete(self, allocation_id: str, cancelled: threading.Event) -> None:
        if not cancelled.wait(REMOVAL.first_s):
            delete, warn = partial(self._attachments.delete, allocation_id), partial(_warn_not_removed, allocation_id)
            with suppress(Exception):  # Raised only once it is cancelled, and whoever cancels it takes over.
                retry(delete, REMOVAL, Exception, failed=warn, stopping=cancelled)
                self._retries.pop(allocation_id, None)

    def _stop_retrying(self, allocation_id: str) -> None:
        if found := self._retries.pop(allocation_id, None):
            thread, cancelled = found
            cancelled.set()
            thread.join()

    def recover(self, allocation_ids: Collection[str]) -> None:
        for allocation_id in set(self._attachments.records.ids()).difference(allocation_ids):
            self.tear_down(allocation_id)

    def _use_host_network(self, context: AllocationContext, dns: job.Dns | None) -> GroupNetwork:
        claimed = () if context.taken_over else context.allocation.claim.ports
        if conflicts := ports.conflicts(claimed, context.node, mapped=False):
            raise SeraiError("; ".join([*conflicts, "to share a static port, set its ignore_collision"]))
        if dns is None:
            return GroupNetwork()
        path = self._attachments.records.file(context.allocation.id, "resolv.conf")
        inherited = resolver.of_host(self._settings.host_root, from_namespace=False)
        _write_in_place(path, resolver.resolv_conf(resolver.merged(dns, inherited)))
        return GroupNetwork(resolv_conf=str(path))

    def _create(self, context: AllocationContext, wanted: job.Network) -> GroupNetwork:
        # The group may have been placed before this runner said what it lacks. A missing plugin is named when called.
        for lack in network_lacks.load(self._settings.data_dir):
            if wanted.mode.partition("/")[0] in lack.modes and not lack.plugins:
                raise RefusedError(f'For the network mode "{wanted.mode}", the runner needs {lack.need}')
        allocation, additions = context.allocation, self._additions(context)
        claimed = () if wanted.mode == "none" else allocation.claim.ports
        # A port map wins over a listener, so it would silently take that program's traffic.
        if conflicts := ports.conflicts(claimed, context.node, mapped=True):
            raise SeraiError("; ".join(conflicts))
        network = self._configuration(wanted.mode)
        arguments = {
            "NOMAD_ALLOC_ID": allocation.id,
            "NOMAD_GROUP_NAME": allocation.group,
            "NOMAD_JOB_ID": allocation.job_id,
            "NOMAD_NAMESPACE": allocation.namespace,
            "NOMAD_REGION": context.job.region,
        }
        # The reference plugins refuse an argument with a second "=", and a job's name may hold one.
        arguments = {key: value for key, value in arguments.items() if not {";", "="} & set(value)}
        arguments |= (wanted.cni.args if wanted.cni else {}) | additions.arguments
        cni.arguments_text(arguments)
        attachment = Attachment(
            container_id=allocation.id,
            network=network | {"plugins": [*network["plugins"], *additions.plugins]},
            arguments=arguments,
            capabilities={"portMappings": ports.mappings(claimed, context.node)} if claimed else {},
        )
        with self._attachments.adding(attachment) as record:
            _allow_forwarding(wanted, record)
            self._write_files(allocation.id, wanted, additions, record.result or {})
        return self._describe(wanted, record)

    def _configuration(self, mode: str) -> Json:
        settings = self._settings
        if mode == "none":
            return {"name": "none", "plugins": []}
        if mode == "bridge":
            return bridge.network(settings.bridge_name, str(settings.bridge_subnet), RUN_DIR / "ipam")
        networks, skipped = read_networks(settings.cni_config_dir)
        if (name := mode.removeprefix("cni/")) not in networks:
            raise SeraiError(
                ". ".join([f'No file in {settings.cni_config_dir} describes the network "{name}"', *skipped])
            )
        return networks[name]

    def _write_files(self, allocation_id: str, wanted: job.Network, additions: NetworkAdditions, result: Json) -> None:
        records, reported = self._attachments.records, result.get("dns") or {}
        from_plugins = job.Dns(
            servers=reported.get("nameservers") or [],
            searches=reported.get("search") or ([reported["domain"]] if reported.get("domain") else []),
            options=reported.get("options") or [],
        )
        inherited = resolver.of_host(self._settings.host_root, from_namespace=True)
        dns = resolver.merged(additions.dns, wanted.dns, from_plugins, inherited)
        if additions.dns or wanted.dns or from_plugins != job.Dns():
            _write_in_place(records.file(allocation_id, "resolv.conf"), resolver.resolv_conf(dns))
        elif dns != resolver.of_host(self._settings.host_root, from_namespace=False):
            _write_in_place(records.file(allocation_id, "node-resolv.conf"), resolver.resolv_conf(dns))
        if wanted.hostname:
            _write_in_place(records.file(allocation_id, "hosts"), resolver.hosts(_address(result), wanted.hostname))

    def _describe(self, wanted: job.Network, record: AttachmentRecord) -> GroupNetwork:
        allocation_id, result = record.attachment.container_id, record.result or {}

        def written(name: str) -> str:
            return str(path) if (path := self._attachments.records.file(allocation_id, name)).exists() else ""

        return GroupNetwork(
            namespace_path=str(self._attachments.namespace_path(allocation_id)),
            address=_address(result),
            address_ipv6=next((address for address in cni.addresses(result) if ":" in address), ""),
            hostname=wanted.hostname,
            resolv_conf=written("resolv.conf"),
            node_resolv_conf=written("node-resolv.conf"),
            hosts=written("hosts"),
        )


def _allow_forwarding(wanted: job.Network, record: AttachmentRecord) -> None:
    """A `cni/<name>` network is left as its operator made it."""
    if wanted.mode == "bridge":
        forwarding.allow(*bridge.name_and_subnet(record.attachment.network))


def _warn_not_removed(allocation_id: str, error: Exception) -> None:
    log.warning("network not yet removed", allocation=allocation_id, error=str(error))


def _address(result: Json) -> str:
    return next(iter(cni.addresses(result)), "")


def _write_in_place(path: Path, text: str) -> None:
    """Writes without replacing the file, since a running task has this very file mounted."""
    if not path.exists() or path.read_text() != text:
        path.write_text(text)
    path.chmod(0o644)
