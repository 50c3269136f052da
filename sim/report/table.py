"""The comparison of a scenario's runs, as text within 80 columns and as HTML for notebooks."""

from __future__ import annotations

import html
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from sim.base.text import WIDTH, grid, number, printable, wrap
from sim.core.mechanism import Column, Run, named
from sim.report import remarks
from sim.scenario.repeat import Invocation, spell

_LONGEST_NAME = 16  # a longer one gets a line of its own
_SECONDS = {"days": 86_400, "h": 3600, "min": 60, "s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}


def render(data: Mapping[str, Any], invocation: Invocation) -> str:
    runs = _model_runs(data)
    parts = [remarks.heading(data)]
    for index, columns in enumerate(_tables(data)):
        parts += _fitted(runs, columns, verdict=not index)
    parts += [*_remarks(data, invocation)]
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def render_html(data: Mapping[str, Any], invocation: Invocation) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(c)}</{tag}>" for c in cells) + "</tr>"

    runs = _model_runs(data)
    columns = [column for table in _tables(data) for column in table]
    keys = list(runs[0].get("parameters", {})) if runs else []
    head = [*keys, "protocol", *(c.heading.replace("\n", " ") for c in columns), "verdict"]
    body = [
        [
            *(spell(run.get("parameters", {}).get(key)) for key in keys),
            run["protocol"],
            *(cell(run, column) for column in columns),
            " ".join(each["property"] for each in run["violations"]) or "ok",
        ]
        for run in runs
    ]
    title = html.escape(" ".join(remarks.heading(data)))
    rest = "\n\n".join("\n".join(lines) for lines in _remarks(data, invocation) if lines)
    return (
        f"<p>{title}</p><table><thead>{row('th', head)}</thead>"
        f"<tbody>{''.join(row('td', cells) for cells in body)}</tbody></table>"
        f"<pre>{html.escape(rest)}</pre>"
    )


def _remarks(data: Mapping[str, Any], invocation: Invocation) -> Iterator[list[str]]:
    runs = _model_runs(data)
    yield remarks.answer(runs)
    for _, group in groupby(runs, key=remarks.point):
        yield from remarks.outcomes(list(group))
    yield remarks.bottlenecks(runs)
    yield remarks.small_print(runs)
    yield from remarks.violations(data["runs"], invocation)
    yield from remarks.against_server(data["runs"])


def _model_runs(data: Mapping[str, Any]) -> list[Run]:
    return [run for run in data["runs"] if run.get("source") != "server"]


def _tables(data: Mapping[str, Any]) -> list[list[Column]]:
    runs = _model_runs(data)

    def wanted(column: Column) -> bool:
        values = [value(run, column.path) for run in runs]
        return any(values) or (not column.hide_zeros and 0 in values)

    tables = named(data.get("model", "notify")).tables
    return [kept for table in tables if (kept := list(filter(wanted, table)))]


def value(run: Run, path: str) -> Any:
    found: Any = run
    for key in path.split("."):
        found = found.get(key) if isinstance(found, dict) else None
    return found


def cell(run: Run, column: Column) -> str:
    found = value(run, column.path)
    if not isinstance(found, int | float):
        return "-" if found is None else str(found)
    if column.unit in _SECONDS:
        return _scaled(found * _SECONDS[column.unit], _SECONDS)
    if column.unit == "bytes":
        return _scaled(found, {"GB": 1 << 30, "MB": 1 << 20, "kB": 1 << 10, "B": 1})
    if (spread := value(run, "intervals." + column.path.removeprefix("totals."))) and found:
        return f"{number(found)} +-{(spread['high'] - spread['low']) / 2 / found:.0%}"
    return f"{found:.0%}" if column.unit == "share" else number(found)


def _scaled(amount: float, units: Mapping[str, float]) -> str:
    unit = next((name for name, size in units.items() if amount >= size), list(units)[-1])
    return f"{number(amount / units[unit])} {unit}" if amount else "0"


def _verdict(run: Run) -> str:
    names = [each["property"] for each in run["violations"]]
    return "ok" if not names else names[0] + (f" +{len(names) - 1}" if names[1:] else "")


def _fitted(runs: list[Run], columns: list[Column], verdict: bool) -> list[list[str]]:
    """One table, or several if its columns are too wide for one."""
    for count in range(len(columns), 0, -1):
        lines, width = _table(runs, columns[:count], _verdict if verdict else None)
        if width <= WIDTH:
            break
    return [lines, *(_fitted(runs, columns[count:], False) if columns[count:] else [])]


def _table(
    runs: list[Run], columns: list[Column], verdict: Callable[[Run], str] | None
) -> tuple[list[str], int]:
    headings = ["protocol", *(c.heading for c in columns), *(["verdict"] if verdict else [])]
    rows: list[list[str]] = []
    between: list[list[str]] = []  # the lines that stand in for each empty row
    for point, group in groupby(runs, key=remarks.point):
        if point:
            between.append([""] * bool(rows) + wrap(point, "", "  "))
            rows.append([])
        for run in group:
            name = run["protocol"]
            if len(name) > _LONGEST_NAME:
                between.append([printable(name)])
                rows.append([])
                name = ""
            last = [verdict(run)] if verdict else []
            rows.append([name, *(cell(run, column) for column in columns), *last])
    lines = grid(headings, rows, left={0, len(columns) + 1})
    extra = iter(between)
    return [each for line in lines for each in ([line] if line else next(extra))], max(
        map(len, lines)
    )
