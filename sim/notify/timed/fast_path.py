"""A needless read in one go: what Wake to EndRead do to a listener that wants nothing.

A broadcast to a thousand idle listeners is a thousand such reads, so they decide the simulator's
speed. The result is exactly that of the steps, as tests/notify/timed/test_shortcuts.py shows.
"""

from __future__ import annotations

from sim.notify.machine.machine import Machine
from sim.notify.machine.state import Backend
from sim.notify.protocols.protocol import Protocol
from sim.notify.protocols.signals import Signals, WakeupPending

_RELEASED = Protocol(name="")


class FastPath:
    def __init__(self, m: Machine) -> None:
        self._m = m
        self._head = -1
        self._spans: dict[int, tuple[int, frozenset[str]] | None] = {}  # by start, up to `_head`
        #: No hook of the protocol takes part in a read, and nothing watches the machine's steps.
        self.applies = (
            type(m) is Machine
            and not m.own_hooks
            and m.positions == _RELEASED.positions
            and m.internals == _RELEASED.internals
            and m.protocol.append_at == _RELEASED.append_at
            and type(m.signals) in (Signals, WakeupPending)
        )

    def read(self, b: Backend) -> int | None:
        """For a backend whose next step is Wake: the entries examined, or None with nothing done.

        With no entry to examine, the read ends at BeginRead.
        """
        m = self._m
        if m.running or b.replying or b.owed or not b.channels:
            return None
        if m.head != self._head:
            self._head, self._spans = m.head, {}
        if (span := self._spans.get(b.pos)) is None:
            span = self._spans[b.pos] = self._span(b.pos)
        if span is None or not span[1].isdisjoint(b.channels):
            return None
        b.interrupt = b.latch_reset = b.wakeup_pending = False
        b.pos = m.head
        b.wakeups += 1
        m.wakeups_by_cause[b.cause] += 1
        m.moves += 5 if span[0] else 2
        return span[0]

    def _span(self, pos: int) -> tuple[int, frozenset[str]] | None:
        """The number of entries from `pos` to the head, and their channels, if on one page."""
        m, channels = self._m, []
        if pos != m.head and pos // m.page_size != (m.head - 1) // m.page_size:
            return None
        while pos != m.head:
            if (entry := m.entries.get(pos)) is None:
                return None
            channels.append(entry.channel)
            pos = entry.end
        return len(channels), frozenset(channels)
