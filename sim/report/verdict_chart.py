"""Verdicts as a chart: a row per protocol, and a column per property or per situation."""

from __future__ import annotations

from collections.abc import Sequence

from sim.report.canvas import Chart, finish, panels, plain
from sim.report.safety import Check
from sim.report.summary import bounds_text

_CELLS = {"holds": ("holds", "#dcecf7"), "violated": ("FAILS", "#f6cdb8")}
_OPEN = ("?", "#eceef0")


def verdict_chart(checks: Sequence[Check]) -> Chart:
    protocols = list(dict.fromkeys(check["protocol"] for check in checks))
    situations = {check["situation"]: check for check in checks}
    cells: dict[tuple[str, str], tuple[str, str]] = {}
    for check in checks:
        verdicts = check["properties"]
        if len(situations) == 1:
            cells |= {(check["protocol"], k): _CELLS.get(v, _OPEN) for k, v in verdicts.items()}
        elif failed := [name for name, verdict in verdicts.items() if verdict == "violated"]:
            cells[check["protocol"], check["situation"]] = "\n".join(failed), _CELLS["violated"][1]
        else:
            decided = set(verdicts.values()) == {"holds"}
            cells[check["protocol"], check["situation"]] = _CELLS["holds"] if decided else _OPEN
    columns = list(dict.fromkeys(column for _, column in cells))
    lines = max(said.count("\n") + 1 for said, _ in cells.values())

    chart, (axes,) = panels(1, 1, 0.5 + len(protocols) * (0.17 + 0.14 * lines))
    chart.set_figwidth(max(7.0, 1.2 + 1.1 * len(columns)))
    for (protocol, column), (said, colour) in cells.items():
        x, y = columns.index(column), protocols.index(protocol)
        axes.barh(y, 0.96, 0.9, left=x - 0.48, color=colour)
        axes.text(x, y, said, ha="center", va="center", fontsize=8.5)
    axes.set_xticks(range(len(columns)), map(plain, columns), fontsize=8.5)
    axes.set_yticks(range(len(protocols)), map(plain, protocols))
    axes.set(xlim=(-0.5, len(columns) - 0.5), ylim=(len(protocols) - 0.5, -0.5))
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    axes.grid(False)

    notes = ["A cell names the properties that fail."] if len(situations) > 1 else []
    if _OPEN in cells.values():
        notes.append("?: nothing found, but the search was not complete.")
    for name in situations:
        bounds = {bounds_text(check): 0 for check in checks if check["situation"] == name}
        notes.append(f"Bounds of {plain(name)}: {' or '.join(bounds)}.")
    finish(chart, [], notes)
    return chart
