"""How the nodes on which copies fail differ from those on which they are healthy."""

from collections import Counter
from collections.abc import Collection, Sequence

from serai.model.chain import Difference
from serai.model.node import Node

MAX_DIFFERENCES = 5
MAX_VALUES = 4
NODES_PER_OUTLIER = 10
"""In a large fleet some copy always fails for a reason of its own, or has yet to fail."""


def is_particular(key: str) -> bool:
    """Whether the property tells any two nodes apart, or changes all the time."""
    return "unique." in key or key.endswith(("bytesfree", "cpu.frequency"))


def differences(failing: Sequence[Node], healthy: Sequence[Node], changed: Collection[str] = ()) -> list[Difference]:
    """The properties that split the two sets of nodes, but for a few in a large set, and have one value on either.

    Those with the fewest exceptions come first, and then those in `changed`.
    """
    if not (failing and healthy):
        return []
    sides = [node.properties() for node in failing], [node.properties() for node in healthy]
    found = []
    for key in {key for side in sides for properties in side for key in properties if not is_particular(key)}:
        counts = [Counter(properties.get(key) for properties in side) for side in sides]
        bad, good = _without_outliers(*counts), _without_outliers(*reversed(counts))
        if bad.keys().isdisjoint(good) and 1 in (len(bad), len(good)):
            name, exceptions = key.removeprefix("attr."), len(failing) + len(healthy) - bad.total() - good.total()
            difference = Difference(
                attribute=name,
                failing=tuple(sorted(bad, key=str)[:MAX_VALUES]),
                healthy=tuple(sorted(good, key=str)[:MAX_VALUES]),
                failing_nodes=bad.total(),
                healthy_nodes=good.total(),
                exceptions=exceptions,
            )
            rank = exceptions, name not in changed, len(bad) + len(good), key.startswith("attr."), name
            found.append((rank, difference))
    return [difference for _, difference in sorted(found, key=lambda pair: pair[0])[:MAX_DIFFERENCES]]


def _without_outliers(own: Counter[str | None], other: Counter[str | None]) -> Counter[str | None]:
    """How many of a side's nodes have each value, less the few whose value is far commoner on the other side."""
    outliers = Counter({value: nodes for value, nodes in own.items() if other[value] >= NODES_PER_OUTLIER * nodes})
    return own - outliers if own.total() >= NODES_PER_OUTLIER * outliers.total() else own
