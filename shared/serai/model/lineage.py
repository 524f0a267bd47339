"""The allocations that came before one, and which of them may hold an ephemeral disk that is still wanted."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from serai.model.allocation import Allocation, AllocationState


def has_started(state: AllocationState) -> bool:
    return state.status == "running" or any(task.started_at for task in state.tasks.values())


def predecessors(allocation: Allocation, find: Callable[[str], Allocation | None]) -> Iterator[Allocation]:
    """The one that it replaces and, if that never started, the one before, and so on."""
    seen = {"", allocation.id}
    while allocation.previous_id not in seen and (earlier := find(allocation.previous_id)):
        yield earlier
        if has_started(earlier.state):
            return
        allocation = earlier
        seen.add(earlier.id)


def disk_sources(heirs: Iterable[Allocation], of_job: Sequence[Allocation]) -> set[str]:
    """The IDs of the allocations from which the heirs that have not started may yet take a disk."""
    if not (waiting := [each for each in heirs if each.previous_id and not has_started(each.state)]):
        return set()
    by_id = {each.id: each for each in of_job}
    return {earlier.id for each in waiting for earlier in predecessors(each, by_id.get)}
