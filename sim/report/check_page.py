"""Verdicts as HTML, always with their bounds and with what their names mean."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sim.core.check import Check, CheckResult, traces_of, verdicts_of
from sim.report import summary
from sim.report.markup import Markup, Section, copyable, folded, join, note, table, tag, terms
from sim.report.stepper import Cases, Counterexample, Reproducers
from sim.report.style import look
from sim.report.summary import FAILS, HOLDS, OPEN, UNSEEN, UNTESTED, subject

#: The address of a counterexample, by protocol, situation and property.
Links = Mapping[tuple[str, str, str], str]
_SIGNS = {HOLDS: "✓", FAILS: "✗", UNTESTED: "·", UNSEEN: "○", OPEN: "?"}
_CLASSES = {HOLDS: "holds", FAILS: "violated", "BREAKS": "violated", "fixes": "holds"}
_FEW = 3  # checks whose verdicts fit a phone as words


def title(checks: Sequence[Check]) -> str:
    names = list(dict.fromkeys(map(subject, checks)))
    whom = ", ".join(names) if 0 < len(names) <= 4 else f"{len(names)} protocols"
    what = "Hunt for faults in" if all(map(summary.hunted, checks)) else "Model check of"
    return f"{what} {whom}" + (f" against {each}" if (each := summary.baseline(checks)) else "")


def sections(data: CheckResult, reproducers: Reproducers) -> Iterator[Section]:
    checks, cases = data["checks"], Cases(reproducers)
    links = {
        (check["protocol"], check["situation"], name): cases.add(case(check, name, trace))
        for counts in (True, False)  # first those that the baseline does not share
        for check in checks
        for name, trace in traces_of(check).items()
        if (name in summary.counted(check)) == counts
    }
    body: list[Markup | None] = [tag("p", each) for each in summary.notes(checks)]
    if summary.baseline(checks):
        body += [_changes(checks, links), folded("Every verdict", verdicts(checks, links))]
    else:
        body.append(verdicts(checks, links))
    # A long glossary would put screens between a cross and its counterexample.
    brief = len(checks) <= _FEW
    body.append(glossary(checks) if brief else None)
    yield Section("verdicts", "Verdicts", join([_protocols(checks, links), *body]))
    yield Section("counterexamples", "Counterexamples", cases.drawn())
    if not brief:
        yield Section("words", "What was searched, and within what bounds", glossary(checks))
    yield Section("inputs", "Inputs", _inputs(checks))


def case(check: Check, name: str, trace: Any) -> Counterexample:
    heading = f"{subject(check)} in {check['situation']}: {name}"
    promise = summary.statement(check, name)
    about = [
        promise and f"{name} promises: {promise}",
        summary.description(check) and f"The situation: {summary.description(check)}",
        (build := check.get("confirmed", {}).get(name)) and f"A real server does it too: {build}.",
    ]
    said = " ".join(filter(None, about))
    return Counterexample(heading, said, trace.get("message", ""), trace, check.get("command", ""))


def named(entry: Mapping[str, Any], name: str) -> Markup:
    """A protocol with its colour, what it does and how far to trust its model."""
    evidence = summary.EVIDENCE.get(entry.get("evidence", ""))
    about = note(summary.rule(entry), evidence and f"({evidence})", name="div")
    return join([swatch(entry["protocol"]), tag("b", name), about])


def swatch(protocol: str) -> Markup:
    return tag("span", class_="swatch", style=f"background:{look(protocol).colour}")


def link(said: str, address: str | None, **attributes: object) -> Markup:
    return tag("a" if address else "span", said, href=address, **attributes)


def _link(said: str, check: Check, name: str, links: Links) -> Markup:
    address = links.get((check["protocol"], check["situation"], name))
    return link(said, address, title=f"{name} promises: {summary.statement(check, name)}")


def _protocols(checks: Sequence[Check], links: Links) -> Markup:
    """Who was searched, and for several of them what fails where."""
    groups = summary.grouped(checks, subject)
    if len(checks) <= _FEW or len(groups) == 1:
        return join(tag("div", named(own[0], name)) for name, own in groups.items())

    def failures(own: list[Check]) -> Markup:
        found = [(name, check) for check in own for name in summary.counted(check)]
        lines = [
            tag("div", name, " in ", join((_link(c["situation"], c, n, links) for n, c in g), ", "))
            for name, g in summary.grouped(found, lambda each: each[0]).items()
        ]
        if unfinished := [each["situation"] for each in own if each.get("no_verdict")]:
            lines.append(tag("div", f"{OPEN} in {', '.join(unfinished)}"))
        return tag("td", join(lines) or UNSEEN, class_="violated" if found else None)

    rows = [[named(own[0], name), failures(own)] for name, own in groups.items()]
    return table(["protocol", "what fails"], rows, "cards")


def _changes(checks: Sequence[Check], links: Links) -> Markup:
    def cell(check: Check) -> Markup:
        found = summary.findings(check)
        lines = [
            tag("div", phrase, " ", join((_link(n, check, n, links) for n in names), ", "))
            for phrase, names in found
        ]
        meant = (f"{n} promises: {summary.statement(check, n)}" for n in summary.counted(check))
        return tag("td", *lines, note(*meant, name="div"), class_=_CLASSES.get(found[0][0]))

    rows = [[subject(each), each["situation"], cell(each)] for each in checks]
    return table(["protocol", "situation", f"beside {summary.baseline(checks)}"], rows)


def verdicts(checks: Sequence[Check], links: Links) -> Markup:
    """For a few checks a column of words each, and for more a row of signs."""
    if len(checks) <= _FEW:
        headings = [join([subject(each), tag("div", each["situation"])]) for each in checks]
        rows = [
            [
                join([name, note(said and f"Promises: {said}", name="div")]),
                *(_cell(c, name, links) for c in checks),
            ]
            for name, said in _statements(checks).items()
        ]
        return table(["property", *headings], rows)
    used = {word for each in checks for word in summary.words(each).values()}
    key = note(", ".join(f"{sign} {word}" for word, sign in _SIGNS.items() if word in used))
    groups = summary.grouped(checks, subject)
    if len(groups) in (1, len(checks)):
        return join([key, _signs(checks, links)])
    return join([key, *(folded(name, _signs(own, links)) for name, own in groups.items())])


def _signs(checks: Sequence[Check], links: Links) -> Markup:
    names, several = _statements(checks), len(set(map(subject, checks))) > 1
    rows = [
        [
            tag("td", subject(c) if several else c["situation"], title=summary.description(c)),
            *(_cell(c, name, links, signed=True) for name in names),
        ]
        for c in checks
    ]
    headings = [tag("span", name, title=said) for name, said in names.items()]
    return table(["protocol" if several else "situation", *headings], rows, "signs")


def _cell(check: Check, name: str, links: Links, signed: bool = False) -> Markup:
    word = summary.words(check).get(name, "")
    said = _link(_SIGNS.get(word, "") if signed else word, check, name, links)
    return tag("td", said, class_=_CLASSES.get(word, "open"), aria_label=word if signed else None)


def _statements(checks: Sequence[Check]) -> dict[str, str]:
    return {name: summary.statement(c, name) for c in checks for name in verdicts_of(c)}


def glossary(checks: Sequence[Check]) -> Markup:
    """The situations with their bounds, and the properties unless the verdicts explain them."""
    situations = terms(
        (c["situation"], join([summary.description(c), note(b and f"Bounds: {b}", name="div")]))
        for c, b in summary.bounds(checks)
    )
    if len(checks) <= _FEW:
        return situations
    # Two mechanisms may give one name to different properties.
    meant = {(n, summary.statement(c, n)): 0 for c in checks for n in verdicts_of(c)}
    return join([tag("h3", "Properties"), terms(meant), tag("h3", "Situations"), situations])


def _inputs(checks: Sequence[Check]) -> Markup:
    listed = join(
        tag(
            "div",
            f"{subject(each)} in {each['situation']}, {summary.method(each)}: ",
            " ".join(reversed(summary.effort(each))),
            copyable(each["command"]) if each.get("command") else None,
        )
        for each in checks
    )
    return listed if len(checks) <= _FEW else folded(f"{len(checks)} searches", listed)
