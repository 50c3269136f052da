"""Position schemes in which a notifier moves other backends' positions.

Each has a module of the same name in specs/.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import ClassVar, Literal

from sim.notify.machine.shared import SharedMemory
from sim.notify.machine.state import Backend, Batch, Slot
from sim.notify.protocols.positions import Positions

_done_pos: Callable[[Slot], int] = attrgetter("done_pos")


@dataclass(frozen=True)
class Direct(Positions):
    """A listener standing just before the batch is moved past it, reading or not."""

    kind: ClassVar[str] = "direct"

    def pass_over(self, slot: Slot, batch: Batch) -> bool:
        if slot.pos == batch.before:
            slot.pos = batch.after
        return slot.pos < batch.horizon


@dataclass(frozen=True)
class PerEntry(Direct):
    """Direct, with a reader that publishes pos at every entry."""

    kind: ClassVar[str] = "per-entry"
    publish: Literal["before", "after"] = "before"

    @property
    def per_entry(self) -> str:
        return self.publish


@dataclass(frozen=True)
class DonePos(Direct):
    """Direct, with the tail held by a second position that only the reader moves."""

    kind: ClassVar[str] = "done-pos"
    #: Measure lag from donePos, and bring it up even when there is nothing to read.
    wake_by_done: bool = True

    def fields(self, slot: Slot) -> dict[str, object]:
        return {"donePos": slot.done_pos}

    def register(self, slot: Slot, pos: int) -> None:
        slot.pos = slot.done_pos = pos

    def pass_over(self, slot: Slot, batch: Batch) -> bool:
        behind = super().pass_over(slot, batch)
        return slot.done_pos < batch.horizon if self.wake_by_done else behind

    def begin_read(self, m: SharedMemory, slot: Backend) -> int:
        if self.wake_by_done and slot.pos == m.head:
            slot.done_pos = slot.pos
        return slot.pos

    def end_read(self, slot: Slot, cursor: int) -> None:
        slot.done_pos = cursor
        slot.pos = max(slot.pos, cursor)

    def hold_of(self, m: SharedMemory) -> Callable[[Slot], int]:
        return _done_pos


@dataclass(frozen=True)
class AdvisoryPos(Positions):
    """Notifiers leave pos alone and move a hint, which the reader takes up."""

    kind: ClassVar[str] = "advisory-pos"
    #: Compare the hint, not pos, with `before`, so that it follows batch after batch.
    chained: bool = True
    #: Measure lag from pos, which holds the tail, rather than from the hint.
    wake_by_pos: bool = True

    def fields(self, slot: Slot) -> dict[str, object]:
        return {"advisoryPos": slot.advisory_pos}

    def register(self, slot: Slot, pos: int) -> None:
        slot.pos = slot.advisory_pos = pos

    def pass_over(self, slot: Slot, batch: Batch) -> bool:
        moved = (slot.advisory_pos if self.chained else slot.pos) == batch.before
        if moved:
            slot.advisory_pos = batch.after
        if self.wake_by_pos or not (moved or self.chained):
            return slot.pos < batch.horizon
        return max(slot.pos, slot.advisory_pos) < batch.horizon

    def resume(self, m: SharedMemory, slot: Slot) -> int:
        return max(slot.pos, slot.advisory_pos)

    def end_read(self, slot: Slot, cursor: int) -> None:
        slot.pos = cursor
        if self.chained:
            slot.advisory_pos = max(slot.advisory_pos, cursor)


@dataclass(frozen=True)
class IsAdvancing(Positions):
    """A reader marks its slot, and notifiers move only unmarked ones."""

    kind: ClassVar[str] = "is-advancing"

    def pass_over(self, slot: Slot, batch: Batch) -> bool:
        if slot.is_advancing:
            return False
        if batch.before <= slot.pos < batch.after:
            slot.pos = batch.after
            return False
        return slot.pos < batch.horizon

    def begin_read(self, m: SharedMemory, slot: Backend) -> int:
        start = super().begin_read(m, slot)
        if start != m.head:
            slot.is_advancing = True
        return start

    def end_read(self, slot: Slot, cursor: int) -> None:
        slot.pos = cursor
        slot.is_advancing = False


@dataclass(frozen=True)
class Hybrid(IsAdvancing):
    """Move a sleeper's pos and a reader's hint; wake whoever stands before the batch."""

    kind: ClassVar[str] = "hybrid"

    def fields(self, slot: Slot) -> dict[str, object]:
        return {"advisoryPos": slot.advisory_pos}

    def register(self, slot: Slot, pos: int) -> None:
        slot.pos = slot.advisory_pos = pos

    def pass_over(self, slot: Slot, batch: Batch) -> bool:
        if slot.pos == batch.before:
            if slot.is_advancing:
                slot.advisory_pos = max(slot.advisory_pos, batch.after)
            else:
                slot.pos = batch.after
        return slot.pos < batch.before

    def resume(self, m: SharedMemory, slot: Slot) -> int:
        return max(slot.pos, slot.advisory_pos)

    def begin_read(self, m: SharedMemory, slot: Backend) -> int:
        slot.is_advancing = False  # a failed read has left it set
        return super().begin_read(m, slot)

    def end_read(self, slot: Slot, cursor: int) -> None:
        super().end_read(slot, max(cursor, slot.advisory_pos))


@dataclass(frozen=True)
class AdvancingTill(Hybrid):
    """Hybrid, with a reader that publishes where its read is to end, for the hint to go on from."""

    kind: ClassVar[str] = "advancing-till"
    #: A reader that stops short of that position drops the hint.
    only_if_reached: bool = False

    def fields(self, slot: Slot) -> dict[str, object]:
        return super().fields(slot) | {"advancingTill": slot.advancing_pos}

    def register(self, slot: Slot, pos: int) -> None:
        super().register(slot, pos)
        slot.advancing_pos = 0

    def pass_over(self, slot: Slot, batch: Batch) -> bool:
        if slot.is_advancing and batch.before in (slot.advancing_pos, slot.advisory_pos):
            slot.advisory_pos = max(slot.advisory_pos, batch.after)
            return False
        return super().pass_over(slot, batch)

    def resume(self, m: SharedMemory, slot: Slot) -> int:
        if self.only_if_reached and slot.advancing_pos:  # the read has failed
            return slot.pos
        return super().resume(m, slot)

    def begin_read(self, m: SharedMemory, slot: Backend) -> int:
        if self.only_if_reached and slot.advancing_pos:
            slot.advisory_pos = slot.pos
        start = super().begin_read(m, slot)
        slot.advancing_pos = m.head if slot.is_advancing else 0
        return start

    def end_read(self, slot: Slot, cursor: int) -> None:
        if self.only_if_reached and cursor < slot.advancing_pos:
            slot.advisory_pos = cursor
        super().end_read(slot, cursor)
        slot.advancing_pos = 0


@dataclass(frozen=True)
class WakeBehind(IsAdvancing):
    """Move a sleeper that stands just before the batch; wake whoever stands further back."""

    kind: ClassVar[str] = "wake-behind"

    def pass_over(self, slot: Slot, batch: Batch) -> bool:
        if slot.pos == batch.before and not slot.is_advancing:
            slot.pos = batch.after
        return slot.pos < batch.before


@dataclass(frozen=True)
class WakeReaders(IsAdvancing):
    """Wake whoever is reading. A sleeper that stands before the batch is never woken."""

    kind: ClassVar[str] = "wake-readers"

    def pass_over(self, slot: Slot, batch: Batch) -> bool:
        super().pass_over(slot, batch)
        return slot.is_advancing


@dataclass(frozen=True)
class AdvancingPos(IsAdvancing):
    """A reader publishes where its read is to end; wake whoever would be left behind."""

    kind: ClassVar[str] = "advancing-pos"

    def fields(self, slot: Slot) -> dict[str, object]:
        return {"advancingPos": slot.advancing_pos}

    def register(self, slot: Slot, pos: int) -> None:
        slot.pos = pos
        slot.advancing_pos = 0

    def pass_over(self, slot: Slot, batch: Batch) -> bool:
        if slot.is_advancing:
            return slot.advancing_pos < batch.after
        super().pass_over(slot, batch)
        return slot.pos < batch.before

    def begin_read(self, m: SharedMemory, slot: Backend) -> int:
        start = super().begin_read(m, slot)
        if start != m.head:
            slot.advancing_pos = m.head
        return start

    def end_read(self, slot: Slot, cursor: int) -> None:
        super().end_read(slot, cursor)
        slot.advancing_pos = 0


@dataclass(frozen=True)
class SkipRanges(Positions):
    """Notifiers list the batches that a listener need not read. Lag counts from the last."""

    kind: ClassVar[str] = "skip-ranges"
    max_ranges: int = 5

    def fields(self, slot: Slot) -> dict[str, object]:
        return {"ranges": frozenset(slot.ranges), "taken": frozenset(slot.taken)}

    def register(self, slot: Slot, pos: int) -> None:
        slot.pos = pos
        slot.ranges = slot.taken = ()

    def pass_over_all(self, m: SharedMemory, others: list[Backend], batch: Batch) -> list[Backend]:
        # A listener of another database is given no range.
        database, empty = m.choosing.database, batch._replace(before=batch.after)
        return [s for s in others if self.pass_over(s, batch if s.database == database else empty)]

    def pass_over(self, slot: Slot, batch: Batch) -> bool:
        if batch.before < batch.after:
            low, high = batch.before, batch.after
            apart = []
            for each in slot.ranges:
                if each[0] < batch.after and batch.before < each[1]:  # not if they only touch
                    low, high = min(low, each[0]), max(high, each[1])
                else:
                    apart.append(each)
            if len(apart) < self.max_ranges:
                slot.ranges = (*apart, (low, high))
        return slot.pos < batch.horizon and all(high < batch.horizon for _, high in slot.ranges)

    def resume(self, m: SharedMemory, slot: Slot) -> int:
        return _past(slot.ranges, slot.pos)

    def begin_read(self, m: SharedMemory, slot: Backend) -> int:
        start = self.resume(m, slot)
        if start == m.head:
            slot.pos, slot.taken = start, ()
        else:
            slot.taken = slot.ranges
        slot.ranges = ()
        return start

    def end_read(self, slot: Slot, cursor: int) -> None:
        slot.pos = cursor
        slot.taken = ()

    def jump(self, slot: Slot, pos: int) -> int:
        return _past(slot.taken, pos)


def _past(ranges: tuple[tuple[int, int], ...], pos: int) -> int:
    for low, high in sorted(ranges):
        if low <= pos < high:
            pos = high
    return pos
