"""The fleet as arrays: a cache that a placement worker keeps from one job to the next."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from serai.model.allocation import Allocation, Claim, Usage
from serai.model.node import Node
from serai.scheduling.fleet.column import Column, Extractor, Mask

# Columns are built when a job first reads them. At 10,000 nodes this many take about 20 MB, and they bound the
# work that one changed node causes.
MAX_COLUMNS = 256

_NOTHING: frozenset[str] = frozenset()


def core_mhz(node: Node) -> int:
    """The share of the node's CPU that goes with one reserved core."""
    return node.cpu_mhz // len(node.cores) if node.cores else 0


class NodeTable:
    """The fleet as arrays, a row for each node. They may be longer: a row without a node is never `present`.

    `usable` and `used` have three lines: CPU in MHz, memory in MB and disk in MB.
    """

    def __init__(self, nodes: Iterable[Node] = ()) -> None:
        listed = list({node.id: node for node in nodes}.values())
        self._nodes: list[Node | None] = list(listed)
        self._rows = {node.id: row for row, node in enumerate(listed)}
        self._empty_rows: list[int] = []
        self._columns: dict[Extractor, Column] = {}
        self._shares_columns = False
        self.held = [_NOTHING] * len(listed)
        self.present: Mask = np.ones(len(listed), np.bool_)
        self.available: Mask = np.array([node.available for node in listed], np.bool_)
        self.with_runner: Mask = np.array([node.expects_runner for node in listed], np.bool_)
        """The nodes that have a runner, or have had one."""
        self.usable: NDArray[np.int64] = np.array([node.usable for node in listed], np.int64).reshape(-1, 3).T.copy()
        self.used: NDArray[np.int64] = np.zeros_like(self.usable)
        self.core_mhz: NDArray[np.int64] = np.array([core_mhz(node) for node in listed], np.int64)

    def __len__(self) -> int:
        return len(self._rows)

    def get(self, node_id: str) -> Node | None:
        row = self._rows.get(node_id)
        return None if row is None else self._nodes[row]

    def nodes(self) -> list[Node]:
        return [node for node in self._nodes if node is not None]

    def unavailable(self) -> list[Node]:
        """The nodes that take no new allocations."""
        return [self.at(row) for row in (self.present & ~self.available).nonzero()[0].tolist()]

    def has_runners(self) -> bool:
        return bool(self.with_runner.any())

    def expects_runner(self, node_id: str) -> bool:
        row = self._rows.get(node_id)
        return row is not None and self.with_runner.item(row)

    def row_of(self, node_id: str) -> int | None:
        return self._rows.get(node_id)

    def rows_of(self, node_ids: Iterable[str]) -> list[int]:
        """The row of each that the table has."""
        return [row for row in map(self._rows.get, node_ids) if row is not None]

    def at(self, row: int) -> Node:
        node = self._nodes[row]
        assert node is not None
        return node

    def upsert(self, node: Node) -> None:
        """Add a node, or replace the one with its ID. What is taken on it stays taken."""
        if self._shares_columns:
            self._copy_columns()
        row = self._rows.get(node.id)
        if row is None:
            row = self._rows[node.id] = self._empty_rows.pop() if self._empty_rows else self._new_row()
        self._nodes[row] = node
        self.present[row] = True
        self.available[row] = node.available
        self.with_runner[row] = node.expects_runner
        self.usable[:, row] = node.usable
        self.core_mhz[row] = core_mhz(node)
        for extract, column in list(self._columns.items()):
            column.update(row, node)
            # A value that keeps changing, such as free disk space, would grow its column for ever.
            if len(column.values) > 2 * len(self._nodes) + 16:
                del self._columns[extract]

    def remove(self, node_id: str) -> None:
        if self._shares_columns:
            self._copy_columns()
        self.set_usage(node_id, Usage())
        row = self._rows.pop(node_id, None)
        if row is not None:
            self._nodes[row] = None
            self.present[row] = self.available[row] = self.with_runner[row] = False
            self._empty_rows.append(row)

    def usage(self, node_id: str) -> Usage:
        row = self._rows.get(node_id)
        return Usage() if row is None else self.usage_at(row)

    def usage_at(self, row: int) -> Usage:
        cpu_mhz, memory_mb, disk_mb = self.used[:, row].tolist()
        return Usage(cpu_mhz, memory_mb, disk_mb, self.held[row])

    def set_usage(self, node_id: str, usage: Usage) -> None:
        row = self._rows.get(node_id)
        if row is not None:
            used = self.used
            used[0, row], used[1, row], used[2, row], self.held[row] = usage

    def take(self, allocations: Iterable[Allocation]) -> None:
        self._add_claims(allocations, 1)

    def release(self, allocations: Iterable[Allocation]) -> None:
        self._add_claims(allocations, -1)

    def release_claim(self, node_id: str, claim: Claim) -> None:
        self.add_claim(self._rows[node_id], claim, -1)

    def add_claim(self, row: int, claim: Claim, sign: int = 1) -> None:
        """Take a claim on one row, or with a sign of -1 give it back."""
        used = self.used
        used[0, row] += sign * claim.cpu_mhz
        used[1, row] += sign * claim.memory_mb
        used[2, row] += sign * claim.disk_mb
        if claim.ports or claim.cores or claim.volumes or claim.devices:
            held = self.held[row]
            self.held[row] = held.union(claim.tokens()) if sign > 0 else held.difference(claim.tokens())

    def column(self, extract: Extractor) -> Column:
        column = self._columns.pop(extract, None) or Column(extract, self._nodes, len(self.present))
        self._columns[extract] = column
        if len(self._columns) > MAX_COLUMNS:
            del self._columns[next(iter(self._columns))]
        return column

    def copy(self) -> "NodeTable":
        """A table to try things on. The two share only the immutable nodes."""
        clone = self.fork()
        clone._copy_columns()
        return clone

    def fork(self) -> "NodeTable":
        """A quicker copy, of a table whose nodes will not change. They share their columns until the fork's do."""
        clone = NodeTable.__new__(NodeTable)
        for name, value in vars(self).items():
            setattr(clone, name, value if name in ("_columns", "_shares_columns") else value.copy())
        clone._shares_columns = True
        return clone

    def _copy_columns(self) -> None:
        self._columns = {extract: column.copy() for extract, column in self._columns.items()}
        self._shares_columns = False

    def _add_claims(self, allocations: Iterable[Allocation], sign: int) -> None:
        for allocation in allocations:
            row = self._rows.get(allocation.node_id)
            if row is not None:
                self.add_claim(row, allocation.claim, sign)

    def _new_row(self) -> int:
        row = len(self._nodes)
        if row == len(self.present):
            more = (0, row // 4 + 16)
            self.present, self.available = np.pad(self.present, more), np.pad(self.available, more)
            self.usable, self.used = np.pad(self.usable, ((0, 0), more)), np.pad(self.used, ((0, 0), more))
            self.core_mhz, self.with_runner = np.pad(self.core_mhz, more), np.pad(self.with_runner, more)
            for column in self._columns.values():
                column.codes = np.pad(column.codes, more)
        self._nodes.append(None)
        self.held.append(_NOTHING)
        return row
