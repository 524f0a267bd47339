"""Brings a Nomad's namespaces, pools, variables and jobs into a serai cluster. Its nodes stay Nomad's."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

from serai.client.handle import Handle
from serai.client.held_lock import applied
from serai.client.submitting import registration, send
from serai.cluster.operations import ClusterOperations
from serai.model.import_report import Action, ImportItem, ImportReport
from serai.model.job import Job
from serai.model.job_history import SubmittedSource
from serai.model.namespace import Namespace
from serai.model.pool import Pool
from serai.model.problem import InputError, NotFoundError, PermissionDeniedError, SeraiError, UnavailableError
from serai.model.record import job_key
from serai.model.saved_fleet import SavedFleet
from serai.model.stored_job import StoredJob
from serai.model.variable import check_path
from serai.model.wording import listed
from serai.nomad.api import Json, concurrently
from serai.nomad.copying import key_of
from serai.nomad.inventory import Inventory, Selection, namespace_of
from serai.nomad.jobs import as_submitted
from serai.nomad.outlook import Placing, limitations, reason_to_skip
from serai.nomad.reader import NomadReader
from serai.preview.diff import job_diff
from serai.validation import admit


@dataclass(frozen=True)
class ImportOptions:
    overwrite: bool = False
    stopped: bool = False
    """Store the jobs without running them."""
    on_nomads_nodes: bool = False
    """Judge the jobs on Nomad's nodes even if the serai cluster has some."""


class _Step(NamedTuple):
    item: ImportItem
    write: Callable[[ClusterOperations], object] = lambda target: None
    """Carries out the item. For a job it returns a Handle."""


class Import:
    """Without a `target`, only a dry run is possible."""

    def __init__(
        self, reader: NomadReader, target: ClusterOperations | None, selection: Selection, options: ImportOptions
    ) -> None:
        self._reader, self._target, self._options = reader, target, options
        self.inventory = Inventory(reader, selection)
        self._items: dict[tuple[str, str], dict[str, str]] = {}
        self._sources_wanted: list[Json] = []
        self._sources: dict[str, SubmittedSource | None] = {}

    def dry_run(self) -> ImportReport:
        """Changes nothing. It reads a variable's items only to compare them with those of one that is here."""
        return self._report([step.item for step in self._steps])

    def carry_out(self) -> ImportReport:
        """Does what `dry_run` reported. What has changed here since then is refused, not overwritten."""
        assert self._target is not None
        with self._reader.expecting_nomad():
            names = {step.item: _name_of(step.item) for step in self._steps if step.item.kind == "variable"}
            unread = [name for item, name in names.items() if item.is_written and name not in self._items]
            self._items |= self.inventory.variable_items(unread)
            sources = concurrently(self.inventory.source_of, self._sources_wanted)
        self._sources = dict(zip(map(key_of, self._sources_wanted), sources, strict=True))
        outcomes = {
            item: item.changed(action="skip", reasons=("it has no items, and is only a lock",))
            for item, name in names.items()
            if item.is_written and self._items.get(name) == {}
        }
        steps = [step for step in self._steps if step.item.is_written and step.item not in outcomes]
        outcomes |= dict(_write(self._target, steps))
        return self._report([outcomes.get(step.item, step.item) for step in self._steps]).changed(dry_run=False)

    @cached_property
    def _steps(self) -> list[_Step]:
        """In an order in which a job finds what it needs."""
        with self._reader.expecting_nomad():
            return [*self._namespaces(), *self._pools(), *self._variables(), *self._jobs()]

    def _report(self, items: Sequence[ImportItem]) -> ImportReport:
        with self._reader.expecting_nomad():
            names, notes, fleet = self.inventory.node_names, tuple(self._notes()), self._fleet
        own = {node.name for node in self._own_fleet.nodes} if self._own_fleet else set()
        return ImportReport(
            source=self._reader.api.address,
            target=self._target.address if self._target else "",
            planned_on="" if not fleet.nodes else "serai" if fleet is self._own_fleet else "nomad",
            items=tuple(items),
            nodes=tuple(names),
            joined=tuple(name for name in names if name in own),
            notes=notes,
            left_out=tuple(self._reader.left_out),
            doubts=tuple(self._reader.doubts),
        )

    def _notes(self) -> Iterator[str]:
        if self._own_fleet is None:
            return
        ours, theirs = self._own_fleet.scheduler, self.inventory.scheduler
        flags = [f"-scheduler-algorithm={theirs.algorithm}"] * (ours.algorithm != theirs.algorithm)
        for kind in sorted(set(ours.preempting) ^ set(theirs.preempting)):
            flags.append(f"-preempt-{kind}-scheduler={str(kind in theirs.preempting).lower()}")
        if flags:
            yield f"Nomad's scheduler is set up differently: `serai operator scheduler set-config {' '.join(flags)}`"

    @cached_property
    def _own_fleet(self) -> SavedFleet | None:
        with suppress(PermissionDeniedError):
            return self._target.export_fleet() if self._target else None
        return None

    @cached_property
    def _fleet(self) -> SavedFleet:
        own = self._own_fleet
        return own if own and own.nodes and not self._options.on_nomads_nodes else self.inventory.fleet

    def _action(self, exists: bool, same: bool) -> Action:
        if not exists:
            return "create"
        return "same" if same else "replace" if self._options.overwrite else "differs"

    def _namespaces(self) -> Iterator[_Step]:
        here = {each.name: each.changed(revision=0) for each in self._target.namespaces()} if self._target else {}
        for namespace, warnings in map(namespace_of, self.inventory.namespaces):
            old = here.get(namespace.name, namespace if namespace.name == "default" else None)
            item = ImportItem(
                kind="namespace",
                name=namespace.name,
                action=self._action(old is not None, old == namespace),
                warnings=tuple(warnings),
            )
            yield _Step(item, partial(_put_namespace, namespace))

    def _pools(self) -> Iterator[_Step]:
        for pool in self.inventory.pools:
            item = ImportItem(kind="pool", name=pool.name, action="create")
            try:
                old = self._target.pool_status(pool.name).pool.profile if self._target else None
            except NotFoundError:
                old = None
            except PermissionDeniedError as error:
                yield _Step(_refused(item, error))
                continue
            action = self._action(old is not None, old is not None and old.changed(file="") == pool.profile)
            yield _Step(item.changed(action=action), partial(_put_pool, pool))

    def _variables(self) -> Iterator[_Step]:
        names = self.inventory.variable_names()
        here = {(each.namespace, each.path) for each in self._target.variables("*")} if self._target else set()
        self._items = self.inventory.variable_items([name for name in names if name in here])
        for name in names:
            item = ImportItem(kind="variable", namespace=name[0], name=name[1], action="create")
            try:
                check_path(item.name)
                old = self._target.variable(*name) if self._target and name in self._items else None
            except SeraiError as error:
                yield _Step(_refused(item, error))
                continue
            if old or name not in here:
                action = self._action(old is not None, old is not None and old.items == self._items[name])
                yield _Step(
                    item.changed(action=action), partial(self._put_variable, name, old.modify_index if old else 0)
                )

    def _put_variable(self, name: tuple[str, str], check_index: int, target: ClusterOperations) -> None:
        if name not in self._items:
            raise SeraiError("it could not be read from Nomad")
        applied(target.put_variable(*name, self._items[name], check_index))

    def _jobs(self) -> Iterator[_Step]:
        stubs = self.inventory.job_stubs
        for stub in stubs:
            if reason := reason_to_skip(stub):
                yield _Step(_job_item(stub, "skip").changed(reasons=(reason,)))
        found = self._reader.jobs(stub for stub in stubs if not reason_to_skip(stub))
        placing = Placing(self._fleet, time.time()) if self._fleet.nodes else None
        for document in sorted(found, key=lambda job: (-job["Priority"], job["Type"] != "system", key_of(job))):
            try:
                yield self._job(document, placing)
            except (InputError, PermissionDeniedError) as error:
                yield _Step(_refused(_job_item(document, "create"), error))

    def _job(self, document: Json, placing: Placing | None) -> _Step:
        job = as_submitted(document)
        admitted, old = admit(job), self._stored(key_of(document))
        item = _job_item(document, self._action(old is not None, old is not None and old.job == admitted))
        if not item.is_written:
            return _Step(
                item.changed(reasons=_differences(old.job, admitted)) if old and item.action == "differs" else item
            )
        fatal, warnings = limitations(admitted, time.time())
        outlook, reasons = ("fails", fatal) if fatal else placing.outlook(admitted) if placing else ("", [])
        # Replacing a job does not start one that was stopped here.
        job.stop = self._options.stopped or bool(old and old.stop)
        self._sources_wanted.append(document)
        item = item.changed(outlook=outlook, reasons=tuple(reasons), warnings=tuple(warnings))
        return _Step(item, partial(self._submit, job, old.revision if old else 0))

    def _stored(self, key: str) -> StoredJob | None:
        with suppress(NotFoundError):
            return self._target.job(key).stored if self._target else None
        return None

    def _submit(self, job: Job, check_index: int, target: ClusterOperations) -> Handle:
        source = self._sources[job_key(job.namespace, job.id)]
        return send(target, [registration(job, job.namespace, check_index, source=source)])[0]


def _job_item(job: Json, action: Action) -> ImportItem:
    return ImportItem(kind="job", namespace=job["Namespace"], name=job["ID"], action=action)


def _differences(here: Job, there: Job) -> tuple[str, ...]:
    """Names the fields and blocks that differ, and no value, since one may be a secret."""
    names = list(dict.fromkeys(_changed_names(job_diff(here, there))))
    return (f"in {listed(names)}",) if names else ()


def _changed_names(block: Json) -> Iterator[str]:
    for each in (*block.get("Fields", ()), *block.get("Objects", ())):
        if each["Type"] != "None":
            yield each["Name"]
    for key, noun in (("TaskGroups", "group"), ("Tasks", "task")):
        for each in block.get(key, ()):
            yield from [f'{noun} "{each["Name"]}"'] if each["Type"] in ("Added", "Deleted") else _changed_names(each)


def _put_namespace(namespace: Namespace, target: ClusterOperations) -> None:
    target.apply_namespace(namespace)


def _put_pool(pool: Pool, target: ClusterOperations) -> None:
    target.apply_pools([pool])


def _name_of(variable: ImportItem) -> tuple[str, str]:
    return variable.namespace, variable.name


def _refused(item: ImportItem, error: SeraiError) -> ImportItem:
    return item.changed(action="refused", outlook="", reasons=tuple(str(error).splitlines()))


def _write(target: ClusterOperations, steps: Sequence[_Step]) -> Iterator[tuple[ImportItem, ImportItem]]:
    """Carries out the steps, and yields each item that was refused, as it was planned and as it ended."""
    queued = []
    try:
        for item, write in steps:
            try:
                if isinstance(handle := write(target), Handle):
                    queued.append((item, handle))
            except UnavailableError:
                raise
            except SeraiError as error:
                yield item, _refused(item, error)
        for item, handle in queued:
            try:
                handle.accepted()
            except InputError as error:
                yield item, _refused(item, error)
    except UnavailableError as error:
        raise UnavailableError(f"{error} The import stopped partway: run it again, which repeats nothing.") from None
