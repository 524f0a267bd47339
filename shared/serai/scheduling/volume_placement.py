"""Chooses the node for a new dynamic host volume."""

from collections.abc import Callable, Iterable, Iterator

from serai.constraints.operators import holds
from serai.model.node import Node
from serai.model.pool import ALL
from serai.model.problem import SeraiError
from serai.model.volume import VolumeConstraint, VolumeSpec
from serai.model.wording import counted
from serai.scheduling.fleet.targets import reader


def node_for(spec: VolumeSpec, nodes: Iterable[Node]) -> Node:
    """Of the nodes that suit, the one with the fewest volumes. Raises SeraiError, with what ruled the nodes out."""
    left, refusals = list(nodes), []
    for fault, passes in _conditions(spec):
        passing = list(filter(passes, left))
        if refused := len(left) - len(passing):
            refusals.append(f"{counted(refused, 'node')} {fault}")
        left = passing
    if not left:
        raise SeraiError(f'No node can take the volume "{spec.name}": {"; ".join(refusals) or "there are none"}.')
    return min(left, key=lambda node: (len(node.host_volumes), node.name))


def _conditions(spec: VolumeSpec) -> Iterator[tuple[str, Callable[[Node], bool]]]:
    yield f'outside the pool "{spec.node_pool}"', lambda node: spec.node_pool in ("", ALL, node.node_pool)
    for each in spec.constraints:
        yield f"failing {each.attribute} {each.operator} {each.value}".strip(), _meets(each)
    yield "with a volume of that name", lambda node: spec.name not in node.host_volumes
    yield "down or without a runner", lambda node: node.status == "ready" and node.has_runner
    if not spec.node_id:
        yield "draining, ineligible or at fault", lambda node: node.available
    if not spec.node_id and spec.node_pool in ("", ALL):
        yield "tainted (name its node_pool to use it)", lambda node: not node.taints


def _meets(constraint: VolumeConstraint) -> Callable[[Node], bool]:
    left, right = reader(constraint.attribute), reader(constraint.value)
    return lambda node: holds(left(node), constraint.operator, right(node))
