"""What a change to the fleet would do, and which single failures the fleet cannot absorb."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Literal

from serai.events.node_changes import AVAILABILITY, changes_between
from serai.explain.fleet import ExplainedFleet
from serai.explain.harm import newly_unmet
from serai.explain.simulation import Simulation
from serai.model.explanation import Drift
from serai.model.job import Job
from serai.model.problem import SeraiError
from serai.model.record import job_key
from serai.model.rehearsal import ChangedNode, Move, Rehearsal, Scenario, Shortfall, SingleFailure, SingleFailures
from serai.model.wording import counted
from serai.preview.node_selection import NodeSelector, property_key
from serai.rehearsal.changes import Changes, Reports, changes_of
from serai.rehearsal.moves import moves_of
from serai.rehearsal.playout import PlayedJob, play_out
from serai.rehearsal.shortfalls import copies_of, shortfalls_of
from serai.rehearsal.summary import summary_of
from serai.scheduling import wake
from serai.scheduling.feasibility.demand import ports_of
from serai.scheduling.feasibility.ports import PORT_COLLISION

MAX_SINGLE_FAILURES = 2500
EACH_NODE = "node.unique.name"

_COMPETING = (
    "Jobs of one priority compete for the last room, so the real change may leave another of them waiting instead."
)
_BATCH = "Batch work moves only if it is still running at the drain's deadline."


class Rehearser:
    """Rehearses changes on one reading of the cluster. `readable` says which jobs, by key, the answer may name."""

    def __init__(self, fleet: ExplainedFleet, reports: Reports, readable: Callable[[str], bool]) -> None:
        self._fleet, self._reports, self._readable = fleet, reports, readable

    def rehearse(self, scenario: Scenario) -> Rehearsal:
        if scenario.is_empty:
            raise SeraiError("There is nothing to rehearse: name nodes to lose or drain, or a change to make.")
        return self._rehearse(changes_of(scenario, Simulation(self._fleet), self._reports))

    def rehearse_each(self, key: str, scenario: Scenario) -> SingleFailures:
        """Loses the nodes with each value of the key in turn, each time together with the scenario's changes."""
        key = EACH_NODE if key == "node" else key
        changes = changes_of(scenario, Simulation(self._fleet), self._reports)
        nodes = list(({node.id: node for node in self._fleet.nodes} | changes.nodes).values())
        by_value, key = NodeSelector(nodes).by_value(key), property_key(key)
        if len(by_value) > MAX_SINGLE_FAILURES:
            raise SeraiError(
                f"{key} has {len(by_value):,} values, and at most {MAX_SINGLE_FAILURES:,} failures are tried at once: "
                "choose a key that more nodes share, such as a rack."
            )
        found, notes = [], dict[str, None]()
        for value, members in sorted(by_value.items()):
            rehearsal = self._rehearse(changes.losing(members))
            notes |= dict.fromkeys(rehearsal.notes)
            if rehearsal.harmful:
                harmed = tuple(move for move in rehearsal.moves if move.cause == "evicted" or move.outcome == "waits")
                found.append(SingleFailure(value=value, rehearsal=rehearsal.changed(moves=harmed)))
        what = f"{counted(len(by_value), 'single failure')} of " + ("a node" if key == EACH_NODE else key)
        return SingleFailures(
            harmful=bool(found),
            summary=f"Harm: the fleet cannot absorb {len(found):,} of {what}."
            if found
            else f"No harm: the fleet absorbs {'each of ' * (len(by_value) > 1)}{what}.",
            key=key,
            tried=len(by_value),
            unabsorbed=tuple(sorted(found, key=lambda each: _gravity(each.rehearsal), reverse=True)),
            nodes_without_key=len(nodes) - sum(map(len, by_value.values())),
            notes=tuple(notes),
        )

    @cached_property
    def _already_leaving(self) -> set[str]:
        """The jobs on nodes that are draining or lost as it is. They will want room too."""
        nodes = [node.id for node in self._fleet.table.unavailable() if node.drain or node.lost]
        return {each.job_key for each in self._fleet.occupants(nodes)}

    def _rehearse(self, changes: Changes) -> Rehearsal:
        fleet, simulation = self._fleet, Simulation(self._fleet)
        changes.apply(simulation)
        concerned, woken = _jobs_reached(changes, fleet)
        played = play_out(simulation, {*concerned, *woken, *self._already_leaving})
        if unread := len(concerned - played.keys()):
            note = f"Left out: {counted(unread, 'job')} on these nodes whose records cannot be read. See `serai fsck`."
            changes = changes._replace(notes=(*changes.notes, note))
        moves = {key: moves_of(job, simulation.table) for key, job in played.items()}

        # Most jobs just move off the nodes that go, and only the others are run again without the change.
        gone = {each.id for each in fleet.occupants([*changes.lost, *changes.drained])}
        doubtful = {key for key, job in played.items() if not _only_moves(job, moves[key], gone)}
        evictors = {key for job in played.values() for key in job.evicted_by.values()}
        baseline = Simulation(fleet)
        unchanged = play_out(baseline, {*doubtful, *evictors, *self._already_leaving})
        shortfalls: list[Shortfall] = []
        for key in sorted(doubtful):
            shortfalls += shortfalls_of(played[key], simulation.table, unchanged[key], baseline.table)
            gained = copies_of(played[key], simulation.table) - copies_of(unchanged[key], baseline.table)
            anyway = {move.allocation_id for move in moves_of(unchanged[key], baseline.table)} - gone
            moves[key] = [
                move
                for move in moves[key]
                if (move.group in gained if move.cause == "new" else move.allocation_id not in anyway)
            ]

        edited = changes.nodes.keys() - changes.lost - changes.drained
        drift = [
            each for key in sorted(concerned & played.keys()) if edited for each in _drift(played[key], simulation)
        ]
        return self._report(changes, played, [move for key in sorted(moves) for move in moves[key]], shortfalls, drift)

    def _report(
        self,
        changes: Changes,
        played: Mapping[str, PlayedJob],
        moves: Sequence[Move],
        shortfalls: Sequence[Shortfall],
        drift: Sequence[Drift],
    ) -> Rehearsal:
        readable, short = self._readable, {each.job for each in shortfalls}
        harmed = {*short, *(move.job for move in moves if move.cause == "evicted"), *map(_job_of, drift)}
        moved = {move.job for move in moves if move.cause != "new" and move.outcome == "placed"}
        shown = [
            move if not move.evicted_by or readable(move.evicted_by) else move.changed(evicted_by="")
            for move in moves
            if readable(move.job)
        ]
        nodes = (
            ChangedNode(id=node.id, name=node.name, change=self._change_to(node.id, changes))
            for node in changes.nodes.values()
        )
        rehearsal = Rehearsal(
            harmful=bool(harmed),
            summary="",
            nodes=tuple(sorted(nodes, key=lambda node: node.name)),
            shortfalls=tuple(sorted((each for each in shortfalls if readable(each.job)), key=lambda s: s.after > 0)),
            moves=tuple(shown),
            drift=tuple(each for each in drift if readable(_job_of(each))),
            interrupted=tuple(
                key
                for key in sorted(moved - short)
                if played[key].interrupted and played[key].before.stored.job.type == "service" and readable(key)
            ),
            hidden_jobs=sum(not readable(key) for key in harmed),
            notes=(*changes.notes, *_caveats(played, shown, shortfalls, moved)),
        )
        return rehearsal.changed(summary=summary_of(rehearsal))

    def _change_to(self, node_id: str, changes: Changes) -> Literal["lost", "drained", "changed", "added"]:
        if node_id in changes.lost:
            return "lost"
        return "drained" if node_id in changes.drained else "changed" if self._fleet.table.get(node_id) else "added"


def _jobs_reached(changes: Changes, fleet: ExplainedFleet) -> tuple[set[str], set[str]]:
    """The keys of the jobs that run on the changed nodes and care, and of the waiting ones that the changes wake."""
    gone = changes.lost | changes.drained
    concerned = {each.job_key for each in fleet.occupants(sorted(gone))}
    edited, keys = [node for node in changes.nodes.values() if node.id not in gone], set[str]()
    if not edited:
        return concerned, set()
    for node in edited:
        old = fleet.table.get(node.id)
        keys.update([change.watch_key for change in changes_between(old, node)] if old else [AVAILABILITY])
    there = fleet.jobs(each.job_key for each in fleet.occupants([node.id for node in edited])).values()
    caring, woken = (
        {each.key for each in jobs if AVAILABILITY in keys or keys & wake.keys_read(each.job, each.job.groups)}
        for jobs in (there, fleet.waiting)
    )
    return concerned | caring, woken


def _only_moves(job: PlayedJob, moves: Sequence[Move], gone: Collection[str]) -> bool:
    """Whether all that happens to the job is that it leaves the nodes that go, and does without no copy."""
    if job.plan.failures or (job.interrupted and job.before.stored.job.is_system):
        return False
    return all(move.outcome in ("placed", "ends") and move.allocation_id in gone for move in moves)


def _drift(job: PlayedJob, simulation: Simulation) -> Iterator[Drift]:
    unmet = newly_unmet(job.before, job.after, simulation)
    for each in job.before.allocations:
        if each.id in unmet:
            yield Drift(
                allocation_id=each.id,
                allocation=each.name,
                namespace=each.namespace,
                job_id=each.job_id,
                group=each.group,
                node=each.node,
                node_id=each.node_id,
                unmet=tuple(unmet[each.id]),
            )


def _job_of(drift: Drift) -> str:
    return job_key(drift.namespace, drift.job_id)


def _caveats(
    played: Mapping[str, PlayedJob], moves: Sequence[Move], shortfalls: Sequence[Shortfall], moved: Collection[str]
) -> Iterator[str]:
    jobs = {key: job.before.stored.job for key, job in played.items()}
    if any(_competes(each, jobs[each.job], jobs[other]) for each in shortfalls for other in moved if other != each.job):
        yield _COMPETING
    if any(
        move.cause == "drained" and move.outcome in ("placed", "waits") and jobs[move.job].is_batch for move in moves
    ):
        yield _BATCH


def _competes(shortfall: Shortfall, waiting: Job, other: Job) -> bool:
    """Whether the other job, which moves, may have taken what the waiting one lacks."""
    if waiting.priority != other.priority or not shortfall.failure:
        return False
    its_ports = tuple(f"={port.static}" for group in other.groups for port in ports_of(group))
    lacking = shortfall.failure.dimension_exhausted
    return any(not label.startswith(PORT_COLLISION) or label.endswith(its_ports) for label in lacking)


def _gravity(rehearsal: Rehearsal) -> tuple[int, int, int]:
    shortfalls = rehearsal.shortfalls
    missing = sum(each.before - each.after for each in shortfalls)
    return sum(not each.after for each in shortfalls), len(shortfalls) + rehearsal.hidden_jobs, missing
