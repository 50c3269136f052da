"""A check's or a hunt's result within 80 columns: the verdicts of each protocol, then traces."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sim.base.text import WIDTH, grid, plural, printable, wrap
from sim.core import trace_text
from sim.core.check import Check, CheckResult, traces_of
from sim.report import summary

#: With more counterexamples than this, the first for each protocol and property is shown.
_MOST_TRACES = 4


def render(data: CheckResult) -> str:
    checks = data["checks"]
    parts, listed = [], []
    searches = summary.grouped(checks, lambda each: (summary.subject(each), summary.hunted(each)))
    for (name, _), own in searches.items():
        lines = [] if summary.baseline(own) else _matrix(own)
        if not lines or max(map(len, lines)) > WIDTH:
            lines = list(_list(own))
            listed += own
        evidence = summary.EVIDENCE.get(own[0].get("evidence", ""))
        against = f", against {summary.baseline(own)}" if summary.baseline(own) else ""
        title = f"{name}{f' ({evidence})' if evidence else ''}, {summary.method(own[0])}{against}"
        parts.append([*wrap(title), *wrap(summary.rule(own[0])), *lines])
    parts += [_explained(checks, listed), *_traces(checks)]
    parts.append([line for each in summary.notes(checks) for line in wrap(each, "", "  ")])
    parts.append(wrap(summary.conclusion(data)))
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def _matrix(checks: Sequence[Check]) -> list[str]:
    said = [summary.words(each) for each in checks]
    rows = [[name, *(each.get(name, "") for each in said)] for name in _keys(said)]
    rows += [[], [summary.effort(checks[0])[0], *(summary.effort(each)[1] for each in checks)]]
    bounds = [each.get("bounds", {}) for each in checks]
    rows += [[n.replace("_", " "), *(str(e.get(n, "")) for e in bounds)] for n in _keys(bounds)]
    return grid(["", *(each["situation"] for each in checks)], rows, left={0})


def _keys(mappings: Sequence[Mapping[str, Any]]) -> list[str]:
    return list({key: 0 for each in mappings for key in each})


def _list(checks: Sequence[Check]) -> Iterator[str]:
    """A row for each situation, which names only the properties that do not hold."""
    rows = [[each["situation"][:30], summary.effort(each)[1]] for each in checks]
    heading, rule, *starts = grid(["situation", summary.effort(checks[0])[0]], rows, left={0})
    yield from (f"{heading}  verdict", f"{rule}  -------")
    for start, check in zip(starts, checks, strict=True):
        said = "; ".join(f"{a} {', '.join(b)}".strip() for a, b in summary.findings(check))
        yield from wrap(said, f"{start}  ")


def _explained(checks: Sequence[Check], listed: Sequence[Check]) -> list[str]:
    """The situations, with the bounds that no matrix shows, and the properties that are named."""
    bounds = {check["situation"]: said for check, said in summary.bounds(listed)}
    meanings = {each["situation"]: summary.description(each) for each in checks}
    meanings |= {name: f"{meanings[name]} Bounds: {said}." for name, said in bounds.items() if said}
    for check in checks:
        named = [*summary.counted(check), *check.get("statements", ())]
        meanings |= {name: summary.statement(check, name) for name in named}
    return [line for a, b in meanings.items() if b for line in wrap(f"{a}: {b.strip()}", "", "  ")]


def _traces(checks: Sequence[Check]) -> Iterator[list[str]]:
    failed = ((c, name) for c in checks for name in summary.telling(c, summary.counted(c)))
    found = [(check, name) for check, name in failed if name in traces_of(check)]
    alike = summary.grouped(found, lambda each: (each[0]["protocol"], each[1]))
    shown = found if len(found) <= _MOST_TRACES else [each[0] for each in alike.values()]
    for check, name in shown:
        yield [trace_text.render(traces_of(check)[name])]
        yield [f"Repeat: {printable(check['command'])}"] if check.get("command") else []
    if left := len(found) - len(shown):
        more = plural(left, "more counterexample")
        yield wrap(f"{more}: --situation NAME prints one, and --out DIR saves all.")
