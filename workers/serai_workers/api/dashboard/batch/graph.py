"""The jobs that a job waits for and those that wait for it (`serai.after`), laid out in layers."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from serai.model.job_entry import JobEntry
from serai.model.record import job_key
from serai_workers.api.dashboard.batch.progress import STAGES, stage_of
from serai_workers.api.dashboard.replies import Json, natural_key

MAX_BOXES_IN_LAYER = 5
MAX_RUNS_APART = 3
"""More runs of one parent than this, in one layer, share a box."""
MAX_LAYERS = 12

Edges = Mapping[str, Sequence[str]]


class _Box(NamedTuple):
    kind: str
    """`job`, `runs` of the job `name`, `more` for the rest of a full layer, or `line` for an edge that passes."""
    name: str
    layer: int


def graph(job: str, entries: Sequence[JobEntry]) -> Json | None:
    """None if neither the job nor any of its runs has a dependency or a dependent. `entries` are of its namespace."""
    by_key = {each.key: each for each in entries}
    after = {each.key: [job_key(each.job.namespace, name) for name in each.job.after] for each in entries}
    before: dict[str, list[str]] = defaultdict(list)
    for key, dependencies in after.items():
        for dependency in dependencies:
            before[dependency].append(key)
    own = {
        each.key for each in entries if job in (each.key, each.job.parent) and (each.job.after or each.key in before)
    }
    if not own:
        return None
    related = _reachable(own, after) | _reachable(own, before)
    layer_of = _layers(related, after, before)
    depth = max(layer_of.values()) + 1
    first = max(0, min(min(layer_of[key] for key in own) - MAX_LAYERS // 2, depth - MAX_LAYERS))
    shown = {key: layer - first for key, layer in layer_of.items() if 0 <= layer - first < MAX_LAYERS}
    box_of = _boxes(shown, by_key, own)
    members: dict[_Box, list[str]] = defaultdict(list)
    for key in sorted(shown, key=natural_key):
        members[box_of[key]].append(key)
    links = {(box_of[each], box) for key, box in box_of.items() for each in after.get(key, ()) if each in box_of}
    layers, sources = _arranged(list(members), [(a, b) for a, b in links if a.layer < b.layer])

    def describe(box: _Box) -> Json:
        stages = Counter(stage_of(by_key[key]) if key in by_key else "gone" for key in members.get(box, ()))
        return {
            "kind": box.kind,
            "job": box.name,
            "own": not own.isdisjoint(members.get(box, ())),
            "counts": [(stage, stages[stage]) for stage in (*STAGES, "gone") if stages[stage]],
            "from": sorted(layers[box.layer - 1].index(source) for source in sources[box]),
            "after": sorted({(a.kind, a.name) for a, b in links if b == box}),
        }

    return {"layers": [[describe(box) for box in layer] for layer in layers], "hidden": len(related) - len(shown)}


def _reachable(start: set[str], edges: Edges) -> set[str]:
    found, level = set(start), start
    while level := {other for key in level for other in edges.get(key, ())} - found:
        found |= level
    return found


def _layers(keys: set[str], after: Edges, before: Edges) -> dict[str, int]:
    """Each job's layer, below all of its dependencies."""
    waits = {key: sum(each in keys for each in after.get(key, ())) for key in keys}
    layer_of: dict[str, int] = {}
    level, number = [key for key in keys if not waits[key]], 0
    while len(layer_of) < len(keys):
        # Jobs that have ended can be submitted again so as to name each other. Such a cycle is cut at one of them.
        level = level or [min(keys - layer_of.keys())]
        layer_of |= dict.fromkeys(level, number)
        freed = Counter(each for key in level for each in before.get(key, ()) if each in keys and each not in layer_of)
        for key, count in freed.items():
            waits[key] -= count
        level, number = [key for key in freed if not waits[key]], number + 1
    return layer_of


def _boxes(layer_of: Mapping[str, int], by_key: Mapping[str, JobEntry], own: set[str]) -> dict[str, _Box]:
    family = {key: _Box("runs", _parent_of(key, by_key), layer) for key, layer in layer_of.items()}
    sizes = Counter(family.values())
    box_of = {
        key: box if box.name and sizes[box] > MAX_RUNS_APART and own != {key} else _Box("job", key, box.layer)
        for key, box in family.items()
    }

    def importance(key: str) -> tuple[bool, bool, bool, str]:
        stage = stage_of(by_key[key]) if key in by_key else "complete"
        return key not in own, stage != "failed", stage == "complete", natural_key(key)

    ranked: dict[int, dict[_Box, None]] = defaultdict(dict)
    for key in sorted(box_of, key=importance):
        ranked[layer_of[key]][box_of[key]] = None
    crowded = (list(boxes) for boxes in ranked.values() if len(boxes) > MAX_BOXES_IN_LAYER)
    rest = {box for boxes in crowded for box in boxes[MAX_BOXES_IN_LAYER - 1 :]}
    return {key: _Box("more", "", box.layer) if box in rest else box for key, box in box_of.items()}


def _parent_of(key: str, by_key: Mapping[str, JobEntry]) -> str:
    if key in by_key:
        return by_key[key].job.parent
    return key.rpartition("/dispatch-")[0] or key.rpartition("/periodic-")[0]


def _arranged(boxes: list[_Box], links: Iterable[tuple[_Box, _Box]]) -> tuple[list[list[_Box]], dict[_Box, set[_Box]]]:
    """The boxes of each layer in order, and for each box those of the layer above from which an edge comes."""
    sources: dict[_Box, set[_Box]] = {box: set() for box in boxes}
    for source, target in sorted(links):
        above = source
        for layer in range(source.layer + 1, target.layer):
            line = _Box("line", str(boxes.index(source)), layer)
            sources.setdefault(line, set()).add(above)
            above = line
        sources[target].add(above)
    layers: list[list[_Box]] = []
    place: dict[_Box, float] = {}
    for number in range(max(box.layer for box in boxes) + 1):
        # Under the middle of its sources, so that few edges cross.
        middle = {
            box: sum(map(place.__getitem__, above)) / len(above) if above else 1
            for box, above in sources.items()
            if box.layer == number
        }
        layers.append(layer_boxes := sorted(middle, key=middle.__getitem__))
        place |= {box: (position + 0.5) / len(layer_boxes) for position, box in enumerate(layer_boxes)}
    return layers, sources
