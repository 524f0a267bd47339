"""Printing what keeps jobs from being placed or from starting, and what would mend that."""

from itertools import groupby

from serai.explain.wording import shown
from serai.model.explanation import Condition, Explanation, Fix, GroupExplanation, Lack, Remedies
from serai.model.record import split_job_key
from serai.model.wording import counted, listed
from serai_workers.cli.display import output
from serai_workers.cli.display.job_warnings import show_kept, show_unknown

_MAX_HARMS = 8
_STATES = {
    "blocked": "is blocked",
    "kept": "does not run as submitted",
    "unknown": "is in an unknown state",
    "waiting": "is placed, and waits to start",
}


def headline(explanation: Explanation) -> str:
    state = _STATES.get(explanation.status, "is not blocked")
    return f'Job "{explanation.job_id}" {state}: {explanation.summary}.'


def show_blockers(explanation: Explanation, verbose: bool) -> None:
    if kept := explanation.kept:
        output.heading(f"Why the new version would not start, so that version {kept.version} is kept")
        show_kept(kept, explanation.namespace, explanation.job_id, "  ")
    if explanation.unknown:
        output.heading("Allocations whose state is unknown")
        show_unknown(explanation.unknown, verbose, "  ")
    for group in explanation.groups:
        if any(condition.nodes for condition in group.conditions):
            _show_group(group, verbose)
    for _, lacks in groupby(explanation.lacks, key=lambda lack: (lack.running, lack.group, lack.task)):
        _show_lacks(list(lacks))


def _show_lacks(lacks: list[Lack]) -> None:
    first = lacks[0]
    state = "runs with what it last had" if first.running else "waits to start"
    output.heading(f'Task "{first.task}" of group "{first.group}" {state}')
    for lack in lacks:
        output.line(f"  * {lack.need}, for {counted(lack.allocations, 'allocation')}")
        output.line(f"      {lack.fix}")


def _show_group(group: GroupExplanation, verbose: bool) -> None:
    output.heading(f'Group "{group.group}" ({group.unplaced:,} unplaced)')
    if group.note:
        output.line(f"  Note: {group.note}.")
    if group.never_fits:
        output.line(f"  No node could ever take it: {group.never_fits}.")
    conditions = group.conditions if verbose else sorted(group.blockers, key=lambda condition: condition.passing)
    # Conditions that differ only in name, such as the five plugins of bridge mode, share their details.
    for _, alike in groupby(conditions, key=lambda each: (each.implied_by, each.passing, each.seen, each.details)):
        _show_conditions(list(alike))
    if group.nearest:
        output.line()
        output.line("  Nearest nodes")
    for near in group.nearest:
        needs = (
            f"needs {listed(near.needs, most=len(near.needs) if verbose else 2)}" if near.needs else "would take it now"
        )
        output.line(f"    {near.node} {needs}")
    output.line()
    changed = "the job or a node" if group.nearest else "the job"  # Who is shown no node is shown no fix to one.
    output.line("  What would place it" if group.fixes else f"  No simple change to {changed} would place it.")
    for number, fix in enumerate(group.fixes, 1):
        _show_fix(number, fix, verbose)


def _show_conditions(conditions: list[Condition]) -> None:
    for condition in conditions:
        output.line(f"  * {condition.wanted}: {condition.passing:,} of {counted(condition.nodes, 'node')}")
    if condition.implied_by:
        output.line(f"      implied by {condition.implied_by}")
    if condition.seen:
        values = [f"{shown(seen.value)} ({seen.nodes:,})" for seen in condition.seen]
        others = condition.nodes - condition.passing - sum(seen.nodes for seen in condition.seen)
        output.line(f"      found instead: {', '.join(values)}" + (f", other values ({others:,})" if others else ""))
    for detail in condition.details:
        output.line(f"      {detail}")


def _show_fix(number: int, fix: Fix, verbose: bool) -> None:
    for position, step in enumerate(fix.steps):
        output.line(f"{number:>5}. {step}" if position == 0 else f"       {step}")
    left = f", leaves {fix.unplaced:,} unplaced" if fix.unplaced else ""
    evicts = f", evicts {fix.evicts:,}" if fix.evicts else ""
    output.line(f"       -> places {counted(fix.places, 'allocation')}{left}{evicts}")
    for harm in fix.harms if verbose else fix.harms[:_MAX_HARMS]:
        output.line(f"       !! {harm.describe(len(harm.allocations)) if verbose else harm.describe()}")
    if not verbose and (others := fix.harms[_MAX_HARMS:]):
        jobs = counted(len({harm.job for harm in others}), "job")
        output.line(f"       !! harms more allocations, of {jobs}: -verbose lists them")


def show_remedies(answer: Remedies, namespace: str, verbose: bool) -> None:
    def names(keys: tuple[str, ...]) -> str:
        shortened = [key if namespace == "*" else split_job_key(key)[1] for key in keys]
        return listed(shortened, most=len(keys) if verbose else 5)

    if answer.blocked:
        output.line()
        output.line(f"{counted(len(answer.blocked), 'job')} blocked: {names(answer.blocked)}.")
    if answer.remedies:
        output.heading("What would unblock the most")
    for number, remedy in enumerate(answer.remedies, 1):
        _show_fix(number, remedy.fix, verbose)
        if remedy.unblocks:
            output.line(f"       -> unblocks {counted(len(remedy.unblocks), 'job')}: {names(remedy.unblocks)}")
        if remedy.helps:
            output.line(f"       -> places part of {names(remedy.helps)}")
