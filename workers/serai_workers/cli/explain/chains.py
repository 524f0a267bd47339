"""Printing chains from symptom to cause, and the list of what needs attention."""

from collections.abc import Sequence

from serai.explain.trouble.wording import difference_text
from serai.model.chain import Attention, Chain, Change, Concern, Output, Step
from serai.model.wording import counted
from serai_workers.cli.display import output

_MAX_IN_FULL = 3
_MAX_STEPS = 4
_MAX_CONCERNS = 20


def show_chains(chains: Sequence[Chain], verbose: bool, *, with_job: bool = False, past_in_brief: bool = False) -> None:
    """What needs someone comes in full, and the rest a line each. If nothing does, the latest comes in full."""
    current = [each for each in chains if each.severity != "notice"]
    in_full = chains if verbose else current[:_MAX_IN_FULL] or chains[: 0 if past_in_brief else 1]
    for chain in in_full:
        _show_chain(chain, with_job)
    if others := chains[len(in_full) :]:
        output.heading("Also (-verbose tells each in full)")
    for chain in others:
        output.line(f"  {_age(chain.since)}{_title(chain, with_job)}: {chain.cause}")
    steps = [
        *(each for chain in in_full[:1] for each in chain.next),
        *(each.next[0] for each in in_full[1:] if each.next),
    ]
    _show_steps(list(dict.fromkeys(steps))[: None if verbose else _MAX_STEPS])


def _age(time: float) -> str:
    return f"{output.ago(time)}: " if time else ""


def _title(concern: Concern, with_job: bool) -> str:
    if not (with_job and concern.job_id):
        return concern.summary
    namespace = "" if concern.namespace == "default" else f' in "{concern.namespace}"'
    alike = f" and {counted(concern.alike, 'more run')}" * bool(concern.alike)
    return f'Job "{concern.job_id}"{namespace}{alike}: {concern.summary[:1].lower()}{concern.summary[1:]}'


def _show_chain(chain: Chain, with_job: bool) -> None:
    output.heading(
        _title(chain, with_job)
        + (f" ({output.ago(chain.since)})" if chain.since and chain.severity == "notice" else "")
    )
    for link in chain.links:
        output.line(f"  -> {link.text}" + (f" [{output.ago(link.time)}]" if link.time else ""))
    if chain.output:
        _show_output(chain.output)
    if chain.differences:
        _show_section("How the nodes differ", [difference_text(each) for each in chain.differences])
    tied, untied = ([each for each in chain.changes if bool(each.evidence) == side] for side in (True, False))
    _show_section("What changed, with evidence", [line for each in tied for line in _change_lines(each)])
    _show_section(
        "What changed just before, which may be a coincidence",
        [line for each in untied for line in _change_lines(each)],
    )


def _show_section(title: str, lines: Sequence[str]) -> None:
    if lines:
        output.line()
        output.line(f"  {title}")
    for line in lines:
        output.line(f"    {line}")


def _show_output(written: Output) -> None:
    for name, lines in (("stdout", written.stdout), ("stderr", written.stderr)):
        _show_section(f"Last lines of {name}", [f"| {each.expandtabs(4)}" for each in lines])
    if written.missing:
        output.line(f"  -> No output to show: {written.missing}")


def _change_lines(change: Change) -> list[str]:
    when = ", ".join(
        filter(None, (output.ago(change.time) if change.time else "", change.actor and f"by {change.actor}"))
    )
    evidence = [f"  Evidence: {change.evidence}."] * bool(change.evidence)
    return [f"* {change.text}" + (f" [{when}]" if when else ""), *(f"    {each}" for each in change.details), *evidence]


def _show_steps(steps: Sequence[Step]) -> None:
    if steps:
        output.heading("Next")
    for step in steps:
        output.line(f"  {step.purpose}:")
        output.line(f"    {step.command}")


def show_attention(attention: Attention, verbose: bool) -> None:
    total = sum(attention.counts.values())
    output.line(
        f"{counted(total, 'thing')} {'needs' if total == 1 else 'need'} attention."
        if total
        else "Nothing needs attention."
    )
    shown = attention.concerns[: None if verbose else _MAX_CONCERNS]
    for each in shown:
        output.line()
        output.line(
            f"{each.severity.upper():<9}{_title(each, True)}" + (f" [{output.ago(each.since)}]" if each.since else "")
        )
        for line in filter(None, (each.cause, *(f"$ {step.command}" for step in each.next))):
            output.line(f"{'':<9}{line}")
    if total > len(shown):
        output.line()
        output.line(f"And {total - len(shown):,} more" + ("." if verbose else ": -verbose lists them."))
