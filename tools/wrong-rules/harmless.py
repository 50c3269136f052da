"""Changes to PostgreSQL 19 that cost wakeups or nothing. No check may flag them."""

import sim
from tools.studies.wrong_rules import in_pg19


class Cautious(sim.IsAdvancing):
    """Start at the tail; signal only those behind the batch; move only those just before it."""

    def start(self, m, backend):
        return m.tail, m.tail != m.head, 0

    def choose(self, m, interested, batch):
        return super().choose(m, [slot for slot in interested if slot.pos < batch.after], batch)

    def pass_over(self, slot, batch):
        if not slot.is_advancing and slot.pos == batch.before:
            slot.pos = batch.after
        return not slot.is_advancing and slot.pos < batch.horizon


class ReverseOrder(sim.ByChannel):
    """Listeners are signalled in the opposite order."""

    def interested(self, m, database, txn):
        return super().interested(m, database, txn)[::-1]


class WakesSooner(sim.IsAdvancing):
    """Every sleeper that cannot be moved past the batch is woken, however near it is."""

    def pass_over(self, slot, batch):
        super().pass_over(slot, batch)
        return not slot.is_advancing and slot.pos < batch.before


class NeverGoesBack(sim.IsAdvancing):
    """EndRead keeps the greater of two positions, and a read starts no lower than the tail."""

    def resume(self, m, slot):
        return max(slot.pos, m.tail)

    def end_read(self, slot, cursor):
        super().end_read(slot, max(slot.pos, cursor))


class NoSecondSignal(sim.WakeupPending):
    """A target whose interrupt flag is still set gets no system call."""

    def send(self, m, target, cause):
        return not target.interrupt and super().send(m, target, cause)


globals().update(in_pg19(globals()))
