"""A task group: tasks that are placed together."""

from collections.abc import Iterator

from serai.model.job.credentials import Consul
from serai.model.job.fields import Block, field, label
from serai.model.job.network import Network
from serai.model.job.placement import Affinity, Constraint, Spread
from serai.model.job.policies import Disconnect, Migrate, Reschedule, Restart, Scaling, Update
from serai.model.job.resources import EphemeralDisk
from serai.model.job.service import Service
from serai.model.job.storage import Volume
from serai.model.job.task import Task


class TaskGroup(Block):
    """Tasks that run together on one node. Each copy is an allocation."""

    name: str = label("Its name, unique in the job.")
    count: int = field(1, "How many copies to run; by default `scaling.min` where that is set.")
    tasks: list[Task] = field(list, "Its tasks.", hcl="task")
    constraints: list[Constraint] = field(list, "Conditions on the node.", hcl="constraint")
    affinities: list[Affinity] = field(list, "Preferences among nodes.", hcl="affinity")
    spreads: list[Spread] = field(list, "How to distribute the copies.", hcl="spread")
    networks: list[Network] = field(list, "Its network.", hcl="network")
    services: list[Service] = field(list, "Its services.", hcl="service")
    volumes: list[Volume] = field(list, "The volumes that it needs.", hcl="volume")
    ephemeral_disk: EphemeralDisk = field(EphemeralDisk, "Its folder.")
    meta: dict[str, str] = field(dict, "Metadata, over the job's.")
    restart: Restart = field(Restart, "The default for its tasks.", api="RestartPolicy")
    reschedule: Reschedule = field(Reschedule, "Merged over the job's.", api="ReschedulePolicy")
    update: Update | None = field(None, "Merged over the job's. Batch jobs have none.")
    migrate: Migrate = field(Migrate, "Merged over the job's. For service jobs.")
    disconnect: Disconnect | None = field(None, "What happens when its node falls silent.")
    shutdown_delay_ns: int = field(0, "The wait between deregistering its services and stopping its tasks.")
    scaling: Scaling | None = field(None, "Bounds on `count`.")
    consul: Consul | None = field(None, "The Consul to use.")
    max_client_disconnect_ns: int | None = field(None, "Obsolete: use `disconnect.lost_after`.")
    stop_after_client_disconnect_ns: int | None = field(None, "Obsolete: use `disconnect.stop_on_client_after`.")
    prevent_reschedule_on_lost: bool = field(False, "Obsolete: use `disconnect.replace`.")

    @property
    def network(self) -> Network | None:
        return self.networks[0] if self.networks else None

    def task(self, name: str) -> Task | None:
        return next((task for task in self.tasks if task.name == name), None)

    def all_services(self) -> Iterator[Service]:
        """The group's own services, then its tasks'."""
        yield from self.services
        for task in self.tasks:
            yield from task.services
