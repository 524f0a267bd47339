"""Makes a scenario's changes to the nodes of a simulation."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from serai.explain.simulation import Simulation
from serai.model.node import Drain, Node
from serai.model.pool import SYSCTL_PREFIX, Pool, SysctlReport
from serai.model.rehearsal import Scenario
from serai.model.wording import counted, listed
from serai.pools.plan import updated
from serai.pools.status import why_not_applied
from serai.preview.node_selection import NodeSelector
from serai.preview.what_if import WhatIf

Reports = Mapping[str, SysctlReport]


class Changes(NamedTuple):
    """The nodes that a scenario changes or adds, as it leaves them."""

    nodes: dict[str, Node]
    """By ID."""
    lost: frozenset[str] = frozenset()
    drained: frozenset[str] = frozenset()
    pools: tuple[Pool, ...] = ()
    notes: tuple[str, ...] = ()

    def losing(self, nodes: Sequence[Node]) -> "Changes":
        down = {node.id: self.nodes.get(node.id, node).changed(status="down") for node in nodes}
        return self._replace(nodes=self.nodes | down, lost=self.lost.union(down), drained=self.drained.difference(down))

    def apply(self, simulation: Simulation) -> None:
        for node in self.nodes.values():
            simulation.set_node(node)
        chosen = {**simulation.config.pool_algorithms, **{pool.name: pool.algorithm for pool in self.pools}}
        algorithms = {name: algorithm for name, algorithm in chosen.items() if algorithm}
        simulation.config = simulation.config.changed(pool_algorithms=algorithms)


def changes_of(scenario: Scenario, simulation: Simulation, reports: Reports) -> Changes:
    """What the scenario does to the nodes. The simulation is used up. Nodes to lose or drain are chosen as they are."""
    fleet, table = simulation.fleet, simulation.table
    selector = NodeSelector(fleet.nodes)
    lost, drained = (
        [node for each in selectors for node in selector.matching(each)]
        for selectors in (scenario.lose, scenario.drain)
    )
    what_if = WhatIf(add=scenario.add, set=scenario.set, unset=scenario.unset)
    what_if.apply(table)
    notes = [
        f'No node has "{key}" yet{selector.hint_for_key(key)}'
        for key in what_if.keys_set()
        if not key.startswith("node.") and key not in fleet.keys
    ]
    given = {pool.name: updated(fleet.pools.get(pool.name), pool) for pool in scenario.pools}
    changed = {}
    for node in table.nodes() if what_if or given else ():
        old = fleet.table.get(node.id)
        if node.node_pool in given or (old and old.node_pool != node.node_pool):
            pool = given.get(node.node_pool) or fleet.pools.get(node.node_pool) or Pool(name=node.node_pool)
            node = _in_pool(node, pool, reports.get(node.id))
        if node is not old and node != old:
            changed[node.id] = node
    deadline_at = None if scenario.deadline_s is None else simulation.now + scenario.deadline_s
    drain = Drain(started_at=simulation.now, deadline_at=deadline_at, ignore_system_jobs=scenario.ignore_system_jobs)
    changed |= {node.id: changed.get(node.id, node).changed(drain=drain, eligible=False) for node in drained}
    notes += _overfull(changed, simulation)
    changes = Changes(changed, frozenset(), frozenset(node.id for node in drained), tuple(given.values()), tuple(notes))
    return changes.losing(lost)


def _in_pool(node: Node, pool: Pool, report: SysctlReport | None) -> Node:
    """The node once it has the pool's meta and taints and, if it has opted in, the pool's sysctls."""
    attributes = node.attributes
    if report and report.applies:
        restored = {key: value for key, value in report.originals.items() if key in report.held}
        taken = {
            key: value
            for key, value in pool.sysctls.items()
            if not why_not_applied(key, value, attributes.get(SYSCTL_PREFIX + key), report)
        }
        sysctls = {key: value for key, value in restored.items() if key not in pool.sysctls} | taken
        attributes = attributes | {SYSCTL_PREFIX + key: value for key, value in sysctls.items()}
    return node.changed(pool_meta=pool.node_meta, taints=pool.taints, attributes=attributes)


def _overfull(changed: Mapping[str, Node], simulation: Simulation) -> Iterator[str]:
    table = simulation.fleet.table
    names = sorted(
        node.name
        for node in changed.values()
        if (old := table.get(node.id))
        and any(
            new < used <= had for new, used, had in zip(node.usable, table.usage(node.id)[:3], old.usable, strict=True)
        )
    )
    if names:
        yield (
            f"{counted(len(names), 'node')} would have less than is in use there ({listed(names)}). "
            "The scheduler moves nothing for that."
        )
