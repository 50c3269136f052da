"""What a script's clients saw. Its items are called statements, as a step is the machine's."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import groupby, product
from typing import Any

from sim.base.errors import InputError
from sim.base.text import number, some
from sim.core.run import Run
from sim.report.remarks import Remark, at, cut, names
from sim.report.summary import grouped
from sim.scenario.document import read_yaml
from sim.scenario.overrides import replaced

_MOST_FACTS = 16
_read = lru_cache(maxsize=1)(read_yaml)  # once for all the points of a sweep
_ADVICE = {"cause": "Cause", "workaround": "Workaround", "fix": "Fix"}
_SQLSTATES = {
    "22003": "number out of range",
    "22012": "division by zero",
    "22023": "bad channel or payload",
    "25001": "inside a transaction block",
    "25006": "read-only transaction",
    "25P01": "no transaction block",
    "25P02": "transaction already failed",
    "25P03": "idle in a transaction for too long",
    "25P04": "transaction timeout",
    "3B001": "no such savepoint",
    "42601": "syntax error",
    "42883": "no such function",
    "54000": "queue full",
    "55P03": "lock timeout",
    "57014": "cancelled",
    "57P01": "terminated",
}


def scripted(runs: Iterable[Run]) -> list[Run]:
    return [run for run in runs if "queue_usage" in run]


def script(inputs: Mapping[str, Any], run: Run) -> list[tuple[str, str]]:
    """Each statement's session and text, as this run had them."""
    with suppress(InputError, LookupError, TypeError, AttributeError):
        document = _read(inputs["text"], None)
        for key, value in (inputs.get("overrides", {}) | run.get("parameters", {})).items():
            document, _ = replaced(document, key, value)
        pairs = (next(iter(item.items())) for item in document["script"])
        return [(str(who), _spelt(sql)) for who, sql in pairs]
    return []


def _spelt(sql: Any) -> str:
    if isinstance(sql, list):
        return "; ".join(map(_spelt, sql))
    return f"(the file {sql['file']})" if isinstance(sql, dict) else " ".join(str(sql).split())


def advice(runs: list[Run]) -> Iterator[tuple[str, list[Run], dict[str, str], list[str]]]:
    """A property, the runs that violate it alike, what they can do, and commands to try."""
    found = [(run, each) for run in runs for each in run["violations"] if "advice" in each]
    alike = grouped(found, lambda e: (e[1]["property"], *map(e[1]["advice"].get, _ADVICE)))
    for (_, *said), group in alike.items():
        name = group[0][1]["property"]
        labelled = {label: each for label, each in zip(_ADVICE.values(), said, strict=True) if each}
        commands = {each["advice"].get("command"): 0 for _, each in group}
        yield name, [run for run, _ in group], labelled, list(filter(None, commands))


def _incidents(run: Run) -> Iterator[tuple[int, str]]:
    yield from ((step, _error(state)) for step, state in run.get("errors", ()))
    for each in run["violations"]:
        if "statement" in each:
            yield each["statement"], f"{each['property']} is violated"
    yield from ((step, f"warning: {message}") for step, message in run.get("warnings", ()))
    yield from ((step, f"queue usage: {_percent(share)}") for step, share in run["queue_usage"])


def _deliveries(run: Run) -> Iterator[tuple[int, str]]:
    for name, session in run.get("sessions", {}).items():
        for step, messages in groupby(session.get("received", ()), key=lambda each: each[0]):
            shown = (f"{c} '{cut(payload, 15)}'" if payload else c for _, c, payload in messages)
            yield step, f"{name} received {some(shown, 3)}"


def events(runs: list[Run]) -> dict[tuple[int, str], list[Run]]:
    """A statement's number and what happened there, with the runs in which it did."""
    found: dict[tuple[int, str], list[Run]] = {}
    for kind, run in product((_incidents, _deliveries), runs):  # a cut list loses deliveries first
        for each in dict.fromkeys(kind(run)):
            found.setdefault(each, []).append(run)
    return found


def remarks(runs: list[Run]) -> Iterator[Remark]:
    """At one point: first what happened under all protocols alike, then where they differ."""
    by_protocols: dict[str, dict[str, list[int]]] = {names(runs): {}}
    for (step, said), group in events(runs).items():
        by_protocols.setdefault(names(group), {}).setdefault(said, []).append(step)
    hint = " (statements count from 0)"
    for who, facts in by_protocols.items():
        if items := [f"{_statements(steps)}: {said}" for said, steps in facts.items()]:
            more = [f"and {len(items) - _MOST_FACTS:,} more"] if items[_MOST_FACTS:] else []
            whom = "every protocol" if who == names(runs) and runs[1:] else who
            yield Remark(f"Under {whom}{at(runs[0])}{hint}:", items[:_MOST_FACTS] + more)
            hint = ""
    # Long lists are cut above, where they could pass for equal.
    whole = grouped(runs, _fingerprint)
    if len(whole) > 1 and len(by_protocols) == 1:
        yield Remark("What sessions received differs between:", [*map(names, whole.values())])


def _fingerprint(run: Run) -> int:
    received = (each.get("received", ()) for each in run.get("sessions", {}).values())
    return hash(tuple(tuple(map(tuple, each)) for each in received))


def _error(sqlstate: str) -> str:
    return f"error {sqlstate}" + (f" ({_SQLSTATES[sqlstate]})" if sqlstate in _SQLSTATES else "")


def _percent(share: float) -> str:
    return f"{100 * share:.5f}%" if 0 < share < 1e-5 else f"{number(100 * share)}%"


def _statements(numbers: list[int]) -> str:
    spans = []
    for _, pairs in groupby(enumerate(sorted(numbers)), key=lambda pair: pair[1] - pair[0]):
        span = [step for _, step in pairs]
        spans.append(f"{span[0]} to {span[-1]}" if span[1:] else str(span[0]))
    return ("statements " if numbers[1:] else "statement ") + some(spans)
