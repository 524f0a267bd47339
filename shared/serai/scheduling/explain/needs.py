"""What one node lacks for a group, and how the node could come by it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from serai.model.allocation import Allocation
from serai.model.node import Node
from serai.scheduling.explain.advice import advice_for, advice_to_return
from serai.scheduling.explain.fleet import Trial
from serai.scheduling.explain.mending import mended, with_property
from serai.scheduling.explain.survey import UNITS, Line, Survey
from serai.scheduling.explain.wording import listed, need_of, short, shown, standing, value_of
from serai.scheduling.ports import network_of, rival_tokens
from serai.scheduling.preemption import victims_on
from serai.scheduling.room import DIMENSIONS, free_cores, size_on
from serai.scheduling.targets import key_of, reader

_TO_RETURN = {"down": "to be up (is down)", "draining": "its drain ended", "ineligible": "to be made eligible"}


class NodeEdit(NamedTuple):
    """It applies to any node that fails the same condition."""

    advice: str
    effort: float
    apply: Callable[[Trial, Node], object]


def need_text(survey: Survey, line: Line, row: int) -> str:
    """To follow the word "needs"."""
    node = survey.table.at(row)
    if line.check:
        return need_of(line.check, node)
    if line.kind == "availability":
        return _TO_RETURN[standing(node)]
    if line.quota:
        target = line.quota.rule.target
        if not target:
            return "to have no copy yet (distinct_hosts)"
        value = reader(target)(node)
        return f"a value of {short(target)} that is not used up (is {shown(value)})"
    if line.port:
        return f"port {line.port.static} ({holder_of(survey, line, row)})"
    if line.kind == "cores":
        return f"{line.wanted} (has {len(free_cores(node, survey.table.held[row]))})"
    if line.kind in DIMENSIONS:
        number, unit = DIMENSIONS.index(line.kind), UNITS[line.kind]
        size, free = size_on(survey.demand, node)[number], max(survey.free.item(number, row), 0)
        return f"{size - free:,} {unit} more {'CPU' if line.kind == 'cpu' else line.kind} (has {free:,} free)"
    return line.wanted


def holder_of(survey: Survey, line: Line, row: int) -> str:
    node, port = survey.table.at(row), line.port
    assert port is not None
    if port.static in node.reserved.ports:
        return "reserved by the node"
    tokens = set(rival_tokens(node, network_of(port, node), port.static))
    for allocation in survey.fleet.occupants([node.id]):
        if not tokens.isdisjoint(allocation.claim.tokens()):
            return f"held by {allocation.name}, allocation {allocation.id[:8]}"
    planned = tokens.isdisjoint(survey.fleet.table.usage(node.id).held)
    return "held by another copy of this job" if planned else "held by another allocation"


def node_edit(survey: Survey, line: Line, node: Node) -> NodeEdit | None:
    """For any line but those about room, which `clearance` meets all at once."""
    if line.kind == "availability":
        back = {"status": "ready", "eligible": True, "drain": None}
        effort = 1.5 if node.status == "down" or node.drain else 0.5
        return NodeEdit(advice_to_return(node), effort, lambda trial, node: trial.table.upsert(node.changed(**back)))
    if line.quota and (key := key_of(line.quota.rule.target)) and key.startswith("meta."):
        if value_of(key, node) is not None:
            return None
        advice = f"give it a {key} of its own with `serai node meta apply`"
        return NodeEdit(advice, 1, lambda trial, node: trial.table.upsert(with_property(node, key, node.id)))
    check = line.check
    if check is None:
        return None
    examples = [survey.table.at(row) for row in line.passing.nonzero()[0][:1].tolist()]
    changed = mended(check, node, examples)
    if changed is None:
        return None

    def apply(trial: Trial, node: Node) -> None:
        trial.table.upsert(mended(check, node, examples) or node)

    advice = advice_for(check, node, value_of(check.subject, changed))
    return NodeEdit(advice, line.effort, apply)


def clearance(survey: Survey, node: Node) -> NodeEdit | None:
    """Stopping the least of other jobs' allocations that makes room."""
    victims = _victims(survey, node, survey.fleet.occupants([node.id]))
    if not victims:
        return None

    def apply(trial: Trial, node: Node) -> None:
        trial.stop(_victims(survey, node, trial.occupants([node.id])) or ())

    jobs = listed(sorted({f'"{victim.job_id}"' for victim in victims}))
    advice = f"stop or scale down {jobs}, to be rid of {listed([victim.name for victim in victims])}"
    return NodeEdit(advice, 2 + len(victims) / 10, apply)


def _victims(survey: Survey, node: Node, occupants: Sequence[Allocation]) -> tuple[Allocation, ...] | None:
    job = survey.job
    others = [other for other in occupants if (other.namespace, other.job_id) != (job.namespace, job.id)]
    return victims_on(survey.demand, node, survey.table.usage(node.id), others)
