"""Printing why a group was not placed."""

from collections.abc import Mapping

from serai.model.commands import command_line
from serai.model.evaluation import Failure
from serai.model.failure_text import failure_reasons
from serai_workers.cli.display import output


def counted(count: int, noun: str) -> str:
    """A count with its noun. As in Nomad, and unlike `serai.model.wording.counted`, thousands have no comma."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def show_failures(failures: Mapping[str, Failure], indent: str = "", *, counts: bool = True) -> None:
    for group, failure in failures.items():
        count = f" (failed to place {counted(failure.unplaced, 'allocation')})" if counts else ""
        output.line(f'{indent}Task Group "{group}"{count}:')
        for reason in failure_reasons(failure):
            output.line(f"{indent}  * {reason}")


def why_hint(namespace: str, job_id: str) -> str:
    return f"Run `{command_line('why', job_id, namespace=namespace)}` to see every blocker."
