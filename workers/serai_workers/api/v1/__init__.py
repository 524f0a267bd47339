"""Nomad's routes, a module for each subject."""

from serai_workers.api.v1 import (
    agent,
    allocations,
    deployments,
    evaluations,
    events,
    job_changes,
    jobs,
    logs,
    nodes,
    pools,
    services,
    stats,
)

# /v1/node/pools must be tried before /v1/node/{node_id}.
_MODULES = (
    jobs,
    job_changes,
    evaluations,
    allocations,
    logs,
    deployments,
    pools,
    nodes,
    services,
    stats,
    events,
    agent,
)
ROUTERS = tuple(module.routes.router for module in _MODULES)
