"""Dynamic host volumes, and the claims of sticky ones."""

from collections.abc import Sequence

from serai.model.allocation import Allocation
from serai.model.volume import DynamicVolume, VolumeClaim
from serai_workers.api.shapes import allocations
from serai_workers.api.shapes.common import Json, indexes, times


def stub(found: DynamicVolume) -> Json:
    return {
        "ID": found.id,
        "Name": found.name,
        "Namespace": found.namespace,
        "PluginID": found.plugin_id,
        "NodeID": found.node_id,
        "NodePool": found.node_pool,
        "CapacityBytes": found.capacity_bytes,
        "State": found.state,
        **indexes(found.revision),
        **times(found.created_at, found.modified_at),
    }


def volume(found: DynamicVolume, users: Sequence[Allocation] = ()) -> Json:
    return stub(found) | {
        "HostPath": found.host_path,
        "Constraints": [
            {"LTarget": each.attribute, "Operand": each.operator, "RTarget": each.value} for each in found.constraints
        ],
        "RequestedCapabilities": [
            {"AccessMode": each.access_mode, "AttachmentMode": each.attachment_mode} for each in found.capabilities
        ],
        "RequestedCapacityMinBytes": found.capacity_min_bytes,
        "RequestedCapacityMaxBytes": found.capacity_max_bytes,
        "Parameters": found.parameters,
        "Allocations": [allocations.stub(each) for each in users],
    }


def claim(found: VolumeClaim) -> Json:
    return {
        "ID": found.id,
        "Namespace": found.namespace,
        "JobID": found.job_id,
        "TaskGroupName": found.group,
        "AllocID": found.allocation_id,
        "VolumeID": found.volume_id,
        "VolumeName": found.volume_name,
        **indexes(found.revision),
    }
