"""Judging a server by what its clients see. It knows no protocol, and no position.

The order of replies does not tell which of two transactions committed first. So each inserts a
row, and it has committed once another session can see that row.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from sim.notify.machine.state import QUEUE_FULL
from sim.server.stepping.schedule import Move
from sim.server.stepping.sessions import NO_ERROR, Delivery, Error
from sim.server.stepping.sql import Note, Statement


class Violation(NamedTuple):
    property: str
    backend: str
    message: str
    #: How many steps had been taken when it showed.
    step: int
    #: The notification concerned.
    number: int = 0
    #: How many its backend had received by then.
    received: int = 0


@dataclass(eq=False)
class Transaction:
    backend: str
    move: Move
    notes: list[Note]
    witness: int = 0  # its row
    rank: int = 0  # its place in commit order, from 1
    alone: bool = False  # it began when all was quiet, and nobody has sent a statement since


@dataclass
class _Listener:
    database: str
    channels: set[str]
    owed: dict[int, Note] = field(default_factory=dict)
    received: list[int] = field(default_factory=list)


class Oracle:
    """Keeps the first violation of each property."""

    def __init__(self, backends: Sequence[Mapping[str, Any]]) -> None:
        self.sessions = {b["name"]: _Listener(b["database"], set(b["channels"])) for b in backends}
        self.violations: dict[str, Violation] = {}
        self.step = 0
        self.sent: dict[int, tuple[Transaction, Note]] = {}
        self._latest: Transaction | None = None
        self._commits = 0

    def report(self, name: str, backend: str, message: str, number: int = 0) -> None:
        text = f"{backend} {message}".strip()
        received = len(self.sessions[backend].received) if backend else 0
        self.violations.setdefault(
            name, Violation(name, backend, text, self.step, number, received)
        )

    def sends(self, move: Move, statement: Statement, quiet: bool) -> Transaction:
        if self._latest:
            self._latest.alone = False
        txn = self._latest = Transaction(move["backend"], move, statement.notes, alone=quiet)
        self.sent |= {note.number: (txn, note) for note in statement.notes}
        never = Transaction(txn.backend, move, statement.undone)
        self.sent |= {note.number: (never, note) for note in statement.undone}
        return txn

    def committed(self, txn: Transaction) -> None:
        self._commits += 1
        txn.rank = self._commits
        sender = self.sessions[txn.backend]
        sender.channels |= set(txn.move.get("listen", ()))
        sender.channels -= set(txn.move.get("unlisten", ()))
        sender.owed = {
            n: note for n, note in sender.owed.items() if note.channel in sender.channels
        }
        for name, each in self.sessions.items():
            for note in txn.notes if each.database == sender.database else ():
                if note.number in each.received:
                    self._check_order(name)
                elif note.channel in each.channels:
                    each.owed[note.number] = note

    def leaves(self, name: str) -> None:
        self.sessions[name].channels, self.sessions[name].owed = set(), {}

    def number_of(self, delivery: Delivery) -> int:
        """0 for a notification that nobody sent."""
        digits = delivery.payload.rstrip("x")
        found = self.sent.get(int(digits)) if digits.isdecimal() and len(digits) < 9 else None
        intact = found and (found[1].channel, found[1].payload) == delivery
        return int(digits) if intact else 0

    def receives(self, name: str, delivery: Delivery) -> None:
        session, number = self.sessions[name], self.number_of(delivery)
        if not number:
            what = f"{delivery.payload[:12]!r} on {delivery.channel!r}"
            return self.report("OnlyCommitted", name, f"gets {what}, which nobody sent")
        txn, note = self.sent[number]
        gets = f"gets {self.describe(number)}"
        if number in session.received:
            return self.report("NoDuplicate", name, f"{gets} a second time", number)
        session.owed.pop(number, None)
        session.received.append(number)
        if not txn.rank:
            self.report("OnlyCommitted", name, f"{gets}, which has not committed", number)
        elif self.sessions[txn.backend].database != session.database:
            self.report("OnlyCommitted", name, f"{gets} from another database", number)
        elif note.channel not in session.channels:
            self.report("OnlyCommitted", name, f"{gets}, though it does not listen there", number)
        self._check_order(name)

    def fails(self, name: str, error: Error, limited: bool) -> None:
        """`limited` says that the queue is small enough to fill."""
        txn = self._latest
        if error.sqlstate == QUEUE_FULL and limited:
            if txn and txn.backend == name and txn.alone and len(txn.notes) == 1:
                said = "is refused one notification as the queue is full, though all was quiet"
                self.report("QueueRecovers", name, said)
            return
        deleted = "pg_notify/" in error.text and "No such file" in error.text
        self.report("NoTruncatedRead" if deleted else NO_ERROR, name, f"gets {error.text}")
        self.sessions[name].owed = {}

    def missing(self) -> list[tuple[str, Note]]:
        return [(name, note) for name, each in self.sessions.items() for note in each.owed.values()]

    def never_got(self, name: str, note: Note, probed: Sequence[Delivery]) -> None:
        """All is quiet, and `probed` is what one more notification on the channel brought."""
        what = self.describe(note.number)
        if Delivery(note.channel, note.payload) in probed:
            said = f"sleeps on, though it is owed {what}; only a later one brings it"
            self.report("NoStranded", name, said, note.number)
        elif probed:
            self.report("NoLost", name, f"never gets {what}, though a later one comes", note.number)
        else:
            said = f"sleeps on, though it is owed {what}; not even a later one wakes it"
            self.report("NoStranded", name, said, note.number)

    def describe(self, number: int) -> str:
        txn, note = self.sent[number]
        return f"{txn.backend}'s notification {number} on {note.channel!r}"

    def _check_order(self, name: str) -> None:
        received = self.sessions[name].received
        order = [(self.sent[n][0].rank, n) for n in received if self.sent[n][0].rank]
        for earlier, later in pairwise(order):
            if later < earlier:
                said = f"gets {self.describe(later[1])} after {earlier[1]}, against commit order"
                self.report("CommitOrder", name, said, later[1])
