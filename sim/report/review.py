"""A review in words, and as text for a mail. Its first line is the verdict."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from sim.base.text import grid, number, plural, printable, some
from sim.core import trace_text
from sim.core.trace_text import paragraph
from sim.notify.faults import FAULTS
from sim.notify.machine.monitor import PROPERTIES
from sim.server.properties import STATEMENTS
from sim.server.review.costs import IDLE, WORKLOADS
from sim.server.review.result import (
    BASE,
    PATCHED,
    SIDES,
    Build,
    Cost,
    Fault,
    Review,
    ReviewResult,
    Side,
    StepReached,
    groups,
)

_PARTS = {"schedules": "random schedule", "races": "bundled race", "scripts": "script"}
_MOST_LINES = 40  # that never ran, in a mail


def headline(review: Review) -> str:
    new = [name(each) for each in review["new"]]
    worse = {each["workload"]: 0 for each in review["costs"] if each["worse"]}
    if not (new or worse):
        return (
            "No verdict: the search could not see enough"
            if review["no_verdict"]
            else "No new fault"
        )
    said = [f"New fault{'s' * (len(new) > 1)}: {some(new, 6)}"] * bool(new)
    return ". ".join(said + [f"More costly: {some(worse, 2)}"] * bool(worse))


def name(fault: Fault) -> str:
    return fault["property"] + (f" ({fault['fault']})" if fault["fault"] else "")


def promise(fault: Fault) -> str:
    said = {**PROPERTIES, **STATEMENTS}.get(fault["property"], "")
    return said and f"{fault['property']} promises: {said}"


def found_worse(review: Review) -> bool:
    """Then what is unsettled cannot change the verdict, and comes after it."""
    return bool(review["new"]) or any(each["worse"] for each in review["costs"])


def about(fault: Fault) -> str:
    """A known fault's cause, or else what was seen."""
    known = FAULTS.get(fault["fault"] or "")
    return f"{known}." if known else f"{fault['trace'].get('message', '')}."


def how_often(fault: Fault) -> str:
    base, patched = (fault["failures"][side] for side in SIDES)
    return f"Tests that fail in this way: {base:,} on the base, {patched:,} on the patched build."


def search(review: Review) -> str:
    tried = dict.fromkeys(_PARTS, 0)
    for part, count in review["tried"].items():
        tried[part if part in _PARTS else "races" if part == "known faults" else "schedules"] += (
            count
        )
    parts = [plural(count, _PARTS[part]) for part, count in tried.items()]
    labels = [review["builds"][side]["label"] for side in SIDES]
    return (
        f"Reviewed {labels[1]} against {labels[0]}. Each ran {', '.join(parts[:-1])} and "
        f"{parts[-1]}, with seed {review['seed']}. A search tries only some cases, so finding "
        "nothing proves nothing."
    )


def locks(row: StepReached, side: Side) -> str:
    return " and ".join(row["locks"][side])


def changed_steps(review: Review) -> str:
    rows, said = review["steps"], []
    for change in ("vanished", "appeared"):
        if names := [each["step"] for each in rows if each["change"] == change]:
            said.append(f"{change.title()}: {', '.join(names)}.")
    said += [
        f"{each['step']}'s lock was {locks(each, BASE) or 'none'}, "
        f"and is now {locks(each, PATCHED) or 'none'}."
        for each in rows
        if each["change"] == "lock mode"
    ]
    base, patched = (sum(bool(each[side]) for each in rows) for side in SIDES)
    if said or not rows:
        return " ".join(
            [f"The base paused at {base} steps, the patched build at {patched}.", *said]
        )
    return f"Both builds paused at the same {base} steps, with the same lock modes."


def coverage(build: Build) -> str:
    total, missed = build["coverage"]["lines"], len(build["coverage"]["missed"])
    share = f"{total - missed:,} of the {total:,} lines of async.c ran ({1 - missed / total:.1%})"
    return f"On {build['label']}, {share}."


def figure(cost: Cost, side: Side) -> tuple[str, str]:
    """The median, and the spread if there is any."""
    low, high = map(_short, cost["spread"][side])
    return _short(cost[side]), f"({low}-{high})" * (low != high)


def _short(value: float) -> str:
    return f"{value / 1000:.3g}k" if 1e4 <= value < 999_500 else number(value)


def change(cost: Cost) -> str:
    if not cost["judged"]:
        return "not judged"
    return "WORSE" if cost["worse"] else "better" if cost["better"] else "same"


def method(costs: Sequence[Cost], idle: int = IDLE) -> str:
    units = {each["measure"]: each["unit"] for each in costs}
    return (
        f"Measured beside {idle:,} idle listeners: the median round, with the least and the most. "
        '"same" is a difference that is small or may be noise. '
        + "Units: "
        + "; ".join(f"{measure} {unit}" for measure, unit in units.items())
        + "."
    )


def description(workload: str) -> str:
    return next((each.description for each in WORKLOADS if each.name == workload), "")


def entries(data: ReviewResult) -> list[Mapping[str, object]]:
    """The rows of result.csv: the faults, then the costs."""
    faults: list[Mapping[str, object]] = [
        {"group": group, "property": each["property"], "fault": each["fault"]}
        for group, own in groups(data["review"]).items()
        for each in own
    ]
    return faults + [{"group": "cost", **each} for each in data["review"]["costs"]]


def text(data: ReviewResult) -> str:
    return "\n\n".join(_paragraphs(data["review"]))


def _paragraphs(review: Review) -> Iterator[str]:
    yield printable(headline(review)) + "."
    yield paragraph(search(review))
    for fault in review["new"]:
        yield paragraph(f"== New: {name(fault)}. {promise(fault)} {how_often(fault)}")
        yield trace_text.render(fault["trace"])
        yield paragraph(fault.get("otherwise", ""))
    also = "Not settled: " * found_worse(review)
    yield from (paragraph(also + each) for each in review["no_verdict"])
    for title, faults in (("Fixed", review["fixed"]), ("In both builds", review["shared"])):
        if faults:
            items = ("-" + paragraph(f"{name(e)}: {about(e)}", "  ")[1:] for e in faults)
            yield "\n".join([f"{title}:", *items])
    if review["costs"]:
        yield paragraph(method(review["costs"]))
        yield "\n".join(_cost_table(review["costs"]))
    yield paragraph(changed_steps(review))
    yield from _never_ran(review)
    yield from map(paragraph, review["notes"])
    saving = " (--out DIR saves each fault's reproducers)" * bool(review["new"])
    yield f"To repeat it{saving}:\n  {printable(review['command'])}"


def _cost_table(costs: Sequence[Cost]) -> Iterator[str]:
    rows = [
        [f"  {c['measure']}", *(" ".join(figure(c, s)).strip() for s in SIDES), change(c)]
        for c in costs
    ]
    heading, rule, *lines = grid(["", *SIDES, ""], rows, left={0, 3})
    yield from (heading, rule)
    for workload, own in groupby(zip(costs, lines, strict=True), lambda each: each[0]["workload"]):
        yield from (workload, *(line for _, line in own))


def _never_ran(review: Review) -> Iterator[str]:
    counted = [each for each in review["builds"].values() if "coverage" in each]
    for build in counted:
        missed = build["coverage"]["missed"] if build is counted[-1] else []
        lines = [printable(f"{each['line']:>6}  {each['text']}")[:72] for each in missed]
        more = [f"  and {len(lines) - _MOST_LINES:,} more"] * (len(lines) > _MOST_LINES)
        said = coverage(build) + " These did not:" * bool(missed)
        yield "\n".join([paragraph(said), *lines[:_MOST_LINES], *more])
