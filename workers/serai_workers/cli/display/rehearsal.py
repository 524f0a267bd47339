"""Prints what a rehearsal found."""

from collections.abc import Sequence

from serai.model.record import job_key, split_job_key
from serai.model.rehearsal import Move, Rehearsal, SingleFailures
from serai.model.wording import counted, listed
from serai_workers.cli.display import output

HARM = 2
"""The exit code, as for a job that was not placed. An error has 1."""

_MOST_ROWS = 20
_MOST_HARMS = 5
_DESTINATIONS = {"waits": "waits for a node", "ends": "ends with its node", "stays": "stays: the drain waits for it"}


def show_rehearsal(rehearsal: Rehearsal, *, as_json: bool, verbose: bool = False) -> int:
    """Returns the exit code."""
    if as_json:
        output.print_json(rehearsal)
        return HARM * rehearsal.harmful
    output.line(rehearsal.summary)
    if len(names := [node.name for node in rehearsal.nodes]) > 1:
        output.line(f"Nodes: {listed(names, len(names) if verbose else _MOST_HARMS)}")
    _table(
        "Short of copies",
        ["Job", "Task Group", "Count", "Before", "After", "Why the rest wait"],
        [(_job(s.job), s.group, s.count, s.before, s.after or "none", s.reason) for s in rehearsal.shortfalls],
        verbose,
    )
    _table(
        "Evicted",
        ["Job", "Allocation", "From", "By", "To"],
        [
            (_job(move.job), move.allocation, move.from_node, _job(move.evicted_by) or "<hidden>", _destination(move))
            for move in rehearsal.evictions
        ],
        verbose,
    )
    _table(
        "Left on a node that no longer suits them",
        ["Job", "Allocation", "Node", "Needs"],
        [(_job(job_key(d.namespace, d.job_id)), d.allocation, d.node, "; ".join(d.unmet)) for d in rehearsal.drift],
        verbose,
    )
    moves = sorted((move for move in rehearsal.moves if move.cause != "evicted"), key=lambda m: m.outcome != "waits")
    _table(
        "Moves",
        ["Job", "Allocation", "From", "To"],
        [(_job(move.job), move.allocation, move.from_node or "(new)", _destination(move)) for move in moves],
        verbose,
    )
    notes = list(rehearsal.notes)
    if jobs := [_job(key) for key in rehearsal.interrupted]:
        notes.append(f"Down until a replacement has started: {listed(jobs, len(jobs) if verbose else _MOST_HARMS)}.")
    _show_notes(notes)
    return HARM * rehearsal.harmful


def show_single_failures(found: SingleFailures, *, as_json: bool, verbose: bool = False) -> int:
    """Returns the exit code."""
    if as_json:
        output.print_json(found)
        return HARM * found.harmful
    output.line(found.summary)
    for failure in found.unabsorbed:
        lost = [node.name for node in failure.rehearsal.nodes if node.change == "lost"]
        output.heading(failure.value if lost == [failure.value] else f"{found.key}={failure.value} ({listed(lost)})")
        for harm in failure.rehearsal.harms() if verbose else failure.rehearsal.harms(_MOST_HARMS):
            output.line(f"  {harm}")
    notes = list(found.notes)
    if found.nodes_without_key:
        notes.append(f"Not tried: {counted(found.nodes_without_key, 'node')} without {found.key}.")
    _show_notes(notes)
    return HARM * found.harmful


def _show_notes(notes: Sequence[str]) -> None:
    if notes:
        output.line()
    for note in notes:
        output.line(f"Note: {note}")


def _job(key: str) -> str:
    namespace, job_id = split_job_key(key)
    return job_id if namespace in ("default", "") else f"{job_id} (in {namespace})"


def _destination(move: Move) -> str:
    return move.to_node or f"({_DESTINATIONS[move.outcome]})"


def _table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]], verbose: bool) -> None:
    if not rows:
        return
    output.heading(title)
    output.table(header, rows if verbose else rows[:_MOST_ROWS])
    if len(rows) > _MOST_ROWS and not verbose:
        output.line(f"... and {len(rows) - _MOST_ROWS:,} more, which -verbose lists")
