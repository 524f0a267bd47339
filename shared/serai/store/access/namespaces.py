"""Namespaces. The first release stored none, so one also exists by having jobs, unless it has been deleted."""

from collections.abc import Collection

from serai.events.catalogue import EventType
from serai.model.commands import command_line
from serai.model.event import Event
from serai.model.namespace import DEFAULT_NAMESPACE, Namespace
from serai.model.problem import JobError, Problem, SeraiError, not_found
from serai.model.record import job_key, split_job_key
from serai.model.stored_form import encode
from serai.model.volume import DynamicVolume
from serai.store.access import acl_state
from serai.store.jobs import jobs
from serai.store.redis import keys
from serai.store.redis.connection import Store
from serai.store.redis.transaction import Transaction, commit, retry_on_conflict

_BUILT_IN = Namespace(name=DEFAULT_NAMESPACE, description="Default shared namespace")


def load(store: Store) -> dict[str, Namespace]:
    with_jobs = {split_job_key(key)[0] for key in store.call("HKEYS", keys.JOBS)}
    implied = {name: Namespace(name=name) for name in with_jobs - set(store.call("HKEYS", keys.DELETED_NAMESPACES))}
    return implied | {DEFAULT_NAMESPACE: _BUILT_IN} | store.records(Namespace, keys.NAMESPACES)


def get(store: Store, name: str) -> Namespace | None:
    return store.records(Namespace, keys.NAMESPACES, [name]).get(name) or load(store).get(name)


def put(store: Store, namespace: Namespace) -> None:
    transaction = Transaction()
    transaction.put(keys.NAMESPACES, {namespace.name: namespace})
    transaction.call("HDEL", keys.DELETED_NAMESPACES, namespace.name)
    transaction.log(_event(EventType.NAMESPACE_APPLIED, namespace.name))
    commit(store, transaction)


def keep_implied(store: Store, transaction: Transaction) -> None:
    """Stores those that exist only by having jobs, so that they outlast them."""
    for name in sorted(load(store).keys() - {DEFAULT_NAMESPACE}):
        _add_if_absent(transaction, name)


def delete(store: Store, name: str) -> None:
    """Its dead jobs stay until they are collected."""
    if name == DEFAULT_NAMESPACE:
        raise SeraiError("The default namespace cannot be deleted.")

    def attempt() -> None:
        transaction = Transaction()
        transaction.expect_value(keys.NAMESPACE_USES, name, store.call("HGET", keys.NAMESPACE_USES, name) or "")
        if get(store, name) is None:
            raise not_found("namespace", name)
        if live := _live_jobs(store, name):
            listed = ", ".join(live[:5]) + f" and {len(live) - 5} more" * (len(live) > 5)
            raise SeraiError(f'Namespace "{name}" has jobs that are not dead: stop {listed} first.')
        if held := sorted({v.name for v in store.records(DynamicVolume, keys.VOLUMES).values() if v.namespace == name}):
            listed = ", ".join(held[:5]) + f" and {len(held) - 5} more" * (len(held) > 5)
            raise SeraiError(f'Namespace "{name}" has volumes: delete {listed} first.')
        transaction.call("HDEL", keys.NAMESPACES, name)
        transaction.call("HDEL", keys.NAMESPACE_USES, name)
        transaction.call("HSET", keys.DELETED_NAMESPACES, name, 1)
        transaction.log(_event(EventType.NAMESPACE_DELETED, name))
        commit(store, transaction)

    retry_on_conflict(attempt)


def _add_if_absent(transaction: Transaction, name: str) -> None:
    # A guard reads a record's first number as its revision.
    record = '{"revision":0,' + encode(Namespace(name=name)).removeprefix("{")
    transaction.call("HSETNX", keys.NAMESPACES, name, record)


def _live_jobs(store: Store, name: str) -> list[str]:
    job_keys = store.names(keys.JOBS, job_key(name, ""))
    stored, states = jobs.load(store, job_keys), jobs.states(store, job_keys)
    dead = {
        key
        for key, state in states.items()
        if key in stored and state.status == "dead" and state.job_revision >= stored[key].revision
    }
    return [split_job_key(key)[1] for key in job_keys if key not in dead]


def _event(kind: EventType, name: str) -> Event:
    return Event(type=kind, namespace=name, data={"namespace": name})


class NamespaceGate:
    """Admits jobs to some namespaces, which it reads once. Where ACLs are off, a job creates its own."""

    def __init__(self, store: Store, names: Collection[str], acls_on: bool | None) -> None:
        """With None for `acls_on`, they are on once they have been bootstrapped."""
        others = set(names) - {DEFAULT_NAMESPACE}
        self._strict = bool(others) and (acl_state.read(store).bootstrapped if acls_on is None else acls_on)
        self._missing = {name for name in others if self._strict and get(store, name) is None}

    def admit(self, transaction: Transaction, name: str) -> None:
        """Raises JobError if there is no such namespace. Otherwise it cannot be deleted under the transaction's job."""
        if name == DEFAULT_NAMESPACE:
            return
        if name in self._missing:
            hint = f"create it with `{command_line('namespace apply', name)}`"
            raise JobError([Problem(f'there is no namespace "{name}"', hint=hint)])
        if self._strict:
            transaction.expect_value(keys.DELETED_NAMESPACES, name, "")
        else:
            transaction.call("HDEL", keys.DELETED_NAMESPACES, name)
        _add_if_absent(transaction, name)
        transaction.call("HINCRBY", keys.NAMESPACE_USES, name, 1)
