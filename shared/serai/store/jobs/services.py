"""The built-in service catalogue. Each runner writes its own node's part."""

from collections.abc import Callable, Collection, Iterable, Sequence

from serai.model.allocation import Allocation
from serai.model.record import job_key
from serai.model.service_instance import ServiceInstance
from serai.store.jobs import allocations
from serai.store.redis import keys
from serai.store.redis.connection import Command, Store
from serai.store.redis.parsing import pairs, parse
from serai.store.redis.transaction import Transaction, commit


def set_on_node(
    store: Store,
    node_id: str,
    instances: Sequence[ServiceInstance],
    leave: Collection[str] = (),
    refused: Callable[[list[ServiceInstance]], Collection[str]] = lambda changed: (),
) -> None:
    """Replaces the node's service instances, but keeps those stored for the allocations in `leave`.

    `refused` is given the instances that are new or have changed, and returns the IDs of those to leave out.
    """
    old = store.records(ServiceInstance, keys.SERVICES, store.call("SMEMBERS", keys.node_services(node_id)))
    new = {instance.id: instance for instance in instances}
    if changed := [instance for name, instance in new.items() if instance != old.get(name)]:
        for name in refused(changed):
            del new[name]
    gone = [found for name, found in old.items() if name not in new and found.allocation_id not in leave]
    came = []
    writes: list[Command] = []
    for name, instance in new.items():
        if instance != (before := old.get(name)):
            # Neither templates nor events show checks, whose output may differ each time.
            if before is None or instance.changed(checks=before.checks) != before:
                came.append(instance)
            if before and (before.namespace, before.name) != (instance.namespace, instance.name):
                gone.append(before)
            writes += [
                ("HSET", keys.SERVICES, name, instance.model_dump_json(exclude_defaults=True)),
                ("SADD", keys.node_services(node_id), name),
                ("SADD", keys.service_instances(job_key(instance.namespace, instance.name)), name),
            ]
    _apply(store, gone, writes, came)


def _apply(
    store: Store, gone: Sequence[ServiceInstance], writes: Sequence[Command] = (), came: Iterable[ServiceInstance] = ()
) -> None:
    """Commits the change. A full Redis takes a commit too, and traffic must stop going to a task that has ended."""
    if gone or writes:
        transaction = Transaction()
        for command in (*_removals(gone), *writes):
            transaction.call(*command)
        for instance in gone:
            transaction.log_service(instance, registered=False)
        for instance in came:
            transaction.log_service(instance, registered=True)
        transaction.advance_index()
        commit(store, transaction)


def load(store: Store, service: str | None = None) -> list[ServiceInstance]:
    """The instances of one `namespace/name`, or all. It skips those of lost allocations, which nobody removes."""
    if service is None:
        stored = parse(ServiceInstance, keys.SERVICES, pairs(store.call("HGETALL", keys.SERVICES)))
    else:
        stored = store.records(ServiceInstance, keys.SERVICES, store.call("SMEMBERS", keys.service_instances(service)))
    texts = allocations.texts_of(store, list({each.allocation_id for each in stored.values()}))
    owners = parse(Allocation, keys.ALLOCATIONS, texts)
    # Removes the instances of collected allocations, which a node that never comes back would leave for ever.
    _apply(store, [instance for instance in stored.values() if instance.allocation_id not in texts])
    live = {name for name, owner in owners.items() if owner.live and not owner.lost}
    found = (instance for instance in stored.values() if instance.allocation_id in live)
    return sorted(found, key=lambda instance: (instance.namespace, instance.name, instance.node, instance.id))


def of_allocation(store: Store, node_id: str, allocation_id: str) -> list[ServiceInstance]:
    stored = store.records(ServiceInstance, keys.SERVICES, store.call("SMEMBERS", keys.node_services(node_id)))
    return sorted((each for each in stored.values() if each.allocation_id == allocation_id), key=lambda each: each.name)


def _removals(instances: Iterable[ServiceInstance]) -> list[Command]:
    return [
        command
        for instance in instances
        for command in (
            ("HDEL", keys.SERVICES, instance.id),
            ("SREM", keys.node_services(instance.node_id), instance.id),
            ("SREM", keys.service_instances(job_key(instance.namespace, instance.name)), instance.id),
        )
    ]
