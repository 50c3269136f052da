"""Verdicts as a chart: a row per protocol, and a column per property or per situation."""

from __future__ import annotations

from collections.abc import Sequence

from sim.core.check import Check
from sim.report import summary
from sim.report.canvas import Chart, finish, panels, plain
from sim.report.summary import FAILS, HOLDS, subject

_COLOURS = {HOLDS: "#dcecf7", FAILS: "#f6cdb8"}


def verdict_chart(checks: Sequence[Check]) -> Chart:
    protocols = list(dict.fromkeys(map(subject, checks)))
    several = len({check["situation"] for check in checks}) > 1
    cells: dict[tuple[str, str], tuple[str, str]] = {}
    for check in checks:
        said = {
            name: word for name, word in summary.words(check).items() if name in check["properties"]
        }
        if not several:
            cells |= {(subject(check), name): (word, word) for name, word in said.items()}
        elif failed := [name for name, word in said.items() if word == FAILS]:
            cells[subject(check), check["situation"]] = "\n".join(failed), FAILS
        else:
            word = summary.overall(check | {"claims": {}})
            cells[subject(check), check["situation"]] = word, word
    columns = list(dict.fromkeys(column for _, column in cells))
    lines = max(said.count("\n") + 1 for said, _ in cells.values())

    chart, (axes,) = panels(1, 1, 0.6 + len(protocols) * (0.2 + 0.17 * lines))
    chart.set_figwidth(max(8.0, 1.6 + 1.35 * len(columns)))
    for (protocol, column), (text, word) in cells.items():
        x, y = columns.index(column), protocols.index(protocol)
        axes.barh(y, 0.96, 0.9, left=x - 0.48, color=_COLOURS.get(word, "#eceef0"))
        axes.text(x, y, text, ha="center", va="center", fontsize=10.5)
    axes.set_xticks(range(len(columns)), map(plain, columns), fontsize=10.5)
    axes.set_yticks(range(len(protocols)), map(plain, protocols))
    axes.set(xlim=(-0.5, len(columns) - 0.5), ylim=(len(protocols) - 0.5, -0.5))
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    axes.grid(False)

    notes = ["A cell names the properties that fail."] * several
    notes += [f"Bounds of {plain(c['situation'])}: {b}." for c, b in summary.bounds(checks) if b]
    finish(chart, [], notes)
    return chart
