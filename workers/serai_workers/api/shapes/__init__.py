"""serai's records in the JSON shapes of Nomad's API, as pure functions."""

from serai_workers.api.shapes import allocations, deployments, evaluations, nodes, services

__all__ = ["allocations", "deployments", "evaluations", "nodes", "services"]
