"""Wrong changes that read a backend's local state, which turns a part of the reduction off."""

import sim
from tools.studies.wrong_rules import in_pg19


class NoSelfSignal(sim.IsAdvancing):
    """A backend never signals itself."""

    def choose(self, m, interested, batch):
        return [s for s in super().choose(m, interested, batch) if s.pc != "ChooseTargets"]


class SkipsUnlistening(sim.IsAdvancing):
    """A listener is not signalled while it commits an UNLISTEN, which may yet abort."""

    def choose(self, m, interested, batch):
        leaving = [
            s for s in interested if s.txn and not s.txn.rank and s.channels <= s.txn.unlisten
        ]
        return super().choose(m, [s for s in interested if s not in leaving or s.staged], batch)


class PublishesLimit(sim.IsAdvancing):
    """EndRead publishes the head that was copied, not how far the read got."""

    def end_read(self, slot, cursor):
        super().end_read(slot, slot.limit)


class TransactionsHoldNothing(sim.IsAdvancing):
    """AdvanceTail overlooks listeners that sit in a transaction."""

    def holders(self, m):
        return [slot for slot in m.listeners if not (slot.in_transaction and slot.pc == "Idle")]


class NoSignalInTransaction(sim.WakeupPending):
    """No signal is sent to a listener that sits in a transaction."""

    def send(self, m, target, cause):
        return not (target.in_transaction and target.pc == "Idle") and super().send(
            m, target, cause
        )


class PublishesNextEntry(sim.IsAdvancing):
    """EndRead steps over the running transaction's entry at which the read stopped."""

    def end_read(self, slot, cursor):
        super().end_read(slot, min(cursor + 1, slot.limit))


class NoSignalWhileCommitting(sim.WakeupPending):
    """No signal is sent to another backend that is committing, as if it would read anyway."""

    def send(self, m, target, cause):
        busy = target.txn is not None and target.pc != "SendSignal"
        return not busy and super().send(m, target, cause)


globals().update(in_pg19(globals()))
