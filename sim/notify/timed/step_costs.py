"""What one backend's steps cost: a fixed part under each step's name, and a part per item."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sim.notify.machine import steps
from sim.notify.machine.steps import READ_PAGE, WAKE

if TYPE_CHECKING:
    from sim.notify.machine.state import Backend
    from sim.notify.timed.server import Server

_SCANS = frozenset({steps.REGISTER, steps.CHOOSE_TARGETS, steps.ADVANCE_TAIL})
#: Steps of a read whose cost has no part per item.
_FLAT_READS = frozenset({steps.BEGIN_READ, steps.TAKE_SNAPSHOT, steps.END_READ, steps.GO_IDLE})
#: A short read turns no further page once its entries have cost this much.
_SHORT_READ = 20_000


class StepCosts:
    __slots__ = ("backend", "per_entry", "sent", "sent_bytes", "simulation")

    def __init__(self, simulation: Server[Any, Any], backend: Backend) -> None:
        self.simulation = simulation
        self.backend = backend
        self.sent = self.sent_bytes = 0  # by the step now running
        self.count_channels()

    def count_channels(self) -> None:
        """The cost of examining an entry grows with our channels, if they are in a list."""
        simulation = self.simulation
        self.per_entry = round(
            simulation.per_entry + simulation.per_channel * len(self.backend.channels)
        )

    def run(self, step: str) -> int:
        """Have the machine make the backend's next step, and return its cost."""
        simulation, b = self.simulation, self.backend
        m, costs = simulation.machine, simulation.costs
        if step is READ_PAGE:
            return self._read_page()
        simulation.items[step] += 1
        txn, head = b.txn, m.head
        work = m.step(b)
        extra = 0.0
        if step in _SCANS:
            work += len(simulation.symmetric.absent)
            simulation.items["slot_visit"] += work
            extra = work * costs.slot_visit
            if txn and step is steps.CHOOSE_TARGETS:
                simulation.symmetric.check(m, txn)
                simulation.notified.add(b.database)
                simulation.overlapped |= m.writer_lock is not None or bool(m.running)
            elif step is steps.REGISTER and not any(
                each is not b and each.database == b.database for each in m.listeners
            ):
                simulation.lone_listens.add(b.database)
            if txn and step is steps.CHOOSE_TARGETS and b.reason == "channel":
                extra += len(txn.notify) * costs.hash_lookup
        elif m.head != head:
            extra = work * costs.entry + (m.head - head) * costs.byte
            if m.head % m.page_size == 0 and m.lag(m.tail) >= simulation.slru.buffers:
                extra += costs.slru_miss  # the new page pushes out one that is still needed
        elif step is steps.LOG_PAYLOADS and txn:
            extra = work * costs.entry + sum(each.size for each in txn.notify) * costs.byte
        elif step is steps.READ_ENTRY:
            extra = work * self.per_entry + self._sending()
        elif step is steps.APPLY_LISTENS or step is steps.STAGE_LISTEN:
            self.count_channels()
            extra = work * (self.per_entry / 2 + costs.channel_change)
        return simulation.fixed_cost[step] + int(extra)

    def needless_read(self) -> int:
        """The cost of a whole read on the fast path, or 0 with nothing done."""
        simulation = self.simulation
        if not simulation.fast_read or not (span := simulation.fast_read(self.backend)):
            return 0
        examining = span.entries * self.per_entry
        simulation.examining += examining
        return simulation.read_by_pages[span.pages] + examining

    def short_read(self) -> int:
        """A shortcut, where `reads_at_once` allows: a read's first steps at once, and their cost.

        Reads take NotifyQueueLock shared and commute with each other, so none of them can tell.
        This is the hot path of a run with many idle listeners.
        """
        simulation, b = self.simulation, self.backend
        if cost := self.needless_read():
            return cost
        step, fixed = simulation.machine.step, simulation.fixed_cost
        step(b)
        cost, delivered = simulation.handler + fixed[WAKE], b.deliveries
        longest = simulation.read_by_pages[1] + _SHORT_READ
        while (pc := b.pc) in _FLAT_READS or (pc is READ_PAGE and cost <= longest):
            if pc is READ_PAGE:
                cost += self._read_page()
                if b.deliveries != delivered:
                    break
            else:
                step(b)
                cost += fixed[pc]
        if simulation.flagged:
            simulation.wake_flagged()
        return cost

    def _read_page(self) -> int:
        simulation, b = self.simulation, self.backend
        m = simulation.machine
        cost = simulation.fixed_cost[READ_PAGE]
        if m.head - b.cursor > simulation.cached_bytes:
            page, head_page = b.cursor // m.page_size, m.head // m.page_size
            if page >= m.stop_page and simulation.slru.is_miss(page, head_page):
                cost += round(simulation.costs.slru_miss)
        fetched = m.wal_reads
        examining = m.step(b) * self.per_entry
        simulation.examining += examining
        if m.wal_reads != fetched:
            cost += int((m.wal_reads - fetched) * simulation.costs.wal_read)
        return cost + examining + self._sending() if self.sent else cost + examining

    def _sending(self) -> int:
        """The cost of what the last step sent. A search that succeeds ends halfway, on average."""
        costs = self.simulation.costs
        saved = self.simulation.per_channel * len(self.backend.channels) / 2
        cost = self.sent * (costs.delivery - saved) + self.sent_bytes * costs.byte
        self.sent = self.sent_bytes = 0
        return int(cost)
