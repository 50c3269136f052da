"""A review as a page: the verdict, each fault with its reproducers, the costs and the reach."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sim.report import review as words
from sim.report.markup import Markup, Section, copyable, folded, join, note, table, tag
from sim.report.page import frame
from sim.report.stepper import Cases, Counterexample, Reproducers
from sim.server.review.result import SIDES, Build, Cost, Fault, Review, ReviewResult

_CLASSES = {"WORSE": "violated", "better": "holds"}


def page(data: ReviewResult, reproducers: Reproducers) -> str:
    review = data["review"]
    sections = _sections(data, Cases(reproducers))
    return frame(words.headline(review), words.search(review), sections, data.get("version"))


def _sections(data: ReviewResult, cases: Cases) -> Iterator[Section]:
    review = data["review"]

    def drawn(faults: Sequence[Fault], shut: bool = True) -> Markup:
        start = len(cases)
        for each in faults:
            cases.add(_case(each))
        return cases.drawn(start, shut=shut)

    yield Section("counterexamples", "New faults", drawn(review["new"], shut=False))
    heading = "Not settled" if words.found_worse(review) else "No verdict"
    yield Section("doubts", heading, join(tag("p", each) for each in review["no_verdict"]))
    yield Section("costs", "Costs", _costs(review["costs"]))
    yield Section("fixed", "Fixed", drawn(review["fixed"]))
    yield Section("shared", "In both builds", drawn(review["shared"]))
    yield Section("reach", "What the search saw", _reach(review))
    mail = [copyable(words.text(data), "trace", "text"), note("To repeat it:")]
    yield Section("mail", "For the mail", join([*mail, copyable(review["command"])]))


def _case(fault: Fault) -> Counterexample:
    said = words.promise(fault), words.how_often(fault), fault.get("otherwise")
    trace = fault["trace"]
    return Counterexample(
        words.name(fault), " ".join(filter(None, said)), trace.get("message", ""), trace, ""
    )


def _costs(costs: Sequence[Cost]) -> Markup:
    parts = [note(words.method(costs))] if costs else []
    for workload in dict.fromkeys(each["workload"] for each in costs):
        rows = [
            [
                each["measure"],
                *(_figure(*words.figure(each, side)) for side in SIDES),
                tag("td", words.change(each), class_=_CLASSES.get(words.change(each))),
            ]
            for each in costs
            if each["workload"] == workload
        ]
        heading = tag("h3", workload, " ", note(words.description(workload), name="span"))
        parts.append(tag("div", heading, table(["", *SIDES, ""], rows), class_="cost"))
    return join([*parts[:1], tag("div", *parts[1:], class_="charts") if costs else None])


def _figure(median: str, spread: str) -> Markup:
    return tag("td", median, " ", note(spread, name="span"), class_="figure")


def _reach(review: Review) -> Markup:
    rows = [
        [
            each["step"],
            *(join([f"{each[s]:,} ", note(words.locks(each, s), name="span")]) for s in SIDES),
            tag("td", each["change"] or "", class_="violated" if each["change"] else None),
        ]
        for each in review["steps"]
    ]
    changed = any(each["change"] for each in review["steps"])
    steps = folded("Pauses at each step", table(["step", *SIDES, ""], rows), shut=not changed)
    lines = [_lines(each) for each in review["builds"].values() if "coverage" in each]
    notes = (tag("p", each) for each in review["notes"])
    return join([tag("p", words.changed_steps(review)), steps, *lines, *notes])


def _lines(build: Build) -> Markup:
    missed = build["coverage"]["missed"]
    rows = [[each["line"], each["function"], tag("code", each["text"])] for each in missed]
    listed = folded("The lines that never ran", table(["line", "in", "code"], rows, "cards"))
    return join([tag("p", words.coverage(build)), listed])
