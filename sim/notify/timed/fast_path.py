"""What a broadcast does to a listener that wants nothing, without going through the steps.

A broadcast to a thousand idle listeners is a thousand signals and needless reads, so they decide
the simulator's speed. The result is exactly that of the steps, as
tests/notify/timed/test_shortcuts.py shows.
"""

from __future__ import annotations

from dataclasses import dataclass

from sim.notify.machine.machine import Machine
from sim.notify.machine.state import Backend
from sim.notify.machine.steps import IDLE
from sim.notify.protocols.protocol import Protocol
from sim.notify.protocols.signals import Signals, WakeupPending

_RELEASED = Protocol(name="")
#: Fewer than the SLRU ever holds, so that none of them has to be read from its file.
MOST_PAGES = 4


@dataclass(frozen=True, slots=True)
class Span:
    """What a read examines: up to the head, or to an entry whose transaction is running."""

    entries: int
    pages: int
    channels: frozenset[str]
    end: int


class FastPath:
    def __init__(self, m: Machine) -> None:
        self._m = m
        self._head, self._running = m.head, m.running
        self._spans: dict[tuple[int, str], Span | None] = {}  # by start and database, as of those
        #: Something records the machine's steps, so they have to be taken, at the same times.
        self._watched = type(m) is not Machine
        #: No hook of the protocol takes part in a signal or a read.
        self.applies = (
            not m.own_hooks
            and m.positions == _RELEASED.positions
            and m.internals == _RELEASED.internals
            and m.protocol.append_at == _RELEASED.append_at
            and m.protocol.reader == _RELEASED.reader
            and type(m.signals) in (Signals, WakeupPending)
        )

    def signal(self, b: Backend) -> int:
        """SendSignal, as `Machine.step`. A target that it flags is for the caller to wake."""
        m, targets = self._m, b.targets
        target = targets[-1]
        if target.pc is not IDLE or b.laggards or len(targets) == 1 or self._watched:
            return m.step(b)
        del targets[-1]
        m.moves += 1
        m.signals_sent += 1
        target.latch_reset = False
        if not target.interrupt:
            target.interrupt, target.cause = True, b.reason
        return 1

    def read(self, b: Backend) -> Span | None:
        """For a backend whose next step is Wake: all that it passes, or None with nothing done."""
        m = self._m
        if b.replying or b.owed or not b.channels:
            return None
        if m.head != self._head or m.running is not self._running:
            self._head, self._running, self._spans = m.head, m.running, {}
        if (span := self._spans.get(key := (b.pos, b.database))) is None:
            span = self._spans[key] = self._span(*key)
        if span is None or not span.channels.isdisjoint(b.channels):
            return None
        if self._watched:
            m.step(b)
            while b.pc is not IDLE:
                m.step(b)
            return span
        b.interrupt = b.latch_reset = b.wakeup_pending = False
        b.pos = span.end
        b.wakeups += 1
        m.wakeups_by_cause[b.cause] += 1
        m.moves += 4 + span.pages if span.pages else 2  # with nothing to read, it ends at BeginRead
        return span

    def _span(self, start: int, database: str) -> Span | None:
        m, channels, pos, pages = self._m, list[str](), start, 0
        if m.lag(start) >= MOST_PAGES:
            return None
        while pos != m.head:
            if (entry := m.entries.get(pos)) is None:
                return None
            pages = pos // m.page_size - start // m.page_size + 1
            if entry.database == database and entry.txn in m.running:
                return Span(len(channels) + 1, pages, frozenset(channels), pos)
            channels.append(entry.channel)
            pos = entry.end
        return Span(len(channels), pages, frozenset(channels), pos)
