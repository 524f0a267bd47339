"""An allocation's network, together with the parts of the mesh that last exactly as long."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from serai.host.consul import ConsulClient
from serai.model.interpolation import interpolate
from serai.model.problem import SeraiError
from serai_workers.runner.extensions import AllocationContext, GroupNetwork
from serai_workers.runner.mesh import access
from serai_workers.runner.mesh.proxies import group_environment
from serai_workers.runner.mesh.relays import Relays
from serai_workers.runner.mesh.services import ConsulServices
from serai_workers.runner.network.networks import GroupNetworks
from serai_workers.runner.task.environment import group_values


@dataclass(frozen=True)
class MeshNetworks:
    consul: ConsulClient
    networks: GroupNetworks
    relays: Relays
    services: ConsulServices

    def set_up(self, context: AllocationContext) -> GroupNetwork:
        network = self.networks.set_up(context)
        try:
            if relay := access.relay_for(self.consul, replace(context, network=network)):
                self.relays.ensure(context.allocation.id, relay)
        except SeraiError:
            if not context.taken_over:
                self.tear_down(context.allocation.id)
            raise
        services = context.group.services and interpolate(context.group.services, group_values(context))
        return replace(network, env=group_environment(services, own_network=bool(network.namespace_path)))

    def tear_down(self, allocation_id: str) -> None:
        try:
            self.relays.stop(allocation_id)
        finally:
            self.networks.tear_down(allocation_id)
            self.services.release(allocation_id)

    def recover(self, allocation_ids: Collection[str]) -> None:
        self.relays.recover(allocation_ids)
        self.networks.recover(allocation_ids)
