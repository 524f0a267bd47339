"""How the nodes on which copies fail differ from those on which they are healthy."""

from collections.abc import Collection, Sequence

from serai.model.chain import Difference
from serai.model.node import Node

MAX_DIFFERENCES = 5
MAX_VALUES = 4


def is_particular(key: str) -> bool:
    """Whether the property tells any two nodes apart, or changes all the time."""
    return "unique." in key or key.endswith(("bytesfree", "cpu.frequency"))


def differences(failing: Sequence[Node], healthy: Sequence[Node], changed: Collection[str] = ()) -> list[Difference]:
    """The properties that split the two sets of nodes, and have one value on either. Those in `changed` come first.

    There are none if a node is in both sets, since the node then decides nothing.
    """
    if not (failing and healthy) or {node.id for node in failing} & {node.id for node in healthy}:
        return []
    sides = [node.properties() for node in failing], [node.properties() for node in healthy]
    found = []
    for key in {key for side in sides for properties in side for key in properties if not is_particular(key)}:
        bad, good = ({properties.get(key) for properties in side} for side in sides)
        if bad.isdisjoint(good) and 1 in (len(bad), len(good)):
            name = key.removeprefix("attr.")
            difference = Difference(
                attribute=name,
                failing=tuple(sorted(bad, key=str)[:MAX_VALUES]),
                healthy=tuple(sorted(good, key=str)[:MAX_VALUES]),
                failing_nodes=len(failing),
                healthy_nodes=len(healthy),
            )
            found.append(((name not in changed, len(bad) + len(good), key.startswith("attr."), name), difference))
    return [difference for _, difference in sorted(found, key=lambda pair: pair[0])[:MAX_DIFFERENCES]]
