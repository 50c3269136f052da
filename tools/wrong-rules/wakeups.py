"""Wrong changes to whom PostgreSQL 19 wakes, and how."""

import sim
from tools.studies.wrong_rules import in_pg19


class FirstChannelOnly(sim.ByChannel):
    """Only the transaction's first channel is looked up."""

    def interested(self, m, database, txn):
        return _listeners(m, database, txn.notify[:1])


class LastChannelOnly(sim.ByChannel):
    """Each channel's listeners replace those of the one before."""

    def interested(self, m, database, txn):
        return _listeners(m, database, txn.notify[-1:])


class TwoChannelsAtMost(sim.ByChannel):
    """The list of a transaction's channels has room for two."""

    def interested(self, m, database, txn):
        return _listeners(m, database, list(dict.fromkeys(txn.notify))[:2])


class StopsAtUnwantedChannel(sim.ByChannel):
    """The loop over channels breaks, not continues, at one with no listener."""

    def interested(self, m, database, txn):
        wanted = [(database, each.channel) in m.channel_map for each in txn.notify]
        return _listeners(m, database, txn.notify[: [*wanted, False].index(False)])


class NeedsEveryChannel(sim.ByChannel):
    """A listener must be on all the channels notified, not on any."""

    def interested(self, m, database, txn):
        found = super().interested(m, database, txn)
        return [b for b in found if all(b in _listeners(m, database, [n]) for n in txn.notify)]


class LooksUpOneDatabase(sim.ByChannel):
    """The map is searched under the first listener's database."""

    def interested(self, m, database, txn):
        return super().interested(m, m.listeners[0].database if m.listeners else database, txn)


class SkipsStaged(sim.ByChannel):
    """Entries of a LISTEN that is still committing are ignored."""

    def interested(self, m, database, txn):
        channels = {each.channel for each in txn.notify}
        return [b for b in super().interested(m, database, txn) if b.channels & channels]


class SkipsSecondListen(sim.ByChannel):
    """A LISTEN that is still committing is ignored unless it is the session's first."""

    def interested(self, m, database, txn):
        channels = {each.channel for each in txn.notify}
        found = super().interested(m, database, txn)
        return [b for b in found if b.channels & channels or not b.channels]


class OneChannelEach(sim.ByChannel):
    """A slot remembers one channel only."""

    def interested(self, m, database, txn):
        channels = {each.channel for each in txn.notify}
        found = super().interested(m, database, txn)
        return [b for b in found if min(b.channels | b.staged) in channels]


class SkipsOwnUnlisten(sim.ByChannel):
    """A channel that the notifier UNLISTENs is not looked up."""

    def interested(self, m, database, txn):
        return _listeners(m, database, [n for n in txn.notify if n.channel not in txn.unlisten])


class NewcomerEvicts(sim.ByChannel):
    """A channel's new listener overwrites the one before."""

    def joined(self, m, key, listeners):
        m.channel_map[key] = dict.fromkeys(list(m.channel_map[key])[-1:])


class OverflowDrops(sim.ByChannel):
    """A channel with more than two listeners wakes none, in place of all."""

    def overflows(self, m, key):
        return len(m.channel_map.get(key, ())) > 2

    def interested(self, m, database, txn):
        return super().interested(m, database, txn) or []


class UnlistenUnmapsAll(sim.ByChannel):
    """UNLISTEN of one channel takes the session out of the map for all."""

    def unlistened(self, backend, txn):
        return txn.unlisten, set(backend.channels) if txn.unlisten else txn.unlisten


class ListenBeatsUnlisten(sim.ByChannel):
    """An UNLISTEN after a LISTEN of the same transaction is lost."""

    def unlistened(self, backend, txn):
        return txn.unlisten - txn.listen, txn.unlisten - txn.listen


class OneLaggard(sim.Laggards):
    """Only the first laggard is woken."""

    def choose(self, m, others, batch):
        return super().choose(m, others, batch)[:1]


class LaggardsIfNobodyElse(sim.Laggards):
    """Laggards are woken only if no listener has been chosen or is pending."""

    def choose(self, m, others, batch):
        lagging = super().choose(m, others, batch)
        return lagging if len(others) == len(m.listeners) else []


class MovesLaggards(sim.Laggards):
    """A laggard is moved past the batch instead of being woken."""

    def choose(self, m, others, batch):
        for slot in super().choose(m, others, batch):
            slot.pos = batch.after
        return []


class MovesSignalled(sim.Laggards):
    """Listeners that were signalled earlier are passed over too."""

    def choose(self, m, others, batch):
        super().choose(m, [slot for slot in m.listeners if slot.wakeup_pending], batch)
        return super().choose(m, others, batch)


class HelperMarksOnly(sim.Laggards):
    """A helper sets wakeupPending on the tail's listeners, but sends no signal."""

    def choose(self, m, others, batch):
        if lagging := super().choose(m, others, batch):
            m.arm(m.helper, 1_000_000)
        return lagging

    def timer_fires(self, m):
        m.signals.chosen([slot for slot in m.listeners if slot.pos == m.tail])
        return len(m.listeners)


class MarksMoreThanItSignals(sim.WakeupPending):
    """Of several targets, the last is marked as pending but not signalled."""

    def chosen(self, targets):
        super().chosen(targets)
        del targets[max(1, len(targets) - 1) :]


class NoSignalToReader(sim.WakeupPending):
    """No signal is sent to a listener that is reading."""

    def send(self, m, target, cause):
        return not target.is_advancing and super().send(m, target, cause)


class NoSignalForLag(sim.WakeupPending):
    """A laggard is marked as pending but not signalled."""

    def send(self, m, target, cause):
        return cause != "lag" and super().send(m, target, cause)


class NoSignalIfCaughtUp(sim.WakeupPending):
    """No signal is sent to a target that has reached the head since it was marked."""

    def send(self, m, target, cause):
        return target.pos != m.head and super().send(m, target, cause)


class WakesWithoutReading(sim.WakeupPending):
    """A woken listener that is at the head skips the read that would clear wakeupPending."""

    keeps_state = True

    def woken(self, m, backend):
        return backend.pos != m.head


class MarksWhenIdle(sim.WakeupPending):
    """A Wake with no channel leaves a note that makes the next one skip its read."""

    keeps_state = True

    def woken_for_nothing(self, backend):
        backend.extra["skip"] = 1

    def woken(self, m, backend):
        return not backend.extra.pop("skip", 0)


class TimerForgets(sim.WakeupPending):
    """A read that comes soon after another waits for a timer, which does not start it."""

    keeps_state = True

    def woken(self, m, backend):
        recent = backend.signal_state != "idle"
        backend.signal_state = "recent"
        m.arm(backend, 1_000_000)
        return not recent

    def timer_fires(self, m, backend):
        backend.signal_state = "idle"


class PendingOutlivesSlot(sim.WakeupPending):
    """Registering and unregistering do not clear wakeupPending."""

    def reset(self, slot):
        pass


def _listeners(m, database, notifications):
    keys = [(database, each.channel) for each in notifications]
    return [b for b in m.listeners if any(b in m.channel_map.get(key, ()) for key in keys)]


class SecondMatchCancels(sim.ByChannel):
    """The mark on a listener is flipped for each of its channels, not set."""

    def interested(self, m, database, txn):
        channels = {each.channel for each in txn.notify}
        found = super().interested(m, database, txn)
        return [slot for slot in found if len(channels & (slot.channels | slot.staged)) % 2]


class RepeatEndsTheList(sim.ByChannel):
    """The loop that lists a transaction's channels breaks, not continues, at a repeat."""

    def interested(self, m, database, txn):
        channels = []
        for each in txn.notify:
            if each.channel in channels:
                break
            channels.append(each.channel)
        found = super().interested(m, database, txn)
        return [slot for slot in found if (slot.channels | slot.staged) & {*channels}]


class ListeningCommitSignalsNobody(sim.ByChannel):
    """A transaction that also LISTENs takes the branch that signals nobody."""

    def interested(self, m, database, txn):
        return [] if txn.listen else super().interested(m, database, txn)


class ResetSetsPending(sim.WakeupPending):
    """A new slot starts with wakeupPending set, which only a catch-up clears."""

    def reset(self, slot):
        slot.wakeup_pending = True


class LastLaggardOnly(sim.Laggards):
    """Each laggard takes the place of the one before."""

    def choose(self, m, others, batch):
        return super().choose(m, others, batch)[-1:]


class LaggardsAtPageTurn(sim.Laggards):
    """Laggards are looked for only if the batch has turned a page."""

    def choose(self, m, others, batch):
        found = super().choose(m, others, batch)
        return found if batch.before // m.page_size != batch.after // m.page_size else []


globals().update(in_pg19(globals()))
