"""The members, the leader, health and metrics, for Nomad's tools and for whatever monitors a Nomad.

serai elects no leader. Its api workers stand for Nomad's servers, and the one that has served longest for the leader.
"""

from datetime import UTC, datetime
from typing import Annotated, Literal
from urllib.parse import urlsplit

import fastapi
from fastapi import Request, Response
from pydantic import Field

from serai.cluster.system import READ_MEMBERS
from serai.model.problem import SeraiError, UnavailableError
from serai.security.rights import DIRECT
from serai.security.rules import ANYONE
from serai_workers.api.backend import Backend, BackendDep
from serai_workers.api.http.blocking import encode
from serai_workers.api.http.queries import Query
from serai_workers.api.http.routes import Routes
from serai_workers.api.http.rules import needs
from serai_workers.api.monitoring import metrics
from serai_workers.api.shapes.common import NOMAD_VERSION, Json
from serai_workers.api.v1.agent import REGION

# Anyone may ask, so this leaves out where Redis is.
_NO_REDIS = "Redis cannot be used: run `serai doctor`."

routes = Routes("Cluster")


class StatusQuery(Query):
    stale: bool = Field(False, description="Allow an old result. serai's is always current.")


class HealthQuery(Query):
    type: Literal["server", "client"] = Field("server", description="An api worker is a server, and never a client.")


class MetricsQuery(Query):
    format: Literal["prometheus", "json"] = "json"


def _api_addresses(backend: Backend) -> list[tuple[str, int]]:
    try:
        urls = [each.name for each in backend.as_caller(DIRECT).cluster.members() if each.role == "api"]
    except SeraiError:
        raise UnavailableError(_NO_REDIS) from None
    parts = map(urlsplit, dict.fromkeys([*urls, backend.settings.advertised_url]))
    return [(url.hostname or "", url.port or (443 if url.scheme == "https" else 80)) for url in parts]


def _joined(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _json(value: object, query: Query, status: int = 200) -> Response:
    return Response(encode(value, query.pretty), status, media_type="application/json")


@routes.router.get("/status/leader", dependencies=needs(ANYONE))
def read_leader(backend: BackendDep, query: Annotated[StatusQuery, fastapi.Query()]) -> Response:
    """The address of the api worker that has served longest."""
    return _json(_joined(*_api_addresses(backend)[0]), query)


@routes.router.get("/status/peers", dependencies=needs(ANYONE))
def list_peers(backend: BackendDep, query: Annotated[StatusQuery, fastapi.Query()]) -> Response:
    """The addresses of the api workers."""
    return _json([_joined(*each) for each in _api_addresses(backend)], query)


@routes.router.get("/agent/health", dependencies=needs(ANYONE))
async def read_health(backend: BackendDep, query: Annotated[HealthQuery, fastapi.Query()]) -> Response:
    """200 while Redis answers, else 503."""
    if query.type == "client":
        raise SeraiError("An api worker is no client: `serai node status` shows how a node is.")
    try:
        await backend.reader.in_thread(backend.cluster.index)
    except SeraiError:
        return _json({"server": {"ok": False, "message": _NO_REDIS}}, query, 503)
    return _json({"server": {"ok": True, "message": "ok"}}, query)


@routes.read("/agent/members", READ_MEMBERS)
def list_members(backend: BackendDep) -> Json:
    """The api workers. `serai server members` lists the other workers too."""
    tags = {"role": "nomad", "region": REGION, "dc": REGION, "build": NOMAD_VERSION}
    members = [
        {
            "Name": f"{_joined(host, port)}.{REGION}",
            "Addr": host,
            "Port": port,
            "Status": "alive",
            "Tags": tags | {"port": str(port)},
        }
        for host, port in _api_addresses(backend)
    ]
    own = urlsplit(backend.settings.advertised_url).netloc
    return {"ServerName": own, "ServerRegion": REGION, "ServerDC": REGION, "Members": members}


@routes.router.get("/metrics", dependencies=needs(metrics.READ_METRICS))
def read_metrics(backend: BackendDep, request: Request, query: Annotated[MetricsQuery, fastapi.Query()]) -> Response:
    """The figures of `/metrics`, under serai's names: in Nomad's JSON, or for Prometheus."""
    if query.format == "prometheus":
        return metrics.prometheus_response(backend, request)
    gauges, counters = [], []
    for family in metrics.families(backend):
        for sample in family.samples:
            named = {"Name": sample.name, "Labels": sample.labels}
            if family.type == "gauge":
                gauges.append(named | {"Value": sample.value})
            else:
                counters.append(named | {"Count": 1, **dict.fromkeys(("Sum", "Min", "Max", "Mean"), sample.value)})
    now = datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S +0000 UTC")
    return _json({"Timestamp": now, "Gauges": gauges, "Counters": counters, "Points": [], "Samples": []}, query)
