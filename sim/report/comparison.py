"""The report's sections for a simulation, on models or beside a real server."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

from sim.core.mechanism import Column, Run
from sim.report import matrix, measures, remarks
from sim.report.markup import Markup, folded, join, table, tag
from sim.report.matrix import swatch
from sim.report.safety import Safety, entrant
from sim.report.stepper import Case, counterexamples, link
from sim.report.table import cell
from sim.scenario.repeat import Invocation, spell

if TYPE_CHECKING:
    from sim.report.page import Section

_MOST_COLUMNS = 11
_MOST_ROWS_OPEN = 40
_MOST_OUTCOMES = 60
_LONGEST_INPUT = 100_000


def sections(data: Mapping[str, Any]) -> Iterator[Section]:
    runs: list[Run] = data["runs"]
    models = [run for run in runs if run.get("source") != "server"]
    safety = Safety(runs, data.get("model", "notify"))
    invocation = Invocation.from_json(data.get("inputs", {}))
    cases: list[Case] = []
    verdicts = []
    for run in runs:
        links = []
        for each in run["violations"]:
            where = f" at {remarks.point(run)}" if remarks.point(run) else ""
            heading = f"{entrant(run)}{where}: {each['property']}"
            links.append(tag("div", link(each["property"], len(cases))))
            command = invocation.command(run)
            cases.append(Case(heading, each.get("message", ""), each.get("trace"), command))
        if run.get("differences"):
            links.append(tag("div", tag("a", "differs from the server", href="#server")))
        verdicts.append(tag("td", *links, class_="violated") if links else tag("td", "ok"))

    compared = [
        _paragraph(remarks.answer(models) if models else [], "answer"),
        _table(data, safety, verdicts),
        _paragraph([*safety.key(), *remarks.small_print(models)], "note"),
        _limits(models),
    ]
    yield "comparison", "Comparison", join(compared)
    yield "server", "The server beside the model", _blocks(remarks.against_server(runs))
    yield "charts", "Charts", join(_charts(data))
    outcomes = (
        lines for _, same in groupby(models, remarks.point) for lines in remarks.outcomes([*same])
    )
    yield "outcomes", "What the clients saw", _blocks(outcomes)
    yield "counterexamples", "Counterexamples", counterexamples(cases)
    yield "verdicts", "Verdicts over every schedule", _verdicts(safety)
    yield "inputs", "Inputs", _inputs(data, invocation)


def _paragraph(lines: Sequence[str], kind: str) -> Markup | None:
    return tag("p", " ".join(line.strip() for line in lines), class_=kind) if lines else None


def _blocks(blocks: Iterable[Sequence[str]]) -> Markup:
    made = [tag("pre", "\n".join(lines).strip("\n")) for lines in blocks if lines]
    more = tag("p", f"result.json has {len(made) - _MOST_OUTCOMES:,} more.", class_="note")
    return join(made if len(made) <= _MOST_OUTCOMES else [*made[:_MOST_OUTCOMES], more])


def _table(data: Mapping[str, Any], safety: Safety, verdicts: list[Markup]) -> Markup:
    runs = data["runs"]
    keys = list(runs[0].get("parameters", {}))

    def one(columns: list[Column], first: bool) -> Markup:
        rows = [
            [
                *(spell(run.get("parameters", {}).get(key)) for key in keys),
                tag("td", swatch(run["protocol"]), safety.label(entrant(run)), class_="name"),
                *[verdict] * first,
                *(tag("td", cell(run, c).replace("+-", "±"), class_="number") for c in columns),
            ]
            for run, verdict in zip(runs, verdicts, strict=True)
        ]
        headings = [tag("div", " ".join(c.heading.split()), class_="number") for c in columns]
        left = [*map(measures.parameter_label, keys), "protocol", *["verdict"] * first]
        return table([*left, *headings], rows)

    groups = measures.tables(data)
    every = [column for group in groups for column in group]
    if len(keys) + len(every) + 2 * any(run["violations"] for run in runs) <= _MOST_COLUMNS:
        made = one(every, first=True)
    else:
        made = join(one(group, first=not index) for index, group in enumerate(groups))
    return made if len(runs) <= _MOST_ROWS_OPEN else folded(f"All {len(runs):,} runs", made)


def _limits(runs: list[Run]) -> Markup | None:
    lines = remarks.bottlenecks(runs) if runs else []
    return tag("pre", "\n".join(lines)) if lines else None


def _charts(data: Mapping[str, Any]) -> Iterator[Markup]:
    from sim.report.charts import Charts

    charts = Charts(data)
    groups: dict[str, list[measures.Measure]] = {"Work and throughput": [], "Time": []}
    for column in (column for each in measures.tables(data) for column in each):
        measure = measures.of_column(column)
        values = {measure.of(run) for run in data["runs"]} - {None}
        # What is the same in every run shows nothing, but a report should have one chart.
        if values and (len(values) > 1 or not any(groups.values())):
            groups["Time" if column.unit in measures.TIMES else "Work and throughput"].append(
                measure
            )
    if all(each.path.startswith("latency.") for each in groups["Time"]):
        groups["Latency"] = groups.pop("Time")
    for heading, group in groups.items():
        if group:
            yield tag("h3", heading)
        # With several settings each measure is a row of panels, and needs the legend near it.
        for chosen in (
            [[each] for each in group] if len(charts.facets) > 1 else filter(None, [group])
        ):
            name = "; ".join(each.label for each in chosen)
            yield tag("figure", charts.compare(chosen).as_svg(name))
    last = [run for run in data["runs"] if remarks.point(run) == remarks.point(data["runs"][-1])]
    if timed := measures.series(last):
        name = "Over time: " + "; ".join(each.label for each in timed)
        yield join([tag("h3", "Over time"), tag("figure", charts.over_time(timed).as_svg(name))])


def _verdicts(safety: Safety) -> Markup:
    if not safety.checks:
        return Markup()
    said = (
        "A run tries one schedule. These are TLC's verdicts on all schedules within small bounds, "
        "as recorded for this version; python -m sim check repeats them. A protocol is marked "
        "unsafe if it violated a property in a run, "
        f"or breaks one where {safety.baseline} keeps it."
    )
    reasons = [
        tag("li", tag("b", safety.label(name)), f" {standing.reasons()}")
        for name, standing in safety.standings.items()
        if standing.unsafe
    ]
    listed = tag("ul", *reasons) if reasons else None
    return join([tag("p", said), listed, matrix.verdicts(safety.checks, {})])


def _inputs(data: Mapping[str, Any], invocation: Invocation) -> Markup:
    inputs, runs = data.get("inputs", {}), data["runs"]
    facts = {
        "scenario": inputs.get("scenario") or inputs.get("name"),
        "model": data.get("model"),
        "seed": ", ".join(dict.fromkeys(str(run["seed"]) for run in runs if "seed" in run)),
        "cost profile": ", ".join({r["profile"]["name"]: 0 for r in runs if "profile" in r}),
        "plugins": ", ".join(invocation.plugins),
        **{f"set {key}": spell(value) for key, value in invocation.overrides.items()},
    }
    last = [run for run in runs if remarks.point(run) == remarks.point(runs[-1])]
    models = [run for run in last if run.get("source") != "server"] or last
    repeat = "to repeat the last point" if len(last) < len(runs) else "to repeat it"
    server = f" --server {invocation.server}" if invocation.server and invocation.scenario else ""
    facts[repeat] = tag("code", invocation.command(*models) + server)
    parts = [table(["input", "value"], [each for each in facts.items() if each[1]])]
    for name, whole in {"The scenario": inputs.get("text"), **inputs.get("files", {})}.items():
        if whole:
            cut = "\n… result.json has the rest." if whole[_LONGEST_INPUT:] else ""
            shown = tag("pre", whole[:_LONGEST_INPUT] + cut)
            parts.append(folded(name, shown, shut=whole.count("\n") > 60))
    return join(parts)
