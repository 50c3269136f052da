"""What a notifier does about listeners that it has no notification for."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import ClassVar

from sim.notify.machine.queue import Queue
from sim.notify.machine.state import Backend, Batch


@dataclass(frozen=True)
class Laggards:
    """Wake every one that the position scheme finds too far behind."""

    kind: ClassVar[str] = "all"

    def choose(self, m: Queue, others: list[Backend], batch: Batch) -> list[Backend]:
        """Let the position scheme pass over each of the others; return those to wake."""
        return m.positions.pass_over_all(m, others, batch)

    def timer_fires(self, m: Queue) -> int:
        """The helper's step, for a choice that arms its timer. Returns the slots visited."""
        return 0


@dataclass(frozen=True)
class TailOnly(Laggards):
    """Wake the first one that is not at the head and stands on the tail's page."""

    kind: ClassVar[str] = "tail-only"

    def choose(self, m: Queue, others: list[Backend], batch: Batch) -> list[Backend]:
        super().choose(m, others, batch)
        tail_page = m.tail // m.page_size
        for slot in others:
            if slot.pos != m.head and slot.pos // m.page_size == tail_page:
                return [slot]
        return []


@dataclass(frozen=True)
class Helper(Laggards):
    """Start a background worker that wakes one per `interval`, the furthest behind first."""

    kind: ClassVar[str] = "helper"
    interval: int = field(default=100_000_000, metadata={"unit": "ns"})

    def choose(self, m: Queue, others: list[Backend], batch: Batch) -> list[Backend]:
        if super().choose(m, others, batch):
            m.arm(m.helper, self.interval)
        return []

    def timer_fires(self, m: Queue) -> int:
        horizon = m.horizon(m.head)
        behind = [
            slot
            for slot in m.listeners
            if slot.pos < horizon and not slot.wakeup_pending and not slot.interrupt
        ]
        if behind:
            slot = min(behind, key=lambda each: each.pos)
            m.signals.chosen([slot])
            m.signals_sent += m.signals.send(m, slot, "lag")
        if len(behind) > 1:
            m.arm(m.helper, self.interval)
        return len(m.listeners)
