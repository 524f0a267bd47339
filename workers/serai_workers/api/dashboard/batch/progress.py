"""How far the copies or the runs of a job are, and how fast they end."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from serai.model import figures
from serai.model.allocation import Allocation
from serai.model.job_entry import JobEntry
from serai_workers.api.dashboard.replies import Json, figure

Stage = Literal["complete", "failed", "canceled", "stopped", "running", "waiting"]
STAGES: tuple[Stage, ...] = get_args(Stage)
UNFINISHED = ("running", "waiting")

BARS = 40
RATE_WINDOW_S = 300


class Work(NamedTuple):
    """One copy or one run."""

    stage: Stage
    ended_at: float = 0


def stage_of(entry: JobEntry) -> Stage:
    state = entry.state
    if state.status == "dead":
        # A release that recorded no outcome leaves only the counts to go by.
        return state.outcome or ("complete" if any(each.complete for each in state.summary.values()) else "failed")
    return "running" if state.status == "running" else "waiting"


def last_attempts(allocations: Sequence[Allocation], version: int) -> list[Allocation]:
    """The allocation that stands for each copy of that version."""
    last: dict[tuple[str, int, str], Allocation] = {}
    for each in sorted(allocations, key=lambda each: each.created_at):
        if each.job_version == version and not each.next_id:
            last[each.group, each.index, each.node_id if each.job_type == "sysbatch" else ""] = each
    return list(last.values())


def work_of(allocation: Allocation, job_stopped: bool) -> Work:
    state = allocation.state
    if state.status == "complete" and not state.interrupted:
        return Work("complete", state.modified_at)
    if allocation.live:
        return Work("running")
    if state.status == "failed" and not allocation.replace:
        return Work("failed", state.modified_at)
    return Work("stopped", allocation.modified_at) if job_stopped else Work("waiting")


def progress(work: Sequence[Work], unplaced: int, started_at: float, now: float) -> Json:
    """`unplaced` counts the work that waits and has no record yet."""
    counts = Counter(each.stage for each in work) + Counter[Stage](waiting=unplaced)
    total, left = counts.total(), sum(counts[stage] for stage in STAGES if stage in UNFINISHED)
    ran = [each for each in work if each.stage in ("complete", "failed")]
    first = min(started_at, min((each.ended_at for each in ran), default=started_at))
    last = max(first + 1, now if left else max((each.ended_at for each in ran), default=now))
    window_s = min(last - first, RATE_WINDOW_S) if left else last - first
    per_s = sum(each.ended_at >= last - window_s - 1e-3 for each in ran) / window_s
    bars = [[0, 0] for _ in range(BARS)]
    for each in ran:
        bars[min(int((each.ended_at - first) / (last - first) * BARS), BARS - 1)][each.stage == "failed"] += 1
    return {
        "total": total,
        "left": left,
        "counts": [(stage, counts[stage]) for stage in STAGES if counts[stage]],
        "percent": figures.percent(total - left, total),
        "rate": figure(per_s, figures.rate) if ran else None,
        "window": figure(window_s, figures.duration),
        "remaining": figure(left / per_s, figures.duration) if left and per_s else None,
        "bars": bars if ran else [],
        "first": first,
        "last": last,
    }
