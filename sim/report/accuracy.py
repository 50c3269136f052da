"""Measured figures against the simulator's: their errors and curves."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Mapping
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from sim.base.errors import InputError, unknown
from sim.report.summary import grouped

if TYPE_CHECKING:
    from sim.report.canvas import Chart

Row = dict[str, Any]
_BAND = 1.25


class Accuracy:
    """`rows` are those of models/figures.csv, each with `scenario`, `simulated` and `error`.

    `error` is simulated / value - 1. `use` says whether a profile was fitted to the row.
    """

    def __init__(self, rows: Iterable[Mapping[str, Any]]) -> None:
        self.rows: list[Row] = [dict(row) for row in rows]

    @classmethod
    def measure(
        cls, *, quick: bool = False, machine: str | None = None, jobs: int | None = None
    ) -> Accuracy:
        """Simulate every figure, or with `quick` a few of each benchmark's."""
        from sim.notify.timed.figures import compare

        return cls(compare(quick=quick, machine=machine, jobs=jobs))

    @property
    def summary(self) -> list[Row]:
        """The median and the worst error of the predicted rows, per machine and protocol."""
        from sim.notify.timed.figures import summary

        return summary(self.rows)

    def __repr__(self) -> str:
        return f"<Accuracy: {len(self.rows)} figures>"

    def plot(self, *scenarios: str) -> Chart:
        """Every error at a glance, or the measured and simulated curves of some scenarios."""
        known = {row["scenario"]: None for row in self.rows}
        for name in scenarios:
            if name not in known:
                raise InputError(unknown("scenario", name, known))
        if scenarios:
            return _curves([row for row in self.rows if row["scenario"] in scenarios])
        return _errors([row for row in self.rows if row["error"] is not None])


def _styles(rows: list[Row]) -> tuple[dict[str, dict[str, Any]], list[Any], list[str]]:
    from sim.report.canvas import plain, stroke
    from sim.report.safety import Safety
    from sim.report.style import look

    safety = Safety({"protocol": row["protocol"]} for row in rows)
    styles = {name: stroke(look(name), each.unsafe) for name, each in safety.standings.items()}
    legend = [(plain(safety.label(name)), style) for name, style in styles.items()]
    return styles, legend, safety.key()


def _errors(rows: list[Row]) -> Chart:
    from matplotlib.ticker import NullLocator

    from sim.report.canvas import finish, panels, plain

    styles, legend, notes = _styles(rows)
    groups = grouped(rows, itemgetter("scenario", "machine", "protocol"))
    chart, (axes,) = panels(1, 1, 1.0 + 0.3 * len(groups))
    chart.set_figwidth(12)
    least = 1 / 16  # a simulated zero has no logarithm
    for y, ((_, _, protocol), own) in enumerate(groups.items()):
        predicted = [max(least, 1 + row["error"]) for row in own if row["use"] != "fit"]
        fitted = [max(least, 1 + row["error"]) for row in own if row["use"] == "fit"]
        style = styles[protocol].copy()
        style.update(linestyle="none")
        axes.plot(predicted, [y] * len(predicted), **style)
        axes.plot(fitted, [y] * len(fitted), "|", color="#5f6670", markersize=13)
    axes.axvspan(1 / _BAND, _BAND, color="#eceef0", zorder=0)
    axes.set_xscale("log")
    reach = 1.15 * max([2, *(max(r, 1 / r) for r in (max(least, 1 + e["error"]) for e in rows))])
    ticks = [1 / 16, 1 / 4, 1 / 2, 1 / _BAND, 1, _BAND, 2, 4, 16]
    axes.set_xticks(ticks, [f"{each:.3g}" for each in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set(xlim=(1 / reach, reach), ylim=(len(groups) - 0.4, -0.6))
    axes.set_yticks(range(len(groups)), [plain(", ".join(key), 70) for key in groups])
    axes.set_xlabel("simulated ÷ measured, log scale")
    said = "A marker is a prediction; a grey stroke is a figure that a profile was fitted to."
    points = [(label, style | {"linestyle": "none"}) for label, style in legend]
    finish(chart, points, [said, *notes])
    return chart


def _curves(rows: list[Row]) -> Chart:
    from sim.report.canvas import FONT, finish, panels, plain, scale

    styles, legend, notes = _styles(rows)
    groups = grouped(rows, itemgetter("benchmark", "machine", "parameter", "unit"))
    chart, made = panels(len(groups), 2 if len(groups) in (2, 4) else 3, 4.2)
    for axes, ((benchmark, machine, parameter, unit), own) in zip(
        made, groups.items(), strict=True
    ):
        for protocol, points in grouped(own, itemgetter("protocol")).items():
            points.sort(key=lambda row: row["x"])
            xs, style = [row["x"] for row in points], styles[protocol].copy()
            style.update(marker="_" if len(points) == 1 else "none", markersize=18)
            axes.plot(xs, [row["simulated"] for row in points], **style)
            style = styles[protocol].copy()
            style.update(linestyle="none")
            axes.plot(xs, [row["value"] for row in points], **style)
        log_x = scale(axes, "x", [row["x"] for row in own], log_from=16)
        log_y = scale(axes, "y", [row[key] for row in own for key in ("value", "simulated")])
        name = textwrap.fill(plain(f"{benchmark} ({machine})", 120), 34)
        axes.set_title(name, fontsize=FONT)
        axes.set_xlabel(plain(parameter) + ", log scale" * log_x)
        axes.set_ylabel(textwrap.fill(plain(unit, 60) + ", log scale" * log_y, 32))
    finish(chart, legend, ["Markers are measured, and lines are simulated.", *notes])
    return chart
