"""Wrong changes to the position scheme of PostgreSQL 19."""

import sim
from tools.studies.wrong_rules import in_pg19


class StartInAnyDatabase(sim.IsAdvancing):
    """A first LISTEN starts at the furthest listener of any database."""

    def start(self, m, backend):
        pos = max([m.tail, *(other.pos for other in m.listeners)])
        return pos, pos != m.head, 0


class StartAtHead(sim.IsAdvancing):
    """A first LISTEN starts at the head."""

    def start(self, m, backend):
        return m.head, False, 0


class StartAtHeadIfAlone(sim.IsAdvancing):
    """The only listener of a database starts at the head."""

    def start(self, m, backend):
        if any(other.database == backend.database for other in m.listeners):
            return super().start(m, backend)
        return m.head, False, 0


class StartBelowTail(sim.IsAdvancing):
    """A first LISTEN leaves the tail out of its maximum."""

    def start(self, m, backend):
        pos = max([0, *(each.pos for each in m.listeners if each.database == backend.database)])
        return pos, pos != m.head, 0


class NoCatchUp(sim.IsAdvancing):
    """A first LISTEN does not read up to the head."""

    def start(self, m, backend):
        return super().start(m, backend)[0], False, 0


class CatchUpByPage(sim.IsAdvancing):
    """A first LISTEN reads up to the head only if that is on another page."""

    def start(self, m, backend):
        pos = super().start(m, backend)[0]
        return pos, m.lag(pos) > 0, 0


class StartOnHeadPage(sim.IsAdvancing):
    """A first LISTEN that would start on the head's page starts at the head."""

    def start(self, m, backend):
        return found if m.lag((found := super().start(m, backend))[0]) else (m.head, False, 0)


class RegisterKeepsPos(sim.IsAdvancing):
    """Registering does not store the position."""

    def register(self, slot, pos):
        pass


class FirstListenerOnly(sim.IsAdvancing):
    """Only the first listener of a channel is signalled."""

    def choose(self, m, interested, batch):
        return super().choose(m, interested[:1], batch)


class TwoSignalsAtMost(sim.IsAdvancing):
    """The array of backends to signal has room for two."""

    def choose(self, m, interested, batch):
        return super().choose(m, interested, batch)[:2]


class StopsAtPending(sim.IsAdvancing):
    """The loop over a channel's listeners breaks, not continues, at one already signalled."""

    def choose(self, m, interested, batch):
        stop = next((i for i, slot in enumerate(interested) if slot.wakeup_pending), None)
        return super().choose(m, interested[:stop], batch)


class CaughtUpByPage(sim.IsAdvancing):
    """The test for being caught up compares pages and ignores offsets."""

    def choose(self, m, interested, batch):
        return super().choose(m, [slot for slot in interested if m.lag(slot.pos)], batch)


class CaughtUpByOffset(sim.IsAdvancing):
    """The test for being caught up compares offsets, where there are any, and ignores pages."""

    def choose(self, m, interested, batch):
        offset = batch.head % m.page_size
        behind = [slot for slot in interested if not offset or slot.pos % m.page_size != offset]
        return super().choose(m, behind, batch)


class SkipsReaders(sim.IsAdvancing):
    """A listener that is reading is not signalled."""

    def choose(self, m, interested, batch):
        return super().choose(m, [slot for slot in interested if not slot.is_advancing], batch)


class OnlyAtBefore(sim.IsAdvancing):
    """Only a listener that stands just before the batch is signalled."""

    def choose(self, m, interested, batch):
        return super().choose(m, [each for each in interested if each.pos == batch.before], batch)


class LeavesItToLaterWriter(sim.IsAdvancing):
    """A notifier signals nobody once another has appended behind it."""

    def choose(self, m, interested, batch):
        return super().choose(m, interested, batch) if batch.after == batch.head else []


class VisitsOneDatabase(sim.IsAdvancing):
    """The second loop visits only the first listener's database."""

    def bystanders(self, m):
        return [slot for slot in m.listeners if slot.database == m.listeners[0].database]


class VisitsTwo(sim.IsAdvancing):
    """The second loop gives up after two slots."""

    def bystanders(self, m):
        return m.listeners[:2]


class MovesReaders(sim.IsAdvancing):
    """A slot is moved past the batch even while it reads."""

    def pass_over(self, slot, batch):
        if batch.before <= slot.pos < batch.after:
            slot.pos = batch.after
        return super().pass_over(slot, batch)


class MovesToHead(sim.IsAdvancing):
    """A slot is moved to the head, not to the end of the batch."""

    def pass_over(self, slot, batch):
        if not slot.is_advancing and batch.before <= slot.pos < batch.after:
            slot.pos = batch.head
        return super().pass_over(slot, batch)


class MovesFromBehind(sim.IsAdvancing):
    """A slot is moved from anywhere behind the end of the batch."""

    def pass_over(self, slot, batch):
        return super().pass_over(slot, batch._replace(before=0))


class MovesFromOneBefore(sim.IsAdvancing):
    """A slot is also moved from one position before the batch."""

    def pass_over(self, slot, batch):
        return super().pass_over(slot, batch._replace(before=batch.before - 1))


class MovesBack(sim.IsAdvancing):
    """A slot is set to the end of the batch even from beyond it."""

    def pass_over(self, slot, batch):
        if not slot.is_advancing and slot.pos >= batch.before:
            slot.pos = batch.after
        return super().pass_over(slot, batch)


class MovesFromSamePage(sim.IsAdvancing):
    """A slot is moved from anywhere on the batch's first page."""

    def pass_over_all(self, m, others, batch):
        first = batch.before - batch.before % m.page_size
        return super().pass_over_all(m, others, batch._replace(before=first))


class LagOffByOne(sim.IsAdvancing):
    """A laggard is woken at a lag above the cleanup delay, not at it."""

    def pass_over_all(self, m, others, batch):
        return super().pass_over_all(m, others, batch._replace(horizon=batch.horizon - m.page_size))


class LagFromBefore(sim.IsAdvancing):
    """Lag is measured from the start of the batch, not from the head."""

    def pass_over_all(self, m, others, batch):
        return super().pass_over_all(m, others, batch._replace(horizon=m.horizon(batch.before)))


class LagInWholePages(sim.IsAdvancing):
    """Lag is the distance in bytes, rounded down, not the difference of page numbers."""

    def pass_over_all(self, m, others, batch):
        horizon = batch.head - m.geometry.cleanup_delay * m.page_size + 1
        return super().pass_over_all(m, others, batch._replace(horizon=horizon))


class LagExactly(sim.IsAdvancing):
    """A laggard is woken only at a lag equal to the cleanup delay."""

    def pass_over_all(self, m, others, batch):
        lagging = super().pass_over_all(m, others, batch)
        return [slot for slot in lagging if m.lag(slot.pos) == m.geometry.cleanup_delay]


class ResumesAtPageStart(sim.IsAdvancing):
    """A read starts at the top of its page."""

    def resume(self, m, slot):
        return slot.pos - slot.pos % m.page_size


class ResumesNearHead(sim.IsAdvancing):
    """A listener that is further behind than the cleanup delay skips ahead."""

    def resume(self, m, slot):
        return max(slot.pos, m.horizon(m.head) - m.page_size)


class ReadsUnmarked(sim.IsAdvancing):
    """A reader does not set isAdvancing."""

    def begin_read(self, m, slot):
        return slot.pos


class MarksEmptyRead(sim.IsAdvancing):
    """isAdvancing is set even if there is nothing to read, and then never cleared."""

    def begin_read(self, m, slot):
        slot.is_advancing = True
        return slot.pos


class PublishesHeadFirst(sim.IsAdvancing):
    """A reader publishes the head as its position before it reads."""

    def begin_read(self, m, slot):
        start = super().begin_read(m, slot)
        slot.pos = m.head
        return start


class JumpsRestOfPage(sim.IsAdvancing):
    """After one entry, a reader jumps to the end of the page or to the head."""

    def begin_read(self, m, slot):
        slot.taken = ((m.page_size, m.head),)
        return super().begin_read(m, slot)

    def jump(self, slot, pos):
        page_size, head = slot.taken[0]
        return min(pos + -pos % page_size, head)


class NoEndRead(sim.IsAdvancing):
    """A reader publishes before each entry, and so loses the step that clears isAdvancing."""

    per_entry = "before"


class StaysMarked(sim.IsAdvancing):
    """EndRead does not clear isAdvancing."""

    def end_read(self, slot, cursor):
        slot.pos = cursor


class UnmarksOnProgress(sim.IsAdvancing):
    """EndRead returns early, with isAdvancing still set, if the read got nowhere."""

    def end_read(self, slot, cursor):
        if cursor != slot.pos:
            super().end_read(slot, cursor)


class NoStoreIfPending(sim.IsAdvancing):
    """EndRead does not store the position if another wakeup is pending."""

    def end_read(self, slot, cursor):
        super().end_read(slot, slot.pos if slot.wakeup_pending else cursor)


class ReadersHoldNothing(sim.IsAdvancing):
    """AdvanceTail overlooks slots that are reading."""

    def holders(self, m):
        return [slot for slot in m.listeners if not slot.is_advancing]


class SignalledHoldNothing(sim.IsAdvancing):
    """AdvanceTail overlooks slots that have been signalled."""

    def holders(self, m):
        return [slot for slot in m.listeners if not slot.wakeup_pending]


class NewcomersHoldNothing(sim.IsAdvancing):
    """AdvanceTail overlooks slots that have no channel yet."""

    def holders(self, m):
        return [slot for slot in m.listeners if slot.channels]


class OneDatabaseHolds(sim.IsAdvancing):
    """AdvanceTail looks only at the first listener's database."""

    def holders(self, m):
        return [slot for slot in m.listeners if slot.database == m.listeners[0].database]


class HoldsOneFurther(sim.IsAdvancing):
    """A slot holds the tail one position past its own."""

    def hold_of(self, m):
        return lambda slot: slot.pos + 1


class HoldRoundsUp(sim.IsAdvancing):
    """A slot in the middle of a page holds only the next page."""

    def hold_of(self, m):
        return lambda slot: slot.pos + -slot.pos % m.page_size


class TailNeverMoves(sim.IsAdvancing):
    """AdvanceTail starts its minimum from the old tail, not from the head."""

    def tail_limit(self, m):
        return m.tail


class StartOnNextPage(sim.IsAdvancing):
    """A first LISTEN's start is rounded up to a page, but not past the head."""

    def start(self, m, backend):
        pos = min(m.head, -(-super().start(m, backend)[0] // m.page_size) * m.page_size)
        return pos, pos != m.head, 0


class CatchUpIfFar(sim.IsAdvancing):
    """A first LISTEN reads up to the head only if it is a cleanup delay behind."""

    def start(self, m, backend):
        pos = super().start(m, backend)[0]
        return pos, pos < m.horizon(m.head), 0


class CatchUpOnlyAtTail(sim.IsAdvancing):
    """A first LISTEN that takes over another listener's position does not read up to the head."""

    def start(self, m, backend):
        pos, behind, visited = super().start(m, backend)
        return pos, behind and pos == m.tail, visited


class StartAtHeadIfAnyoneIs(sim.IsAdvancing):
    """A first LISTEN starts at the head if a listener of any database stands there."""

    def start(self, m, backend):
        if any(slot.pos == m.head and slot is not backend for slot in m.listeners):
            return m.head, False, 0
        return super().start(m, backend)


class RegistersAsAdvancing(sim.IsAdvancing):
    """Registering sets isAdvancing, which only a catch-up clears."""

    def register(self, slot, pos):
        super().register(slot, pos)
        slot.is_advancing = True


class FarBehindIsAwake(sim.IsAdvancing):
    """An interested listener that is far behind is left to the second loop."""

    def choose(self, m, interested, batch):
        return super().choose(m, [s for s in interested if not batch.far_behind(s.pos)], batch)


class InsideBatchIsAwake(sim.IsAdvancing):
    """A listener that stands inside the batch is taken to be reading it."""

    def choose(self, m, interested, batch):
        outside = [s for s in interested if not batch.before < s.pos < batch.after]
        return super().choose(m, outside, batch)


class OnePendingWakesAll(sim.IsAdvancing):
    """Nobody is signalled if the last interested listener has been."""

    def choose(self, m, interested, batch):
        pending = interested and interested[-1].wakeup_pending
        return [] if pending else super().choose(m, interested, batch)


class OtherDatabasesToHead(sim.IsAdvancing):
    """A sleeper in another database than the notifier's is moved to the head."""

    def pass_over_all(self, m, others, batch):
        for slot in others:
            if slot.database != m.choosing.database and not slot.is_advancing:
                slot.pos = batch.head
        return super().pass_over_all(m, others, batch)


class LaggardsOfOwnDatabase(sim.IsAdvancing):
    """Only laggards in the notifier's database are woken."""

    def pass_over_all(self, m, others, batch):
        found = super().pass_over_all(m, others, batch)
        return [slot for slot in found if slot.database == m.choosing.database]


class LaggardsOfOtherDatabases(sim.IsAdvancing):
    """Only laggards in other databases are woken, as up to version 18."""

    def pass_over_all(self, m, others, batch):
        found = super().pass_over_all(m, others, batch)
        return [slot for slot in found if slot.database != m.choosing.database]


class FollowsTheLeader(sim.IsAdvancing):
    """A sleeper is moved up to the furthest other sleeper that was passed over."""

    def pass_over_all(self, m, others, batch):
        found = super().pass_over_all(m, others, batch)
        asleep = [slot for slot in others if not slot.is_advancing]
        for slot in asleep:
            slot.pos = max(each.pos for each in asleep)
        return found


class MovesFromTail(sim.IsAdvancing):
    """A sleeper at the tail is moved past the batch, so that it holds nothing."""

    def pass_over_all(self, m, others, batch):
        for slot in others:
            if slot.pos == m.tail and not slot.is_advancing:
                slot.pos = max(slot.pos, batch.after)
        return super().pass_over_all(m, others, batch)


class MovesByLength(sim.IsAdvancing):
    """A slot inside the batch is moved on by the batch's whole length."""

    def pass_over(self, slot, batch):
        if not slot.is_advancing and batch.before <= slot.pos < batch.after:
            slot.pos += batch.after - batch.before
        return super().pass_over(slot, batch)


class MovesOneAtATime(sim.IsAdvancing):
    """A slot is moved by one position, and then counts as passed over."""

    def pass_over(self, slot, batch):
        if not slot.is_advancing and slot.pos == batch.before:
            slot.pos += 1
            return False
        return super().pass_over(slot, batch)


class EndReadClearsInterrupt(sim.IsAdvancing):
    """The interrupt flag and wakeupPending are cleared after the read, not before it."""

    def end_read(self, slot, cursor):
        super().end_read(slot, cursor)
        slot.interrupt = slot.wakeup_pending = False


class TwoHoldersAtMost(sim.IsAdvancing):
    """AdvanceTail looks at two slots."""

    def holders(self, m):
        return m.listeners[:2]


class LaggardsHoldNothing(sim.IsAdvancing):
    """AdvanceTail overlooks slots that are more than a cleanup delay behind."""

    def holders(self, m):
        return [slot for slot in m.listeners if slot.pos >= m.horizon(m.head) - m.page_size]


class FurthestHolds(sim.IsAdvancing):
    """AdvanceTail takes the greatest position, not the least."""

    def holders(self, m):
        return sorted(m.listeners, key=lambda slot: slot.pos)[-1:]


globals().update(in_pg19(globals()))
