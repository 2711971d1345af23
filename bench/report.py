"""Formats measured rows as tables and a chart."""

import statistics
from pathlib import Path
from typing import Any

from bench.harness import Group, Target

Row = dict[str, Any]


def duration(seconds: float) -> str:
    return f"{seconds * 1e6:.3g} us" if seconds < 0.9995e-3 else f"{seconds * 1e3:.4g} ms"


def format_row(row: Row) -> str:
    def ratio(rival: Row | None) -> str:
        return f"{rival['ratio']:.2f} ({rival['low']:.2f}-{rival['high']:.2f})" if rival else "-"

    timed = {**row["peers"], **row["others"]}
    details = [f"{name} {duration(seconds)}" for name, seconds in timed.items()]
    details += [f"{name} is missing" for name in row["missing"]]
    details += [f"{name}: {value}" for name, value in row["notes"].items()]
    return (
        f"  {row['case']:<46} {row['threads']:>2}t {duration(row['seconds']):>9}"
        f"  bandwidth {ratio(row['bandwidth']):<16}"
        f"  peer {ratio(row['peer']):<19}  {', '.join(details)}"
    )


def _judge(ratios: list[float], target: Target) -> Row | None:
    if not ratios:
        return None
    mean, worst = statistics.geometric_mean(ratios), min(ratios)
    met = mean >= (target.mean or 0) and worst >= (target.worst or 0)
    return {"mean": mean, "worst": worst, "target": vars(target), "met": met}


def summarise(group: Group, rows: list[Row]) -> list[Row]:
    """One summary for each thread count."""
    summaries = []
    for threads in sorted({row["threads"] for row in rows}):
        summary: Row = {"group": group.title, "threads": threads}
        for column, target in (
            ("bandwidth", group.against_bandwidth),
            ("peer", group.against_peer),
        ):
            rivals = [row[column] for row in rows if row["threads"] == threads and row[column]]
            summary[column] = _judge([rival["ratio"] for rival in rivals], target)
        summaries.append(summary)
    return summaries


def summary_table(summaries: list[Row]) -> str:
    def cell(verdict: Row | None) -> str:
        if verdict is None:
            return "-"
        text = f"{verdict['mean']:.2f} / {verdict['worst']:.2f}"
        goal = " / ".join(f"{bound:g}" if bound else "-" for bound in verdict["target"].values())
        return text if verdict["met"] else f"{text} (**misses** {goal})"

    lines = [
        "| Cases | Threads | Of memory bandwidth, mean / worst | Times the fastest peer |",
        "| --- | --- | --- | --- |",
    ]
    for s in summaries:
        lines.append(
            f"| {s['group']} | {s['threads']} | {cell(s['bandwidth'])} | {cell(s['peer'])} |"
        )
    return "\n".join(lines)


def draw_chart(summaries: list[Row], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    groups = list(dict.fromkeys(summary["group"] for summary in summaries))
    counts = sorted({summary["threads"] for summary in summaries})
    figure = Figure(figsize=(12, 1.5 + 0.36 * len(groups)), layout="constrained")
    axes = figure.subplots(1, 2, sharey=True)
    panels = (("bandwidth", "fraction of memory bandwidth"), ("peer", "times the fastest peer"))
    height = 0.8 / len(counts)
    for panel, (column, label) in zip(axes, panels, strict=True):
        for offset, threads in enumerate(counts):
            shown = [s for s in summaries if s["threads"] == threads and s[column]]
            bars = panel.barh(
                [groups.index(s["group"]) - 0.4 + (offset + 0.5) * height for s in shown],
                [s[column]["mean"] for s in shown],
                height,
                color=f"C{offset}",
                label=f"{threads} thread{'s' * (threads > 1)}",
            )
            panel.bar_label(bars, fmt="%.2f", padding=2, fontsize=7)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set_xlabel(f"{label} (geometric mean)")
        panel.margins(x=0.1, y=0.01)
    axes[0].set_yticks(range(len(groups)), groups, fontsize=8)
    axes[0].invert_yaxis()
    axes[1].legend()
    figure.suptitle(title)
    figure.savefig(path, dpi=100)
