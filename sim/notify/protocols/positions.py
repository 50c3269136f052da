"""How a listener's position moves when only the listener moves it, as up to PostgreSQL 18.

Every other scheme overrides a few of these methods. specs/Positions.tla is the same list.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import ClassVar

from sim.notify.machine.shared import SharedMemory
from sim.notify.machine.state import Backend, Batch, Slot

_pos: Callable[[Slot], int] = attrgetter("pos")


@dataclass(frozen=True)
class Positions:
    """A position scheme. A TLA+ module of the same name has its rules, and its dataclass
    fields as constants.
    """

    kind: ClassVar[str] = "own"

    @property
    def per_entry(self) -> str:
        """Whether a reader publishes pos "before" or "after" each entry, or "" for neither."""
        return ""

    def fields(self, slot: Slot) -> dict[str, object]:
        """What the scheme adds to the slot, by the TLA+ module's names. Integers are positions."""
        return dict(slot.extra)

    def start(self, m: SharedMemory, backend: Backend) -> tuple[int, bool, int]:
        """Register: where to start, whether to catch up by reading, and the slots visited."""
        pos = m.tail
        for other in reversed(m.listeners):
            if other.database == backend.database and other.pos > pos:
                pos = other.pos
            if pos == m.head:
                break
        return pos, pos != m.head, len(m.listeners)

    def register(self, slot: Slot, pos: int) -> None:
        """Make the slot new, standing at pos."""
        slot.pos = pos

    def choose(self, m: SharedMemory, interested: list[Backend], batch: Batch) -> list[Backend]:
        """ChooseTargets: those of the interested listeners that need a signal."""
        head = batch.head
        return [slot for slot in interested if slot.pos != head and not slot.wakeup_pending]

    def bystanders(self, m: SharedMemory) -> Sequence[Backend]:
        """ChooseTargets: the slots that its second loop visits."""
        return m.listeners

    def pass_over_all(self, m: SharedMemory, others: list[Backend], batch: Batch) -> list[Backend]:
        """ChooseTargets: pass over each slot not chosen; return those that need waking."""
        pass_over = self.pass_over
        return [slot for slot in others if pass_over(slot, batch)]

    def pass_over(self, slot: Slot, batch: Batch) -> bool:
        """ChooseTargets, for a slot not chosen: perhaps move it; say if it needs waking."""
        return slot.pos < batch.horizon

    def resume(self, m: SharedMemory, slot: Slot) -> int:
        """Where the listener's next read would start."""
        return slot.pos

    def begin_read(self, m: SharedMemory, slot: Backend) -> int:
        """BeginRead: where this read starts. There is nothing to read if that is the head."""
        slot.pos = start = self.resume(m, slot)
        return start

    def jump(self, slot: Slot, pos: int) -> int:
        """ReadPage, while `slot.taken` has ranges: the first position from pos on to examine."""
        return pos

    def end_read(self, slot: Slot, cursor: int) -> None:
        """EndRead: publish how far the read got."""
        slot.pos = cursor

    def holders(self, m: SharedMemory) -> Sequence[Backend]:
        """AdvanceTail: the slots that hold the tail back."""
        return m.listeners

    def hold_of(self, m: SharedMemory) -> Callable[[Slot], int]:
        """AdvanceTail: the function from a slot to the position that it holds."""
        return _pos

    def tail_limit(self, m: SharedMemory) -> int:
        """AdvanceTail: how far the tail may go if no slot holds it."""
        return m.head
