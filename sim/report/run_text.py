"""The comparison of a scenario's runs, as text within 80 columns and as HTML for notebooks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sim.base.text import WIDTH, grid, plural, printable, some, wrap
from sim.core import trace_text
from sim.core.run import Run, Simulated
from sim.report import markup, measures, outcomes, remarks, unheard, unknowns
from sim.report.markup import tag
from sim.report.remarks import Remark, at, names, point
from sim.report.safety import Safety, Standing, command, entrant
from sim.report.summary import grouped
from sim.scenario.repeat import Invocation, spell

_LONGEST_NAME = 16  # a longer one gets a line of its own
_MOST_TRACES = 2
_MOST_POINTS = 8
#: A heading, and a cell for each run.
Cells = tuple[str, list[str]]


class Text:
    def __init__(self, data: Simulated, invocation: Invocation) -> None:
        self.data, self.invocation = data, invocation
        self.runs = remarks.modelled(data["runs"])
        self.safety = Safety(data["runs"], data.get("model"))
        self.columns = measures.tables({**data, "runs": self.runs})
        inputs = data.get("inputs", {})
        self.title = inputs.get("description") or inputs.get("name") or ""
        self.points = list(grouped(self.runs, point).values())
        #: The user's own application or traffic, about which verdicts on designs say nothing.
        self.own = remarks.own_traffic(self.runs) or self.safety.baseline == "worker"

    def __str__(self) -> str:
        first, *others = self._tables() or [[]]
        verdicts = self._verdicts()
        tables = [first + verdicts] if self._fits(first + verdicts) else [verdicts, first]
        tables = list(filter(None, tables))
        drawn = [lines for each in tables + others for lines in self._fitted(each, verdicts)]
        lead, quiet = unheard.lead(self.data), unheard.quiet_line(self.data)
        return _joined([wrap(self.title), *lead, self._lead(), *drawn, quiet, *self._remarks()])

    def html(self) -> str:
        keys = self.runs[0].get("parameters", {}) if self.runs else {}
        columns = [(key, [spell(run["parameters"].get(key)) for run in self.runs]) for key in keys]
        columns.append(("protocol", [run["protocol"] for run in self.runs]))
        columns += [*(each for table in self._tables() for each in table), *self._verdicts()]
        rows = zip(*(cells for _, cells in columns), strict=True)
        table = markup.table([heading for heading, _ in columns], rows)
        table = unheard.section(self.data).body + table + unheard.quiet_note(self.data)
        return str(
            tag("p", self.title) + table + tag("pre", _joined([self._lead(), *self._remarks()]))
        )

    def _tables(self) -> list[list[Cells]]:
        return [
            [(column.heading, [measures.cell(run, column) for run in self.runs]) for column in each]
            for each in self.columns
        ]

    def _verdicts(self) -> list[Cells]:
        def seen(run: Run) -> str:
            found = [each["property"] for each in run["violations"]]
            return found[0] + f" +{len(found) - 1}" * bool(found[1:]) if found else "clean"

        if self.own:
            failed = any(run["violations"] for run in self.runs)
            return [("this\nrun", [*map(seen, self.runs)])] * failed
        known = [self.safety.standings[entrant(run)].verdict for run in self.runs]
        return [("this\nrun", [*map(seen, self.runs)]), ("the\ndesign", known)]

    def _named(self, columns: list[Cells]) -> list[Cells]:
        named = [each * (len(each) <= _LONGEST_NAME) for each in map(entrant, self.runs)]
        return [("protocol", named), *columns]

    def _fits(self, columns: list[Cells]) -> bool:
        cells = ([*heading.split("\n"), *below] for heading, below in self._named(columns))
        return sum(max(map(len, each)) + 2 for each in cells) - 2 <= WIDTH

    def _fitted(self, columns: list[Cells], worded: list[Cells]) -> Iterator[list[str]]:
        """One table, or several if its columns are too wide for one."""
        count = next((n for n in range(len(columns), 1, -1) if self._fits(columns[:n])), 1)
        chosen = self._named(columns[:count])
        rows = list(zip(*(cells for _, cells in chosen), strict=True))
        left = {index for index, each in enumerate(chosen) if not index or each in worded}
        lines = grid([heading for heading, _ in chosen], rows, left)
        made, last = lines[: len(lines) - len(rows)], ""
        for run, line in zip(self.runs, lines[len(made) :], strict=True):
            if point(run) != last:
                made += [""] * bool(last) + wrap(last := point(run), "", "  ")
            made += [printable(entrant(run))] * (len(entrant(run)) > _LONGEST_NAME) + [line]
        yield made
        if columns[count:]:
            yield from self._fitted(columns[count:], worded)

    def _remarks(self) -> Iterator[list[str]]:
        yield unknowns.lines(self.data.get("unknowns", ()))
        yield wrap(remarks.assumed(self.data["runs"]))
        for name, runs, advice, commands in list(outcomes.advice(self.runs))[:_MOST_POINTS]:
            items = [f"{label}: {each}" for label, each in advice.items()]
            yield _lines(Remark(f"{name} fails under {names(runs)}:", items))
            yield [f"  {printable(each)}" for each in commands]
        yield _lines(trend) if (trend := remarks.trend(self.data)) else []
        points = self.points
        shown = points[: _MOST_POINTS - 1] + points[_MOST_POINTS - 1 :][-1:]
        for said, same in grouped(shown, self._explained).items():
            where = "; ".join(point(runs[0]) for runs in same)
            yield [*wrap(where and f"At {where}:", "", "  "), said] if said else []
        for runs in filter(outcomes.scripted, shown):
            yield from map(_lines, outcomes.remarks(runs))
        if points[_MOST_POINTS:]:
            more = plural(len(points) - _MOST_POINTS, "more point")
            yield [f"The report of --out explains {more}."]
        if remarks.own_traffic(self.runs):
            yield _lines(remarks.exposure(self.runs, self.safety))
        elif not self.own:
            yield self._designs()
        small = remarks.small_print(self.runs, (each for table in self.columns for each in table))
        yield wrap(" ".join([*small, *([] if self.own else remarks.evidence(self.runs))]))
        yield from self._violations()
        for where, table in remarks.against_server(self.data["runs"]):
            yield [*wrap(where), table]
        yield self._next()

    def _next(self) -> list[str]:
        """One command, unless the result has already given some."""
        if self.own or any(run["violations"] for run in self.runs):
            return []
        faulty = (each for each in self.safety.standings.values() if each.found or each.shared)
        standing = max(faulty, key=lambda each: bool(each.found), default=None)
        if standing is None:
            return []
        name, checks = next(iter((standing.found or standing.shared).items()))
        return [*wrap(f"To see {entrant(standing.run)} break {name}:"), f"  {command(checks[0])}"]

    def _answer(self, runs: list[Run]) -> list[str]:
        return [line for e in remarks.answer(runs, self.safety) for line in wrap(e, "", "  ")]

    def _lead(self) -> list[str]:
        """The answer, unless a sweep has many."""
        return self._answer(self.runs) if len(self.points) == 1 else []

    def _explained(self, runs: list[Run]) -> str:
        answer = self._answer(runs) if self.points[1:] else []
        return _joined([answer, *map(_lines, remarks.limits(runs, everything=False))])

    def _designs(self) -> list[str]:
        def faults(standing: Standing) -> str:
            return "; ".join(
                f"{name} in {some((each['situation'] for each in checks), 2)}"
                for name, checks in standing.found.items()
            )

        unsafe = (each for each in self.safety.standings.values() if each.found)
        items = [
            f"{names(e.run for e in g)} breaks {s}." for s, g in grouped(unsafe, faults).items()
        ]
        heading = (
            '"clean" means that no property broke here. The verdict on a design comes from '
            "`check`, which tries every schedule within small bounds."
        )
        return _lines(Remark(heading, items if items[1:] else ()))  # `_next` names a lone one

    def _violations(self) -> Iterator[list[str]]:
        """The steps that led to each property's first violation, and commands that repeat them."""
        every = [(run, each) for run in self.data["runs"] for each in run["violations"]]
        for name, found in grouped(every, lambda pair: pair[1]["property"]).items():
            traces = len(found) if len(found) <= _MOST_TRACES else 1
            for run, each in found[:traces]:
                said = f"{name} is violated by {entrant(run)}{at(run)}: {each.get('message')}."
                yield wrap(said, "", "  ")
                yield [trace_text.render(each["trace"])] if each.get("trace") else []
                yield ["To repeat it:", f"  {printable(self.invocation.command(run))}"]
            others = list(grouped((run for run, _ in found[traces:]), point).values())
            for same in others[:_MOST_POINTS]:
                said = f"{name} is also violated by {names(same)}{at(same[0])}. To repeat it:"
                yield [*wrap(said), f"  {printable(self.invocation.command(*same))}"]
            if others[_MOST_POINTS:]:
                more = plural(len(others) - _MOST_POINTS, "more point")
                yield [f"{name} is violated at {more}; --json and --out have them all."]


def _lines(remark: Remark) -> list[str]:
    return wrap(remark.heading) + [line for e in remark.items for line in wrap(e, "  ", "    ")]


def _joined(parts: Sequence[list[str]]) -> str:
    return "\n\n".join("\n".join(lines) for lines in parts if lines)
