"""The report's sections for a simulation, on models or beside a real server."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from sim.base.text import plural, some
from sim.core import manifest
from sim.core.check import Check
from sim.core.mechanism import Column
from sim.core.run import Run, Simulated
from sim.report import check_page, measures, outcomes, remarks, summary, unheard, unknowns
from sim.report.check_page import link
from sim.report.markup import (
    Markup,
    Section,
    clipped,
    copyable,
    folded,
    join,
    note,
    prose,
    table,
    tag,
    terms,
)
from sim.report.remarks import at, names, point
from sim.report.safety import PASSED, Faults, Safety, Standing, command, entrant
from sim.report.stepper import Cases, Counterexample
from sim.report.summary import grouped
from sim.scenario.repeat import Invocation, spell

_MOST_COLUMNS = 12
_MOST_ROWS_OPEN = 40
_MOST_POINTS = 200
_FEW_POINTS = 6
_MOST_STATEMENTS = 300
_LONGEST_INPUT = 100_000


def title(data: Simulated) -> str:
    runs, name = data["runs"], data.get("inputs", {}).get("name")
    under = some(dict.fromkeys(map(entrant, runs)), 5)
    if remarks.own_traffic(runs):
        return f"Your traffic, replayed under {under}"
    return (
        f"Simulation of {name} under {under}"
        if name and name != "scenario"
        else f"Simulation of {under}"
    )


def sections(data: Simulated) -> Iterator[Section]:
    from sim.report.charts import figures

    page = _Page(data)
    yield Section("advice", "What went wrong, and what to do", page.advice())
    yield unheard.section(data)
    yield Section("outcomes", "What the clients saw", page.at_each_point(page.statements))
    yield Section("comparison", "Comparison", page.comparison())
    yield Section("unknowns", unknowns.HEADING, unknowns.listed(data.get("unknowns", ())))
    beside = remarks.against_server(data["runs"])
    both = join(tag("pre", "\n".join(filter(None, each))) for each in beside)
    yield Section("server", "The server beside the model", both)
    yield Section("charts", "Charts", join(figures(data)))
    yield Section("counterexamples", "Counterexamples", page.cases.drawn(stop=page.seen))
    yield Section("verdicts", "What is known of the designs", page.known())
    yield Section("inputs", "Inputs", page.inputs())


class _Page:
    def __init__(self, data: Simulated) -> None:
        self.data = data
        self.runs: list[Run] = data["runs"]
        self.points = grouped(self.runs, point)
        self.safety = Safety(self.runs, data.get("model"))
        self.invocation = Invocation.from_json(data.get("inputs", {}))
        self.cases = Cases()
        self.own_traffic = remarks.own_traffic(self.runs)
        #: Verdicts on designs say nothing about the user's own application or traffic.
        self.judges = not (self.own_traffic or data.get("model") == "worker")
        #: The addresses of the runs' own counterexamples, and of those on record.
        self.own: dict[tuple[int, str], str] = {}
        self.recorded: dict[tuple[str, str, str], str] = {}
        for runs in self.points.values():
            failed = [(run, each) for run in runs for each in run["violations"]]
            script = outcomes.script(data.get("inputs", {}), runs[0]) if failed else []
            for run, each in failed:
                self._add(run, each, [f"{who}: {sql}" for who, sql in script])
        self.seen = len(self.cases)

    def _add(self, run: Run, violation: Mapping[str, Any], script: list[str]) -> None:
        name = violation["property"]
        about = (promise := summary.statement(self.data, name)) and f"{name} promises: {promise}"
        told = violation.get("message", ""), violation.get("trace"), self.invocation.command(run)
        case = Counterexample(f"{entrant(run)}{at(run)}: {name}", about, *told, script)
        self.own[id(run), name] = self.cases.add(case)

    def advice(self) -> Markup:
        parts: list[Markup | None] = []
        for name, runs, said, commands in list(outcomes.advice(self.runs))[:_MOST_POINTS]:
            where = at(runs[0]) if len(set(map(point, runs))) == 1 else ""
            parts += [
                tag(
                    "h3",
                    link(name, self.own[id(runs[0]), name]),
                    f" fails under {names(runs)}{where}",
                ),
                note(f"It promises: {summary.statement(self.data, name)}"),
                terms((label, prose(each)) for label, each in said.items()),
                *map(copyable, commands),
            ]
        return join(parts)

    def at_each_point(self, told: Callable[[list[Run]], Markup]) -> Markup:
        """`told` gives what there is to say of the runs at one point."""
        said = [(where, told(runs)) for where, runs in list(self.points.items())[:_MOST_POINTS]]
        shut = len(said) > _FEW_POINTS
        made = [folded(tag("b", f"At {a}"), b, shut=shut) if a else b for a, b in said if b]
        left = len(self.points) - len(said)
        return join(
            [*made, note(made and left and f"result.json has {plural(left, 'more point')}.")]
        )

    def statements(self, runs: list[Run]) -> Markup:
        if not (runs := outcomes.scripted(remarks.modelled(runs))):
            return Markup()
        script = dict(enumerate(outcomes.script(self.data.get("inputs", {}), runs[0])))
        happened = grouped(outcomes.events(runs).items(), lambda each: each[0][0])
        numbers = sorted({*script, *happened})
        shown = (
            numbers if len(numbers) <= _MOST_STATEMENTS else sorted([*happened][:_MOST_STATEMENTS])
        )

        def row(number: int) -> list[object]:
            who, sql = script.get(number, ("", ""))
            lines = [
                tag("div", said, note(group != runs and f" under {names(group)}", name="span"))
                for (_, said), group in happened.get(number, ())
            ]
            text = tag("code", who and tag("b", who, ": "), clipped(sql, 200))
            return [number, text, join(lines) or note("succeeds" * bool(who), name="span")]

        left = len(numbers) - len(shown)
        hint = note("Statements count from 0.", left and f"{left:,} more are not shown.")
        made = table(["no.", "statement", "what happened"], map(row, shown))
        return join([hint, made]) if len(shown) <= _MOST_ROWS_OPEN else folded("Show", hint, made)

    def comparison(self) -> Markup:
        models, groups = remarks.modelled(self.runs), measures.tables(self.data)
        every = [column for group in groups for column in group]
        if len(self.runs[0].get("parameters", ())) + len(every) <= _MOST_COLUMNS:
            groups = [every]
        numbers = join(map(self._numbers, groups))
        if len(self.runs) > _MOST_ROWS_OPEN:
            numbers = folded(f"All {len(self.runs):,} runs", numbers)
        return join(
            [
                self._answer(models)
                if len(self.points) == 1
                else _listed(remarks.trend(self.data)),
                self._standings(),
                numbers,
                unheard.quiet_note(self.data),
                tag("p", prose(said)) if (said := remarks.assumed(self.runs)) else None,
                note(*self.safety.key(), *map(prose, remarks.small_print(models, every))),
                self.at_each_point(self._explained),
            ]
        )

    def _standings(self) -> Markup:
        standings = self.safety.standings
        rows = [[check_page.named(each.run, n), self._seen(n)] for n, each in standings.items()]
        if not self.judges:
            exposure = remarks.exposure(self.runs, self.safety) if self.own_traffic else None
            return join([table(["protocol", "in this run"], rows, "cards"), _listed(exposure)])
        for row, each in zip(rows, standings.values(), strict=True):
            row.append(self._known(each))
        broken = {name: 0 for each in standings.values() for name in (*each.found, *each.shared)}
        return join(
            [
                table(["protocol", "in this run", "known of the design"], rows, "cards"),
                note("A run tries a few schedules; what is known comes from trying them all."),
                *(note(self._promise(name), name="div") for name in broken),
            ]
        )

    def _promise(self, name: str) -> str:
        return f"{name} promises: {summary.statement(self.data, name)}"

    def _seen(self, name: str) -> Markup:
        runs = [run for run in self.runs if entrant(run) == name]
        found = [(each["property"], run) for run in runs for each in run["violations"]]
        lines = []
        for each, same in grouped(found, lambda pair: pair[0]).items():
            where = some((point(run) for _, run in same), 2, "; ")
            said = link(each, self.own[id(same[0][1]), each]), " fails", where and f" at {where}"
            lines.append(tag("div", *said))
        if any(run.get("differences") for run in runs):
            lines.append(tag("div", link("differs from the server", "#server")))
        return tag("td", join(lines) or "no violation", class_="violated" if lines else "name")

    def _known(self, standing: Standing) -> Markup:
        if standing.run.get("source") == "server":
            return tag("td")
        parts: list[object] = [tag("b", standing.verdict)]
        if standing.verdict == PASSED:
            parts.append(link(" every check, within its bounds", "#verdicts"))
        for name, checks in standing.found.items():
            where = some((each["situation"] for each in checks), 2)
            said = self._fault(name, checks[0]), f" fails in {where}"
            parts.append(tag("div", *said))
        if standing.shared:
            intro = f"It shares with {self.safety.baseline}: " if standing.found else ": "
            parts.append(join([intro, self._shared(standing.shared)]))
        return tag("td", *parts, class_="violated" if standing.found else None)

    def _shared(self, faults: Faults) -> Markup:
        """Linked to the baseline's counterexamples, of which a page then needs only one."""
        theirs = {each["situation"]: each for each in self.safety.today.checks}
        where = {name: own[0]["situation"] for name, own in faults.items()}
        links = (self._fault(name, theirs[each]) + f" in {each}" for name, each in where.items())
        return join(links, ", ")

    def _fault(self, name: str, check: Check) -> Markup:
        key = check["protocol"], check["situation"], name
        if key not in self.recorded:
            trace = manifest.known_trace(check, name)
            assert trace, "the manifest has a trace for each of its violations"
            case = check_page.case(check | {"command": command(check)}, name, trace)
            self.recorded[key] = self.cases.add(case)
        return link(name, self.recorded[key], title=self._promise(name))

    def _numbers(self, columns: Sequence[Column]) -> Markup:
        keys = list(self.runs[0].get("parameters", {}))
        rows = [
            [
                *(_number(spell(run.get("parameters", {}).get(key))) for key in keys),
                tag(
                    "td",
                    check_page.swatch(run["protocol"]),
                    self.safety.label(entrant(run)),
                    class_="name",
                ),
                *(_number(measures.cell(run, column, "±")) for column in columns),
            ]
            for run in self.runs
        ]
        labels = measures.Labels(self.data)
        left = [tag("div", labels.parameter(key), class_="number") for key in keys]
        right = [tag("div", " ".join(each.heading.split()), class_="number") for each in columns]
        return table([*left, "protocol", *right], rows, "cards")

    def _answer(self, runs: list[Run]) -> Markup | None:
        said = remarks.answer(runs, self.safety) if runs else []
        return tag("p", " ".join(said), class_="answer") if said else None

    def _explained(self, runs: list[Run]) -> Markup:
        models = remarks.modelled(runs)
        limits = join(map(_listed, remarks.limits(models)))
        if len(self.points) == 1:
            return limits
        return join([self._answer(models), limits, copyable(self.invocation.command(*runs))])

    def known(self) -> Markup:
        """After `comparison`, which collects the counterexamples."""
        checks = [c for each in self.safety.standings.values() for c in each.checks]
        if not (checks and self.judges):
            return Markup()
        linked = len(self.cases)
        for check in checks:  # so that every cross below has its counterexample
            for name in summary.having(check, summary.FAILS):
                self._fault(name, check)
        said = (
            "A check has tried every schedule of each design, in these situations and within small "
            f"bounds. A design is unsafe if it breaks a property where {self.safety.baseline}, "
            "which is in use today, keeps it."
        )
        drawn = self.cases.drawn(start=self.seen, stop=linked, shut=True)
        if others := len(self.cases) - linked:
            rest = self.cases.drawn(start=linked, shut=True)
            drawn += folded(plural(others, "more counterexample"), rest)
        matrices = check_page.verdicts(checks, self.recorded)
        every = [tag("h3", "Every verdict"), matrices, check_page.glossary(checks)]
        return join([tag("p", said), drawn, *every])

    def inputs(self) -> Markup:
        inputs, runs = self.data.get("inputs", {}), self.runs
        facts = {
            "scenario": inputs.get("scenario") or inputs.get("name"),
            "model": self.data.get("model"),
            "seed": some({str(run["seed"]): 0 for run in runs if "seed" in run}),
            "cost profile": some({run["profile"]["name"]: 0 for run in runs if "profile" in run}),
            "plugins": ", ".join(self.invocation.plugins),
            **{f"set {key}": spell(value) for key, value in self.invocation.overrides.items()},
        }
        parts = [
            table(["input", "value"], [each for each in facts.items() if each[1]]),
            tag("p", "To repeat the whole result:"),
            copyable(self.invocation.command(*runs)),
        ]
        for name, whole in {"The scenario": inputs.get("text"), **inputs.get("files", {})}.items():
            if whole:
                cut = "\n… result.json has the rest." if whole[_LONGEST_INPUT:] else ""
                shown = tag("pre", whole[:_LONGEST_INPUT] + cut)
                parts.append(folded(name, shown, shut=whole.count("\n") > 60))
        return join(parts)


def _listed(remark: remarks.Remark | None) -> Markup | None:
    items = [tag("li", prose(each)) for each in remark.items] if remark else []
    return remark and join([tag("p", remark.heading), tag("ul", *items) if items else None])


def _number(said: str) -> Markup:
    return tag("td", clipped(said, 60), class_="number")
