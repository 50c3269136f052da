"""Simulate the published figures, and print them beside the measured ones."""

from __future__ import annotations

import json
from argparse import ArgumentParser
from typing import Any

from sim.base.text import grid
from sim.cli.common import positive
from sim.notify.timed.figures import compare, summary
from sim.notify.timed.profile import profile_names


def _table(rows: list[dict[str, Any]]) -> str:
    def number(value: float) -> str:
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    def percent(error: float | None) -> str:
        return "" if error is None else f"{error:+.0%}"

    cells = [
        [row["scenario"], row["machine"], row["protocol"], str(row["x"]), number(row["value"]),
         number(row["simulated"]), percent(row["error"]), row["use"]]
        for row in rows
    ]  # fmt: skip
    headings = ["scenario", "machine", "protocol", "x", "measured", "simulated", "error", "use"]
    totals = [
        [each["machine"], each["protocol"], str(each["rows"]), f"{each['median']:.0%}",
         f"{each['worst']:.0%}"]
        for each in summary(rows)
    ]  # fmt: skip
    below = grid(
        ["machine", "protocol", "predicted\nrows", "median\nerror", "worst"], totals, {0, 1}
    )
    return "\n".join([*grid(headings, cells, {0, 1, 2, 7}), "", *below])


def main(argv: list[str]) -> int:
    parser = ArgumentParser(
        "python -m tools.studies figures", description="Simulate published figures."
    )
    parser.add_argument("--quick", action="store_true", help="a few rows of each benchmark")
    parser.add_argument("--machine", choices=profile_names())
    parser.add_argument("--jobs", type=positive, metavar="N")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args(argv)
    rows = compare(quick=args.quick, machine=args.machine, jobs=args.jobs, progress=True)
    document = {"format": 1, "figures": rows, "summary": summary(rows)}
    print(json.dumps(document, indent=1) if args.json else _table(rows))
    return 0
