"""A task: one process or container."""

from typing import Any

from serai.model.job.credentials import Consul, Identity, Secret, Vault
from serai.model.job.fields import SECOND, Block, field, label
from serai.model.job.files import Artifact, DispatchPayload, Logs, Template
from serai.model.job.placement import Affinity, Constraint
from serai.model.job.policies import Restart, Scaling
from serai.model.job.resources import Resources
from serai.model.job.service import Service
from serai.model.job.storage import CsiPlugin, VolumeMount


class Lifecycle(Block):
    """When a task runs, relative to the group's main tasks."""

    hook: str = field("", "`prestart`, `poststart` or `poststop`.")
    sidecar: bool = field(False, "Keep it running as long as the main tasks.")


class Action(Block):
    """A named command that an operator can run in the task."""

    name: str = label("Its name.")
    command: str = field("", "The program.")
    args: list[str] = field(list, "Its arguments.")


class ScheduleCron(Block):
    """The hours in which a task runs."""

    start: str = field("", "A cron expression.")
    end: str = field("", "A minute and an hour.")
    timezone: str = field("", "The time zone.")


class Schedule(Block):
    """Runs a task only at set times."""

    cron: ScheduleCron | None = field(None, "The times.")


class Task(Block):
    """One process or container."""

    name: str = label("Its name, unique in the group.")
    driver: str = field("", "What runs it, such as `docker` or `raw_exec`.")
    config: dict[str, Any] = field(dict, "The driver's settings. A block inside it is a list of maps.")
    user: str = field("", "The user to run as.")
    env: dict[str, str] = field(dict, "Its environment.")
    meta: dict[str, str] = field(dict, "Metadata, over the group's and the job's.")
    resources: Resources = field(Resources, "What it reserves.")
    constraints: list[Constraint] = field(list, "Conditions on the node.", hcl="constraint")
    affinities: list[Affinity] = field(list, "Preferences among nodes.", hcl="affinity")
    lifecycle: Lifecycle | None = field(None, "When it runs; a main task has none.")
    leader: bool = field(False, "Stop the other tasks when this one ends.")
    restart: Restart = field(Restart, "Merged over the group's.", api="RestartPolicy")
    kill_signal: str = field("", "The signal that stops it; by default the driver's.")
    kill_timeout_ns: int = field(5 * SECOND, "The wait between that signal and SIGKILL.")
    shutdown_delay_ns: int = field(0, "The wait between deregistering its services and that signal.")
    services: list[Service] = field(list, "Its services.", hcl="service")
    artifacts: list[Artifact] = field(list, "Downloads.", hcl="artifact")
    templates: list[Template] = field(list, "Rendered files.", hcl="template")
    dispatch_payload: DispatchPayload | None = field(None, "Where a dispatched payload goes.")
    logs: Logs = field(Logs, "Log rotation.", api="LogConfig")
    volume_mounts: list[VolumeMount] = field(list, "Its volumes.", hcl="volume_mount")
    csi_plugin: CsiPlugin | None = field(None, "Marks it as a CSI plugin.", api="CSIPluginConfig")
    vault: Vault | None = field(None, "A Vault token.")
    consul: Consul | None = field(None, "The Consul to use.")
    identities: list[Identity] = field(list, "In JSON the unnamed one is `Identity`.", hcl="identity")
    secrets: list[Secret] = field(list, "Secrets to fetch.", hcl="secret")
    scaling: list[Scaling] = field(list, 'Labelled `"cpu"` or `"mem"`.', api="ScalingPolicies")
    actions: list[Action] = field(list, "Named commands.", hcl="action")
    schedule: Schedule | None = field(None, "The hours in which it runs.")
    kind: str = field("", "Set on admission: `connect-<proxy|native|ingress|terminating|mesh>:<service>`.")
