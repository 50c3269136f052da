"""results/calibration.*: every measured figure beside the simulator's."""

from __future__ import annotations

import json
from pathlib import Path
from statistics import median
from typing import Any

from sim.base.files import read_json, write_atomically
from sim.base.text import number
from sim.report.accuracy import Accuracy, Row
from tools.studies import markdown

_MISS = 0.25


def page(accuracy: Accuracy) -> str:
    def line(row: Row) -> list[object]:
        error = "" if row["error"] is None else f"{row['error']:+.0%}"
        missed = row["error"] is not None and abs(row["error"]) > _MISS
        measured, simulated = number(row["value"]), number(row["simulated"])
        use = "fitted" if row["use"] == "fit" else "predicted"
        marked = f"**{error}**" if missed else error
        return [f"`{row['protocol']}`", row["x"], measured, simulated, marked, use]

    groups: dict[tuple[str, str, str, str], list[Row]] = {}
    for row in accuracy.rows:
        key = row["benchmark"], row["machine"], row["parameter"], row["unit"]
        groups.setdefault(key, []).append(row)
    tables = []
    for (benchmark, machine, parameter, unit), rows in groups.items():
        headings = ["Protocol", parameter.capitalize(), "Measured", "Simulated", "Error", "Use"]
        sources = "; ".join(dict.fromkeys(row["source"] for row in rows))
        tables += [
            f"### {benchmark}, on {machine}",
            f"Unit: {unit}. Scenario: `{rows[0]['scenario']}`. Source: {sources}.",
            markdown.table(headings, map(line, rows)),
        ]

    predicted = [row for row in accuracy.rows if row["use"] != "fit" and row["error"] is not None]
    errors = [abs(row["error"]) for row in predicted]
    summary = [
        [e["machine"], f"`{e['protocol']}`", e["rows"], f"{e['median']:.0%}", f"{e['worst']:.0%}"]
        for e in accuracy.summary
    ]
    return markdown.page(
        "Measured and simulated figures",
        "python -m tools.studies results calibration",
        f"Over {len(errors)} predictions the median error is {median(errors):.0%}, and "
        f"{sum(error > _MISS for error in errors)} miss by more than {_MISS:.0%} (in bold below). "
        "An error is simulated / measured - 1; a measured zero has none. A fitted figure set a "
        "cost in its machine's profile, and so tests nothing. The laggard rule behind the "
        "`targeted` figures is uncertain, so `lag-only` is held to them too. "
        "[calibration.json](calibration.json) has the rows, and "
        "[docs/reference/calibration.md](../docs/reference/calibration.md) the method.",
        "![The ratio of simulated to measured, for every figure](calibration-errors.png)",
        "## Errors of the predictions",
        markdown.table(["Machine", "Protocol", "Figures", "Median", "Worst"], summary),
        "## Every figure",
        "![Measured points and simulated curves for each benchmark](calibration-curves.png)",
        *tables,
    )


def files() -> dict[str, str | bytes]:
    accuracy = Accuracy.measure()
    lines = ",\n".join(json.dumps(row) for row in accuracy.rows)  # so that a diff shows rows
    scenarios = (row["scenario"] for row in accuracy.rows)
    return {
        "calibration.json": f'{{"format": 1, "figures": [\n{lines}\n]}}\n',
        "calibration.md": page(accuracy),
        "calibration-errors.png": accuracy.plot().as_png(),
        "calibration-curves.png": accuracy.plot(*scenarios).as_png(dpi=100),
    }


def as_claimed(rows: list[dict[str, Any]]) -> bool:
    """Half of the figures that no fit has seen are within a tenth."""
    errors = [each["error"] for each in rows if each["use"] == "predict"]
    return bool(median(abs(each) for each in errors if each is not None) <= 0.1)


def run(folder: Path) -> bool:
    for name, content in files().items():
        write_atomically(folder / name, content)
    return as_claimed(read_json(folder / "calibration.json")["figures"])
