"""The benchmark's command line."""

import argparse
import importlib
import json
import pkgutil
import platform
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lanewise as lw
from bench import harness, report, suites


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench")
    add = parser.add_argument
    add("--suite", nargs="+", help="modules of bench/suites to run (default: all)")
    add("--only", default="", help="a regular expression, searched in 'group: case'")
    add("--threads", type=int, nargs="+", help="thread counts (default: one and all)")
    add("--seconds", type=float, default=0.6, help="time to spend on a case, after five rounds")
    add("--no-peers", action="store_true", help="time only Lanewise and the bandwidth loops")
    add("--smoke", action="store_true", help="run only the first case of each group, briefly")
    add("--output", type=Path, help="a folder for results.json, summary.md and chart.png")
    return parser.parse_args()


def all_groups(names: list[str] | None) -> Iterator[harness.Group]:
    for name in names or [module.name for module in pkgutil.iter_modules(suites.__path__)]:
        yield from importlib.import_module(f"bench.suites.{name}").groups()


def describe_machine() -> dict[str, Any]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {"cpu": model[1] if model else platform.machine(), **lw.runtime_info()}


def main() -> None:
    args = parse_arguments()
    machine = describe_machine()
    title = f"Lanewise {machine['version']} on {machine['cpu']}, {machine['isa']}"
    print(f"{title}\nRatios of medians, with quartiles. Above 1, Lanewise is the faster.")
    counts = args.threads or sorted({1, machine["threads"]})
    if args.smoke:
        counts, args.seconds = counts[-1:], 0
    rows, summaries = [], []
    for group in all_groups(args.suite):
        names = [name for name in group.cases if re.search(args.only, f"{group.title}: {name}")]
        if args.smoke:
            del names[int(group.in_smoke_run) :]
        own_counts = [1] if group.one_thread_only else counts
        if group.several_threads_only:
            own_counts = [count for count in counts if count > 1]
        if names:
            print(f"\n{group.title}")
        own = []
        for name in names:
            contest = group.cases[name]()
            for threads in own_counts:
                row = harness.measure(contest, threads, args.seconds, not args.no_peers)
                own.append({"group": group.title, "case": name, **row})
                print(report.format_row(own[-1]), flush=True)
            del contest
        rows += own
        summaries += report.summarise(group, own)
    if not rows:
        sys.exit(f"No case matches {args.only!r}")

    table = report.summary_table(summaries)
    print(f"\n{table}")
    if args.output:
        args.output.mkdir(parents=True, exist_ok=True)
        peers = [
            name for name in ("numpy", "torch", "numexpr", "spconv", "mmcv") if name in sys.modules
        ]
        machine["peers"] = {name: str(sys.modules[name].__version__) for name in peers}
        results = {"machine": machine, "summaries": summaries, "rows": rows}
        (args.output / "results.json").write_text(json.dumps(results, indent=1))
        (args.output / "summary.md").write_text(table + "\n")
        report.draw_chart(summaries, title, args.output / "chart.png")
        print(f"\nWrote results.json, summary.md and chart.png to {args.output}")


if __name__ == "__main__":
    main()
