"""This project's proposal: advance all idle listeners at once, without visiting them.

docs/findings/watermark.md makes the case; specs/Watermark.tla has the same rules.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import ClassVar, Literal

from sim.notify.machine.shared import SharedMemory
from sim.notify.machine.state import Backend, Batch, Slot, Transaction, number
from sim.notify.protocols.schemes import IsAdvancing


def watermark(m: SharedMemory) -> int:
    """Where the oldest batch starts whose writer has neither chosen targets nor aborted."""
    for txn in m.unannounced:
        return txn.before
    return m.head


def _flagged(slot: Slot) -> bool:
    return slot.wakeup_pending or slot.is_advancing


def _overdue(m: SharedMemory, batch: Batch) -> list[Transaction]:
    """Older, committed and unannounced batches that end a cleanup delay behind the head."""
    older = takewhile(lambda txn: txn.before < min(batch.before, batch.horizon), m.unannounced)
    return [txn for txn in older if txn.rank and batch.far_behind(txn.after)]


def _audience(m: SharedMemory, txn: Transaction) -> Iterable[Backend]:
    """The list has room for one channel a batch, so one with several wakes its whole database."""
    database, channels = m.unannounced[txn], {each.channel for each in txn.notify}
    if len(channels) == 1:
        return m.channel_map.get((database, channels.pop()), ())
    return [each for each in m.listeners if each.database == database]


@dataclass(frozen=True)
class Watermark(IsAdvancing):
    """A slot with neither flag counts as standing at the watermark, if that is further on."""

    kind: ClassVar[str] = "watermark"
    #: Where a new listener starts: before the oldest batch still running, or at the watermark,
    #: from where a session that LISTENs again can get a notification twice.
    register_at: Literal["running", "watermark"] = "running"
    #: Whether a notifier also announces batches whose own notifiers have stalled.
    takeover: bool = True

    def start(self, m: SharedMemory, backend: Backend) -> tuple[int, bool, int]:
        if self.register_at == "watermark":
            return watermark(m), False, 0
        running = (txn.before for txn in m.unannounced if txn in m.running)
        return min(running, default=m.head), False, 0

    def resume(self, m: SharedMemory, slot: Slot) -> int:
        return slot.pos if _flagged(slot) else max(slot.pos, watermark(m))

    def choose(self, m: SharedMemory, interested: list[Backend], batch: Batch) -> list[Backend]:
        overdue = _overdue(m, batch) if self.takeover else []
        if overdue:
            others = (each for txn in overdue for each in _audience(m, txn))
            interested = sorted({*interested, *others}, key=number)
        chosen = [s for s in interested if not s.wakeup_pending and s.pos < batch.after]
        for slot in chosen:
            slot.pos = self.resume(m, slot)
            m.flagged[slot] = None
        for txn in overdue:
            del m.unannounced[txn]
        return chosen

    def bystanders(self, m: SharedMemory) -> Sequence[Backend]:
        return ()

    def begin_read(self, m: SharedMemory, slot: Backend) -> int:
        m.flagged[slot] = None
        return super().begin_read(m, slot)

    def holders(self, m: SharedMemory) -> Sequence[Backend]:
        # A list of the flagged slots spares AdvanceTail the visit to every idle one.
        m.flagged = {slot: None for slot in m.flagged if slot.registered and _flagged(slot)}
        return list(m.flagged)

    def tail_limit(self, m: SharedMemory) -> int:
        return watermark(m)
