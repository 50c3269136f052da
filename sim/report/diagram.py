"""A trace as a sequence diagram in SVG: a lane per backend, and the queue beside each step."""

from __future__ import annotations

import json
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sim.base.errors import InputError
from sim.base.text import printable
from sim.core import lanes as text
from sim.core.trace import Step as Move
from sim.core.trace import Trace
from sim.report.markup import Markup, clipped, join, tag
from sim.report.scenes import Axis, Scene, has_queue, scenes

MOST_STEPS = 200
INK, GREY, FAINT = "#1a1a1a", "#5f6670", "#c9ced6"
PAGE, RUNNING, DELETED, READER, FAULT = "#bcdcf2", "#fbe7b2", "#f6cdb8", "#0072b2", "#b34700"
_MOST_LANES = 6
_MARGIN, _GUTTER, _LINE, _ROW = 14, 34, 14, 28
_CHAR = 6.65  # of the monospace font at 11 px, which lets us lay text out without measuring it
_NOTE_CHARS = 54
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
    return Drawing(svg(dict(trace)))


def svg(trace: Trace) -> str:
    """A complete SVG file, with no script, style sheet or link."""
    return str(Diagram(trace).draw()) + "\n"


def title(trace: Trace) -> str:
    where = f" in {trace['situation']}" if trace.get("situation") else ""
    what = f"{trace['property']} is violated" if trace.get("property") else "a run"
    return f"{trace.get('protocol', 'A protocol')}{where}: {what}"


def plain_values(state: Any, prefix: str = "") -> dict[str, str]:
    """Another model's state, as single values under dotted names."""
    if not isinstance(state, dict) or (prefix and not state):
        shown = state if isinstance(state, str) else json.dumps(state, ensure_ascii=False)
        return {prefix.rstrip(".") or "state": shown}
    flat: dict[str, str] = {}
    for key, value in state.items():
        flat |= plain_values(value, f"{prefix}{key}.")
    return flat


class Diagram:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.numbered = (text.shown_steps(trace) or list(enumerate(trace["steps"], 1)))[
            -MOST_STEPS:
        ]
        self.steps = [step for _, step in self.numbered]
        self.axis: Axis | None = None
        self.scenes: list[Scene] = []
        if has_queue(trace, self.steps):
            self.axis, self.scenes = scenes(trace, self.steps)

        self.lanes, self.shared_lane = self._lanes()
        longest = max((len(self._label(step)) for step in self.steps), default=0)
        self.pitch = max(longest, 10) * _CHAR + 16
        self.left = _MARGIN + _GUTTER
        self.queue_x = self.left + self.pitch * (len(self.lanes) + self.shared_lane) + 26
        cells = len(self.axis.cells) if self.axis else 0
        self.cell = min(
            44.0 if self.axis and self.axis.page_size == 1 else 130.0, 230 / max(cells, 1)
        )
        self.note_x = self.queue_x + (max(cells * self.cell, 100) + 20 if cells else 0)
        self.width = self.note_x + _NOTE_CHARS * _CHAR + _MARGIN
        self.chars = int((self.width - 2 * _MARGIN) / _CHAR)

    def draw(self, heading: bool = True) -> Markup:
        parts: list[Markup] = []
        y = 8.0
        if heading:
            name = clipped(title(self.trace), int(self.chars * 0.75))
            parts.append(_text(name, _MARGIN, y + 18, font_size=14, font_weight="bold"))
            y = self._paragraph(parts, self.setting(), y + 26, fill=GREY) + 6
        parts += self._headings(y)
        top = y = y + 34
        rows = []
        for index in range(len(self.steps)):
            row, y = self._row(index, y)
            rows.append(row)
        for lane in range(len(self.lanes) + self.shared_lane):
            x = self._x(lane)
            parts.append(tag("path", d=f"M{x:.1f} {top - 6:.0f}V{y:.0f}", stroke=FAINT))
        parts += rows
        if heading and self.trace.get("message"):
            said = f"{self.trace.get('property') or 'Result'}: {self.trace['message']}."
            y = self._paragraph(parts, said, y + 8, fill=FAULT, font_weight="bold")
        if self.axis:
            parts += self._key(y + 22)
            y += 26
        width, height = round(self.width), round(y + _MARGIN)
        return tag(
            "svg",
            tag("title", title(self.trace)) if heading else None,
            tag("rect", width=width, height=height, fill="white"),
            *parts,
            xmlns="http://www.w3.org/2000/svg",
            viewBox=f"0 0 {width} {height}",
            width=width,
            height=height,
            font_family=_FONT,
            font_size=11,
            fill=INK,
            role="img",
            aria_label=f"Sequence diagram. {title(self.trace)}",
        )

    def setting(self) -> str:
        said = text.setting(self.trace, self.lanes)
        if self.numbered and len(self.numbered) < self.numbered[-1][0]:
            said += f" Of {self.numbered[-1][0]:,} steps, these are the last that matter."
        return said.strip()

    def said(self, index: int) -> str:
        step = self.steps[index]
        return text.details({"note": ""} | step)

    def _lanes(self) -> tuple[list[str], bool]:
        """The backends seen last get lanes of their own, in the order of the cast."""
        seen = (name for step in self.steps[::-1] for name in (step["backend"], step.get("target")))
        latest = [name for name in dict.fromkeys(seen) if isinstance(name, str)]
        own = latest if len(latest) <= _MOST_LANES else latest[: _MOST_LANES - 1]
        order = {each["name"]: i for i, each in enumerate(self.trace.get("backends", ()))}
        return sorted(own, key=lambda name: (order.get(name, len(order)), name)), own is not latest

    def _lane(self, name: str) -> int:
        return self.lanes.index(name) if name in self.lanes else len(self.lanes)

    def _x(self, lane: int) -> float:
        return self.left + self.pitch * (lane + 0.5)

    def _label(self, step: Move) -> str:
        return clipped(step["step"], 24)

    def _paragraph(self, parts: list[Markup], said: str, y: float, **style: object) -> float:
        for line in textwrap.wrap(printable(said), self.chars, max_lines=6):
            y += _LINE
            parts.append(_text(line, _MARGIN, y, **style))
        return y

    def _headings(self, y: float) -> Iterator[Markup]:
        for lane, name in enumerate([*self.lanes, *["(others)"] * self.shared_lane]):
            x, width = self._x(lane), self.pitch - 8
            yield tag("rect", x=x - width / 2, y=y + 6, width=width, height=22, rx=3, fill=INK)
            shown = clipped(name, int(width / _CHAR) - 1)
            yield _text(shown, x, y + 21, text_anchor="middle", fill="white", font_weight="bold")
        if self.axis:
            yield _text("queue, by page", self.queue_x, y + 14, font_weight="bold")
            free = 0.0
            for index, (first, last) in enumerate(self.axis.cells):
                x = self.queue_x + (index + 0.5) * self.cell
                name = str(first) if first == last else "…"
                if x - len(name) * 3 >= free:
                    yield _text(name, x, y + 28, text_anchor="middle", font_size=9, fill=GREY)
                    free = x + len(name) * 3 + 4
        yield _text("what happens", self.note_x, y + 14, font_weight="bold")

    def _row(self, index: int, y: float) -> tuple[Markup, float]:
        number, step = self.numbered[index]
        fault = index == len(self.steps) - 1 and bool(self.trace.get("property"))
        lines = self._note(index)
        slots = self._slots(index)
        height = max(_ROW, 8 + _LINE * len(lines), 21 + 9 * len(slots))
        middle, x = y + _ROW / 2, self._x(self._lane(step["backend"]))
        label = self._label(step)
        half = len(label) * _CHAR / 2 + 5
        parts = [
            tag("rect", y=y, width=self.width, height=height, opacity="0.04" if index % 2 else 0),
            _text(number, self.left - 4, middle + 4, text_anchor="end", fill=GREY, font_size=9),
        ]
        if isinstance(target := step.get("target"), str):
            parts += _arrow(x, half, self._x(self._lane(target)), middle)
        colour = FAULT if fault else INK
        box = {"x": x - half, "y": middle - 9, "width": 2 * half, "height": 18, "rx": 3}
        parts.append(tag("rect", **box, fill="white", stroke=FAULT if fault else GREY))
        weight = "bold" if fault else None
        parts.append(_text(label, x, middle + 4, text_anchor="middle", fill=colour))
        if self.axis:
            parts += self._queue(self.scenes[index], slots, y + 3)
        for count, (line, quiet) in enumerate(lines):
            at = y + 18 + count * _LINE - (3 if lines[1:] else 0)
            style = {"fill": GREY} if quiet else {"fill": colour, "font_weight": weight}
            parts.append(_text(line, self.note_x, at, **style))
        return tag("g", *parts, class_="step"), y + height

    def _note(self, index: int) -> list[tuple[str, bool]]:
        """Lines, each with whether it is only background: a place in the source, or values."""
        step = self.steps[index]
        said = self.said(index)
        if step["backend"] not in self.lanes:
            said = f"{step['backend']}: {said}".removesuffix(": ")
        lines = [(line, False) for line in _wrap(said)]
        source = str(step.get("source", ""))
        if source.lower() not in ("", step["step"].lower()):
            lines += [(line, True) for line in _wrap(f"in {source}")]
        if not self.axis and "state" in step and not step.get("changes"):
            old = plain_values(self.steps[index - 1].get("state", {})) if index else {}
            new = [f"{k}={v}" for k, v in plain_values(step["state"]).items() if old.get(k) != v]
            lines += [(line, True) for line in _wrap(", ".join(new))]
        return lines

    def _slots(self, index: int) -> list[Scene]:
        return self.scenes[index]["slots"][:_MOST_LANES] if self.axis else []

    def _queue(self, scene: Scene, slots: Sequence[Scene], y: float) -> Iterator[Markup]:
        def x(place: float) -> float:
            return self.queue_x + place * self.cell

        def span(start: float, end: float, fill: str) -> Markup:
            return tag("rect", x=x(start), y=y, width=x(end) - x(start), height=12, fill=fill)

        assert self.axis
        head, tail, deleted = scene["head"][0], scene["tail"][0], scene["deleted"]
        if head > deleted:
            yield span(deleted, head, PAGE)
        for start, end, _, fate in scene["entries"]:
            if fate != "committed":
                yield span(start, end, RUNNING if fate == "running" else FAINT)
        if deleted:
            yield span(0, deleted, DELETED)
            yield _crosses([x(cell + 0.5) for cell in range(int(deleted))], y + 6, self.cell)
        for start, end, label, _ in scene["entries"]:
            if start >= deleted and 0 < len(label) * 5.5 < x(end) - x(start):
                centre = x((start + end) / 2)
                yield _text(label, centre, y + 9.5, text_anchor="middle", font_size=9)
        edges = "".join(f"M{x(cell):.1f} {y:.0f}v12" for cell in range(len(self.axis.cells) + 1))
        frame = f"M{x(0):.1f} {y:.0f}H{x(len(self.axis.cells)):.1f}m0 12H{x(0):.1f}"
        yield tag("path", d=edges + frame, stroke=FAINT, fill="none")
        yield _bracket(x(tail), y, 1)
        yield _bracket(x(head), y, -1)
        for row, slot in enumerate(slots):
            at = y + 15 + 9 * row
            if slot["reading"]:
                yield _reading(x(slot["reading"][0][0]), x(slot["reading"][1][0]), at)
            for key, place, _ in slot["marks"][::-1]:
                yield _pointer(x(place), at, filled=key == "pos")
            if len(slots) > 1:
                name = clipped(slot["name"], 3)
                yield _text(name, x(0) - 9, at + 7, text_anchor="end", font_size=8, fill=GREY)

    def _key(self, y: float) -> Iterator[Markup]:
        slots = [slot for scene in self.scenes for slot in scene["slots"]]
        others = {key: None for slot in slots for key, _, _ in slot["marks"] if key != "pos"}
        fates = {entry[3] for scene in self.scenes for entry in scene["entries"]}

        def swatch(fill: str) -> Markup:
            return tag("rect", y=-10, width=16, height=12, fill=fill)

        items = [
            (_bracket(10, -10, 1), "tail", True),
            (_bracket(14, -10, -1), "head", True),
            (_pointer(11, -7, filled=True), "pos", bool(slots)),
            (_pointer(11, -7, filled=False), ", ".join(others), bool(others)),
            (_reading(2, 16, -7), "being read", any(slot["reading"] for slot in slots)),
            (swatch(PAGE), "written", True),
            (swatch(RUNNING), "uncommitted", "running" in fates),
            (swatch(FAINT), "aborted", "aborted" in fates),
            (join([swatch(DELETED), _crosses([8], -4, 16)]), "deleted", self.scenes[-1]["deleted"]),
        ]
        x = float(_MARGIN)
        for picture, name, wanted in items:
            if wanted:
                label = _text(name, 20, 0, fill=GREY)
                yield tag("g", picture, label, transform=f"translate({x:.0f} {y:.0f})")
                x += 32 + len(name) * _CHAR


def _wrap(said: str) -> list[str]:
    return textwrap.wrap(printable(said), _NOTE_CHARS, break_on_hyphens=False, max_lines=8)


def _text(said: object, x: float, y: float, **style: object) -> Markup:
    return tag("text", said, x=x, y=y, **style)


def _arrow(start: float, clear: float, end: float, y: float) -> list[Markup]:
    if start == end:
        return []
    way = 1 if end > start else -1
    return [
        tag("path", d=f"M{start + way * clear:.1f} {y:.0f}H{end:.1f}", stroke=INK),
        tag("path", d=f"M{end:.1f} {y:.0f}l{-8 * way} -4v8z"),
    ]


def _bracket(x: float, y: float, way: int) -> Markup:
    path = f"M{x + 3 * way:.1f} {y - 1:.0f}h{-3 * way}v14h{3 * way}"
    return tag("path", d=path, stroke=INK, stroke_width=1.5, fill="none")


def _pointer(x: float, y: float, filled: bool) -> Markup:
    path = f"M{x:.1f} {y:.0f}l3 6h-6z" if filled else f"M{x:.1f} {y - 1:.0f}l6 8h-12z"
    return tag("path", d=path, fill=INK if filled else "white", stroke=INK, stroke_width=0.8)


def _reading(start: float, end: float, y: float) -> Markup:
    path = f"M{start:.1f} {y:.0f}v7m0 -3.5H{end:.1f}"
    return tag("path", d=path, stroke=READER, stroke_width=2.5, fill="none")


def _crosses(centres: Sequence[float], y: float, room: float) -> Markup:
    arm = min(3.0, room / 3)
    cross = f"l{2 * arm:.1f} {2 * arm:.1f}m{-2 * arm:.1f} 0l{2 * arm:.1f} {-2 * arm:.1f}"
    path = "".join(f"M{x - arm:.1f} {y - arm:.1f}{cross}" for x in centres)
    return tag("path", d=path, stroke=FAULT)
