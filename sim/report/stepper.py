"""A page's counterexamples: each as rows that page.js walks through, and as text for a mail."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from sim.core import trace_text as text
from sim.core.trace import Trace
from sim.report.markup import Markup, clipped, copyable, folded, join, note, tag
from sim.report.queue import BAR, RAIL, Queue
from sim.report.story import Row, Story, values

_MOST_DRAWN = 60  # the rest are text alone, which keeps the page small enough to open
_STRIP, _PANEL = 110, 270  # the least widths that page.css gives these pictures
_KEYS = "← and → step, Home and End jump, or click a row."


class Counterexample(NamedTuple):
    heading: str
    about: str  # what its property and situation are
    message: str
    trace: Trace | None  # a script on a real server leaves none
    command: str
    statements: Sequence[str] = ()  # of the script that the trace comes from


class Reproducer(NamedTuple):
    file: str  # where --out saves it
    command: str  # to which its name is added
    text: str


Reproducers = Callable[[Trace], Sequence[Reproducer]]


class Cases:
    """Collects the counterexamples while a page's other sections link to them."""

    def __init__(self, reproducers: Reproducers = lambda _: ()) -> None:
        self._reproducers = reproducers
        self._cases: list[Counterexample] = []

    def add(self, case: Counterexample) -> str:
        """Gives the address to link to."""
        self._cases.append(case)
        return f"#counterexample-{len(self._cases)}"

    def __len__(self) -> int:
        return len(self._cases)

    def drawn(self, start: int = 0, stop: int | None = None, shut: bool = False) -> Markup:
        return join(
            tag(
                "details",
                *_case(case, index < _MOST_DRAWN, self._reproducers),
                id=f"counterexample-{index + 1}",
                class_="case",
                open=None if shut or index > start else "",
            )
            for index, case in enumerate(self._cases[start:stop], start)
        )


def _case(case: Counterexample, drawn: bool, reproducers: Reproducers) -> Iterator[Markup | None]:
    known = text.known_fault(case.trace) if case.trace else ""
    label = tag("span", "known fault", class_="known") if known else None
    yield tag(
        "summary", tag("b", case.heading), label, f" — {case.message}" if case.message else None
    )
    yield tag("p", known) if known else None
    yield note(case.about)
    if case.trace and case.trace["steps"]:
        yield _stepper(Story(case.trace), case) if drawn else None
        yield from map(_reproducer, reproducers(case.trace) if drawn else ())
        mail = copyable(text.render(case.trace), "trace")
        yield folded("As text, for a mail", mail, shut=False)
    if case.command:
        yield note("To repeat it:")
        yield copyable(case.command)


def _reproducer(each: Reproducer) -> Markup:
    name = each.file.rpartition("/")[2]
    how = join(["Run it on a scratch server with ", tag("code", f"{each.command} {name}"), "."])
    return tag(
        "div",
        tag("b", f"Reproducer for {each.command.split()[0]}"),
        note(how, f"It needs no notifysim. --out saves it as {each.file}."),
        copyable(each.text, "reproducer"),
        class_="runnable",
    )


def _stepper(story: Story, case: Counterexample) -> Markup:
    queue, rows = story.queue, list[Markup]()
    statement = None
    for index, row in enumerate(story.rows):
        if row.skipped:
            rows.append(tag("div", f"⋮ {row.skipped}", class_="skipped"))
        if statement != (statement := row.step.get("statement", statement)):
            said = case.statements[statement : statement + 1] if statement is not None else []
            said = [f"Statement {statement}, {clipped(each, 90)}" for each in said]
            rows += [tag("div", each, class_="statement") for each in said]
        rows.append(_row(story, index, row, case.message))
    buttons = [
        tag("button", "← Back", type="button", data_move="-1"),
        tag("button", "Next →", type="button", data_move="1"),
        tag("span", class_="caption", aria_live="polite"),
    ]
    names = [_pill(story, name, clipped(name, 24 // len(story.lanes) + 2)) for name in story.lanes]
    headings = [
        tag("span"),
        tag("div", *names, class_="lanes"),
        queue and tag("div", "queue, by page", _svg(queue.ruler(_STRIP), BAR), class_="strip"),
        tag("div", "what happens", class_="said"),
    ]
    panel = [
        tag("div", *buttons, class_="controls"),
        tag("div", class_="state"),
        tag("div", *headings, class_="row headings"),
    ]
    key = [tag("span", _svg(sign, BAR), name) for sign, name in queue.key()] if queue else []
    stepper = tag(
        "div",
        tag("div", *panel, class_="panel"),
        tag("div", *rows, class_="rows"),
        class_="stepper" if queue else "stepper plain",
        style=f"--lanes:{len(story.lanes)}",
        tabindex=0,
        role="group",
        aria_label=f"Steps of the counterexample. {_KEYS}",
    )
    return join([note(story.setting, _KEYS), tag("p", *key, class_="key note"), stepper])


def _pill(story: Story, lane: str, said: str) -> Markup:
    return tag("span", said, class_="pill", style=f"--lane:{story.lane(lane)}")


def _svg(inside: Markup, height: int) -> Markup:
    return tag("svg", inside, height=height, class_="queue", aria_hidden="true")


def _row(story: Story, index: int, row: Row, message: str) -> Markup:
    queue, who, target = story.queue, row.step["backend"], row.step.get("target")
    what = f"{who}: {row.step['step']}"
    arrow = None
    if isinstance(target, str) and (start := story.lane(who)) != (end := story.lane(target)):
        style = f"--lane:{min(start, end)};--span:{abs(end - start)}"
        arrow = tag("i", class_="arrow right" if end > start else "arrow left", style=style)
    caption = [
        tag("b", f"Step {row.number} of {story.rows[-1].number}. "),
        what + (f" — {row.said}" if row.said else ""),
        tag("b", f" {message}.", class_="fault") if message and row is story.rows[-1] else None,
    ]
    state = _queue(queue, index) if queue else _values(story, index)
    return tag(
        "div",
        tag("span", row.number, class_="note"),
        tag("div", arrow, _pill(story, who, what), class_="lanes"),
        queue and tag("div", _svg(queue.strip(index, _STRIP), queue.height), class_="strip"),
        tag("div", row.said, note(row.background, name="div"), class_="said"),
        tag("template", tag("span", *caption), tag("div", *state)),
        class_="row step" + " fault" * row.fault + " cause" * ("cause" in row.step),
    )


def _queue(queue: Queue, index: int) -> Iterator[Markup]:
    pages = _svg(queue.ruler(_PANEL), BAR) + _svg(queue.bar(index, _PANEL), BAR + 3)
    pictures = {None: pages} | {n: _svg(queue.rail(index, n), RAIL) for n in queue.listeners}
    for name, picture in pictures.items():
        facts = tag("div", tag("b", name or "queue"), ": ", queue.facts(index, name))
        yield tag("div", tag("div", picture), facts, class_="track")


def _values(story: Story, index: int) -> Iterator[Markup]:
    before, now = (values(story.rows[i].step.get("state", {})) for i in (max(0, index - 1), index))
    for name, value in now.items():
        kind = "value" if before.get(name) == value else "value changed"
        yield tag("span", f"{name} = {value}", class_=kind)
