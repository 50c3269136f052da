"""Telling which known fault, if any, a violation is. No step depends on what is noted here.

A cause is noted for one listener and one notification, so that another loss in the same run is
not taken for it.
"""

from __future__ import annotations

from sim.notify import faults
from sim.notify.machine.queue import Queue
from sim.notify.machine.state import Backend, Entry, Transaction
from sim.notify.machine.steps import IDLE


class Causes:
    __slots__ = ("missed", "passed", "queue")

    def __init__(self, queue: Queue) -> None:
        self.queue = queue
        #: By the start of a running transaction's batch, how far the tail has passed it.
        self.passed: dict[int, int] = {}
        #: By listener and position, the fault through which it will not get that entry.
        self.missed: dict[tuple[Backend, int], str] = {}

    def tail_moved(self, mover: Backend) -> None:
        m = self.queue
        passed = {t.before: self.passed[t.before] for t in m.running if t.before in self.passed}
        for txn in m.running:
            if txn.before < m.tail and txn is not mover.txn and txn.entries:
                database = txn.entries[0].database
                if all(each.database != database for each in m.listeners):
                    passed[txn.before] = m.tail
        self.passed = passed

    def registered(self, b: Backend) -> None:
        for txn in self.queue.running if self.passed else ():
            for entry in txn.entries:
                if entry.at < self.passed.get(txn.before, 0) and entry.database == b.database:
                    self.missed[b, entry.at] = faults.FIRST_LISTEN

    def announced(self, notifier: Backend, txn: Transaction, b: Backend) -> None:
        """For each listener that is owed something, once the targets are chosen."""
        for entry in reversed(b.owed.values()):
            if entry.txn.rank < txn.rank:
                return
            if entry.txn is txn:
                b.announced = True
                mapped = b in self.queue.channel_map.get((b.database, entry.channel), ())
                staged = entry.channel not in b.channels and not mapped
                if staged and not b.wakeup_pending and b not in notifier.targets:
                    self.missed.setdefault((b, entry.at), faults.STAGED_LISTEN)

    def of_loss(self, b: Backend, entry: Entry) -> str:
        return self.missed.get((b, entry.at), "")

    def of_wait(self, b: Backend, entry: Entry) -> str:
        """Of a notification that lies ahead of a listener that sleeps."""
        unprompted = b.read_failed and not b.announced
        return self.of_loss(b, entry) or (faults.FAILED_READ if unprompted else "")

    def of_pin(self, b: Backend) -> str:
        return faults.STUCK_ADVANCING if b.read_failed and b.is_advancing else ""

    def of_refusal(self, txn: Transaction) -> str:
        m, full = self.queue, self.queue.geometry.max_pages
        hold = m.positions.hold_of(m)
        pinning = [b for b in m.positions.holders(m) if m.lag(hold(b)) >= full]
        curable = all(b.pc is IDLE and not b.wakeup_pending for b in pinning)
        if not curable or m.lag(m.positions.tail_limit(m)) >= full:
            return ""
        return faults.FULL_QUEUE if pinning or not txn.retried else ""
