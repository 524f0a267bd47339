"""The job model. Durations are integer nanoseconds, in fields that end in `_ns`."""

from serai.model.job.connect import (
    Connect,
    Expose,
    ExposePath,
    MeshGateway,
    Proxy,
    SidecarService,
    SidecarTask,
    TransparentProxy,
    Upstream,
)
from serai.model.job.credentials import Consul, Identity, Secret, Vault
from serai.model.job.fields import HOUR, MILLISECOND, MINUTE, SECOND, Block
from serai.model.job.files import Artifact, ChangeScript, DispatchPayload, Logs, Template, Wait
from serai.model.job.gateway import (
    BindAddress,
    Gateway,
    GatewayProxy,
    GatewayTls,
    HeaderChanges,
    Ingress,
    IngressService,
    LinkedService,
    Listener,
    Mesh,
    Sds,
    Terminating,
)
from serai.model.job.group import TaskGroup
from serai.model.job.job import Job
from serai.model.job.launch import Parameterized, Periodic
from serai.model.job.multiregion import Multiregion, Region, RegionStrategy
from serai.model.job.network import Cni, Dns, Network, Port
from serai.model.job.placement import Affinity, Constraint, Spread, SpreadTarget
from serai.model.job.policies import Disconnect, Migrate, Reschedule, Restart, Scaling, Update
from serai.model.job.presentation import Link, Ui
from serai.model.job.resources import Device, EphemeralDisk, Numa, Resources
from serai.model.job.service import Check, CheckRestart, Service, Weights
from serai.model.job.source import Source
from serai.model.job.storage import CsiPlugin, MountOptions, Volume, VolumeMount
from serai.model.job.task import Action, Lifecycle, Schedule, ScheduleCron, Task

__all__ = [
    "HOUR",
    "MILLISECOND",
    "MINUTE",
    "SECOND",
    "Action",
    "Affinity",
    "Artifact",
    "BindAddress",
    "Block",
    "ChangeScript",
    "Check",
    "CheckRestart",
    "Cni",
    "Connect",
    "Constraint",
    "Consul",
    "CsiPlugin",
    "Device",
    "Disconnect",
    "DispatchPayload",
    "Dns",
    "EphemeralDisk",
    "Expose",
    "ExposePath",
    "Gateway",
    "GatewayProxy",
    "GatewayTls",
    "HeaderChanges",
    "Identity",
    "Ingress",
    "IngressService",
    "Job",
    "Lifecycle",
    "Link",
    "LinkedService",
    "Listener",
    "Logs",
    "Mesh",
    "MeshGateway",
    "Migrate",
    "MountOptions",
    "Multiregion",
    "Network",
    "Numa",
    "Parameterized",
    "Periodic",
    "Port",
    "Proxy",
    "Region",
    "RegionStrategy",
    "Reschedule",
    "Resources",
    "Restart",
    "Scaling",
    "Schedule",
    "ScheduleCron",
    "Sds",
    "Secret",
    "Service",
    "SidecarService",
    "SidecarTask",
    "Source",
    "Spread",
    "SpreadTarget",
    "Task",
    "TaskGroup",
    "Template",
    "Terminating",
    "TransparentProxy",
    "Ui",
    "Update",
    "Upstream",
    "Vault",
    "Volume",
    "VolumeMount",
    "Wait",
    "Weights",
]
