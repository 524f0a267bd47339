"""Dynamic host volumes, which a node's runner makes and removes, and the claims of sticky ones."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, TypeVar

from serai.cluster.base import OperationsBase, operation, query
from serai.model.allocation import Allocation
from serai.model.node import Node
from serai.model.problem import InputError, SeraiError, UnavailableError, not_found
from serai.model.record import new_id
from serai.model.runner_request import RunnerRequest, VolumeOrder
from serai.model.volume import DynamicVolume, VolumeAccess, VolumeClaim, VolumeSpec
from serai.model.wording import listed
from serai.security.rights import Capability
from serai.security.rules import in_some_namespace
from serai.security.visibility import visible_occupant
from serai.store.nodes import nodes, runner_requests
from serai.store.redis import keys
from serai.store.redis.transaction import Transaction, commit, retry_on_conflict
from serai.store.volumes import claims, volumes

R = TypeVar("R", DynamicVolume, VolumeClaim)

_LONGEST_PATH = 4096

READ_VOLUMES = in_some_namespace("host-volume-read")
CREATE_VOLUMES = in_some_namespace("host-volume-create")
REGISTER_VOLUMES = in_some_namespace("host-volume-register")
DELETE_VOLUMES = in_some_namespace("host-volume-delete")


class VolumeOperations(OperationsBase):
    """A volume or a claim is named by its ID or the start of that, and is looked for only in the namespace given."""

    @query(READ_VOLUMES)
    def volumes(self, namespace: str) -> list[DynamicVolume]:
        shown = self._namespace_filter(namespace, "host-volume-read")
        return [each for each in volumes.load(self._store) if shown(each.namespace)]

    @query(READ_VOLUMES)
    def volume(self, namespace: str, volume_id: str) -> DynamicVolume:
        return self._volume(namespace, volume_id, "host-volume-read")

    @query(READ_VOLUMES)
    def volume_users(self, namespace: str, volume_id: str) -> list[Allocation]:
        users = volumes.users(self._store, self.volume(namespace, volume_id))
        return [visible_occupant(self.rights, each) for each in users]

    @operation(CREATE_VOLUMES, cost="waits")
    def create_volume(self, spec: VolumeSpec) -> DynamicVolume:
        """Has a node make the volume's folder. With an `id`, changes that volume."""
        self._require(spec.namespace, "host-volume-create")
        return self._apply_volume(spec, registering=False)

    @operation(REGISTER_VOLUMES, cost="waits")
    def register_volume(self, spec: VolumeSpec) -> DynamicVolume:
        """Offers a path that the node already has. With an `id`, changes that volume."""
        self._require(spec.namespace, "host-volume-register")
        return self._apply_volume(spec, registering=True)

    @operation(DELETE_VOLUMES, cost="waits")
    def delete_volume(self, namespace: str, volume_id: str, force: bool = False) -> str:
        """Returns its whole ID. With `force`, one that its node cannot delete is forgotten all the same."""
        volume = self._volume(namespace, volume_id, "host-volume-delete")
        _refuse_if_used(volume, volumes.users(self._store, volume))
        node = self._node_with_runner(volume) if volume.plugin_id else None
        if volume.plugin_id and not (node or force):
            raise SeraiError(
                f'The node of volume "{volume.name}" is gone, down or without a runner, so its data cannot be deleted: '
                "bring the node back, or forget the volume with -force."
            )
        # From this write on no plan can use it. One may have been committed just before.
        withdrawn = volumes.put(self._store, volume.changed(deleting=True))
        if users := volumes.users(self._store, volume):
            volumes.put(self._store, withdrawn.changed(deleting=volume.deleting))
            _refuse_if_used(volume, users)
        if node:
            try:
                self._order(node, "delete", volume)
            except SeraiError as error:
                if not force:
                    advice = "The volume takes no allocations now: delete it again, or forget it with -force."
                    raise type(error)(f"{str(error).rstrip('.')}. {advice}") from None
        volumes.delete(self._store, volume)
        return volume.id

    @query(READ_VOLUMES)
    def volume_claims(self, namespace: str) -> list[VolumeClaim]:
        shown = self._namespace_filter(namespace, "host-volume-read")
        return [each for each in claims.load(self._store) if shown(each.namespace)]

    @operation(DELETE_VOLUMES)
    def delete_volume_claim(self, namespace: str, claim_id: str) -> str:
        """Lets the copy's next allocation take any volume of that name. Returns the claim's whole ID."""

        def attempt() -> str:
            found = claims.load(self._store, self._store.names(keys.VOLUME_CLAIMS, claim_id) if claim_id else ())
            claim, transaction = self._one(found, "claim", claim_id, namespace, "host-volume-delete"), Transaction()
            claims.delete(transaction, claim)
            commit(self._store, transaction)
            return claim.id

        return retry_on_conflict(attempt)

    def _apply_volume(self, spec: VolumeSpec, *, registering: bool) -> DynamicVolume:
        from serai.validation.volume_spec import volume_problems  # Slow to import.

        if problems := volume_problems(spec, registering=registering):
            raise InputError(problems)
        volumes.check_namespace(self._store, spec.namespace)
        spec = spec.changed(capabilities=spec.capabilities or (VolumeAccess(),))
        if spec.node_id:
            named = nodes.id_meant_by(self._store, spec.node_id)
            spec = spec.changed(node_id=named or self._full_id(keys.NODES, "node", spec.node_id))
        if spec.id:
            return self._change_volume(spec)
        while True:
            # When another of that name has just taken the node, the next choice leaves that node out.
            with suppress(volumes.NameTakenError):
                return self._add_volume(spec)

    def _add_volume(self, spec: VolumeSpec) -> DynamicVolume:
        from serai.scheduling.volume_placement import node_for

        candidates = nodes.load(self._store, [spec.node_id] if spec.node_id else None)
        if spec.node_id and not candidates:
            raise not_found("node", spec.node_id)
        node, now = node_for(spec, candidates.values()), time.time()
        volume = DynamicVolume(**dict(spec), created_at=now, modified_at=now)
        volume = volume.changed(id=new_id(), node_id=node.id, node_pool=node.node_pool)
        volume = volume.changed(host_path=self._order(node, "create" if spec.plugin_id else "register", volume))
        try:
            return volumes.put(self._store, volume)
        except (volumes.NameTakenError, InputError):
            if spec.plugin_id:
                self._order(node, "delete", volume)
            raise

    def _change_volume(self, spec: VolumeSpec) -> DynamicVolume:
        old = self._volume(spec.namespace, spec.id, "host-volume-create")
        if spec.plugin_id != old.plugin_id:
            raise SeraiError(f"Change this volume with `serai volume {'create' if old.plugin_id else 'register'}`.")
        for name in ("name", "node_id", "host_path"):
            if getattr(spec, name) not in ("", getattr(old, name)):
                raise SeraiError(f'The {name} of a volume cannot be changed, and is "{getattr(old, name)}".')
        if (node := self._node_with_runner(old)) is None:
            raise UnavailableError(f'The node of volume "{old.name}" is gone, down or without a runner.')
        if (spec.constraints, spec.node_pool or old.node_pool) != (old.constraints, old.node_pool):
            from serai.scheduling.volume_placement import node_for

            node_for(spec.changed(node_id=node.id), [node.changed(host_volumes={})])
        kept = {name: getattr(old, name) for name in ("id", "node_id", "node_pool", "host_path")}
        volume = old.changed(**dict(spec) | kept, deleting=False, modified_at=time.time())
        self._order(node, "create" if spec.plugin_id else "register", volume)
        return volumes.put(self._store, volume)

    def _node_with_runner(self, volume: DynamicVolume) -> Node | None:
        node = nodes.get(self._store, volume.node_id)
        return node if node and node.status == "ready" and node.has_runner else None

    def _order(self, node: Node, action: Literal["create", "register", "delete"], volume: DynamicVolume) -> str:
        """Has the node's runner do its part, and returns the volume's path there."""
        order = VolumeOrder(action=action, id=volume.id, path=volume.host_path, parameters=volume.parameters)
        request = RunnerRequest(action="volume", allocation_id="", volume=order)
        try:
            reply = runner_requests.ask(self._store, node.id, node.name, request)
        except runner_requests.NoReplyError as error:
            raise UnavailableError(f"{error} A runner of an earlier release knows no volumes.") from None
        if reply.error or not reply.path.startswith("/") or len(reply.path) > _LONGEST_PATH:
            raise SeraiError(f'On node "{node.name}": {reply.error or "the runner named no folder"}')
        return reply.path

    def _volume(self, namespace: str, volume_id: str, capability: Capability) -> DynamicVolume:
        found = volumes.load(self._store, self._store.names(keys.VOLUMES, volume_id) if volume_id else ())
        return self._one(found, "volume", volume_id, namespace, capability)

    def _one(self, found: Sequence[R], kind: str, prefix: str, namespace: str, capability: Capability) -> R:
        shown = self._namespace_filter(namespace, capability)
        if not (matches := [each for each in found if shown(each.namespace)]):
            raise not_found(kind, prefix)
        if len(matches) > 1:
            raise SeraiError(f'{len(matches)} {kind}s have an ID that starts with "{prefix}": give more of it.')
        return matches[0]


def _refuse_if_used(volume: DynamicVolume, users: Sequence[Allocation]) -> None:
    if users:
        names = listed([each.id[:8] for each in users])
        raise SeraiError(f'The volume "{volume.name}" is in use by allocation{"s" * (len(users) > 1)} {names}.')
