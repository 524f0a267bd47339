"""How far a node's drain has come. The evaluations of its jobs do the moving."""

from collections.abc import Collection

from serai.model.allocation import Allocation
from serai.model.node import Node


def leaves_first(allocation: Allocation) -> bool:
    """Whether system jobs wait for it to leave a draining node."""
    return allocation.live and allocation.job_type != "system"


def finished(node: Node, occupants: Collection[Allocation]) -> bool:
    """Whether nothing is left on the node that its drain should remove."""
    spared = ("system", "sysbatch") if node.drain and node.drain.ignore_system_jobs else ()
    return not any(each.live and each.job_type not in spared for each in occupants)


def system_jobs_due(node: Node, occupants: Collection[Allocation]) -> set[str]:
    """The keys of the system jobs to evaluate, now that everything else has left. Nothing else would tell them."""
    if node.drain is None or node.drain.ignore_system_jobs or any(map(leaves_first, occupants)):
        return set()
    return {each.job_key for each in occupants if each.live}
