"""The report's page: its frame, and the sections for each kind of result."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from importlib.resources import files
from typing import Any

from sim.base.version import __version__
from sim.report import comparison, matrix
from sim.report.markup import Markup, join, tag
from sim.report.stepper import Case, counterexamples
from sim.report.summary import conclusion

Section = tuple[str, str, Markup]  # its id, heading and body


def page(data: Mapping[str, Any]) -> str:
    if "checks" in data:
        title, sections = _check_title(data), _of_checks(data)
        # The text's signs, ? and -, are words here.
        lead = conclusion(data["checks"]).replace(" (?)", "").partition(": - ")[0].rstrip(".") + "."
    else:
        inputs = data.get("inputs", {})
        title, lead = inputs.get("name") or "A simulation", inputs.get("description", "")
        sections = comparison.sections(data)
    parts = [section for section in sections if section[2]]
    head = tag(
        "head",
        Markup('<meta charset="utf-8"><link rel="icon" href="data:,">'),
        Markup('<meta name="viewport" content="width=device-width, initial-scale=1">'),
        tag("title", f"{title} · notifysim"),
        tag("style", _asset("page.css")),
    )
    body = tag(
        "body",
        tag("h1", title),
        tag("p", lead, class_="lead") if lead else None,
        tag("nav", *(tag("a", heading, href=f"#{key}") for key, heading, _ in parts)),
        *(tag("section", tag("h2", heading), inside, id=key) for key, heading, inside in parts),
        tag("footer", f"Made by notifysim {data.get('version', __version__)}."),
        tag("script", _asset("stepper.js")),
    )
    return f"<!DOCTYPE html>\n{tag('html', head, body, lang='en')}\n"


def _asset(name: str) -> Markup:
    return Markup(files("sim.report").joinpath(name).read_text(encoding="utf-8"))


def _check_title(data: Mapping[str, Any]) -> str:
    names = list(dict.fromkeys(check["protocol"] for check in data["checks"]))
    hunted = any(map(matrix.hunted, data["checks"]))
    whom = ", ".join(names) if 0 < len(names) <= 4 else f"{len(names)} protocols"
    return f"{'Hunt for faults in' if hunted else 'Model check of'} {whom}"


def _of_checks(data: Mapping[str, Any]) -> Iterator[Section]:
    checks = data["checks"]
    cases: list[Case] = []
    links = {}
    for index, check in enumerate(checks):
        traces = check.get("counterexamples", {}) | check.get("claim_counterexamples", {})
        for name, trace in traces.items():
            heading = f"{check['protocol']} in {check['situation']}: {name}"
            links[index, name] = len(cases)
            cases.append(Case(heading, trace.get("message", ""), trace, check.get("command", "")))
    unfinished = [
        tag("p", f"No verdict for {c['protocol']} in {c['situation']}: {c['no_verdict']}.")
        for c in checks
        if c.get("no_verdict")
    ]
    yield "verdicts", "Verdicts", join([*unfinished, matrix.verdicts(checks, links)])
    yield "counterexamples", "Counterexamples", counterexamples(cases)
    yield "inputs", "Inputs", matrix.inputs(checks)
