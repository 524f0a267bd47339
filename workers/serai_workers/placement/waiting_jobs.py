"""An index of the waiting jobs, which finds those that a node's change may let fit without looking at each.

Jobs that ask the same of a node, as the runs of a parameterized job do, form a class. One test answers for them all.
"""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from serai.events.catalogue import EventType
from serai.events.node_changes import AVAILABILITY, CAPACITY
from serai.model.event import Event
from serai.model.job import Job
from serai.model.record import job_key
from serai.model.stored_job import JobState
from serai.scheduling.fairness import owner_of
from serai.scheduling.wake import worth_waking
from serai.scheduling.wake_class import Size, least_room, most_room, wake_class
from serai.store.jobs import jobs
from serai.store.jobs.change_feed import ChangeFeed
from serai.store.nodes.fleet import PendingChanges, watchers
from serai.store.nodes.fleet_cache import FleetCache
from serai.store.redis.connection import Store
from serai_workers.placement.size_index import SizeIndex
from serai_workers.placement.turns import Line, Place


@dataclass(eq=False)
class _Class:
    name: Hashable
    job: Job
    """Any one that has belonged to it."""
    groups: list[str]
    watches: tuple[str, ...]
    room: Size | None
    lines: dict[str, list[Place]] = field(default_factory=dict)
    """By owner, longest blocked first."""


class _Member(NamedTuple):
    of: _Class
    owner: str
    place: Place
    waits_as: Hashable


class WakeTest:
    """Whether the jobs of one class are worth planning after some changes of nodes."""

    def __init__(self, alike: _Class, fleet: FleetCache, events: Sequence[Event]) -> None:
        """`events` are the changes that they watch. It is empty for a recheck, in which any node may have changed."""
        self._alike, self._fleet, self._events = alike, fleet, events
        self._node_ids = list({event.node_id: None for event in events})
        self._failed = False

    def may_fit(self) -> bool:
        """Once false it stays so, since a plan that frees room sends a change of its own."""
        self._failed = self._failed or not self._may_fit_on(self._node_ids)
        return not self._failed

    def cause(self) -> Event | None:
        """The latest change of a node on which they may fit. Call it after `may_fit` has held."""
        newest_first = sorted(self._events, key=lambda event: -event.index)
        only_one = len(self._node_ids) == 1
        return next((event for event in newest_first if only_one or self._may_fit_on([event.node_id])), None)

    def _may_fit_on(self, node_ids: Sequence[str]) -> bool:
        """True also if the test raises: the job's evaluation then fails with the reason, and no other job's does."""
        alike, fleet = self._alike, self._fleet
        if alike.job.is_system and CAPACITY in alike.watches:
            # A system job waits for particular nodes, so any change but freed capacity can alter which it waits for.
            wanted = set(node_ids)
            events = [event for event in self._events if event.node_id in wanted]
            if not events or any("freed_by" not in event.data for event in events):
                return True
        try:
            return worth_waking(alike.job, alike.groups, alike.watches, fleet.table, node_ids or None, fleet.config)
        except Exception:
            return True


class WaitingJobs:
    """Kept current from the event log, in which every plan that changes what a job waits for names an evaluation."""

    def __init__(self, store: Store, fleet: FleetCache) -> None:
        self._store, self._fleet, self._feed = store, fleet, ChangeFeed(store)
        self._generation = store.generation
        self._members: dict[str, _Member] = {}
        self._classes: dict[Hashable, _Class] = {}
        self._watching: defaultdict[str, dict[_Class, None]] = defaultdict(dict)
        self._needing_room: defaultdict[tuple[str, int], SizeIndex[_Class]] = defaultdict(SizeIndex)
        """By type and priority, the classes that have a `room`. They are not in `_watching`."""
        self._outdated: set[str] = set()
        self._starting_over = False

    def affected_by(
        self, changes: PendingChanges, rechecked: Collection[str], requested: Collection[str] = ()
    ) -> list[Line[WakeTest]]:
        """The jobs that watch any of the changes, and those of `rechecked` that still wait.

        What it says of the `requested` jobs, which are planned anyway, may be out of date.
        """
        by_key: defaultdict[str, list[Event]] = defaultdict(list)
        for of_node in changes.values():
            for watch_key, event in of_node.items():
                by_key[watch_key].append(event)
        if not (by_key or rechecked):
            return []
        self._outdated.update(rechecked)
        self._catch_up(requested)
        lines = []
        for alike in self._candidates(by_key, changes):
            events = [event for key in alike.watches for event in by_key.get(key, ())]
            test = WakeTest(alike, self._fleet, events)
            if events and (len(alike.lines) == 1 or test.may_fit()):
                lines += [Line(alike.job.priority, owner, places, test) for owner, places in alike.lines.items()]
        tests: dict[_Class, WakeTest] = {}
        for alike, owner, place, _ in filter(None, map(self._members.get, rechecked)):
            test = tests.setdefault(alike, WakeTest(alike, self._fleet, ()))
            lines.append(Line(alike.job.priority, owner, [place], test))
        return lines

    def _candidates(self, watch_keys: Collection[str], node_ids: Collection[str]) -> list[_Class]:
        found = list({each: None for watch_key in watch_keys for each in self._watching.get(watch_key, ())})
        for index in self._needing_room.values():
            if room := most_room(index.items[0].job, self._fleet.table, node_ids, self._fleet.config):
                found += index.within(room)
        return found

    def _catch_up(self, put_off: Collection[str]) -> None:
        events = self._feed.read()
        if events is None or self._starting_over:
            self._start_over()
        else:
            named = (event for event in events if event.type.startswith(("evaluation-", EventType.JOB_COLLECTED)))
            self._outdated.update(job_key(event.namespace, event.job_id) for event in named)
        if names := self._outdated.difference(put_off):
            self._update(names)
            self._outdated -= names

    def _start_over(self) -> None:
        if self._generation != self._store.generation:
            # A Redis that has lost writes may reuse a revision for another version of the job.
            for known in (self._members, self._classes, self._watching, self._needing_room):
                known.clear()
            self._generation = self._store.generation
        self._starting_over = True
        self._outdated.update(self._members, watchers(self._store, [AVAILABILITY]))
        self._starting_over = False

    def _update(self, names: Collection[str]) -> None:
        states, newcomers = jobs.states(self._store, names), {}
        for key in names:
            state, old = states.get(key), self._remove(key)
            if state is None or not state.watches:
                continue
            if old and old.waits_as == _waits_as(state):
                self._add(old._replace(place=Place(state.blocked_since, key)))
            else:
                newcomers[key] = state
        for key, stored in jobs.load(self._store, newcomers).items() if newcomers else ():
            job, state = stored.job, newcomers[key]
            groups = [name for name, group in state.summary.items() if group.queued or job.is_system]
            try:
                name, room = wake_class(job, groups, state.watches), least_room(job, groups, state.watches)
            except Exception:
                name, room = (key, stored.revision, _waits_as(state)), None
            alike = _Class(name, job, groups, state.watches, room)
            self._add(_Member(alike, owner_of(stored), Place(state.blocked_since, key), _waits_as(state)))

    def _add(self, member: _Member) -> None:
        alike = self._classes.setdefault(member.of.name, member.of)
        if not alike.lines and alike.room:
            self._needing_room[alike.job.type, alike.job.priority].add(alike, alike.room)
        elif not alike.lines:
            for watch_key in alike.watches:
                self._watching[watch_key][alike] = None
        insort(alike.lines.setdefault(member.owner, []), member.place)
        self._members[member.place.job] = member._replace(of=alike)

    def _remove(self, key: str) -> _Member | None:
        if (member := self._members.pop(key, None)) is None:
            return None
        alike, line = member.of, member.of.lines[member.owner]
        del line[bisect_left(line, member.place)]
        if not line:
            del alike.lines[member.owner]
        if not alike.lines:
            self._forget(alike)
        return member

    def _forget(self, alike: _Class) -> None:
        del self._classes[alike.name]
        if alike.room:
            (index := self._needing_room[alike.job.type, alike.job.priority]).remove(alike)
            if not index.items:
                del self._needing_room[alike.job.type, alike.job.priority]
            return
        for watch_key in alike.watches:
            del self._watching[watch_key][alike]
            if not self._watching[watch_key]:
                del self._watching[watch_key]


def _waits_as(state: JobState) -> Hashable:
    """While this stays the same, so does the job's class."""
    return state.job_revision, state.watches, tuple((name, bool(each.queued)) for name, each in state.summary.items())
