"""The queue after each step of a trace, laid out along one axis that all the steps share.

Places on the axis count cells: a cell is a page, or a stretch of pages where nothing happens.
Within a page, offsets keep their order but are spaced evenly: 20 bytes of 8,192 would not show.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import Any

from sim.core.trace import Step as Move
from sim.core.trace import Trace
from sim.notify.machine import steps

Scene = dict[str, Any]
_LONGEST_UNFOLDED = 3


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
        page, offset = divmod(position, self.page_size)
        offsets = self._offsets[page]
        within = bisect_left(offsets, offset) / len(offsets)
        return round(bisect_right(self._firsts, page) - 1 + within, 3)

    def name(self, position: int) -> str:
        page, offset = divmod(position, self.page_size)
        return str(page) if self.page_size == 1 else f"{page}:{offset}"

    def mark(self, position: int) -> tuple[float, str]:
        return self.place(position), self.name(position)


def has_queue(trace: Trace, shown: Sequence[Move]) -> bool:
    return "geometry" in trace and bool(shown) and all("state" in step for step in shown)


def scenes(trace: Trace, shown: Sequence[Move]) -> tuple[Axis, list[Scene]]:
    size = trace["geometry"]["page_size"]
    axis = Axis([position for step in shown for position in _positions(step, size)], size)
    # Only a run told from its start shows who wrote what, and who is in the middle of a read.
    whole = len(shown) == len(trace["steps"]) and trace.get("complete", True)
    writes = _Writes(shown[0]["state"]["head"])
    reading: dict[str, list[int]] = {}
    made = []
    for step in shown:
        state, actor = step["state"], step["backend"]
        if whole:
            writes.follow(step)
        reading.pop(actor, None)
        if "reading" in step:
            reading[actor] = step["reading"]
        made.append(
            {
                "head": axis.mark(state["head"]),
                "tail": axis.mark(state["tail"]),
                "deleted": axis.place(state["stopPage"] * size),
                "entries": [
                    (axis.place(each["from"]), axis.place(each["to"]), each["label"], each["fate"])
                    for each in writes.made
                ],
                "slots": [
                    _slot(axis, name, slot, reading.get(name))
                    for name, slot in state["slots"].items()
                ],
            }
        )
    return axis, made


def _positions(step: Move, page_size: int) -> Iterator[int]:
    state = step["state"]
    yield from (state["head"], state["tail"], state["stopPage"] * page_size)
    yield from step.get("reading", ())
    for slot in state["slots"].values():
        for value in slot.values():
            if isinstance(value, list):
                yield from (end for pair in value for end in pair)
            elif type(value) is int:
                yield value


def _slot(axis: Axis, name: str, slot: dict[str, Any], reading: list[int] | None) -> Scene:
    return {
        "name": name,
        "marks": [(key, *axis.mark(value)) for key, value in slot.items() if type(value) is int],
        "ranges": [
            (axis.place(start), axis.place(end))
            for value in slot.values()
            if isinstance(value, list)
            for start, end in value
        ],
        "flags": [key for key, value in slot.items() if value is True],
        "reading": reading and [axis.mark(end) for end in reading],
    }


class _Writes:
    """What each AppendPage put into the queue, and what became of its transaction."""

    def __init__(self, head: int) -> None:
        self.made: list[dict[str, Any]] = []
        self._head = head
        self._waiting: dict[str, list[tuple[str, int]]] = {}

    def follow(self, step: Move) -> None:
        actor, head = step["backend"], step["state"]["head"]
        if step["step"] == steps.PRE_COMMIT:
            self._waiting[actor] = list(step.get("notify", ()))
        elif step["step"] == steps.APPEND_PAGE and head > self._head:
            room, waiting, channels = head - self._head, self._waiting.get(actor, []), []
            while waiting and waiting[0][1] <= room:
                channel, size = waiting.pop(0)
                channels.append(channel)
                room -= size
            label = ", ".join(dict.fromkeys(channels))
            self.made.append(
                {"by": actor, "from": self._head, "to": head, "label": label, "fate": "running"}
            )
        elif step["step"] in (steps.COMMIT, steps.ABORT):
            for each in self.made:
                if each["by"] == actor and each["fate"] == "running":
                    each["fate"] = "committed" if step["step"] == steps.COMMIT else "aborted"
        self._head = head
