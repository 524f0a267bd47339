"""Nomad's routes, a module for each subject."""

from serai_workers.api.v1 import (
    acl_policies,
    acl_tokens,
    agent,
    allocations,
    deployments,
    evaluations,
    events,
    job_changes,
    jobs,
    keyring,
    logs,
    namespaces,
    nodes,
    pools,
    services,
    stats,
    variables,
    volumes,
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
    namespaces,
    variables,
    volumes,
    acl_policies,
    acl_tokens,
    keyring,
    agent,
)
ROUTERS = tuple(module.routes.router for module in _MODULES)
