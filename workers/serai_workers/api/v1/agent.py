"""The cluster as a whole, and what the nomad CLI asks before any command."""

import socket
from importlib.metadata import version

from pydantic import Field

from serai.host.identity import stored_node_id
from serai.model.scheduler_config import Algorithm
from serai.security.rules import ANYONE, READ_OPERATOR, WRITE_OPERATOR, on_scope
from serai_workers.api.backend import BackendDep
from serai_workers.api.http.bodies import RequestBody
from serai_workers.api.http.queries import Index, Query
from serai_workers.api.http.routes import ClientDep, Routes
from serai_workers.api.shapes.common import NOMAD_VERSION, Json, indexes

REGION = "global"

routes = Routes("Cluster")

_PREEMPTION = {
    "system": "SystemSchedulerEnabled",
    "sysbatch": "SysBatchSchedulerEnabled",
    "batch": "BatchSchedulerEnabled",
    "service": "ServiceSchedulerEnabled",
}


class CheckAndSetQuery(Query):
    cas: Index | None = Field(None, description="Change nothing unless this is the current `ModifyIndex`.")


class PreemptionConfig(RequestBody):
    system_scheduler_enabled: bool = False
    sys_batch_scheduler_enabled: bool = False
    batch_scheduler_enabled: bool = False
    service_scheduler_enabled: bool = False


class SchedulerConfigRequest(RequestBody):
    scheduler_algorithm: Algorithm = "binpack"
    preemption_config: PreemptionConfig = PreemptionConfig()
    pause_eval_broker: bool = Field(False, description="Placement takes no work while this is set.")
    create_index: int = Field(0, description="The nomad CLI sends back what it read.")
    modify_index: int = Field(0, description="The nomad CLI sends back what it read.")


@routes.read("/agent/self", on_scope("agent", "read"))
def read_agent(backend: BackendDep) -> Json:
    node_id = stored_node_id(backend.settings.data_dir)
    tags = {"region": REGION, "build": NOMAD_VERSION, "serai": version("serai")}
    stats = {"nomad": {"server": "true", "known_regions": "1"}, "serai": {"version": tags["serai"]}}
    return {
        # With hints on, the CLI would print links to pages that only Nomad has.
        "config": {"Region": REGION, "Version": {"Version": NOMAD_VERSION}, "UI": {"ShowCLIHints": False}},
        "member": {"Name": socket.gethostname(), "Status": "alive", "Tags": tags},
        "stats": stats | ({"client": {"node_id": node_id}} if node_id else {}),
    }


@routes.read("/regions", ANYONE)
def list_regions() -> list[str]:
    return [REGION]


@routes.read("/operator/scheduler/configuration", READ_OPERATOR)
def read_scheduler_configuration(client: ClientDep) -> Json:
    current = client.scheduler_config()
    preemption = {field: kind in current.preempting for kind, field in _PREEMPTION.items()}
    found = {"SchedulerAlgorithm": current.algorithm, "PreemptionConfig": preemption, **indexes(current.revision)}
    found["PauseEvalBroker"] = current.paused
    return {"SchedulerConfig": found, "Index": current.revision}


@routes.write("/operator/scheduler/configuration", WRITE_OPERATOR)
def set_scheduler_configuration(backend: BackendDep, query: CheckAndSetQuery, body: SchedulerConfigRequest) -> Json:
    enabled = body.preemption_config.model_dump(by_alias=True)
    preempting = [kind for kind, field in _PREEMPTION.items() if enabled[field]]
    updated = backend.cluster.configure_scheduler(
        body.scheduler_algorithm, preempting, query.cas, body.pause_eval_broker
    )
    return {"Updated": updated is not None, "Index": backend.cluster.index()}
