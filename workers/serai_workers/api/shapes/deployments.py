"""Deployments."""

from serai.model.deployment import DeployedGroup, Deployment
from serai_workers.api.shapes.common import Json, indexes, times, timestamp


def deployment(found: Deployment) -> Json:
    return {
        "ID": found.id,
        "Namespace": found.namespace,
        "JobID": found.job_id,
        "JobVersion": found.job_version,
        "IsMultiregion": False,
        "Status": found.status,
        "StatusDescription": found.description,
        "TaskGroups": {name: _group(group) for name, group in found.groups.items()},
        **indexes(found.revision),
        **times(found.created_at, found.modified_at),
    }


def _group(group: DeployedGroup) -> Json:
    return {
        "DesiredTotal": group.desired,
        "DesiredCanaries": group.desired_canaries,
        "PlacedAllocs": group.placed,
        "HealthyAllocs": group.healthy,
        "UnhealthyAllocs": group.unhealthy,
        "Promoted": group.promoted,
        "AutoPromote": group.auto_promote,
        "AutoRevert": group.auto_revert,
        "RequireProgressBy": timestamp(group.progress_deadline_at),
    }
