"""A model's trace at PostgreSQL's sizes.

Tiny pages do not scale evenly: the model deletes a page at a time, and a server 32. So we try
sizes for the notifications and places for the queue to start at, until the step machine, at the
real sizes, takes the trace's steps and shows the same violation.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, islice, product
from random import Random

from sim.base.errors import InputError
from sim.core.saved import Saved
from sim.core.trace import Pair, Step, Symptom
from sim.notify.checking.sessions import ROOMY
from sim.notify.machine import steps
from sim.notify.machine.monitor import PROPERTIES
from sim.notify.machine.state import Geometry
from sim.notify.traces.adapter import Adapter
from sim.server.stepping.reference import Reference
from sim.server.stepping.schedule import (
    PAGE,
    REAL,
    SEGMENT,
    SMALLEST_QUEUE,
    Schedule,
    bare,
    on_the_way,
    unseen,
)
from sim.server.stepping.sql import SMALL, Note

_UNEVEN_TRIES = 200
_PAGE_READS = (steps.READ_PAGE, steps.READ_ENTRY)


@dataclass
class Rescaled:
    #: Each move has the model's `state` after it and the `next` step of its backend. Its `origin`
    #: is the index of the trace's step that it is a part of, or that it makes way for.
    schedule: Schedule
    #: None if the model does not show the trace's violation on it.
    symptom: Symptom | None = None
    #: The trace's steps that have no counterpart at these sizes.
    needless: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class _Tiny:
    """One of the trace's moves, and where it left things in the model."""

    origin: int
    move: Step
    head: int
    cursor: int | None  # None once its read has ended
    appended: int | None  # of the transaction's notifications; None if it was refused


def rescale(saved: Saved) -> Rescaled:
    """The closest to the trace of those that show its violation, or failing any, of all."""
    adapter = saved.model.machine()
    assert isinstance(adapter, Adapter)
    geometry, tiny = adapter.queue.geometry, _early(_tiny_moves(adapter, saved))
    sizes = [size for each in tiny for _, size in each.move.get("notify", ())]
    fills = geometry.max_pages < ROOMY
    max_pages = max(geometry.max_pages, SMALLEST_QUEUE) if fills else REAL.max_pages

    def attempt(scales: Sequence[float], start: int, moves: Sequence[_Tiny] = tiny) -> Rescaled:
        schedule = Schedule(saved.data["backends"], start, (), max_pages)
        return _Attempt(saved, schedule, iter(scales)).take(moves)

    if geometry.page_size == PAGE:
        return attempt([1] * len(sizes), 0)
    scales, starts = _choices(geometry, max_pages if fills else 0)
    even = [attempt([scale] * len(sizes), start) for scale, start in product(scales, starts)]
    found = [each for each in even if each.symptom]
    if not found and saved.data.get("property") in PROPERTIES:
        random = Random(0)
        scales += [REAL.cleanup_delay * PAGE, 0]
        # A wakeup for lag may need more pages than the race allows. One for a channel needs none.
        for moves in (tiny, _all_wanted(tiny, saved)):
            tries = (
                attempt(random.choices(scales, k=len(sizes)), random.choice(starts), moves)
                for _ in range(_UNEVEN_TRIES)
            )
            if found := list(islice((each for each in tries if each.symptom), 3)):
                break
    return min(found or even, key=lambda each: (len(each.needless), len(each.schedule.moves)))


def _all_wanted(tiny: Sequence[_Tiny], saved: Saved) -> list[_Tiny]:
    """With every notification on a channel of the victim's."""
    victim = (b for b in saved.data["backends"] if b["name"] == saved.data.get("victim"))
    if not (channel := next((c for b in victim for c in b["channels"]), None)):
        return list(tiny)
    return [
        replace(t, move=t.move | {"notify": [[channel, size] for _, size in t.move["notify"]]})
        if "notify" in t.move
        else t
        for t in tiny
    ]


def _choices(geometry: Geometry, max_pages: int) -> tuple[list[float], list[int]]:
    """Bytes for each unit of a notification's size, and places to start at."""
    pages = [0, 1, 2, 3, 4]
    starts = [0, *(SEGMENT - back * PAGE for back in (4, 2, 1, 3, 6, 8))]
    if max_pages:
        pages, starts = [max_pages // geometry.max_pages, *pages[:3]], starts[:3]
    scales = [each * PAGE / geometry.page_size for each in pages]
    return scales, [*starts, *(SEGMENT - entries * SMALL for entries in (1, 2, 3))]


def _tiny_moves(adapter: Adapter, saved: Saved) -> list[_Tiny]:
    found = []
    for index, move in enumerate(saved.moves):
        if not adapter.allows(move):
            cause = f"step {index + 1}, {move.step} by {move.backend}, cannot happen at that point"
            raise InputError(f"damaged trace: {cause}", saved.file)
        adapter.make(move)
        b = adapter.queue.backends.get(move.backend)
        appended = b.txn.appended if b and b.txn and not b.txn.error else None
        step = bare(saved.data["steps"][index])
        cursor = b.cursor if b and b.pc in steps.MID_READ else None
        found.append(_Tiny(index, step, adapter.queue.head, cursor, appended))
    return found


def _early(tiny: Sequence[_Tiny]) -> list[_Tiny]:
    """An idle backend that is signalled reads at once, so a statement must come before that."""
    ordered: list[_Tiny] = []
    for each in tiny:
        name, at = each.move["backend"], len(ordered)
        if each.move["step"] in (steps.BEGIN, steps.PRE_COMMIT):
            for index in reversed(range(at)):
                if ordered[index].move["backend"] == name:
                    break
                if ordered[index].move.get("target") == name:
                    at = index
        ordered.insert(at, each)
    return ordered


class _Attempt:
    def __init__(self, saved: Saved, schedule: Schedule, scales: Iterator[float]) -> None:
        self._property = saved.data.get("property")
        self._schedule = schedule
        self._scales = scales
        self._model = Reference(saved.model.protocol, schedule)
        self._numbers = count(1)
        self._made: list[Step] = []
        #: The heads that the model has had, and the real ones at those times.
        self._heads, self._real_heads = [0], [schedule.start]
        #: By backend, how many real notifications the first 0, 1, ... of its batch have become.
        self._batches: dict[str, list[int]] = {}

    def take(self, tiny: Sequence[_Tiny]) -> Rescaled:
        needless = [each.origin for each in tiny if not self._follow(each)]
        model, name = self._model, self._property or ""
        while name not in model.adapter.violations and (move := model.unasked()):
            self._make(move, None)
        return Rescaled(replace(self._schedule, moves=self._made), model.symptom(name), needless)

    def _follow(self, tiny: _Tiny) -> bool:
        model, move = self._model, tiny.move
        name, step = move["backend"], move["step"]
        if unseen(move):
            return True
        if "notify" in move:
            move = move | {"notify": self._batch(name, move["notify"])}
        while not self._ready(move):
            ahead = model.next_move(name)
            if not ahead or not on_the_way(ahead["step"], step, self._committing(name)):
                return False
            self._make(ahead, tiny.origin)
        self._make(move, tiny.origin)
        while (ahead := model.next_move(name)) and self._goes_on(tiny, ahead["step"]):
            self._make(ahead, tiny.origin)
        if tiny.head > self._heads[-1]:
            self._heads.append(tiny.head)
            self._real_heads.append(model.queue.head)
        return True

    def _ready(self, move: Step) -> bool:
        """A server signals in its own order, and reads before it turns to a new statement."""
        ahead = self._model.next_move(move["backend"])
        if ahead and (ahead["step"] == steps.WAKE or "target" in move):
            return ahead == move
        return self._model.allows(move)

    def _goes_on(self, tiny: _Tiny, ahead: str) -> bool:
        """Is the backend's next step still a part of what was one step in the model?"""
        name, step = tiny.move["backend"], tiny.move["step"]
        b = self._model.queue.backends[name]
        if step == ahead == steps.APPEND_PAGE and b.txn:
            return tiny.appended is None or b.txn.appended < self._batches[name][tiny.appended]
        if step in _PAGE_READS and ahead in _PAGE_READS:
            if tiny.cursor is None:
                return True
            return b.cursor < self._real_heads[bisect_right(self._heads, tiny.cursor) - 1]
        return False

    def _committing(self, name: str) -> bool:
        b = self._model.queue.backends[name]
        return bool(b.txn and not b.txn.rank and not b.txn.aborted)

    def _batch(self, name: str, notify: Sequence[Pair]) -> list[Pair]:
        made: list[Pair] = []
        self._batches[name] = [0]
        for channel, size in notify:
            scale = next(self._scales)
            whole, rest = (0, size) if scale == 1 else divmod(int(size * scale), PAGE // 2)
            sizes = [PAGE // 2] * whole + [rest // 4 * 4 or SMALL] * bool(rest or not whole)
            made += ([channel, Note.of(next(self._numbers), channel, n).size] for n in sizes)
            self._batches[name].append(len(made))
        return made

    def _make(self, move: Step, origin: int | None) -> None:
        model, name = self._model, move["backend"]
        fault = move["step"] in (steps.ABORT, steps.READ_ERROR) and move["step"] != model.where(
            name
        )
        model.make(move)
        made = move | {"origin": origin, "state": model.state(), "next": model.where(name)}
        self._made.append(made | {"injected": True} if fault else made)
