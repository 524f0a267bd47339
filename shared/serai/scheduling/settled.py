"""The allocations of a job that need no decision, kept as counts so that a plan need not look at each."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Protocol, Self

from serai.model.allocation import Allocation


class Placed(Protocol):
    """An allocation, as far as the choice of a node for another copy depends on it."""

    @property
    def id(self) -> str: ...
    @property
    def group(self) -> str: ...
    @property
    def index(self) -> int: ...
    @property
    def node_id(self) -> str: ...


class Settled:
    """Each stands for one copy of the current version, and no other of its group has its index or, if it is a system
    job's, its node.
    """

    def __init__(self) -> None:
        self.live: dict[str, Placed] = {}
        self.statuses: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """By group, how many have each status."""
        self.live_on: Counter[str] = Counter()
        """By node ID."""
        self._members: dict[str, tuple[str, int, str]] = {}
        self._taken: defaultdict[str, bytearray] = defaultdict(bytearray)

    @classmethod
    def running(cls, copies: Sequence[Placed]) -> Self:
        """These copies, all live. It is several times as quick as adding each."""
        settled = cls()
        settled.live = {each.id: each for each in copies}
        settled.live_on = Counter([each.node_id for each in copies])
        settled._members = {each.id: (each.group, each.index, "running") for each in copies}
        for group in {each.group for each in copies}:
            indexes = [each.index for each in copies if each.group == group]
            settled.statuses[group]["running"] = len(indexes)
            taken = settled._taken[group] = bytearray(max(indexes) + 1)
            for index in indexes:
                taken[index] = 1
        return settled

    def without(self, allocation_ids: Iterable[str]) -> "Settled":
        other = Settled()
        other.live, other.live_on, other._members = self.live.copy(), self.live_on.copy(), self._members.copy()
        other.statuses.update((group, counts.copy()) for group, counts in self.statuses.items())
        other._taken.update((group, taken.copy()) for group, taken in self._taken.items())
        for allocation_id in allocation_ids:
            other.discard(allocation_id)
        return other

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

    def nodes(self, group: str) -> set[str]:
        """The IDs of the nodes that have a live copy of the group."""
        return {each.node_id for each in self.live.values() if each.group == group}

    def has_index(self, group: str, index: int) -> bool:
        taken = self._taken.get(group, b"")
        return index < len(taken) and bool(taken[index])

    def other_indexes(self, group: str) -> Iterator[int]:
        """Every index that none of them has, in order and without end."""
        taken, index = self._taken.get(group, b""), -1
        while (index := taken.find(0, index + 1)) >= 0:
            yield index
        yield from count(len(taken))
