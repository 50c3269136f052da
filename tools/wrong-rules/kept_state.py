"""Wrong changes that keep state of their own, on `m` or in a slot."""

import sim
from tools.studies.wrong_rules import in_pg19


class ThrottlesReaders(sim.IsAdvancing):
    """A sleeper that has already read once is not signalled again."""

    def begin_read(self, m, slot):
        m.own_readers = getattr(m, "own_readers", frozenset()) | {slot.name}
        return super().begin_read(m, slot)

    def choose(self, m, interested, batch):
        read = getattr(m, "own_readers", ())
        chosen = super().choose(m, interested, batch)
        return [slot for slot in chosen if slot.is_advancing or slot.name not in read]


class CachesListeners(sim.ByChannel):
    """A channel's listeners are looked up once, and remembered."""

    def interested(self, m, database, txn):
        if not hasattr(m, "own_cache"):
            m.own_cache = {}
        key = database, frozenset(each.channel for each in txn.notify)
        if key not in m.own_cache:
            m.own_cache[key] = super().interested(m, database, txn)
        return [slot for slot in m.own_cache[key] if slot.registered]


class CoalescesBatches(sim.IsAdvancing):
    """A notifier signals nobody if a later batch has been announced, whatever its channels."""

    def choose(self, m, interested, batch):
        newest = getattr(m, "own_newest", 0)
        m.own_newest = max(newest, batch.after)
        return super().choose(m, interested, batch) if newest < batch.after else []


class ClearsFlagLate(sim.IsAdvancing):
    """wakeupPending stays set through a read and is cleared at its end, with no second look."""

    def begin_read(self, m, slot):
        pos = super().begin_read(m, slot)
        slot.wakeup_pending = pos != m.head
        return pos

    def end_read(self, slot, cursor):
        super().end_read(slot, cursor)
        slot.wakeup_pending = False


class MarkOutlivesError(sim.IsAdvancing):
    """A listener marked as busy is signalled only for lag, and a failed read leaves the mark."""

    def begin_read(self, m, slot):
        start = super().begin_read(m, slot)
        slot.extra["own_busy"] = int(start != m.head)
        return start

    def end_read(self, slot, cursor):
        super().end_read(slot, cursor)
        slot.extra["own_busy"] = 0

    def choose(self, m, interested, batch):
        def skipped(slot):
            return slot.extra.get("own_busy") and not slot.is_advancing

        chosen = super().choose(m, interested, batch)
        return [slot for slot in chosen if not skipped(slot) or batch.far_behind(slot.pos)]


class UnlistenAllSparesNew(sim.ByChannel):
    """UNLISTEN * walks the session's old channels, and overlooks a LISTEN just before it."""

    def unlistened(self, backend, txn):
        everything = any(verb == "UNLISTEN *" for verb, _ in txn.in_order())
        gone = txn.unlisten & backend.channels if everything else txn.unlisten
        return gone, gone


class UnlistenBeatsListen(sim.ByChannel):
    """A LISTEN after an UNLISTEN of the same channel and transaction is lost."""

    def unlistened(self, backend, txn):
        gone = txn.unlisten | {channel for verb, channel in txn.in_order() if verb == "UNLISTEN"}
        return gone, gone


globals().update(in_pg19(globals()))
