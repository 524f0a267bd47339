"""Why a group was not placed, in Nomad's wording."""

from collections.abc import Iterator

from serai.model.evaluation import Failure


def failure_reasons(failure: Failure) -> Iterator[str]:
    if not failure.nodes_evaluated:
        yield "No nodes were eligible for evaluation"
    for datacenter, available in failure.nodes_available.items():
        if not available:
            yield f'No nodes are available in datacenter "{datacenter}"'
    for label, nodes in failure.constraint_filtered.items():
        yield f'Constraint "{label}": {nodes} nodes excluded by filter'
        if label == "missing runner":
            yield "What a runner ran moves only to a node with one: start `serai worker runner` on such a node"
    if failure.dimension_exhausted:
        yield f"Resources exhausted on {sum(failure.dimension_exhausted.values())} nodes"
    for dimension, nodes in failure.dimension_exhausted.items():
        yield f'Dimension "{dimension}" exhausted on {nodes} nodes'
