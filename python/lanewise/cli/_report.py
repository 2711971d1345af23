"""What `lanewise voxelize` and `lanewise downsample` print."""

import json
import textwrap
from collections import Counter
from collections.abc import Sequence
from typing import Any

from lanewise.cli._job import Outcome
from lanewise.io.messages import printable


def _totals(outcomes: Sequence[Outcome]) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for outcome in outcomes:
        totals.update(outcome.statistics or {})
    return dict(totals)


def _counts(outcomes: Sequence[Outcome]) -> dict[str, int]:
    return {s: sum(o.status == s for o in outcomes) for s in ("done", "skipped", "failed")}


def as_json(outcomes: Sequence[Outcome], settings: dict[str, Any]) -> str:
    files = [
        {
            "input": str(outcome.source),
            "output": str(outcome.target) if outcome.target and not outcome.error else None,
            "status": outcome.status,
            "statistics": outcome.statistics,
            "warnings": outcome.warnings,
            "error": outcome.error,
            **({"reductions": outcome.reductions} if outcome.reductions else {}),
        }
        for outcome in sorted(outcomes, key=lambda outcome: outcome.source)
    ]
    report = {"settings": settings, **_counts(outcomes), "statistics": _totals(outcomes)}
    return json.dumps({**report, "files": files}, indent=2)


def files_line(outcomes: Sequence[Outcome]) -> str:
    counts = _counts(outcomes)
    return (
        f"{len(outcomes):,} file{'' if len(outcomes) == 1 else 's'}: {counts['done']:,} done, "
        f"{counts['skipped']:,} already done, {counts['failed']:,} failed"
    )


def table(outcomes: Sequence[Outcome], rows: dict[str, str]) -> str:
    """Show where the points went, and how the fields of a single file were reduced."""
    totals = _totals(outcomes)
    if not totals:
        return "  no file was read"
    lines = []
    for key, label in ((key, label) for key, label in rows.items() if key in totals):
        share = "" if label in ("points", "points in", "voxels") else "{:8.1%}"
        share = share.format(totals[key] / max(1, totals["points"]))
        lines.append(f"  {label:<28}{totals[key]:>12}{share}")
    reductions = (outcomes[0].reductions if len(outcomes) == 1 else None) or {}
    for how in dict.fromkeys(reductions.values()):
        names = (printable(n) for n in reductions if reductions[n] == how)
        wrapper = textwrap.TextWrapper(80, f"  {how} of".ljust(12), subsequent_indent=" " * 12)
        lines.append(wrapper.fill(", ".join(names)))
    return "\n".join(lines)
