"""A world under exhaustive search, with what models/tlc/Survey.tla adds to the situations."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any

from sim.core.machine import Move
from sim.core.mechanism import Model
from sim.notify.checking import reduction
from sim.notify.checking.bounded import World
from sim.notify.checking.projection import project
from sim.notify.checking.snapshots import Snapshot, Snapshots
from sim.notify.machine import steps
from sim.notify.machine.state import QUEUE_FULL, Backend, Entry
from sim.search.tla import Record

#: By property or claim, an event without which it could not have failed.
TESTED_BY = {
    "NoTruncatedRead": "DeletedUnderListener",
    "NoLost": "Owed",
    "NoStranded": "Owed",
    "NoDuplicate": "Delivered",
    "OnlyCommitted": "ReadsUnwanted",
    "CommitOrder": "OwedTwo",
    "NoTailPin": "SleeperCouldLag",
    "QueueRecovers": "QueueFull",
    "Refinement": "Delivered",
    "EventuallyDelivered": "Owed",
    "TailCatchesUp": "SleeperCouldLag",
}

# Fields that no step changes, and those that no bundled rule reads.
_FIXED = frozenset(
    {"protocol", "geometry", "page_size", "positions", "signals", "per_entry", "reads_fail"}
    | {"internals", "has_latch", "commit_step", "asserts"}
    | {"helper", "monitor", "machine", "violations", "name", "number", "database"}
    | {"on_interrupt", "on_deliver", "on_timer", "on_half_full", "on_fatal"}
    | {"end", "channel", "payload", "socket_room"}
)
_COUNTERS = frozenset(
    {"moves", "connections", "commits", "notifications", "signals_sent", "wakeups_by_cause"}
    | {"peak_pages", "wakeups", "useful_wakeups", "wakeups_at_delivery", "deliveries", "cause"}
    | {"ever_registered", "tag", "wal_reads"}
)
# What the fingerprint has in another form.
_RESTATED = frozenset(
    {"entries", "backends", "txn", "rank", "error", "owed_floor", "reason", "laggards", "choosing"}
    | {"writer_lock", "tail_lock", "signalling", "sent_to", "listening", "audience", "creditors"}
    | {"probe", "_newest", "_undecided"}
)
_TABLES = frozenset({"channel_map", "timers", "flagged"})
_OWN = ("entries", "commands", "errors", "archive", "written", "inbox", "calm")


class Survey(World):
    """It keeps the history that the spec keeps and the machine forgets."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.archive: tuple[Entry, ...] = ()  # deleted ones too
        self.written: tuple[Hashable, ...] = ()
        self.inbox: dict[Backend, tuple[int, ...]] = dict.fromkeys(self.roles, ())
        self.calm = False
        self._sent: list[Entry] = []
        self._taken: dict[Any, Snapshot] | None = None
        self.queue.on_deliver = self._delivered

    def _delivered(self, backend: Backend, entry: Entry) -> None:
        self.inbox = self.inbox | {backend: (*self.inbox[backend], entry.at)}
        self._sent.append(entry)

    def apply(self, move: Move) -> None:
        m, head = self.queue, self.queue.head
        self._sent.clear()
        self._taken = None
        if move.step == steps.CHOOSE_TARGETS:
            txn = m.backends[move.backend].txn
            assert txn is not None
            self._after = txn.after
            self._resumes = [(b, m.positions.resume(m, b)) for b in m.listeners]
            if txn.after == head:
                self.calm = not any(b.pc in steps.MID_READ for b in self.roles)
        super().apply(move)
        if m.head != head:
            new = [entry for at, entry in m.entries.items() if at >= head]
            self.archive += tuple(new)
            self.written += tuple(
                (e.end, e.txn.before, e.database, e.channel, *(c.channel for c in e.carries))
                for e in new
            )
        if m.head != head or move.step == steps.READ_ERROR:
            self.calm = False

    def state(self) -> dict[str, Any]:
        left = Record(entries=self.entries, commands=self.commands, errors=self.errors)
        shared = project(self.queue, self.cast, self.archive, self.inbox)
        return shared | {"calm": self.calm, "left": left}

    # The reduction.

    @cached_property
    def _hurrying(self) -> list[Backend]:
        names = reduction.hurrying(self.model)
        return [b for b in self.roles if b.name in names]

    def choices(self) -> list[Move]:
        m = self.queue
        for b in self._hurrying:
            if b.pc is not steps.IDLE and self._hurried(b):
                # One that has appended nothing and is no listener aborts without a trace.
                return [Move(b.name, b.pc), *(self.faults(b) if b.registered else ())]
        if not m.writer_lock:
            return self.enabled()
        waiting = {b.name for b in self._hurrying}
        return [
            each
            for each in self.enabled()
            if each.step != steps.PRE_COMMIT
            or not (each.backend in waiting and each.arg.notify and not each.arg.listen)
        ]

    def _hurried(self, b: Backend) -> bool:
        m, pc = self.queue, b.pc
        if pc is steps.TAKE_SNAPSHOT:
            return not self.faults(b) and all(txn.before >= b.limit for txn in m.running)
        if pc is steps.READ_PAGE:
            return m.protocol.reader == "waits" and self._tail_is_final()
        if pc is steps.TRUNCATE:
            return reduction.nobody_wants_deleted(m)
        return pc is steps.RELEASE_WRITER_LOCK or reduction.unnoticed(m, b)

    def _tail_is_final(self) -> bool:
        asks = self.commands and any("queue-usage" in each.may for each in self.roles.values())
        return not (self.entries or asks or any(map(reduction.may_advance_tail, self.roles)))

    # States.

    @cached_property
    def _names(self) -> frozenset[str] | None:
        return reduction.names_read(self.model.protocol)

    @cached_property
    def _snapshots(self) -> Snapshots:
        """A plugin's rule may read more than the bundled ones, and that tells states apart too."""
        names = _COUNTERS | _TABLES if self._names is None else self._names
        ignored = _RESTATED | (_COUNTERS - names)
        return Snapshots(_FIXED, ignored, {"unannounced", *_TABLES & names})

    def _take(self) -> dict[Any, Snapshot]:
        if self._taken is None:
            m = self.queue
            txns = {e.txn for e in self.archive} | {b.txn for b in self.cast if b.txn}
            things = [m, m.monitor, *self.cast, *txns, *self.archive]
            if m.logged:
                things += [each for txn in txns for each in txn.entries]
                things += [each for entry in self.archive for each in entry.carries]
            self._taken = self._snapshots.take(things)
        return self._taken

    def save(self) -> Any:
        return self._take(), [getattr(self, name) for name in _OWN]

    def load(self, saved: Any) -> None:
        if saved[0] is not self._taken:
            self._taken = saved[0]
            self._snapshots.restore(saved[0])
            vars(self).update(zip(_OWN, saved[1], strict=True))

    def fingerprint(self) -> Hashable:
        """The spec's `view`: twins have no names."""
        m, taken, number = self.queue, self._take(), self._snapshots.number
        ranks = [e.txn.rank for e in self.archive]
        order = sorted({0, *ranks, *(b.txn.rank for b in self.cast if b.txn and b.txn.notify)})
        own: list[int] = []
        twins: list[int] = []
        for b, role in self.roles.items():
            key: tuple[Hashable, ...] = role.kind, taken[b].number, b is m.monitor.probe
            if txn := b.txn:
                rank = order.index(txn.rank) if txn.notify else txn.rank > 0
                refused = txn.error == QUEUE_FULL and not (txn.aborting or txn.aborted)
                key += (taken[txn].number, rank, refused, m.writer_lock is b)
            if b.targets and self._names != frozenset():  # Signals.send is told why
                key += (b.reason, *(each in b.laggards for each in b.targets))
            (twins if role.kind and b in self._hurrying else own).append(number(key))
        history = self.written, *map(order.index, ranks), *self.inbox.values()
        left = self.entries, self.commands, self.errors, self.calm
        return taken[m].number, number(history), number(left), *own, *sorted(twins)

    # What a move shows.

    def events(self, move: Move) -> Iterator[str]:
        """Reached, in the spec."""
        m, step = self.queue, move.step
        b = m.backends.get(move.backend)
        yield step
        if self._sent:
            yield "Delivered"
        if step == steps.COMMIT and (most := max(len(each.owed) for each in self.roles)):
            yield from ("Owed", "OwedTwo")[:most]
        elif step == steps.TAKE_SNAPSHOT and b:
            ahead = (e for e in self.archive if b.cursor <= e.at < b.limit and e.database)
            if not all(_is_for(b, each) for e in ahead for each in e.carries or [e]):
                yield "ReadsUnwanted"
        elif step in (steps.READ_PAGE, steps.READ_ENTRY) and b:
            if b.pc in (steps.END_READ, steps.REWIND_POS) and b.cursor < b.limit:
                yield "StopsAtRunning"
        elif step == steps.CHOOSE_TARGETS:
            if any(m.positions.resume(m, each) > before for each, before in self._resumes):
                yield "DirectAdvancement"
            sleeper = any(each.pc is steps.IDLE and each is not b for each in m.listeners)
            if sleeper and m.horizon(self._after) > 0:
                yield "SleeperCouldLag"
        elif step == steps.TRUNCATE and m.listeners:
            yield "DeletedUnderListener"
        elif step == steps.APPEND_PAGE and b and b.pc in (steps.ABORT, steps.ADVANCE_TAIL):
            yield "QueueFull"

    def broken(self, move: Move) -> Iterator[str]:
        """The claims, which the monitor does not watch."""
        m = self.queue
        if self.violations.keys() & {"NoDuplicate", "OnlyCommitted", "CommitOrder"}:
            yield "Refinement"
        elif self._sent:
            newest = max((e.txn.rank, abs(e.at)) for e in self._sent)
            if any(
                (e.txn.rank, abs(e.at)) < newest for e in m.backends[move.backend].owed.values()
            ):
                yield "Refinement"
        if m.timers or any(b.pc is not steps.IDLE or m.next_step(b) for b in m.backends.values()):
            return
        if any(b.owed and not b.in_transaction for b in self.roles):
            yield "EventuallyDelivered"
        if self.calm and not m.open_transactions:
            holds = map(m.positions.hold_of(m), m.positions.holders(m))
            if min(m.positions.tail_limit(m), m.head, *holds) < m.horizon(m.head):
                yield "TailCatchesUp"


def _is_for(b: Backend, entry: Entry) -> bool:
    return bool(entry.txn.rank) and entry.database == b.database and entry.channel in b.channels
