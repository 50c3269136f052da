"""Verdicts as HTML tables, always with their bounds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib import import_module

from sim.core.mechanism import mechanisms
from sim.notify.machine.monitor import PROPERTIES
from sim.report import summary
from sim.report.markup import Markup, folded, join, table, tag
from sim.report.safety import Check
from sim.report.stepper import link
from sim.report.style import look

#: The number of the counterexample, by the index of a check and a property.
Links = Mapping[tuple[int, str], int]
EVIDENCE = {"matched": "matched to a real build", "model only": "a model only"}
_FEW = 8


def hunted(check: Check) -> bool:
    return check.get("method") == "hypothesis"


def swatch(protocol: str) -> Markup:
    return tag("span", class_="swatch", style=f"background:{look(protocol).colour}")


def verdicts(checks: Sequence[Check], links: Links) -> Markup:
    if not checks:
        return Markup()
    if len(checks) <= _FEW:
        return join([_by_property(checks, links), _bounds(checks), _glossary(checks)])
    detail = folded("Every verdict", _by_property(checks, links))
    return join([_overview(checks, links), _bounds(checks), detail, _glossary(checks)])


def _open(check: Check) -> Markup:
    return tag("td", "none found" if hunted(check) else "inconclusive", class_="open")


def _overview(checks: Sequence[Check], links: Links) -> Markup:
    def cell(index: int, check: Check) -> Markup:
        said = check["properties"]
        if "violated" not in said.values():  # a claim mostly fails along with a property
            said = summary.verdicts(check)
        if failed := [name for name, verdict in said.items() if verdict == "violated"]:
            names = (tag("div", link(name, links.get((index, name)))) for name in failed)
            return tag("td", *names, class_="violated")
        all_hold = set(said.values()) == {"holds"}
        return tag("td", "holds", class_="holds") if all_hold else _open(check)

    situations = list(dict.fromkeys(check["situation"] for check in checks))
    cells = {(c["protocol"], c["situation"]): cell(index, c) for index, c in enumerate(checks)}
    rows = [
        [join([swatch(name), name]), *(cells.get((name, each), "") for each in situations)]
        for name in dict.fromkeys(check["protocol"] for check in checks)
    ]
    key = tag("p", "A cell names the properties that fail in that situation.", class_="note")
    return join([key, table(["protocol", *situations], rows, "matrix")])


def _by_property(checks: Sequence[Check], links: Links) -> Markup:
    def cell(index: int, name: str) -> Markup:
        verdict = summary.verdicts(checks[index]).get(name)
        if verdict == "violated":
            return tag("td", link(verdict, links.get((index, name))), class_=verdict)
        if verdict == "inconclusive":
            return _open(checks[index])
        return tag("td", verdict, class_=verdict)

    names = list(dict.fromkeys(name for check in checks for name in summary.verdicts(check)))
    whose = [join([swatch(check["protocol"]), check["protocol"]]) for check in checks]
    if len(checks) <= _FEW:
        headings = [
            join([who, tag("div", c["situation"])]) for who, c in zip(whose, checks, strict=True)
        ]
        rows = [[name, *(cell(index, name) for index in range(len(checks)))] for name in names]
        return table(["property", *headings], rows, "matrix")
    rows = [
        [whose[index], check["situation"], *(cell(index, name) for name in names)]
        for index, check in enumerate(checks)
    ]
    return table(["protocol", "situation", *names], rows, "matrix")


def _bounds(checks: Sequence[Check]) -> Markup:
    groups: dict[tuple[str, str], list[str]] = {}
    for check in checks:
        key = check["situation"], summary.bounds_text(check)
        groups.setdefault(key, []).append(check["protocol"])
    situations = [situation for situation, _ in groups]
    rows = [
        [situation, bounds + (f" ({', '.join(names)})" if situations.count(situation) > 1 else "")]
        for (situation, bounds), names in groups.items()
    ]
    return table(["situation", "the bounds of its verdicts"], rows)


def _glossary(checks: Sequence[Check]) -> Markup:
    # Two models may give one name to different properties.
    statements = {"notify": PROPERTIES} | {
        name: import_module(f"sim.{name}").MECHANISM.properties
        for name in mechanisms()
        if name != "notify" and any(check.get("model") == name for check in checks)
    }
    used = {
        (name, meaning): None
        for check in checks
        for name, meaning in statements.get(check.get("model", "notify"), {}).items()
    }
    rows = list(used)
    return (
        folded("What the properties say", table(["property", "statement"], rows))
        if rows
        else Markup()
    )


def inputs(checks: Sequence[Check]) -> Markup:
    def row(check: Check) -> list[object]:
        method = "TLC"
        if hunted(check):
            method = f"{check.get('schedules', 0):,} schedules, seed {check.get('seed')}"
        evidence = check.get("evidence", "")
        return [
            check["protocol"],
            EVIDENCE.get(evidence, evidence),
            check["situation"],
            method,
            tag("td", f"{check.get('states', 0):,}", class_="number"),
            tag("code", check.get("command", "")),
        ]

    headings = ["protocol", "evidence", "situation", "search", "states", "to repeat it"]
    listed = table(headings, map(row, checks))
    return listed if len(checks) <= _FEW else folded(f"{len(checks)} models", listed)
