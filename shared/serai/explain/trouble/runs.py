"""The trouble of a periodic or parameterized job, which is that of the jobs that it has launched."""

from collections.abc import Sequence

from serai.explain.trouble import placement
from serai.explain.trouble.facts import JobFacts
from serai.explain.trouble.jobs import job_chains
from serai.explain.trouble.wording import in_sentence
from serai.model.chain import Chain, Link

LATEST_RUNS = 10


def run_chains(runs: Sequence[JobFacts], periodic: bool) -> list[Chain]:
    """Those of the last run that is in trouble. `runs` are the latest ones, oldest first."""
    troubled = [(at, chains) for at, run in enumerate(runs) if (chains := _troubles(run))]
    if not troubled:
        return []
    at, chains = troubled[-1]
    links = [Link(text=f"Runs in trouble: {len(troubled)} of the last {len(runs)}")] * (len(runs) > 1)
    # Each run of a parameterized job has work of its own, so a later success does not make up for a failure.
    is_over = periodic and any(run.entry.state.outcome == "complete" for run in runs[at + 1 :])
    links += [Link(text="A later run has completed")] * is_over
    return [
        each.changed(
            summary=f'Run "{each.job_id}": {in_sentence(each.summary)}',
            severity="notice" if is_over else each.severity,
            links=(*each.links, *links),
        )
        for each in chains
    ]


def _troubles(run: JobFacts) -> list[Chain]:
    found = [*filter(None, [placement.blocked_chain(run)]), *placement.waiting_chains(run), *job_chains(run)]
    return [each for each in found if each.severity != "notice"]
