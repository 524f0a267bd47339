"""Choosing nodes, and what losing or draining them would do."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Response

from serai.explain.spelling import known_keys
from serai.model.commands import command_line
from serai.model.node import Node
from serai.model.problem import NotFoundError, SeraiError
from serai.model.rehearsal import DEFAULT_DRAIN_DEADLINE_S, Scenario
from serai.preview.node_selection import NodeSelector
from serai.security.rules import READ_NODES
from serai_workers.api.backend import BackendDep
from serai_workers.api.dashboard.replies import Json, natural_key, reply
from serai_workers.api.http.rules import needs

MOST_ROWS = 200
MOST_VALUES = 60
MOST_HARMS = 10

router = APIRouter()

Selectors = Annotated[str, Query(description="One a line: a name, an ID or KEY=VALUE.")]


@router.get("/rehearsal-choices", dependencies=needs(READ_NODES))
def choices(backend: BackendDep, nodes: Selectors = "", by: str = "") -> Response:
    """The nodes that each selector stands for, the keys to choose by, and the values of the key `by`."""
    fleet = list(backend.cluster.fleet().nodes.values())
    selector, metas = NodeSelector(fleet), [node.effective_meta for node in fleet]
    keys = sorted((key for key in known_keys(fleet) if ".unique." not in key), key=partial(_usefulness, metas))
    by = by or keys[0]
    try:
        values = sorted(selector.by_value(by).items(), key=lambda each: natural_key(each[0]))
    except NotFoundError:
        values = []
    return reply(
        chosen=[_chosen(each, selector) for each in _lines(nodes)],
        keys=keys,
        by=by,
        values=[(value, len(members)) for value, members in values[:MOST_VALUES]],
        all_values=len(values),
        each_command=command_line("rehearse", flags=[f"-each={by}"]),
    )


@router.get("/rehearsal", dependencies=needs(READ_NODES))
def rehearsal(
    backend: BackendDep,
    lose: Selectors = "",
    drain: Selectors = "",
    deadline_s: Annotated[int, Query(le=10**9)] = DEFAULT_DRAIN_DEADLINE_S,
    no_deadline: bool = False,
    ignore_system_jobs: bool = False,
) -> Response:
    scenario = Scenario.checked(
        lose=_lines(lose),
        drain=_lines(drain),
        deadline_s=None if no_deadline else deadline_s,
        ignore_system_jobs=ignore_system_jobs,
    )
    found = backend.cluster.rehearse(scenario)
    moves = sorted(found.moves, key=lambda move: (move.cause != "evicted", move.outcome != "waits"))
    return reply(
        harmful=found.harmful,
        summary=found.summary,
        harms=found.harms(MOST_HARMS),
        shortfalls=found.shortfalls[:MOST_ROWS],
        all_shortfalls=len(found.shortfalls),
        moves=moves[:MOST_ROWS],
        all_moves=len(moves),
        interrupted=found.interrupted[:MOST_ROWS],
        hidden_jobs=found.hidden_jobs,
        notes=found.notes,
        command=_command(scenario, list(backend.cluster.fleet().nodes.values())),
    )


def _lines(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, text.split("\n"))))


def _usefulness(metas: Sequence[Mapping[str, str]], key: str) -> tuple[int, str]:
    """What fails together is most often named in meta that sets nodes apart, and next by the node's own fields."""
    if not key.startswith("meta."):
        return 4 if key.startswith("attr.") else 1 if key == "node.datacenter" else 2, key
    name = key.removeprefix("meta.")
    if all(meta.get(name) == metas[0].get(name) for meta in metas):
        return 3, key
    return -1 if name == "rack" else 0, key


def _chosen(written: str, selector: NodeSelector) -> Json:
    try:
        nodes, error = selector.matching(written), ""
    except SeraiError as refusal:
        nodes, error = [], str(refusal)
    label = nodes[0].name if nodes and nodes[0].id == written else written
    return {"selector": written, "label": label, "ids": [node.id for node in nodes], "error": error}


def _command(scenario: Scenario, fleet: Sequence[Node]) -> str:
    """The same rehearsal for the shell, with a node's name for its ID wherever no other node answers to that."""
    ids, uses = {node.id for node in fleet}, Counter(node.name for node in fleet)
    names = {node.id: node.name for node in fleet if uses[node.name] == 1 and node.name not in ids}
    flags = [f"-drain={names.get(each, each)}" for each in scenario.drain]
    flags += _drain_flags(scenario) if flags else ()
    return command_line("rehearse", *(names.get(each, each) for each in scenario.lose), flags=flags)


def _drain_flags(scenario: Scenario) -> Iterator[str]:
    if scenario.deadline_s is None:
        yield "-no-deadline"
    elif scenario.deadline_s <= 0:
        yield "-force"
    elif scenario.deadline_s != DEFAULT_DRAIN_DEADLINE_S:
        yield f"-deadline={scenario.deadline_s:.0f}s"
    if scenario.ignore_system_jobs:
        yield "-ignore-system"
