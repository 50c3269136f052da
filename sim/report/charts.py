"""A simulation's runs as charts: bars at one point, lines along a sweep, and series in time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import nan
from typing import Any

from matplotlib.axes import Axes

from sim.base.errors import InputError, unknown
from sim.base.text import number
from sim.core.mechanism import Run
from sim.report import measures as measuring
from sim.report import remarks
from sim.report.canvas import Chart, finish, panels, plain, scale, short, stroke
from sim.report.measures import SERIES, Measure, lookup
from sim.report.safety import Safety, entrant
from sim.report.style import Look, look
from sim.scenario.repeat import spell

MOST_FACETS = 6
_MOST_TICKS = 8


def plot(
    data: Mapping[str, Any], names: Sequence[str], x: str | None = None, per: str | None = None
) -> Chart:
    """What `Result.plot` draws."""
    if "checks" in data:
        if names or x or per:
            raise InputError("a check's only chart is its verdicts, so plot() takes no argument")
        from sim.report.verdict_chart import verdict_chart

        return verdict_chart(data["checks"])
    first = [column.path for column in measuring.tables(data)[0][:1]]
    chosen = [measuring.named(data, name, per) for name in names or first]
    timed = [each.path.startswith(SERIES) for each in chosen]
    if any(timed) and not all(timed):
        raise InputError("series are drawn against time, so they need a chart of their own")
    charts = Charts(data, x)
    return charts.over_time(chosen) if any(timed) else charts.compare(chosen)


def look_of(run: Run) -> Look:
    own = look(run["protocol"])
    return own._replace(marker="*", dash=":") if run.get("source") == "server" else own


class Charts:
    def __init__(self, data: Mapping[str, Any], x: str | None = None) -> None:
        self.runs: list[Run] = data["runs"]
        self.model: str = data.get("model", "notify")
        self.safety = Safety(self.runs, self.model)
        #: The values of each swept key, in order, by how they are written.
        self.swept: dict[str, dict[str, Any]] = {}
        for run in self.runs:
            for key, value in run.get("parameters", {}).items():
                self.swept.setdefault(key, {})[spell(value)] = value
        if x is not None and x not in self.swept:
            raise InputError(unknown("swept key", x, self.swept) if self.swept else "no sweep")
        varied = [key for key in reversed(self.swept) if len(self.swept[key]) > 1]
        self.x = x or max(varied, key=lambda k: (self._numeric(k), len(self.swept[k])), default="")
        #: The runs at each setting of the keys that are not on the x axis.
        self.facets: dict[str, list[Run]] = {}
        for run in self.runs:
            others = [(k, v) for k, v in run.get("parameters", {}).items() if k != self.x]
            name = "\n".join(_setting(*each) for each in others)
            self.facets.setdefault(repr(others) + "\0" + name, []).append(run)

    def _numeric(self, key: str) -> bool:
        return measuring.quantities(list(self.swept[key].values())) is not None

    def compare(self, measures: Sequence[Measure]) -> Chart:
        facets = list(self.facets.items())[:MOST_FACETS]
        cells = [(measure, *facet) for measure in measures for facet in facets]
        across = len(facets) if facets[1:] else len(measures)
        height = 3.2 if self.x else 0.9 + 0.27 * len(self.safety.standings)
        chart, made = panels(len(cells), 2 if across in (2, 4) else 3, height)
        for axes, (measure, name, runs) in zip(made, cells, strict=True):
            (self._lines if self.x else self._bars)(axes, measure, runs)
            if facets[1:]:
                axes.set_title(name.partition("\0")[2], fontsize=9)
        notes = []
        if len(facets) < len(self.facets):
            notes.append(f"The first {len(facets)} of {len(self.facets)} settings are drawn.")
        if any(measure.interval(run) for measure in measures for run in self.runs):
            notes.append("Whiskers are 95% confidence intervals.")
        finish(chart, self._legend(self.runs) if self.x else [], [*notes, *self._notes()])
        return chart

    def over_time(self, measures: Sequence[Measure]) -> Chart:
        """At the sweep's last point."""
        point = remarks.point(self.runs[-1])
        runs = [run for run in self.runs if remarks.point(run) == point and run.get("series")]
        chart, made = panels(len(measures), 2)
        ends = [run["series"]["time_s"][-1] for run in runs] or [0]
        factor, unit = (1, "s") if max(ends) >= 1 else (1000, "ms")
        # On one clock, a run that is much shorter than the others would be a smear at the left.
        stretched = max(ends) > 3 * min(ends) > 0
        legend = self._legend(runs)
        if stretched:
            unit = "% of each run"
            lengths = (f"{number(end * factor)} {'s' if factor == 1 else 'ms'}" for end in ends)
            legend = [(f"{a} ({b})", c) for (a, c), b in zip(legend, lengths, strict=False)]
        for axes, measure in zip(made, measures, strict=True):
            seen = []
            for index, run in enumerate(runs):
                if values := lookup(run, measure.path):
                    own = 100 / ends[index] if stretched else factor
                    every = max(1, len(values) // 5)
                    style = self._stroke(run)
                    style.update(linewidth=1.1, markevery=(every * index // len(runs), every))
                    axes.plot([time * own for time in run["series"]["time_s"]], values, **style)
                    seen += values
            scale(axes, "y", seen, log_from=float("inf"))
            axes.set_xlabel(f"simulated time ({unit})", fontsize=9)
            axes.set_ylabel(plain(measure.label, 50), fontsize=9)
        where = [f"At {plain(point, 200)}."] if point else []
        finish(chart, legend, [*where, *self._notes()])
        return chart

    def _lines(self, axes: Axes, measure: Measure, runs: list[Run]) -> None:
        values, numeric = self.swept[self.x], self._numeric(self.x)
        xs, unit = measuring.quantities(list(values.values())) or (range(len(values)), "")
        places = dict(zip(values, xs, strict=True))
        for name in self.safety.standings:
            own = [(places[spell(r["parameters"][self.x])], r) for r in runs if entrant(r) == name]
            own.sort(key=lambda pair: pair[0])
            ys = [nan if (y := measure.of(run)) is None else y for _, run in own]
            if own:
                axes.plot([x for x, _ in own], ys, **self._stroke(own[0][1]))
            for x, run in own:
                if spread := measure.interval(run):
                    axes.plot([x, x], spread, color=look_of(run).colour, marker="_", linewidth=1)
        log_x = numeric and scale(axes, "x", list(places.values()), log_from=16)
        if not numeric:
            names = [plain(name, max(8, 60 // len(places))) for name in places]
            if len(set(names)) < len(names):  # they differ only where they were cut
                names = [f"{index}: {name}" for index, name in enumerate(names, 1)]
            axes.set_xticks(list(places.values()), names, rotation=20, ha="right")
        elif log_x and len(places) <= _MOST_TICKS:
            axes.set_xticks(list(places.values()), [short(each) for each in places.values()])
        log_y = scale(axes, "y", self._values(measure))
        across = measuring.parameter_label(self.x) + (f" ({unit})" if unit else "")
        axes.set_xlabel(_axis_label(across, log_x), fontsize=9)
        axes.set_ylabel(_axis_label(measure.label, log_y, "\n"), fontsize=9)

    def _bars(self, axes: Axes, measure: Measure, runs: list[Run]) -> None:
        for row, run in enumerate(runs):
            value, colour = measure.of(run), look_of(run).colour
            unsafe = self.safety.standings[entrant(run)].unsafe
            if value:
                fill = "white" if unsafe or run.get("source") == "server" else colour
                hatch = "/////" if unsafe else None
                axes.barh(row, value, 0.68, color=fill, edgecolor=colour, hatch=hatch)
            if spread := measure.interval(run):
                axes.plot(spread, [row, row], color="#8a9099", marker="|", linewidth=1)
            said = "no value" if value is None else number(value)
            end = (spread[1] if spread else value or 0, row)
            axes.annotate(said, end, (4, 0), textcoords="offset points", va="center", fontsize=8.5)
        # A bar's length must be its value, so no logarithms here: the labels give the small ones.
        values = self._values(measure)
        scale(axes, "x", values, log_from=float("inf"))
        axes.set_xlim(0, 1.3 * (max(values, default=0) or 1))
        axes.locator_params(axis="x", nbins=3)
        axes.set_yticks(range(len(runs)), [self._label(run) for run in runs])
        axes.set_ylim(len(runs) - 0.4, -0.6)
        axes.grid(False, axis="y")
        axes.set_xlabel(plain(measure.label, 50), fontsize=9)

    def _values(self, measure: Measure) -> list[float]:
        """Of every facet, so that their panels share a scale."""
        values = [value for run in self.runs if (value := measure.of(run)) is not None]
        return values + [ends[1] for run in self.runs if (ends := measure.interval(run))]

    def _stroke(self, run: Run) -> dict[str, Any]:
        """Earlier protocols have larger markers, to show from behind an equal later one."""
        names = list(self.safety.standings)
        style = stroke(look_of(run), self.safety.standings[entrant(run)].unsafe)
        style["markersize"] *= 1.4 - 0.6 * names.index(entrant(run)) / max(2, len(names) - 1)
        return style

    def _label(self, run: Run) -> str:
        return f"{plain(entrant(run))} {self.safety.standings[entrant(run)].mark}".rstrip()

    def _legend(self, runs: list[Run]) -> list[tuple[str, dict[str, Any]]]:
        one_each = {entrant(run): run for run in runs}.values()
        return [(self._label(run), self._stroke(run)) for run in one_each]

    def _notes(self) -> list[str]:
        notes = self.safety.key()
        if only := {run["protocol"]: 0 for run in self.runs if run.get("evidence") == "model only"}:
            notes.append(f"A model only: {plain(', '.join(only), 120)}.")
        if profiles := {run["profile"]["name"]: 0 for run in self.runs if "profile" in run}:
            measured = any(run.get("source") == "server" for run in self.runs)
            how = "The server is measured; the rest is predicted" if measured else "Predicted"
            notes.append(f"{how} with the cost profile {plain(', '.join(profiles), 80)}.")
        elif self.model != "notify":  # these have costs of their own, and no profile
            notes.append("Predicted from the scenario's costs.")
        return notes


def _setting(key: str, value: Any) -> str:
    return f"{plain(measuring.parameter_label(key), 32)}: {plain(spell(value), 24)}"


def _axis_label(label: str, logarithmic: bool, gap: str = " ") -> str:
    return plain(label, 50) + (f",{gap}log scale" if logarithmic else "")
