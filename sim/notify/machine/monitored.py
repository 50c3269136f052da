"""What every step works on: the queue, its whole protocol, and the monitor."""

from __future__ import annotations

from dataclasses import replace

from sim.notify.machine import steps
from sim.notify.machine.hooks import Hooks
from sim.notify.machine.monitor import Monitor
from sim.notify.machine.queue import Queue
from sim.notify.machine.state import Backend, Geometry, Transaction
from sim.notify.protocols.plugins import own_hooks
from sim.notify.protocols.protocol import Protocol


class MonitoredQueue(Queue):
    def __init__(self, protocol: Protocol, geometry: Geometry | None = None) -> None:
        geometry = geometry or Geometry()
        if protocol.cleanup_delay is not None:
            geometry = replace(geometry, cleanup_delay=protocol.cleanup_delay)
        super().__init__(geometry)
        #: None unless some of the protocol's rules are a user's.
        self.own_hooks = Hooks(self) if own_hooks(protocol) else None
        self.protocol = protocol = self.own_hooks.bind(protocol) if self.own_hooks else protocol
        self.positions = protocol.positions
        self.signals = protocol.signals
        self.internals = protocol.internals
        self.has_latch = protocol.internals.has_latch
        #: The first step of committing, once the notifications are written.
        self.commit_step = steps.MARK_COMMITTED if self.internals.has_commit_log else steps.COMMIT
        self.per_entry = protocol.positions.per_entry  # a property, and asked at every read
        #: A search with no read errors turns this off, and `replying` then adds no states.
        self.reads_fail = True
        self.monitor = Monitor(self, protocol.asserting())

    def appended(self, backend: Backend, txn: Transaction) -> None:
        """The head has moved on, at most to the next page."""
        self.unannounced[txn] = backend.database
        if self.head % (self.page_size * self.geometry.cleanup_delay) == 0:
            backend.try_advance_tail = True
        self.peak_pages = max(self.peak_pages, self.lag(self.tail))
        self.monitor.appended(backend)

    def enter_transaction(self, backend: Backend) -> None:
        self.monitor.begins(backend)
        backend.in_transaction = True
        backend.replying = backend.latch_reset = False
        self.open_transactions += 1

    def leave_transaction(self, backend: Backend) -> None:
        self.monitor.ends(backend)
        backend.in_transaction = False
        backend.replying = backend.interrupt and self.reads_fail and bool(backend.channels)
        self.open_transactions -= 1
