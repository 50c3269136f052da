"""The eight properties, checked as the steps run. It knows no protocol."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from sim.core.machine import Violation
from sim.notify.machine.causes import Causes
from sim.notify.machine.queue import Queue
from sim.notify.machine.state import Backend, Entry, Transaction
from sim.notify.machine.steps import IDLE, MID_READ

PROPERTIES = {
    "NoTruncatedRead": "No listener reads a page of the queue that has been deleted.",
    "NoLost": "No listener skips a notification that was committed after its LISTEN.",
    "NoStranded": "Once all is quiet, no listener sleeps while a notification waits for it.",
    "NoDuplicate": "No session gets a notification twice.",
    "OnlyCommitted": "A session gets only committed notifications of its database and channels.",
    "CommitOrder": "Notifications arrive in the order of their commits, then of their statements.",
    "NoTailPin": "A sleeping listener that keeps old pages from being deleted gets woken.",
    "QueueRecovers": "Once all is quiet, a single NOTIFY is not refused because the queue is full.",
}


class Monitor:
    """Keeps the first violation of each property.

    The machine calls it at every step that matters. Only NoStranded is left to the driver,
    which calls `check_quiet` whenever the system may have come to rest.
    """

    def __init__(self, machine: Queue, asserting: Sequence[Any] = ()) -> None:
        self.machine = machine
        self.asserting = asserting
        self.causes = Causes(machine)
        #: The known faults that it passes over, to look for failures without them.
        self.excused: frozenset[str] = frozenset()
        self.violations: dict[str, Violation] = {}
        #: By violated property, the position that it is about and the notification there.
        self.subjects: dict[str, tuple[int, Entry | None]] = {}
        #: Channels as of each session's last Commit step, which is when it becomes owed.
        self.listening: dict[Backend, set[str]] = {}
        self.audience: dict[tuple[str, str], dict[Backend, None]] = {}
        self.creditors: dict[Backend, None] = {}  # backends that are owed something
        self.probe: Backend | None = None  # began in a quiet system; nobody appended since
        self._newest: dict[Backend, tuple[int, int]] = {}
        self._undecided: dict[Backend, list[Entry]] = {}

    def _report(
        self, name: str, backend: Backend, message: str, fault: str = "", about: Entry | int = -1
    ) -> None:
        if name not in self.violations and fault not in self.excused:
            self.subjects[name] = (
                (about, None) if isinstance(about, int) else (self._position(about), about)
            )
            text = f"{backend.name} {message}"
            self.violations[name] = Violation(name, backend.name, text, self.machine.moves, fault)

    def counted(
        self, b: Backend, entries: Iterable[Entry], cause: Callable[[Backend, Entry], str]
    ) -> tuple[Entry, str] | None:
        """The first that is not excused, and its fault. One with no known cause comes first."""
        found = [(each, fault) for each in entries if (fault := cause(b, each)) not in self.excused]
        return min(found, key=lambda e: (bool(e[1]), self._position(e[0])), default=None)

    def _what(self, entry: Entry) -> str:
        where = f"at {self.place(entry.at)}" if entry.at >= 0 else f"of commit {entry.txn.rank}"
        return f"the notification on {entry.channel!r} {where}"

    def _position(self, entry: Entry) -> int:
        """One in the WAL stands at its transaction's entry, which will be at the head or later."""
        if entry.at >= 0:
            return entry.at
        return entry.txn.before if entry.txn.before >= 0 else self.machine.head

    def place(self, pos: int) -> str:
        """A position as people read it: the page, and the offset where pages have room."""
        page, offset = divmod(pos, self.machine.page_size)
        return str(page) if self.machine.page_size == 1 else f"{page}:{offset}"

    def undelivered(self) -> int:
        return sum(len(backend.owed) for backend in self.creditors)

    # Who is owed what.

    def committed(self, backend: Backend, txn: Transaction) -> None:
        if txn.listen or txn.unlisten:
            self._listen(backend, txn.listen - txn.unlisten)
            self._unlisten(backend, txn.unlisten)
        owed_more: dict[Backend, None] = {}
        for entry in txn.entries:
            at = self._position(entry)
            for listener in self.audience.get((backend.database, entry.channel), ()):
                if entry.sent_to and listener.number in entry.sent_to:
                    continue
                if not listener.owed or at < listener.owed_floor:
                    listener.owed_floor = at
                listener.owed[entry.at] = entry
                owed_more[listener] = None
        self.creditors.update(owed_more)
        for listener in owed_more:
            self.at_rest(listener)
        self._decide_orders()

    def _listen(self, backend: Backend, channels: frozenset[str]) -> None:
        self.listening.setdefault(backend, set()).update(channels)
        for channel in channels:
            self.audience.setdefault((backend.database, channel), {})[backend] = None

    def _unlisten(self, backend: Backend, channels: frozenset[str]) -> None:
        gone = channels & self.listening.get(backend, set())
        if not gone:
            return
        self.listening[backend] -= gone
        for channel in gone:
            key = backend.database, channel
            del self.audience[key][backend]
            if not self.audience[key]:
                del self.audience[key]
        backend.owed = {at: e for at, e in backend.owed.items() if e.channel not in gone}
        if not backend.owed:
            self.creditors.pop(backend, None)

    def disconnected(self, backend: Backend) -> None:
        self._unlisten(backend, frozenset(self.listening.get(backend, ())))
        self.listening.pop(backend, None)
        self._newest.pop(backend, None)

    # NoDuplicate, OnlyCommitted, CommitOrder.

    def delivered(self, backend: Backend, entry: Entry) -> None:
        if backend.owed.pop(entry.at, None) and not backend.owed:
            del self.creditors[backend]
        if entry.sent_to is None:
            entry.sent_to = set()
        elif backend.number in entry.sent_to:
            self._report(
                "NoDuplicate", backend, f"gets {self._what(entry)} a second time", about=entry
            )
        entry.sent_to.add(backend.number)

        rank = entry.txn.rank
        if not rank:
            self._report(
                "OnlyCommitted", backend, f"gets {self._what(entry)}, not committed", about=entry
            )
        elif entry.database != backend.database or entry.channel not in self.listening.get(
            backend, ()
        ):
            self._report(
                "OnlyCommitted", backend, f"gets {self._what(entry)}, not its own", about=entry
            )

        if rank and backend not in self._undecided:
            self._newest[backend] = self._in_order(backend, self._newest.get(backend), entry)
        else:
            self._undecided.setdefault(backend, []).append(entry)
            self._decide_order(backend)

    def _in_order(
        self, backend: Backend, newest: tuple[int, int] | None, entry: Entry
    ) -> tuple[int, int]:
        order = entry.txn.rank, self._position(entry)
        if newest is not None and order < newest:
            earlier = self.place(newest[1])
            self._report(
                "CommitOrder",
                backend,
                f"gets {self._what(entry)} after the one at {earlier}, against commit order",
                about=entry,
            )
            return newest
        return order

    def _decide_orders(self) -> None:
        for backend in list(self._undecided):
            self._decide_order(backend)

    def _decide_order(self, backend: Backend) -> None:
        """Judge deliveries that ran ahead of their commits, as far as those are known."""
        newest = self._newest.get(backend)
        waiting: list[Entry] = []
        for entry in self._undecided.pop(backend):
            if entry.txn.rank:
                newest = self._in_order(backend, newest, entry)
                if not waiting:
                    self._newest[backend] = newest
                    continue
            if not entry.txn.aborted:
                waiting.append(entry)
        if waiting:
            self._undecided[backend] = waiting

    # NoLost, NoStranded, NoTruncatedRead.

    def at_rest(self, backend: Backend) -> None:
        if not backend.owed or backend.pc in MID_READ or "NoLost" in self.violations:
            return
        resume = self.machine.positions.resume(self.machine, backend)
        if resume <= backend.owed_floor:
            return
        backend.owed_floor = min(map(self._position, backend.owed.values()))
        behind = (each for each in backend.owed.values() if self._position(each) < resume)
        if lost := self.counted(backend, behind, self.causes.of_loss):
            said = f"rests at {self.place(resume)} and never got {self._what(lost[0])}"
            self._report("NoLost", backend, said, lost[1], lost[0])

    def aborted(self) -> None:
        self._decide_orders()
        self.check_rest()

    def check_rest(self) -> None:
        """NoLost for everyone. A search asks after every move, as a rule may move any position."""
        for backend in self.creditors:
            self.at_rest(backend)

    def check_quiet(self) -> None:
        if not self.creditors or not self.machine.quiet():
            return
        for backend in self.creditors:
            resume = self.machine.positions.resume(self.machine, backend)
            waiting = [each for each in backend.owed.values() if self._position(each) >= resume]
            if first := self.counted(backend, waiting, self.causes.of_wait):
                said = f"sleeps on, though it is owed {self._what(first[0])}"
                self._report("NoStranded", backend, said, first[1], first[0])

    def read_nothing(self, backend: Backend, pos: int) -> None:
        page = pos // self.machine.page_size
        if page < self.machine.stop_page:
            self._report(
                "NoTruncatedRead", backend, f"reads page {page}, which has been deleted", about=pos
            )
        else:
            where = self.place(pos)
            self._report(
                "NoTruncatedRead", backend, f"reads at {where}, where no entry starts", about=pos
            )

    # A plugin's own invariants.

    def check_invariants(self, actor: Backend) -> None:
        for part in self.asserting:
            for name, true in part.invariants(self.machine).items():
                if not true:
                    self._report(name, actor, f"takes a step after which {name} is false")

    # NoTailPin.

    def targets_chosen(self, notifier: Backend, txn: Transaction) -> None:
        for each in self.creditors:
            if txn.rank:
                self.causes.announced(notifier, txn, each)
            self.at_rest(each)
        m = self.machine
        horizon = m.horizon(txn.after)
        if horizon <= 0 or "NoTailPin" in self.violations:
            return
        hold = m.positions.hold_of(m)
        holders = m.positions.holders(m)
        if min(map(hold, holders), default=horizon) >= horizon:
            return
        chosen = {target for each in m.signalling for target in each.targets}
        for b in holders:
            asleep = b.pc is IDLE and b is not notifier
            if (
                asleep
                and hold(b) < horizon
                and not (b.wakeup_pending or b.interrupt or b in chosen)
            ):
                behind = txn.after // m.page_size - hold(b) // m.page_size
                self._report(
                    "NoTailPin",
                    b,
                    f"holds the tail at {self.place(hold(b))}, {behind} pages behind, "
                    "and nobody will wake it",
                    self.causes.of_pin(b),
                )

    # QueueRecovers.

    def begins(self, backend: Backend) -> None:
        # One notification turns at most one page before it is in, so the costly look at every
        # backend is needed only when the queue is within a page of full.
        m = self.machine
        if m.lag(m.tail) >= m.geometry.max_pages - 1 and m.quiet():
            self.probe = backend

    def ends(self, backend: Backend) -> None:
        if self.probe is backend:
            self.probe = None

    def appended(self, backend: Backend) -> None:
        # No design has room for a transaction that others overtake and fill the queue before.
        if self.probe is not backend:
            self.probe = None

    def refused(self, backend: Backend, txn: Transaction) -> None:
        if self.probe is backend and len(txn.notify) == 1:
            self._report(
                "QueueRecovers",
                backend,
                "is refused one notification as the queue is full, though all was quiet",
                self.causes.of_refusal(txn),
            )
