"""A simulation's runs as charts: bars at one point, lines along a sweep, and series in time."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from functools import partial
from math import nan
from typing import Any, cast

import numpy
from matplotlib.axes import Axes

from sim.base.errors import InputError, unknown
from sim.base.text import number, roughly, some
from sim.core.run import Run, Simulated
from sim.report import capacity_page
from sim.report import measures as measuring
from sim.report.canvas import FONT, Chart, finish, panels, plain, scale, short, stroke
from sim.report.markup import Markup, folded, note, tag
from sim.report.measures import SERIES, Labels, Measure, lookup
from sim.report.remarks import point
from sim.report.safety import UNSAFE, Safety, entrant
from sim.report.style import Look, look
from sim.report.summary import grouped
from sim.report.verdict_chart import verdict_chart
from sim.scenario.repeat import spell

MOST_FACETS = 6
_MOST_TICKS = 8
_MOST_TIMELINES = 4
_APART = 0.015  # of a panel's height: lines that are closer hide each other


def plot(data: Any, names: Sequence[str], x: str | None = None, per: str | None = None) -> Chart:
    """What `Result.plot` draws."""
    if "checks" in data:
        if names or x or per:
            raise InputError("a check's only chart is its verdicts, so plot() takes no argument")
        return verdict_chart(data["checks"])
    if "capacities" in data:
        latencies = ("delivery_p99_ms", "transaction_p99_ms")
        if x or per or names[1:] or not set(names) <= set(latencies):
            raise InputError(f"a capacity search has one chart each of {' and '.join(latencies)}")
        return capacity_page.chart(data, cast(capacity_page.Latency, names[0]) if names else None)
    if "runs" not in data:
        raise InputError(f"a {data.get('kind')} has no chart")
    charts = Charts(data, x, least_width=9)
    chosen = [charts.labels.chosen(name, per) for name in names or [*charts.labels.columns][:1]]
    timed = [each.path.startswith(SERIES) for each in chosen]
    if any(timed) and not all(timed):
        raise InputError("series are drawn against time, so they need a chart of their own")
    if any(timed):
        where, runs = charts.points[-1]
        return charts.over_time(
            chosen, runs, [f"At {plain(where, 200)}."] * bool(where) + charts.notes()
        )
    return charts.compare(chosen, charts.facets, charts.notes(chosen))


def figures(data: Simulated) -> Iterator[Markup | None]:
    """A page's charts, each a single panel, so that a narrow screen has one to a row."""
    charts = Charts(data)
    marks = [f"{UNSAFE} Unsafe."] * any(each.unsafe for each in charts.safety.standings.values())

    def row(drawn: Iterator[tuple[str, Chart]]) -> Markup:
        return tag("div", *(tag("figure", b.as_svg(a)) for a, b in drawn), class_="charts")

    # What is the same in every run shows nothing.
    every = map(charts.labels.measure, charts.labels.columns)
    varied = [each for each in every if len({each.of(run) for run in charts.runs} - {None}) > 1]
    timed = [
        each for each, column in charts.labels.columns.items() if column.unit in measuring.TIMES
    ]
    groups = grouped(varied, lambda each: "Time" if each.path in timed else "Work and throughput")
    for heading, group in groups.items():
        cells = [(each, facet) for each in group for facet in charts.facets]
        yield tag("h3", heading)
        yield row((each.label, charts.compare([each], [facet], marks)) for each, facet in cells)

    points = [(where, runs) for where, runs in charts.points if charts.labels.series(runs)]
    shown = points[:: -1 - (len(points) - 1) // _MOST_TIMELINES][::-1] if points else []
    if shown:
        yield tag("h3", "Over time")
        yield note(shown != points and f"At {len(shown)} of the {len(points)} points.")
    for where, runs in shown:
        series = charts.labels.series(runs)
        made = row((f"Over time: {e.label}", charts.over_time([e], runs, marks)) for e in series)
        yield folded(f"At {where}", made, shut=runs is not shown[-1][1]) if where else made
    if varied or shown:
        yield note(*charts.notes(varied))


def look_of(run: Run) -> Look:
    own = look(run["protocol"])
    return own._replace(marker="*", dash=":") if run.get("source") == "server" else own


class Charts:
    def __init__(self, data: Simulated, x: str | None = None, least_width: float = 0) -> None:
        self._panels = partial(panels, least_width=least_width)
        self.runs: list[Run] = data["runs"]
        self.points = list(grouped(self.runs, point).items())
        self.labels = Labels(data)
        self.safety = Safety(self.runs, data.get("model"))
        #: The values of each swept key, in order, by how they are written.
        self.swept: dict[str, dict[str, Any]] = {}
        for run in self.runs:
            for key, value in run.get("parameters", {}).items():
                self.swept.setdefault(key, {})[spell(value)] = value
        if x is not None and x not in self.swept:
            raise InputError(unknown("swept key", x, self.swept) if self.swept else "no sweep")
        varied = [key for key in reversed(self.swept) if len(self.swept[key]) > 1]
        self.x = x or max(varied, key=lambda k: (self._numeric(k), len(self.swept[k])), default="")
        settings = list(grouped(self.runs, lambda run: repr(self._setting(run))).values())
        #: The runs at each setting of the keys that are not on the x axis.
        self.facets, self.settings = settings[:MOST_FACETS], len(settings)

    def _setting(self, run: Run) -> dict[str, Any]:
        return {key: value for key, value in run.get("parameters", {}).items() if key != self.x}

    def _numeric(self, key: str) -> bool:
        return measuring.quantities(list(self.swept[key].values())) is not None

    def compare(
        self, measures: Sequence[Measure], facets: Sequence[list[Run]], notes: list[str]
    ) -> Chart:
        cells = [(measure, runs) for measure in measures for runs in facets]
        across = len(facets) if facets[1:] else len(measures)
        height = 3.8 if self.x else 1.0 + 0.34 * len(self.safety.standings)
        chart, made = self._panels(len(cells), 2 if across in (2, 4) else 3, height)
        for axes, (measure, runs) in zip(made, cells, strict=True):
            (self._lines if self.x else self._bars)(axes, measure, runs)
            if self.settings > 1:
                title = (
                    f"{plain(self.labels.parameter(key), 24)}: {plain(spell(value), 16)}"
                    for key, value in self._setting(runs[0]).items()
                )
                axes.set_title("\n".join(title), fontsize=FONT)
        finish(chart, self._legend(self.runs) if self.x else [], [*_hidden(made), *notes])
        return chart

    def over_time(self, measures: Sequence[Measure], runs: list[Run], notes: list[str]) -> Chart:
        runs = [run for run in runs if run.get("series")]
        chart, made = self._panels(len(measures), 2)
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
                    style.update(linewidth=1.4, markevery=(every * index // len(runs), every))
                    axes.plot([time * own for time in run["series"]["time_s"]], values, **style)
                    seen += values
            scale(axes, "y", seen, log_from=float("inf"))
            axes.set_xlabel(f"simulated time ({unit})")
            axes.set_ylabel(_axis_label(measure.label, False, 32))
        finish(chart, legend, [*_hidden(made), *notes])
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
            names = [plain(name, max(8, 48 // len(places))) for name in places]
            if len(set(names)) < len(names):  # they differ only where they were cut
                names = [f"{index}: {name}" for index, name in enumerate(names, 1)]
            axes.set_xticks(list(places.values()), names, rotation=20, ha="right")
        elif log_x and len(places) <= _MOST_TICKS:
            axes.set_xticks(list(places.values()), [short(each) for each in places.values()])
        log_y = scale(axes, "y", self._values(measure))
        across = self.labels.parameter(self.x) + (f" ({unit})" if unit else "")
        axes.set_xlabel(_axis_label(across, log_x))
        axes.set_ylabel(_axis_label(measure.label, log_y, 32))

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
            predicted = measure.path.endswith("_per_s") and run.get("source") != "server"
            said = "no value" if value is None else (roughly if predicted else number)(value)
            end = (spread[1] if spread else value or 0, row)
            axes.annotate(said, end, (4, 0), textcoords="offset points", va="center", fontsize=FONT)
        # A bar's length must be its value, so no logarithms here: the labels give the small ones.
        values = self._values(measure)
        scale(axes, "x", values, log_from=float("inf"))
        axes.set_xlim(0, 1.4 * (max(values, default=0) or 1))
        axes.locator_params(axis="x", nbins=3)
        axes.set_yticks(range(len(runs)), [self._label(run) for run in runs])
        axes.set_ylim(len(runs) - 0.4, -0.6)
        axes.grid(False, axis="y")
        axes.set_xlabel(_axis_label(measure.label, False, 30))

    def _values(self, measure: Measure) -> list[float]:
        """Of every facet, so that their panels share a scale."""
        values = [value for run in self.runs if (value := measure.of(run)) is not None]
        return values + [ends[1] for run in self.runs if (ends := measure.interval(run))]

    def _stroke(self, run: Run) -> dict[str, Any]:
        """Earlier protocols have larger markers, to show from behind an equal later one."""
        names = list(self.safety.standings)
        style = stroke(look_of(run), self.safety.standings[entrant(run)].unsafe)
        style["markersize"] *= 1.4 - 0.6 * names.index(entrant(run)) / max(2, len(names) - 1)
        return style | {"label": plain(entrant(run))}

    def _label(self, run: Run) -> str:
        return f"{plain(entrant(run), 24)} {self.safety.standings[entrant(run)].mark}".rstrip()

    def _legend(self, runs: list[Run]) -> list[tuple[str, dict[str, Any]]]:
        one_each = {entrant(run): run for run in runs}.values()
        return [(self._label(run), self._stroke(run)) for run in one_each]

    def notes(self, measures: Sequence[Measure] = ()) -> list[str]:
        notes = self.safety.key()
        if measures and len(self.facets) < self.settings:
            notes.append(f"The first {len(self.facets)} of {self.settings} settings are drawn.")
        if any(measure.interval(run) for measure in measures for run in self.runs):
            notes.append("Whiskers are 95% intervals, of the seeds' noise only.")
        if only := {run["protocol"]: 0 for run in self.runs if run.get("evidence") == "model only"}:
            notes.append(f"A model only: {plain(', '.join(only), 120)}.")
        if profiles := {run["profile"]["name"]: 0 for run in self.runs if "profile" in run}:
            measured = any(run.get("source") == "server" for run in self.runs)
            how = "The server is measured; the rest is predicted" if measured else "Predicted"
            notes.append(f"{how} with the cost profile {plain(', '.join(profiles), 80)}.")
        elif not any("queue_usage" in run for run in self.runs):  # a script has no clock
            notes.append("Predicted from the scenario's costs.")
        return notes


def _hidden(made: Sequence[Axes]) -> Iterator[str]:
    """Sentences that name the protocols whose lines lie on one another."""
    for said, own in grouped(range(len(made)), lambda index: _coinciding(made[index])).items():
        if said:
            numbers = ", ".join(str(index + 1) for index in own)
            where = f" in panel{'s' * bool(own[1:])} {numbers}" * (len(own) < len(made))
            yield f"These lines coincide{where}: {said}."


def _coinciding(axes: Axes) -> str:
    to_panel = axes.transScale + axes.transLimits
    groups: list[tuple[Any, list[str]]] = []
    for line in (each for each in axes.lines if not str(each.get_label()).startswith("_")):
        path, name = to_panel.transform(numpy.asarray(line.get_xydata())), str(line.get_label())
        for first, names in groups:
            if _covers(first, path) and _covers(path, first):
                names.append(name)
                break
        else:
            groups.append((path, [name]))
    return "; and ".join(some(names) for _, names in groups if names[1:])


def _covers(line: Any, points: Any) -> bool:
    heights = numpy.interp(points[:, 0], line[:, 0], line[:, 1])
    within = numpy.clip(points[:, 0], line[0, 0], line[-1, 0])
    return numpy.allclose(numpy.c_[within, heights], points, 0, _APART, equal_nan=True)


def _axis_label(label: str, logarithmic: bool, width: int = 42) -> str:
    return textwrap.fill(plain(label, 50) + ", log scale" * logarithmic, width)
