"""The allocations of a batch job that need no decision, kept as counts so that a plan need not look at each."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import count

from serai.model.allocation import Allocation


class Settled:
    """Each stands for one copy of the current version, and no other allocation of its group has its index."""

    def __init__(self) -> None:
        self.live: dict[str, Allocation] = {}
        self.statuses: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """By group, how many have each status."""
        self.live_on: Counter[str] = Counter()
        """By node ID."""
        self._members: dict[str, tuple[str, int, str]] = {}
        self._taken: defaultdict[str, bytearray] = defaultdict(bytearray)

    def __len__(self) -> int:
        return len(self._members)

    def add(self, allocation: Allocation) -> None:
        group, index, status = self._members[allocation.id] = (
            allocation.group,
            allocation.index,
            allocation.state.status,
        )
        taken = self._taken[group]
        taken.extend(bytes(max(0, index + 1 - len(taken))))
        taken[index] = 1
        self.statuses[group][status] += 1
        if allocation.live:
            self.live[allocation.id] = allocation
            self.live_on[allocation.node_id] += 1

    def discard(self, allocation_id: str) -> None:
        if member := self._members.pop(allocation_id, None):
            group, index, status = member
            self._taken[group][index] = 0
            self.statuses[group][status] -= 1
        if allocation := self.live.pop(allocation_id, None):
            self.live_on[allocation.node_id] -= 1
            if not self.live_on[allocation.node_id]:
                del self.live_on[allocation.node_id]

    def copies(self, group: str) -> int:
        return self.statuses[group].total() if group in self.statuses else 0

    def has_index(self, group: str, index: int) -> bool:
        taken = self._taken.get(group, b"")
        return index < len(taken) and bool(taken[index])

    def other_indexes(self, group: str) -> Iterator[int]:
        """Every index that none of them has, in order and without end."""
        taken, index = self._taken.get(group, b""), -1
        while (index := taken.find(0, index + 1)) >= 0:
            yield index
        yield from count(len(taken))
