"""Prints what an import would do, and what it did."""

from collections import Counter
from collections.abc import Iterator, Sequence

from serai.model.import_report import ImportItem, ImportReport, ItemKind
from serai.model.wording import counted, listed
from serai_workers.cli.display import output

_KINDS: tuple[ItemKind, ...] = ("job", "variable", "pool", "namespace")
_MAX_RUNNING_LISTED = 20
_MAX_REASONS = 3
# In the order of the report, with the words for one job and for a count of them.
_VERDICTS = {
    "runs": ("would run", "would run"),
    "": ("is valid", "valid"),
    "waits": ("would wait", "would wait"),
    "fails": ("would not start", "would not start"),
    "refused": ("is refused", "refused"),
    "differs": ("differs here", "different here"),
    "same": ("is here already", "here already"),
    "skip": ("is skipped", "skipped"),
}
_ACTIONS = {"create": "new", "replace": "to replace"} | {name: words for name, (_, words) in _VERDICTS.items()}


def show_plan(report: ImportReport, *, verbose: bool) -> None:
    jobs = report.of_kind("job")
    verdicts = Counter(map(_verdict, jobs))
    counts = ", ".join(f"{verdicts[name]:,} {words}" for name, (_, words) in _VERDICTS.items() if verdicts[name])
    output.line(f"Nomad at {report.source} has {counted(len(jobs), 'job')}" + (f": {counts}." if jobs else "."))
    if any(item.outlook in ("runs", "waits") for item in jobs):
        whose = "this cluster's nodes" if report.planned_on == "serai" else "Nomad's nodes, as if serai ran them"
        output.line(f"They were tried on {whose}.")
    if rows := list(_job_rows(jobs, verbose)):
        output.line()
        output.table(("Job", "Under serai", "Details"), rows)
    output.line()
    for line in (*_skipped(jobs, verbose), *_others(report, verbose), _nodes(report), *report.notes):
        output.line(f"{line}.")
    if any(item.action == "differs" for item in report.items):
        output.line("What differs here is left as it is: -overwrite replaces it.")
    _show_gaps(report.left_out, report.doubts)
    output.line()


def consequence(report: ImportReport, *, stopped: bool, dry_run: bool = False) -> str:
    """What someone should know before the import. Empty if it would start and replace nothing."""
    starting = 0 if stopped else sum(item.is_written for item in report.of_kind("job"))
    replaced = sum(item.action == "replace" for item in report.items)
    effects = [f"run {counted(starting, 'job')} here as well as on Nomad"] * bool(starting)
    effects += [f"replace {counted(replaced, 'item')} here"] * bool(replaced)
    start = "An import would" if dry_run else "this will"
    return f"{start} {' and '.join(effects)}." if effects else ""


def show_outcome(plan: ImportReport, report: ImportReport, *, stopped: bool) -> None:
    written = Counter(item.kind for item in report.items if item.is_written)
    done = [counted(written[kind], kind) for kind in _KINDS if written[kind]]
    output.line(f"Imported {listed(done, most=len(done)) or 'nothing'} into {report.target}.")
    if stopped and written["job"]:
        output.line("The jobs are stopped, and so will be collected unless `serai job start` runs them.")
    for planned, item in zip(plan.items, report.items, strict=True):
        if planned != item:
            fate = _ACTIONS[item.action]
            output.line(f"  * {item.kind.capitalize()} {_name(item)} was {fate}: {'; '.join(item.reasons)}")
    _show_gaps([gap for gap in report.left_out if gap not in plan.left_out], ())


def _verdict(job: ImportItem) -> str:
    return job.outlook if job.is_written else job.action


def _name(item: ImportItem) -> str:
    return item.name if item.namespace in ("", "default") else f"{item.namespace}/{item.name}"


def _job_rows(jobs: Sequence[ImportItem], verbose: bool) -> Iterator[tuple[str, str, str]]:
    order = list(_VERDICTS)
    plain = [job for job in jobs if _verdict(job) in ("runs", "") and not job.warnings]
    hidden = set() if verbose or len(plain) <= _MAX_RUNNING_LISTED else set(plain)
    for job in sorted(jobs, key=lambda job: (order.index(_verdict(job)), job.namespace, job.name)):
        if job in hidden or (job.action in ("same", "skip") and not verbose):
            continue
        details = [*job.reasons, *(f"warning: {text}" for text in job.warnings)] or [" "]
        if not verbose and len(details) > _MAX_REASONS + 1:
            details[_MAX_REASONS:] = [f"and {len(details) - _MAX_REASONS:,} more, which -verbose lists"]
        yield _name(job), _VERDICTS[_verdict(job)][0], details[0]
        yield from ((" ", " ", detail) for detail in details[1:])
    if hidden:
        yield f"{len(hidden):,} more", _VERDICTS[_verdict(plain[0])][1], "-verbose lists them"


def _skipped(jobs: Sequence[ImportItem], verbose: bool) -> Iterator[str]:
    skipped = [job for job in jobs if job.action == "skip" and not verbose]
    for reason in sorted({job.reasons[0] for job in skipped}):
        yield f"Skipped as {reason}: {listed([_name(job) for job in skipped if job.reasons[0] == reason])}"


def _others(report: ImportReport, verbose: bool) -> Iterator[str]:
    for kind in _KINDS[1:]:
        items = [item for item in report.of_kind(kind) if (item.kind, item.name, item.action) != _DEFAULT_NAMESPACE]
        by_action = {action: [_name(item) for item in items if item.action == action] for action in _ACTIONS}
        parts = [
            f"{len(names):,} {_ACTIONS[action]} ({listed(names, most=len(names) if verbose else 3)})"
            for action, names in by_action.items()
            if names
        ]
        if parts:
            yield f"{kind.capitalize()}s: {'; '.join(parts)}"
        for item in report.of_kind(kind):
            yield from (f"  * {_name(item)}: {text.rstrip('.')}" for text in (*item.reasons, *item.warnings))


_DEFAULT_NAMESPACE = ("namespace", "default", "same")


def _nodes(report: ImportReport) -> str:
    if not report.nodes:
        return "Nodes: none was read"
    joined = set(report.joined)
    if not (waiting := [name for name in report.nodes if name not in joined]):
        return f"Nodes: {len(joined):,}, and this cluster has one of each name"
    both = f"{len(joined):,} here too; " * bool(joined)
    return f"Nodes: {both}{len(waiting):,} only in Nomad ({listed(waiting)}), where `serai agent` would add each"


def _show_gaps(left_out: Sequence[str], doubts: Sequence[str]) -> None:
    for gap in left_out:
        output.line(f"Left out {gap}.")
    for doubt in doubts:
        output.line(f"Perhaps incomplete: {doubt}.")
