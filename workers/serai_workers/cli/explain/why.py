"""`serai why`."""

from typing import get_args

import click

from serai.client import Client, operations_of
from serai.model.chain import Findings, SubjectKind
from serai.model.explanation import Explanation, Remedies
from serai.model.wording import counted
from serai_workers.cli.display import output
from serai_workers.cli.explain.blockers import headline, show_blockers, show_remedies
from serai_workers.cli.explain.chains import show_attention, show_chains
from serai_workers.cli.explain.subject import find_subject
from serai_workers.cli.flags import command, json_switch, option, switch
from serai_workers.cli.nomad.source import with_client_or_nomad


@command
@click.argument("subject", required=False)
@option("kind", type=click.Choice(get_args(SubjectKind)), help="What SUBJECT is, where it could be several things.")
@switch("verbose", "Tell everything in full: each chain, every condition, and all that a change helps or harms.")
@json_switch
@with_client_or_nomad
def why(client: Client, subject: str | None, kind: SubjectKind | None, verbose: bool, as_json: bool) -> None:
    """Explain what is wrong with SUBJECT: a job, an allocation, a node or a deployment, or the start of one.

    For work that crashes, fails its checks, is stuck, or was restarted or moved, it leads from the symptom to the
    task, its last output and what changed before, and ends with the next command. For a job that waits, it shows
    every blocker and the smallest changes that would place it, each tried on the scheduler.

    Without SUBJECT, list everything that needs attention, worst first.
    """
    if subject is None and kind:
        raise click.UsageError("-kind says what SUBJECT is, so give one.")
    answer = _answer(client, subject, kind)
    if as_json:
        output.print_json(answer)
    elif isinstance(answer, Explanation):
        _show_job(answer, verbose)
    elif isinstance(answer, Findings):
        output.line(f"{answer.summary}.")
        show_chains(answer.chains, verbose, with_job=answer.subject.kind == "node")
    else:
        show_attention(answer.attention, verbose)
        show_remedies(answer, client.namespace, verbose)
        if answer.attention.elsewhere:
            output.line()
            output.line(f"Other namespaces have {answer.attention.elsewhere:,} more: add -namespace='*'")


def _answer(client: Client, name: str | None, kind: SubjectKind | None) -> Explanation | Findings | Remedies:
    if name is None:
        return client.why()
    subject = find_subject(client, name, kind)
    if subject.kind == "job":
        return client.in_namespace(subject.namespace).why(subject.id)
    return operations_of(client).findings(subject.kind, subject.id)


def _show_job(explanation: Explanation, verbose: bool) -> None:
    current, is_placed = (
        [each for each in explanation.chains if each.severity != "notice"],
        explanation.status == "settled",
    )
    if current and is_placed:
        output.line(f'Job "{explanation.job_id}" is not blocked, but has {counted(len(current), "problem")}.')
    else:
        output.line(headline(explanation))
    show_blockers(explanation, verbose)
    show_chains(explanation.chains, verbose, past_in_brief=not is_placed)
