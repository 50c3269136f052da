"""A trace as a sequence diagram in SVG: a lane per backend, and the queue beside each step."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from typing import Any, cast

from sim.base.errors import InputError
from sim.base.text import printable
from sim.core.trace import Trace
from sim.report.markup import Markup, clipped, tag
from sim.report.queue import CHAR, FAINT, FAULT, GREY, INK, label
from sim.report.story import Row, Story

_MARGIN, _GUTTER, _LINE, _ROW, _QUEUE = 14, 44, 14, 28, 200
_NOTE_CHARS, _STEP_CHARS = 54, 24
_FONT = "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace"


class Drawing(str):
    """The text of an SVG file. In a notebook it shows as the picture."""

    def _repr_svg_(self) -> str:
        return str(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text("<sequence diagram>")


def draw(trace: Mapping[str, Any]) -> Drawing:
    """A sequence diagram of a counterexample, a violation's `trace` or a replay's."""
    if not isinstance(trace, Mapping) or not isinstance(trace.get("steps"), list):
        raise InputError("not a trace: it has no `steps`")
    return Drawing(svg(cast(Trace, trace)))


def svg(trace: Trace) -> str:
    """A complete SVG file, with no script, style sheet or link."""
    return f"{_Diagram(Story(trace)).draw()}\n"


class _Diagram:
    """Drawn from the top down: each method adds to `parts` and moves `y`."""

    def __init__(self, story: Story) -> None:
        self.story = story
        longest = max((len(row.step["step"]) for row in story.rows), default=0)
        self.pitch = min(max(longest, 10), _STEP_CHARS) * CHAR + 16
        self.queue_x = _MARGIN + _GUTTER + self.pitch * len(story.lanes) + 30
        self.note_x = self.queue_x + (_QUEUE + 20 if story.queue else 0)
        self.width = round(self.note_x + _NOTE_CHARS * CHAR + _MARGIN)
        self.chars = int((self.width - 2 * _MARGIN) / CHAR)
        self.parts: list[Markup] = []
        self.y = 34.0

    def draw(self) -> Markup:
        story, trace = self.story, self.story.trace
        title = clipped(story.title, int(self.chars * 0.75))
        self.parts.append(label(title, _MARGIN, 26, font_size=14, font_weight="bold"))
        self._paragraph(story.setting, fill=GREY)
        self._headings()
        top = self.y - 6
        for index, row in enumerate(story.rows):
            self._row(index, row)
        rails = "".join(f"M{self._x(name):.1f} {top:.0f}V{self.y:.0f}" for name in story.lanes)
        if trace.get("message"):
            said = f"{trace.get('property') or 'Result'}: {trace['message']}."
            self._paragraph(said, fill=FAULT, font_weight="bold")
        if story.queue:
            x = float(_MARGIN)
            for picture, name in story.queue.key():
                self._picture(picture, x, self.y + 4, 16)
                self.parts.append(label(name, x + 20, self.y + 15, fill=GREY))
                x += 30 + len(name) * CHAR
            self.y += 18
        height = round(self.y + _MARGIN)
        return tag(
            "svg",
            tag("title", story.title),
            tag("rect", width=self.width, height=height, fill="white"),
            tag("path", d=rails, stroke=FAINT),
            *self.parts,
            xmlns="http://www.w3.org/2000/svg",
            viewBox=f"0 0 {self.width} {height}",
            width=self.width,
            height=height,
            font_family=_FONT,
            font_size=11,
            fill=INK,
            role="img",
            aria_label=f"Sequence diagram. {story.title}",
        )

    def _x(self, name: str) -> float:
        return _MARGIN + _GUTTER + self.pitch * (self.story.lane(name) + 0.5)

    def _picture(self, inside: Markup, x: float, y: float, width: int = _QUEUE) -> None:
        self.parts.append(tag("svg", inside, x=x, y=y, width=width, overflow="visible"))

    def _box(self, said: str, x: float, width: float, colour: str, **style: object) -> None:
        box = tag("rect", x=x - width / 2, y=self.y + 5, width=width, height=18, rx=3, **style)
        self.parts += [box, label(said, x, self.y + 18, text_anchor="middle", fill=colour)]

    def _paragraph(self, said: str, **style: object) -> None:
        for line in _wrap(said, self.chars):
            self.y += _LINE
            self.parts.append(label(line, _MARGIN, self.y + 4, **style))
        self.y += 12

    def _headings(self) -> None:
        for name in self.story.lanes:
            shown = clipped(name, int(self.pitch / CHAR) - 2)
            self._box(shown, self._x(name), self.pitch - 8, "white", fill=INK)
        if self.story.queue:
            self.parts.append(label("queue, by page", self.queue_x, self.y + 9, font_weight="bold"))
            self._picture(self.story.queue.ruler(_QUEUE), self.queue_x, self.y + 12)
        self.parts.append(label("what happens", self.note_x, self.y + 9, font_weight="bold"))
        self.y += _ROW

    def _row(self, index: int, row: Row) -> None:
        if row.skipped:
            self._paragraph(f"⋮ {row.skipped}", fill=GREY, font_style="italic")
        queue, y, who = self.story.queue, self.y, row.step["backend"]
        colour = FAULT if row.fault or "cause" in row.step else INK
        said = row.said if who in self.story.lanes else f"{who}: {row.said}".removesuffix(": ")
        lines = [(line, colour) for line in _wrap(said)]
        lines += [(line, GREY) for line in _wrap(row.background)]
        height = max(_ROW, 8 + _LINE * len(lines), queue.height + 8 if queue else 0)
        if index % 2:
            self.parts.append(tag("rect", y=y, width=self.width, height=height, opacity="0.04"))
        self.parts.append(label(row.number, _GUTTER + 8, y + 18, text_anchor="end", fill=GREY))
        x, target = self._x(who), row.step.get("target")
        if isinstance(target, str) and (end := self._x(target)) != x:
            path = f"M{x:.1f} {y + 14:.0f}H{end:.1f}l{-8 if end > x else 8} -4v8L{end:.1f} "
            self.parts.append(tag("path", d=f"{path}{y + 14:.0f}", stroke=INK))
        name = clipped(row.step["step"], _STEP_CHARS)
        self._box(name, x, len(name) * CHAR + 10, colour, fill="white", stroke=colour)
        if queue:
            self._picture(queue.strip(index, _QUEUE), self.queue_x, y + 5)
        for count, (line, fill) in enumerate(lines):
            self.parts.append(label(line, self.note_x, y + 16 + count * _LINE, fill=fill))
        self.y += height


def _wrap(said: str, width: int = _NOTE_CHARS) -> list[str]:
    return textwrap.wrap(printable(said), width, break_on_hyphens=False, max_lines=8)
