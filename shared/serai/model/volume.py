"""Dynamic host volumes, and the claims that tie a group's copies to the volumes that they have used."""

import uuid
from typing import Literal

from pydantic import Field

from serai.model.allocation import Allocation
from serai.model.node import HostVolume
from serai.model.record import Record, Value, job_key

WRITER, READER_ONLY = "single-node-writer", "single-node-reader-only"
SINGLE_WRITER, MULTI_WRITER = "single-node-single-writer", "single-node-multi-writer"
ACCESS_MODES = (WRITER, READER_ONLY, SINGLE_WRITER, MULTI_WRITER)
MKDIR = "mkdir"

_CLAIM_IDS = uuid.UUID("0b6f5c52-8a3e-4d0b-9c1f-3d7e2a9b4c60")


class VolumeAccess(Value):
    """A `capability` block: one way in which a job may ask for the volume."""

    access_mode: str = WRITER
    attachment_mode: str = "file-system"


class VolumeConstraint(Value):
    attribute: str = ""
    operator: str = "="
    value: str = ""


class VolumeSpec(Value):
    """What a volume specification file says."""

    id: str = ""
    """Set to change a volume that exists."""
    name: str = ""
    namespace: str = ""
    plugin_id: str = ""
    """Empty for a folder that was registered, which serai never deletes."""
    node_id: str = ""
    node_pool: str = ""
    constraints: tuple[VolumeConstraint, ...] = ()
    capabilities: tuple[VolumeAccess, ...] = ()
    capacity_bytes: int = 0
    capacity_min_bytes: int = 0
    capacity_max_bytes: int = 0
    parameters: dict[str, str] = Field(default_factory=dict)
    host_path: str = ""


class DynamicVolume(Record, VolumeSpec):
    state: Literal["ready", "unavailable"] = "ready"
    """Not stored. It is `ready` while its node is up and offers it."""
    created_at: float = 0
    modified_at: float = 0
    deleting: bool = False
    """Its deletion has begun, so its node no longer offers it."""

    def offer(self) -> HostVolume:
        """The entry that its node has for it."""
        modes = tuple(dict.fromkeys(each.access_mode for each in self.capabilities))
        read_only = modes == (READER_ONLY,)
        return HostVolume(
            path=self.host_path, read_only=read_only, id=self.id, namespace=self.namespace, access_modes=modes
        )


class VolumeClaim(Record):
    """Ties one copy of a group, and whatever replaces it, to the `sticky` volume that it was first given."""

    id: str
    namespace: str
    job_id: str
    group: str
    index: int = 0
    allocation_id: str = ""
    """The latest allocation that was placed under it."""
    volume_name: str
    volume_id: str = ""
    """Empty for a volume that is in its node's settings."""
    node_id: str
    node: str
    """The node's name."""

    @property
    def job_key(self) -> str:
        return job_key(self.namespace, self.job_id)


def claims_made_by(allocation: Allocation) -> list[VolumeClaim]:
    """The claims of a new allocation. Each has the ID of the one that its predecessor held, if that held one."""
    if allocation.job_type in ("system", "sysbatch"):
        return []  # Their copies never move.
    copy = allocation.job_key, allocation.group, allocation.index
    return [
        VolumeClaim(
            id=str(uuid.uuid5(_CLAIM_IDS, ascii((*copy, use.name)))),
            namespace=allocation.namespace,
            job_id=allocation.job_id,
            group=allocation.group,
            index=allocation.index,
            allocation_id=allocation.id,
            volume_name=use.name,
            volume_id=use.id,
            node_id=allocation.node_id,
            node=allocation.node,
        )
        for use in allocation.claim.volumes
        if use.sticky
    ]
