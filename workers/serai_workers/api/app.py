"""The FastAPI application: its middleware, the routers and the OpenAPI page."""

from importlib.metadata import version

from fastapi import APIRouter, FastAPI
from fastapi_offline import FastAPIOffline

from serai.security.rights import Caller
from serai_workers.api import ca, cluster_calls, v1, well_known
from serai_workers.api.backend import Backend
from serai_workers.api.dashboard import routes as dashboard
from serai_workers.api.http.errors import add_error_handlers
from serai_workers.api.http.guard import Guard
from serai_workers.api.monitoring import health, metrics
from serai_workers.api.nodes.calls import NodeCalls

ROUTERS: tuple[APIRouter, ...] = (
    *v1.ROUTERS,
    cluster_calls.router,
    health.router,
    ca.router,
    well_known.router,
    metrics.router,
    dashboard.router,
)


def _body_limit(path: str, caller: Caller) -> int | None:
    return cluster_calls.body_limit(path, caller) or v1.system.body_limit(path, caller)


def create_app(backend: Backend) -> FastAPI:
    app: FastAPI = FastAPIOffline(
        title="serai",
        summary="Nomad's HTTP API, as far as serai has the feature.",
        version=version("serai"),
        redoc_url=None,
        static_url="/docs/assets",
        swagger_ui_parameters={"validatorUrl": None},
        redirect_slashes=False,
    )
    app.state.backend = backend
    app.add_middleware(NodeCalls, gateway=backend.node_gateway)
    app.add_middleware(Guard, authenticator=backend.authenticator, body_limit=_body_limit)
    add_error_handlers(app)
    for router in ROUTERS:
        app.include_router(router)
    return app
