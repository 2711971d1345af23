"""What `lanewise voxelize` prints."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from lanewise.cli._job import Outcome

_STATUSES = ("done", "skipped", "failed")


def _totals(outcomes: Sequence[Outcome]) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for outcome in outcomes:
        totals.update(outcome.statistics or {})
    return dict(totals)


def _counts(outcomes: Sequence[Outcome]) -> dict[str, int]:
    counts = Counter(str(outcome.status) for outcome in outcomes)
    return {status: counts[status] for status in _STATUSES}


def as_json(outcomes: Sequence[Outcome], settings: dict[str, Any]) -> str:
    files = [
        {
            "input": str(outcome.source),
            "output": str(outcome.target) if outcome.target and not outcome.error else None,
            "status": outcome.status,
            "statistics": outcome.statistics,
            "warnings": outcome.warnings,
            "error": outcome.error,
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


def table(outcomes: Sequence[Outcome], settings: dict[str, Any]) -> str:
    """Where the points went."""
    totals = _totals(outcomes)
    if not totals:
        return "  no file was read"
    rows = {
        "kept": "kept",
        "not_finite": "NaN or infinite",
        "out_of_range": "out of range",
        "lost_to_max_points": f"over max_points ({settings['max_points']})",
        "lost_to_max_voxels": f"over max_voxels ({settings['max_voxels'] or 'none'})",
    }
    lines = [f"  {'points':<28}{totals['points']:>12}"]
    for key, label in rows.items():
        lines.append(
            f"    {label:<26}{totals[key]:>12}{totals[key] / max(1, totals['points']):8.1%}"
        )
    lines.append(f"  {'voxels':<28}{totals['voxels']:>12}")
    return "\n".join(lines)
