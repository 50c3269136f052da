"""Shared memory under a protocol's rules: where each listener stands, and who can move."""

from __future__ import annotations

from sim.notify.machine import locks, steps
from sim.notify.machine.shared import SharedMemory
from sim.notify.machine.state import Backend
from sim.notify.machine.steps import GONE, IDLE, WAKE
from sim.notify.protocols.internals import Internals
from sim.notify.protocols.positions import Positions
from sim.notify.protocols.signals import Signals


class Queue(SharedMemory):
    positions: Positions
    signals: Signals
    internals: Internals
    has_latch: bool

    def next_step(self, backend: Backend) -> str | None:
        """The step that `step` would run, or None if the backend is asleep or blocked."""
        pc = backend.pc
        if pc is IDLE:
            if not backend.interrupt:
                return None
            if backend.in_transaction:
                return steps.RESET_LATCH if self.has_latch and not backend.latch_reset else None
            return None if self.has_latch and not self.internals.notices(backend) else WAKE
        return None if pc is GONE or self.waits_for(backend) else pc

    def waits_for(self, backend: Backend) -> str | None:
        """What blocks the next step, if anything: WRITER, TAIL or SOCKET of `locks`."""
        if backend.pc is steps.TAKE_WRITER_LOCK:
            return locks.WRITER if self.writer_lock else None
        if backend.pc is steps.ADVANCE_TAIL:
            return locks.TAIL if self.tail_lock else None
        return locks.SOCKET if backend.page_copy is not None and backend.socket_room <= 0 else None

    def holds(self, backend: Backend, lock: str) -> bool:
        """Does it hold WRITER or TAIL, the locks that span steps?"""
        return backend is (self.writer_lock if lock == locks.WRITER else self.tail_lock)

    def quiet(self) -> bool:
        """No step is enabled or blocked, and no session is in a transaction."""
        if self.open_transactions or self.timers:
            return False
        return all(b.pc is IDLE and not self.next_step(b) for b in self.backends.values())
