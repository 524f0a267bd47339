"""A rehearsal in one sentence."""

from collections import Counter

from serai.model.rehearsal import Rehearsal
from serai.model.wording import counted, listed

_VERBS = {"lost": "losing", "drained": "draining", "changed": "changing", "added": "adding"}


def summary_of(rehearsal: Rehearsal) -> str:
    if not rehearsal.nodes:
        return "No harm: this changes no node."
    names = {verb: [node.name for node in rehearsal.nodes if node.change == change] for change, verb in _VERBS.items()}
    change = listed(
        [f"{verb} {some[0] if len(some) == 1 else counted(len(some), 'node')}" for verb, some in names.items() if some],
        len(_VERBS),
    )
    verdict = "Harm" if rehearsal.harmful else "No harm"
    return f"{verdict}: {change} would {effects_of(rehearsal) or 'move nothing'}."


def effects_of(rehearsal: Rehearsal) -> str:
    """What it would do, the gravest first, to follow the word "would". Empty if nothing."""
    emptied = {each.job for each in rehearsal.shortfalls if not each.after}
    short = {each.job for each in rehearsal.shortfalls} - emptied
    moves = Counter("new" if move.cause == "new" else move.outcome for move in rehearsal.moves)
    effects = (
        ("leave {} with no copy of a group", len(emptied), "job"),
        ("leave {} short of copies", len(short), "job"),
        ("evict {}", len(rehearsal.evictions), "allocation"),
        ("leave {} violating a constraint", len(rehearsal.drift), "allocation"),
        ("harm {} that this token may not read", rehearsal.hidden_jobs, "job"),
        ("move {}", moves["placed"], "allocation"),
        ("place {}", moves["new"], "new allocation"),
        ("stop {}", moves["ends"], "system allocation"),
        ("wait for {} to end", moves["stays"], "allocation"),
    )
    return listed([text.format(counted(number, noun)) for text, number, noun in effects if number], len(effects))
