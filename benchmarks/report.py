"""The placement benchmark's table and chart."""

from typing import NamedTuple


class Row(NamedTuple):
    label: str
    workload: str
    figure: str
    unit: str
    charted: bool = True


ROWS = (
    Row("10 jobs of 1,000 on 1,000 nodes (`wide`)", "wide", "allocations_per_s", "allocations/s"),
    Row("The same on 10,000 nodes (`wide_10k`)", "wide_10k", "allocations_per_s", "allocations/s"),
    Row("A system job on 1,000 nodes (`system`)", "system", "allocations_per_s", "allocations/s"),
    Row("1,000 with spread and affinity (`spread_one`)", "spread_one", "allocations_per_s", "allocations/s"),
    Row("10 such jobs (`spread`)", "spread", "allocations_per_s", "allocations/s"),
    Row("100,000 on 10,000 nodes (`huge`)", "huge", "allocations_per_s", "allocations/s"),
    Row("Dry run of 1,000 allocations", "wide", "dry_run_ms", "ms"),
    Row("The first dry run of a new client", "wide", "first_dry_run_ms", "ms", False),
    Row("1,000 small jobs (`many`)", "many", "allocations_per_s", "jobs/s"),
    Row("Change to allocation, 1,000 jobs blocked (`wake`)", "wake", "median_ms", "ms"),
    Row("Evaluations run again for that change", "wake", "evaluations", "", False),
    Row("Submission to allocation (`idle`)", "idle", "median_ms", "ms"),
    Row("The same after 4 s of silence", "idle", "cold_median_ms", "ms", False),
    Row("Memory after `wide`, all processes", "wide", "memory_mb", "MB"),
    Row("A placement worker after `huge`", "huge", "placement_memory_mb", "MB", False),
    Row("Nodes used by `wide`", "wide", "nodes_used", "", False),
    Row("Nodes used by `many`", "many", "nodes_used", "", False),
)


def compared(results):
    """Each row that was run, with serai's figure, Nomad's, and how many times better serai's is."""
    for row in ROWS:
        ours, theirs = (results[side].get(row.workload, {}).get(row.figure) for side in ("serai", "nomad"))
        if ours is not None:
            ratio = None if theirs is None else ours / theirs if row.unit.endswith("/s") else theirs / ours
            yield row, ours, theirs, ratio


def table(results):
    def cell(value, unit):
        return "not run" if value is None else f"{value:,.{1 if unit == 'ms' and value < 100 else 0}f} {unit}".strip()

    lines = ["| Workload | serai | Nomad | Times better |", "|---|--:|--:|--:|"]
    for row, ours, theirs, ratio in compared(results):
        times = "" if ratio is None else f"{ratio:,.{0 if ratio >= 10 else 1}f}"
        lines.append(f"| {row.label} | {cell(ours, row.unit)} | {cell(theirs, row.unit)} | {times} |")
    return "\n".join(lines)


def chart(results, file):
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    bars = [(row.label.replace("`", ""), ratio) for row, _, _, ratio in compared(results) if ratio and row.charted]
    labels, ratios = zip(*reversed(bars), strict=True)
    figure = Figure(figsize=(9, 0.36 * len(bars) + 1), layout="constrained")
    axes = figure.subplots()
    drawn = axes.barh(labels, [ratio - 1 for ratio in ratios], left=1, color="#2a7f86", height=0.6)
    axes.bar_label(drawn, [f"{ratio:.{0 if ratio >= 10 else 1}f}x" for ratio in ratios], padding=4)
    axes.set(xscale="log", xlim=(0.5, 2 * max(ratios)), xlabel="Times better than Nomad in the same run (log scale)")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.axvline(1, color="#444", linewidth=1)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(axis="y", length=0)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(file, metadata={"Date": None, "Creator": None})
