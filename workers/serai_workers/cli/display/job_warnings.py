"""Why a job that has its allocations may still not run as asked: a kept version, or allocations that are unknown."""

from collections.abc import Sequence

from serai.model.commands import command_line
from serai.model.evaluation import Kept
from serai.model.explanation import Unreported
from serai_workers.cli.display import output

MAX_LISTED = 5


def show_kept(kept: Kept, namespace: str, job_id: str, indent: str = "") -> None:
    for reason in kept.reason_lines():
        output.line(f"{indent}* {reason}")
    revert = command_line("job revert", job_id, kept.version, namespace=namespace)
    output.line(f"{indent}Submit a version without these faults, or run `{revert}`.")


def show_unknown(unknown: Sequence[Unreported], verbose: bool, indent: str = "") -> None:
    shown = unknown if verbose else unknown[:MAX_LISTED]
    for each in shown:
        names = [allocation.name for allocation in each.allocations]
        if not verbose and len(names) > MAX_LISTED:
            names[MAX_LISTED:] = [f"{len(names) - MAX_LISTED:,} more"]
        output.line(f"{indent}* {each.node} ({each.cause}): {', '.join(names)}")
        output.line(f"{indent}    Fix: {each.fix}.")
    if len(shown) < len(unknown):
        output.line(f"{indent}-verbose lists the other {len(unknown) - len(shown):,}.")
