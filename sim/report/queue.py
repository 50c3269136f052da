"""The queue after each step of a trace, drawn along one axis that all the steps share.

A cell of the axis is a page, or a stretch of pages where nothing happens. Within a page, offsets
keep their order but are spaced evenly: 20 bytes of 8,192 would not show. Pictures give x in
percent, so they take any width while their text keeps its size.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

from sim.core.trace import Frame, Step, Trace
from sim.report.markup import Markup, clipped, join, tag

INK, GREY, FAINT, READER, FAULT = "#1a1a1a", "#565d66", "#b3b9c2", "#0072b2", "#a84200"
CHAR = 6.65  # of the monospace font at 11 px, which lets us lay text out without measuring it
BAR, RAIL = 14, 11
#: How a stretch of the queue looks, and the sign that tells it apart without colour.
_FILLS = {
    "written": ("#c4dff2", ""),
    "committed": ("#a9d3f0", ""),
    "running": ("#fbe7b2", "?"),
    "aborted": ("#b4b9c0", "∅"),
    "deleted": ("#f6cdb8", "\N{MULTIPLICATION SIGN}"),
}
_FRAME = {"head", "tail", "stopPage", "slots"}
_READ, _GONE = "reading", "and now unregisters"
_LONGEST_UNFOLDED = 3
_MOST_SLOTS = 6


class Axis:
    def __init__(self, positions: Sequence[int], page_size: int) -> None:
        self.page_size = page_size
        pages = sorted({position // page_size for position in positions})
        #: The first and last page of each cell.
        self.cells: list[tuple[int, int]] = []
        for page, following in zip(pages, [*pages[1:], pages[-1] + 1], strict=True):
            if following - page - 1 > _LONGEST_UNFOLDED:
                self.cells += [(page, page), (page + 1, following - 1)]
            else:
                self.cells += [(each, each) for each in range(page, following)]
        self._firsts = [first for first, _ in self.cells]
        self._offsets: dict[int, list[int]] = {page: [] for page in pages}
        for position in sorted({*positions, *(page * page_size for page in pages)}):
            self._offsets[position // page_size].append(position % page_size)

    def place(self, position: int) -> float:
        """From 0 to 1."""
        page, offset = divmod(position, self.page_size)
        offsets = self._offsets[page]
        within = bisect_left(offsets, offset) / len(offsets)
        return (bisect_right(self._firsts, page) - 1 + within) / len(self.cells)

    def name(self, position: int) -> str:
        page, offset = divmod(position, self.page_size)
        return str(page) if self.page_size == 1 else f"{page}:{offset}"


class Queue:
    """Steps are named by their index. A `width` is the least that a picture will get, in px."""

    def __init__(self, steps: Sequence[Step], page_size: int, whole: bool) -> None:
        self.states = [step["state"] for step in steps]
        positions = [each for step in steps for each in _positions(step, page_size)]
        self.axis = Axis(positions, page_size)
        names = {name: None for state in self.states for name in state["slots"]}
        self.listeners = list(names)[:_MOST_SLOTS]
        #: Where steps are left out, only the actor is known to be in the middle of a read.
        self.slots: list[Frame] = []
        for step in steps:
            before, actor = self.slots[-1] if self.slots and whole else {}, step["backend"]
            reads = {name: slot[_READ] for name, slot in before.items()}
            reads[actor] = tuple(step.get("reading", ()))
            slots = step["state"]["slots"].items()
            now = {name: slot | {_READ: reads.get(name, ())} for name, slot in slots}
            # A reader that meets a deleted page loses its slot, just when that is worth seeing.
            if actor not in now and actor in before and _GONE not in before[actor]:
                now[actor] = before[actor] | {_GONE: True}
            self.slots.append(now)

    @classmethod
    def of(cls, trace: Trace, steps: Sequence[Step]) -> Queue | None:
        """If the frames of these steps hold a queue."""
        frames = [step.get("state") for step in steps]
        if frames and all(isinstance(each, dict) and each.keys() >= _FRAME for each in frames):
            whole = len(steps) == len(trace["steps"]) and trace.get("complete", True)
            return cls(steps, trace.get("geometry", {}).get("page_size", 1), whole)
        return None

    @property
    def height(self) -> int:
        return BAR + 2 + RAIL * len(self.listeners)

    def strip(self, index: int, width: float) -> Markup:
        """The queue, and under it a row of marks for each listener."""
        parts = [self.bar(index, width)]
        for row, name in enumerate(self.listeners):
            own = [self.rail(index, name)]
            if self.listeners[1:] and name in self.slots[index]:
                own.append(label(clipped(name, 3), -7, 9, text_anchor="end", fill=GREY))
            parts.append(tag("g", *own, transform=f"translate(0 {BAR + 2 + RAIL * row})"))
        return join(parts)

    def ruler(self, width: float) -> Markup:
        parts, free, count = [], -99.0, len(self.axis.cells)
        for index, (first, last) in enumerate(self.axis.cells):
            name, x = str(first) if first == last else "…", (index + 0.5) / count
            if x * width - len(name) * CHAR / 2 >= free:
                parts.append(label(name, _percent(x), 11, text_anchor="middle", fill=GREY))
                free = x * width + len(name) * CHAR / 2 + 3
        return join(parts)

    def stretches(self, index: int) -> Iterator[tuple[int, int, str, str]]:
        """From, to, channels and fate. Frames that list no entries say only what is written."""
        state = self.states[index]
        kept = state["stopPage"] * self.axis.page_size
        unknown = [(kept, state["head"], "", "written")]
        for start, end, channels, fate in state.get("entries", unknown):
            if end > max(start, kept):
                yield max(start, kept), end, channels, fate
        if kept > self.axis.cells[0][0] * self.axis.page_size:
            yield self.axis.cells[0][0] * self.axis.page_size, kept, "", "deleted"

    def bar(self, index: int, width: float) -> Markup:
        place, count = self.axis.place, len(self.axis.cells)
        count = count if 3 * count <= width else 1  # closer edges would be a smear
        under, over = [], []
        for start, end, channels, fate in self.stretches(index):
            fill, sign = _FILLS[fate]
            under.append(_span(place(start), place(end), 0, BAR, fill=fill, stroke="white"))
            names = [f"{channels} {fate}" if sign else channels, sign + channels, sign]
            room = (place(end) - place(start)) * width / CHAR
            if name := next((each for each in names if len(each) <= room), ""):
                middle = _percent((place(start) + place(end)) / 2)
                over.append(label(name.strip(), middle, 11, text_anchor="middle"))
        under += [
            _span(cell / count, (cell + 1) / count, 0, BAR, fill="none", stroke=FAINT)
            for cell in range(count)
        ]
        over += [_at(place(self.states[index][end]), _bracket(end)) for end in ("tail", "head")]
        return join(under + over)

    def rail(self, index: int, name: str) -> Markup:
        place, parts = self.axis.place, []
        slot = self.slots[index].get(name, {})
        for start, end in _ranges(slot):
            parts.append(_span(place(start), place(end), 1, 8, fill=FAINT))
        if reading := slot.get(_READ):
            parts.append(_span(place(reading[0]), place(reading[1]), 3, 3, fill=READER))
            parts.append(_at(place(reading[0]), tag("path", d="M-1 0h2v9h-2z", fill=READER)))
        parts += [_at(place(at), _pointer(key)) for key, at in reversed(_marks(slot).items())]
        return join(parts)

    def facts(self, index: int, name: str | None = None) -> str:
        """What `bar` shows, or a listener's `rail`, in words."""
        state, spelt = self.states[index], self.axis.name
        if name is None:
            gone = [f"deleted before page {state['stopPage']}"] if state["stopPage"] else []
            return ", ".join([*(f"{end} {spelt(state[end])}" for end in ("tail", "head")), *gone])
        slot = self.slots[index].get(name, {})
        said = [f"{key} {spelt(at)}" for key, at in _marks(slot).items()]
        if reading := slot.get(_READ):
            said.append(f"reading at {spelt(reading[0])} up to {spelt(reading[1])}")
        said += [f"will skip {spelt(start)} to {spelt(end)}" for start, end in _ranges(slot)]
        said += [key for key, value in slot.items() if value is True]
        return ", ".join(said) or "not listening"

    def key(self) -> Iterator[tuple[Markup, str]]:
        """The signs in use, each 16 px wide, and what they mean."""
        slots = [slot for each in self.slots for slot in each.values()]
        marks = {key: None for slot in slots for key in _marks(slot)}
        for end in ("tail", "head"):
            yield _at(0.7, _bracket(end)), end
        for names in ([key for key in marks if key == "pos"], [k for k in marks if k != "pos"]):
            if names:
                yield _at(0.5, _pointer(names[0])), ", ".join(names)
        if any(slot[_READ] for slot in slots):
            yield _span(0, 1, 5, 3, fill=READER), "being read"
        fates = {each[3] for index in range(len(self.states)) for each in self.stretches(index)}
        for fate, (fill, sign) in _FILLS.items():
            if fate in fates:
                signed = label(sign, "50%", 11, text_anchor="middle")
                yield _span(0, 1, 0, BAR, fill=fill) + signed, fate


def label(said: object, x: object, y: float, **style: object) -> Markup:
    return tag("text", said, x=x, y=y, **style)


def _positions(step: Step, page_size: int) -> Iterator[int]:
    state = step["state"]
    yield from (state["head"], state["tail"], state["stopPage"] * page_size)
    yield from step.get("reading", ())
    yield from (end for entry in state.get("entries", ()) for end in entry[:2])
    for slot in state["slots"].values():
        yield from _marks(slot).values()
        yield from (end for pair in _ranges(slot) for end in pair)


def _marks(slot: Frame) -> dict[str, int]:
    return {key: value for key, value in slot.items() if type(value) is int}


def _ranges(slot: Frame) -> list[list[int]]:
    return [pair for value in slot.values() if isinstance(value, list) for pair in value]


def _percent(share: float) -> str:
    return f"{100 * share:.4g}%"


def _span(start: float, end: float, y: int, height: int, **style: object) -> Markup:
    width = _percent(max(0, end - start))
    return tag("rect", x=_percent(start), y=y, width=width, height=height, **style)


def _at(place: float, shape: Markup) -> Markup:
    return tag("svg", shape, x=_percent(place), overflow="visible")


def _bracket(end: str) -> Markup:
    way = 4 if end == "tail" else -4
    path = f"M{way} -1h{-way}v{BAR + 2}h{way}"
    return tag("path", d=path, stroke=INK, stroke_width=1.5, fill="none")


def _pointer(key: str) -> Markup:
    if key == "pos":
        return tag("path", d="M0 1l4 7h-8z", fill=INK)
    return tag("path", d="M0 -1l7 10h-14z", fill="white", stroke=INK)
