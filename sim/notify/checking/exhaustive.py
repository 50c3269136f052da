"""A bounded model under exhaustive search, with what models/tlc/Verdicts.tla adds to it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from sim.core.machine import Misjudged, Move, Variables
from sim.core.mechanism import Model
from sim.notify.checking import reduction
from sim.notify.checking.bounded import BoundedModel
from sim.notify.checking.plugin_state import Frozen
from sim.notify.checking.projection import project
from sim.notify.checking.snapshots import Layout, Snapshot, Snapshots
from sim.notify.machine import fields, steps
from sim.notify.machine.causes import Causes
from sim.notify.machine.hooks import ANYTHING, Hooks
from sim.notify.machine.machine import Machine
from sim.notify.machine.monitor import Monitor
from sim.notify.machine.state import QUEUE_FULL, Backend, Entry, Transaction
from sim.notify.protocols.plugins import own_hooks
from sim.search.tla import Record

#: By property, an event without which it could not have failed.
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

_OWN = ("entries", "commands", "errors", "archive", "written", "inbox", "no_reader")
_NONE: frozenset[str] = frozenset()
#: The fingerprint has `listening` and `probe` by backend. The rest follows from the history here.
_MONITOR = ("listening", "audience", "creditors", "probe", "_newest", "_undecided")
#: Where a user's hook has these, it can get at any transaction unwatched.
_TO_TRANSACTIONS = frozenset({"m.entries", "slot.snapshot", *reduction.FAR_REACHING})


def _layouts(model: Model) -> dict[type, Layout]:
    """A derived field tells states apart only if a user's hook reads it."""
    counted = set(model.seen or ())
    if counted & _TO_TRANSACTIONS:
        counted |= {f"txn.{name}" for name in fields.ALL["txn"]}
    if model.excused:
        counted |= {"slot.read_failed", "slot.announced"}

    def layout(prefix: str) -> Layout:
        names = {name: f"{prefix}.{name}" for name in fields.ALL[prefix] - {"extra"}}
        ordered = counted & fields.UNORDERED
        if model.protocol.writer_lock != "commit" or model.seen is not None:
            ordered.add("m.unannounced")
        return Layout(
            [name for name, whole in names.items() if whole not in fields.FIXED],
            [name for name, whole in names.items() if whole in fields.DERIVED - counted],
            [name for name, whole in names.items() if whole in ordered],
        )

    # A hook that gets at entries might change any of their fields.
    entry = Entry.__slots__ if counted & _TO_TRANSACTIONS else ("at", "carries", "sent_to")
    return {
        Machine: layout("m"),
        Backend: layout("slot"),
        Transaction: layout("txn"),
        Entry: Layout(entry),
        Monitor: Layout(_MONITOR, _MONITOR),
        Causes: Layout(("passed", "missed")),
    }


class ExhaustiveModel(BoundedModel):
    """It keeps the history that the spec keeps and the machine forgets."""

    def __init__(self, model: Model) -> None:
        if own_hooks(model.protocol) and model.seen is None:
            model = replace(model, seen=frozenset())
        super().__init__(model)
        self._snapshots = Snapshots(_layouts(model))
        #: What the plugin keeps, as of so many calls of its hooks; and a copy of each such value.
        self._kept = self.plugin_state.frozen(), -1
        self._copies: dict[Hashable, Any] = {}
        self._last = Move("", "")
        self.archive: tuple[Entry, ...] = ()  # deleted ones too
        self.written: tuple[Hashable, ...] = ()
        self.inbox: dict[Backend, tuple[int, ...]] = dict.fromkeys(self.sessions, ())
        self.no_reader = False
        self._sent: list[Entry] = []
        self._taken: dict[Any, Snapshot] | None = None
        self.queue.on_deliver = self._delivered

    def _delivered(self, backend: Backend, entry: Entry) -> None:
        self.inbox = self.inbox | {backend: (*self.inbox[backend], entry.at)}
        self._sent.append(entry)

    def apply(self, move: Move) -> None:
        m, head = self.queue, self.queue.head
        self._sent.clear()
        self._taken, self._last = None, move
        if move.step == steps.CHOOSE_TARGETS:
            txn = m.backends[move.backend].txn
            assert txn is not None
            self._after = txn.after
            self._resumes = [(b, m.positions.resume(m, b)) for b in m.listeners]
            if txn.after == head:
                self.no_reader = not any(b.pc in steps.MID_READ for b in self.sessions)
        super().apply(move)
        if m.head != head:
            new = [entry for at, entry in m.entries.items() if at >= head]
            self.archive += tuple(new)
            self.written += tuple(
                (e.end, e.txn.before, e.database, e.channel, *(c.channel for c in e.carries))
                for e in new
            )
        if m.head != head or move.step == steps.READ_ERROR:
            self.no_reader = False

    def state(self) -> Variables:
        left = Record(entries=self.entries, commands=self.commands, errors=self.errors)
        shared = project(self.queue, self.backends, self.archive, self.inbox)
        return shared | {"noReader": self.no_reader, "left": left}

    # The reduction.

    @cached_property
    def _reduced(self) -> list[Backend]:
        names = reduction.reduced_sessions(self.model)
        return [b for b in self.sessions if b.name in names]

    def choices(self) -> list[Move]:
        m = self.queue
        for b in self._reduced:
            if b.pc is not steps.IDLE and self._is_ample(b):
                # One that has appended nothing and is no listener aborts without a trace.
                return [Move(b.name, b.pc), *(self.faults(b) if b.registered else ())]
        if not m.writer_lock:
            return self.enabled()
        waiting = {b.name for b in self._reduced}
        return [
            each
            for each in self.enabled()
            if each.step != steps.PRE_COMMIT
            or not (each.backend in waiting and each.arg.notify and not each.arg.listen)
        ]

    def _is_ample(self, b: Backend) -> bool:
        m, pc = self.queue, b.pc
        if pc is steps.TAKE_SNAPSHOT:
            return not self.faults(b) and all(txn.before >= b.limit for txn in m.running)
        if pc is steps.READ_PAGE:
            return m.protocol.reader == "waits" and self._tail_is_final()
        if pc is steps.TRUNCATE:
            return reduction.nobody_wants_deleted(m)
        return pc is steps.RELEASE_WRITER_LOCK or reduction.unnoticed(m, b)

    def _tail_is_final(self) -> bool:
        asks = self.commands and any("queue-usage" in each.may for each in self.sessions.values())
        return not (self.entries or asks or any(map(reduction.may_advance_tail, self.sessions)))

    # States.

    def _take(self) -> dict[Any, Snapshot]:
        if self._taken is None:
            m = self.queue
            txns = {e.txn for e in self.archive} | {b.txn for b in self.backends if b.txn}
            things = [m, m.monitor, *self.backends, *txns, *self.archive]
            if m.logged:
                things += [each for txn in txns for each in txn.entries]
                things += [each for entry in self.archive for each in entry.carries]
            if self.model.excused:
                things.append(m.monitor.causes)
            if m.own_hooks:
                things += m.helper, *self._freeze(m.own_hooks).refers
            self._taken = self._snapshots.take(things)
        return self._taken

    def _freeze(self, hooks: Hooks) -> Frozen:
        """What the plugin keeps. Here the search also learns that it has assumed too much."""
        frozen, calls = self._kept
        if calls != hooks.calls or frozen.refers:
            frozen = self.plugin_state.frozen()
            self._kept = frozen, hooks.calls
            if any(each in hooks.notifiers or type(each) is not Backend for each in frozen.refers):
                hooks.seen |= {ANYTHING, "m.entries"}
            if not hooks.seen <= (known := self.model.seen or frozenset()):
                raise Misjudged(known | hooks.seen)
        return frozen

    def save(self) -> Any:
        taken, frozen, kept = self._take(), self._kept[0], None
        if self.queue.own_hooks:
            # Equal values may refer to transactions of different runs.
            key = frozen.key, *frozen.refers
            if key not in self._copies:
                self._copies[key] = frozen, self.plugin_state.copy(frozen)
            kept = self._copies[key]
        return taken, [getattr(self, name) for name in _OWN], kept

    def load(self, saved: Any) -> None:
        taken, own, kept = saved
        if hooks := self.queue.own_hooks:
            frozen, copy = kept
            if self._kept != (frozen, hooks.calls):
                if self._freeze(hooks) != frozen:
                    self.plugin_state.restore(copy, frozen)
                self._kept = frozen, hooks.calls
        if taken is not self._taken:
            self._taken = taken
            self._snapshots.restore(taken)
            vars(self).update(zip(_OWN, own, strict=True))

    def fingerprint(self) -> Hashable:
        """The spec's `view`: symmetric sessions have no names."""
        m, taken, number = self.queue, self._take(), self._snapshots.number
        ranks = [e.txn.rank for e in self.archive]
        order = sorted({0, *ranks, *(b.txn.rank for b in self.backends if b.txn and b.txn.notify)})
        own: list[int] = []
        symmetric: list[int] = []
        for b, session in self.sessions.items():
            key: tuple[Hashable, ...] = session.kind, taken[b].number, b is m.monitor.probe
            if (
                asked := m.monitor.listening.get(b, _NONE)
            ) != b.channels:  # a rule may get it wrong
                key += (frozenset(asked),)
            if txn := b.txn:
                rank = order.index(txn.rank) if txn.notify else txn.rank > 0
                refused = txn.error == QUEUE_FULL and not (txn.aborting or txn.aborted)
                key += (taken[txn].number, rank, refused, m.writer_lock is b)
            if b.targets and m.own_hooks:  # Signals.send is told why
                key += (b.reason, *(each in b.laggards for each in b.targets))
            (symmetric if session.kind and b in self._reduced else own).append(number(key))
        history = self.written, *map(order.index, ranks), *self.inbox.values()
        left = self.entries, self.commands, self.errors, self.no_reader
        if self.model.excused:
            own.append(taken[m.monitor.causes].number)
        if m.own_hooks:
            frozen = self._kept[0]
            others = [m.helper, *frozen.refers]
            if (self.model.seen or frozenset()) & _TO_TRANSACTIONS:
                others += [each for entry in self.archive for each in (entry, entry.txn)]
            own.append(number((frozen.key, *(taken[each].number for each in others))))
        return taken[m].number, number(history), number(left), *own, *sorted(symmetric)

    # What a move shows.

    def events(self, move: Move) -> Iterator[str]:
        """Reached, in the spec."""
        m, step = self.queue, move.step
        b = m.backends.get(move.backend)
        yield step
        if self._sent:
            yield "Delivered"
        if step == steps.COMMIT and (most := max(len(each.owed) for each in self.sessions)):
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

    def broken(self, move: Move) -> Iterable[str]:
        """The temporal properties, which the monitor does not watch."""
        return [name for name, fault in self._failures(move) if fault not in self.model.excused]

    def fault(self, name: str) -> str:
        if name not in self.model.mechanism.temporal:
            return super().fault(name)
        found = (fault for each, fault in self._failures(self._last) if each == name)
        return min((each for each in found if each not in self.model.excused), default="")

    def _failures(self, move: Move) -> Iterator[tuple[str, str]]:
        """Each with the known fault that causes it, if one does."""
        m, causes = self.queue, self.queue.monitor.causes
        if self.violations.keys() & {"NoDuplicate", "OnlyCommitted", "CommitOrder"}:
            yield "Refinement", ""
        elif self._sent:
            newest, b = max((e.txn.rank, abs(e.at)) for e in self._sent), m.backends[move.backend]
            for entry in b.owed.values():
                if (entry.txn.rank, abs(entry.at)) < newest:
                    yield "Refinement", causes.of_loss(b, entry)
        if m.timers or any(b.pc is not steps.IDLE or m.next_step(b) for b in m.backends.values()):
            return
        for b in self.sessions:
            for entry in () if b.in_transaction else b.owed.values():
                ahead = entry.at >= m.positions.resume(m, b) or entry.at < 0
                yield "EventuallyDelivered", (causes.of_wait if ahead else causes.of_loss)(b, entry)
        if self.no_reader and not m.open_transactions:
            horizon, hold = m.horizon(m.head), m.positions.hold_of(m)
            if m.positions.tail_limit(m) < horizon:
                yield "TailCatchesUp", ""
            for b in m.positions.holders(m):
                if hold(b) < horizon:
                    yield "TailCatchesUp", causes.of_pin(b)


def _is_for(b: Backend, entry: Entry) -> bool:
    return bool(entry.txn.rank) and entry.database == b.database and entry.channel in b.channels
