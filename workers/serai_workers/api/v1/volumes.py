"""Dynamic host volumes, and the claims of sticky ones."""

from typing import Any, Literal

from pydantic import Field

from serai.cluster.paged import namespaced_key
from serai.cluster.volumes import CREATE_VOLUMES, DELETE_VOLUMES, READ_VOLUMES, REGISTER_VOLUMES
from serai.model.volume import DynamicVolume, VolumeAccess, VolumeClaim, VolumeConstraint, VolumeSpec
from serai.security.rules import either, in_some_namespace
from serai.validation.volume_spec import volume_warnings
from serai_workers.api.backend import Backend, BackendDep
from serai_workers.api.http.bodies import RequestBody, StoredBody
from serai_workers.api.http.paging import Page, page_in_order, span_of
from serai_workers.api.http.queries import ListQuery, Query, ReadQuery
from serai_workers.api.http.routes import Routes
from serai_workers.api.shapes import volumes
from serai_workers.api.shapes.common import Json

routes = Routes("Volumes")


class VolumesQuery(ListQuery):
    type: Literal["host", "csi"] = Field("csi", description="There are no CSI volumes, so give `host`.")
    node_id: str = Field("", description="Only those on the node whose ID starts with this.")
    node_pool: str = Field("", description="Only those in this pool.")


class ClaimsQuery(ListQuery):
    job_id: str = Field("", description="Only those of this job.")
    task_group: str = Field("", description="Only those of groups with this name.")
    volume_name: str = Field("", description="Only those on volumes with this name.")


class DeleteQuery(Query):
    force: bool = Field(False, description="Forget a volume whose node cannot be asked. Its folder stays.")


class CapabilityBody(RequestBody):
    access_mode: str = ""
    attachment_mode: str = ""


class ConstraintBody(RequestBody):
    l_target: str = ""
    operand: str = ""
    r_target: str = ""


class VolumeBody(StoredBody):
    id: str = ""
    name: str = ""
    plugin_id: str = ""
    node_id: str = ""
    node_pool: str = ""
    constraints: list[ConstraintBody] = Field(default_factory=list)
    requested_capabilities: list[CapabilityBody] = Field(default_factory=list)
    requested_capacity_min_bytes: int = 0
    requested_capacity_max_bytes: int = 0
    capacity_bytes: int = 0
    parameters: dict[str, str] = Field(default_factory=dict)
    host_path: str = ""
    state: str = Field("", description="Ignored.")
    create_time: int = Field(0, description="Ignored.")
    modify_time: int = Field(0, description="Ignored.")
    allocations: list[Any] = Field(default_factory=list, description="Ignored.")


class VolumeRequest(RequestBody):
    volume: VolumeBody

    def spec(self, query: Query) -> VolumeSpec:
        given = self.volume
        return VolumeSpec(
            namespace=given.namespace or query.namespace or self.namespace or "default",
            constraints=tuple(
                VolumeConstraint(attribute=each.l_target, operator=each.operand or "=", value=each.r_target)
                for each in given.constraints
            ),
            capabilities=tuple(
                VolumeAccess(**each.model_dump(include=set(VolumeAccess.model_fields), exclude_defaults=True))
                for each in given.requested_capabilities
            ),
            capacity_min_bytes=given.requested_capacity_min_bytes,
            capacity_max_bytes=given.requested_capacity_max_bytes,
            **given.model_dump(
                include={"id", "name", "plugin_id", "node_id", "node_pool", "capacity_bytes", "parameters", "host_path"}
            ),
        )


def _key(listed: DynamicVolume | VolumeClaim) -> str:
    return namespaced_key(listed.namespace, listed.id)


@routes.read("/volumes", either(READ_VOLUMES, in_some_namespace("csi-list-volume")))
def list_volumes(backend: BackendDep, query: VolumesQuery) -> Page:
    span = span_of(query, query.prefix)
    found = backend.cluster.volumes_in(query.namespace or "default", span) if query.type == "host" else ()
    shown = (
        each for each in found if each.node_id.startswith(query.node_id) and query.node_pool in ("", each.node_pool)
    )
    return page_in_order(shown, _key, query, volumes.stub, lambda each, _: volumes.volume(each))


@routes.read("/volume/host/{volume_id}", READ_VOLUMES)
def read_volume(backend: BackendDep, query: ReadQuery, volume_id: str) -> Json:
    found = backend.cluster.volume(query.namespace or "default", volume_id)
    return volumes.volume(found, backend.cluster.volume_users(found.namespace, found.id))


@routes.write("/volume/host/create", CREATE_VOLUMES)
def create_volume(backend: BackendDep, query: Query, body: VolumeRequest) -> Json:
    """The volume is ready when this answers. With an `ID`, it changes that volume."""
    return _applied(backend, backend.cluster.create_volume(body.spec(query)))


@routes.write("/volume/host/register", REGISTER_VOLUMES)
def register_volume(backend: BackendDep, query: Query, body: VolumeRequest) -> Json:
    """Offers a path that a node already has. With an `ID`, it changes that volume."""
    return _applied(backend, backend.cluster.register_volume(body.spec(query)))


@routes.delete("/volume/host/{volume_id}", DELETE_VOLUMES)
def delete_volume(backend: BackendDep, query: DeleteQuery, volume_id: str) -> Json:
    """Deletes its data too, unless it was registered. It is refused while an allocation uses it."""
    backend.cluster.delete_volume(query.namespace or "default", volume_id, query.force)
    return {"Index": backend.cluster.index()}


@routes.read("/volumes/claims", READ_VOLUMES)
def list_volume_claims(backend: BackendDep, query: ClaimsQuery) -> Page:
    shown = (
        each
        for each in backend.cluster.volume_claims_in(query.namespace or "default", span_of(query, query.prefix))
        if query.job_id in ("", each.job_id)
        and query.task_group in ("", each.group)
        and query.volume_name in ("", each.volume_name)
    )
    return page_in_order(shown, _key, query, volumes.claim)


@routes.delete("/volumes/claim/{claim_id}", DELETE_VOLUMES)
def delete_volume_claim(backend: BackendDep, query: Query, claim_id: str) -> Json:
    """The copy's next allocation may then take any volume of that name."""
    backend.cluster.delete_volume_claim(query.namespace or "default", claim_id)
    return {"Index": backend.cluster.index()}


def _applied(backend: Backend, volume: DynamicVolume) -> Json:
    warnings = "\n".join(volume_warnings(volume))
    return {"Volume": volumes.volume(volume), "Warnings": warnings, "Index": backend.cluster.index()}
