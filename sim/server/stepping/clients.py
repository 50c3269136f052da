"""What the clients of a stepped server have sent and seen, kept as histories for the oracle.

The order of replies does not tell which of two transactions committed first. So each inserts a
row, and it has committed once another session can see that row. No position is read here.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sim.core.trace import Backend, Step
from sim.notify.machine.state import QUEUE_FULL
from sim.server.connection import Error, Heard
from sim.server.history import NEVER, Commit, Delivery, History
from sim.server.oracle import Key, Oracle
from sim.server.properties import NO_ERROR
from sim.server.stepping.sql import Note, Statement


class SteppedViolation(NamedTuple):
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
    move: Step
    notes: list[Note]
    witness: int = 0  # its row
    alone: bool = False  # it began when all was quiet, and nobody has sent a statement since


class Clients:
    def __init__(self, backends: Sequence[Backend]) -> None:
        self.step = 0
        #: By tick, the step of its time.
        self._steps: list[int] = []
        self.sessions = {b["name"]: History(b["name"], 0, b["database"]) for b in backends}
        for each in backends:
            self._listens(each["name"], set(each["channels"]))
        #: By session, the numbers of the notifications that it has received.
        self.received: dict[str, list[int]] = {name: [] for name in self.sessions}
        self.sent: dict[int, tuple[Transaction, Note]] = {}
        #: The first violation of each property that needs no oracle, such as an error.
        self.reported: dict[str, SteppedViolation] = {}
        #: After `conclude`, those and the oracle's, the earliest first.
        self.found: list[SteppedViolation] = []
        self._latest: Transaction | None = None
        self._oracle: Oracle | None = None  # of the moment at which all was quiet

    @property
    def violations(self) -> dict[str, SteppedViolation]:
        """The first of each property."""
        first: dict[str, SteppedViolation] = {}
        for each in self.found:
            first.setdefault(each.property, each)
        return first

    def connect(self, pids: Mapping[str, int]) -> None:
        for name, pid in pids.items():
            self.sessions[name].pid = pid

    def report(self, name: str, backend: str, message: str, number: int = 0) -> None:
        text, received = f"{backend} {message}".strip(), len(self.received.get(backend, ()))
        self.reported.setdefault(
            name, SteppedViolation(name, backend, text, self.step, number, received)
        )

    def sends(self, move: Step, statement: Statement, quiet: bool) -> Transaction:
        if self._latest:
            self._latest.alone = False
        txn = self._latest = Transaction(move["backend"], move, statement.notes, alone=quiet)
        self.sent |= {note.number: (txn, note) for note in (*statement.notes, *statement.undone)}
        return txn

    def committed(self, txn: Transaction) -> None:
        history, tick = self.sessions[txn.backend], self._tick()
        channels = history.channels | set(txn.move.get("listen", ()))
        notify = tuple((note.channel, note.payload) for note in txn.notes)
        history.committed(Commit(tick, tick, notify), channels - set(txn.move.get("unlisten", ())))

    def leaves(self, name: str) -> None:
        self.sessions[name].close(self._tick())

    def number_of(self, key: Key) -> int:
        """0 for a notification that nobody sent."""
        digits = key[2].rstrip("x")
        if not (digits.isdecimal() and len(digits) < 9 and int(digits) in self.sent):
            return 0
        txn, note = self.sent[int(digits)]
        intact = (self.sessions[txn.backend].pid, note.channel, note.payload) == key
        return note.number if intact else 0

    def receives(self, name: str, heard: Heard) -> None:
        self.sessions[name].received.append(Delivery(self._tick(), *heard))
        if number := self.number_of(heard):
            self.received[name].append(number)

    def fails(self, name: str, error: Error, limited: bool) -> None:
        """`limited` says that the queue is small enough to fill."""
        txn = self._latest
        if error.sqlstate == QUEUE_FULL and limited:
            if txn and txn.backend == name and txn.alone and len(txn.notes) == 1:
                said = "is refused one notification as the queue is full, though all was quiet"
                self.report("QueueRecovers", name, said)
            return
        self.report(property_of(error), name, f"gets {error}")
        channels = self.sessions[name].channels  # what it is owed so far would be the same fault
        self.leaves(name)
        self._listens(name, channels)

    def missing(self) -> list[tuple[str, str]]:
        """Now that all is quiet, the sessions that are still owed something, with the channel."""
        self._oracle = Oracle([*self.sessions.values()], describe=self._named)
        return [(history.name, key[1]) for history, key, _ in self._oracle.missing]

    def probed(self, name: str, heard: Sequence[Heard]) -> None:
        """What one more notification on each `missing` channel has brought."""
        self.sessions[name].received += (Delivery(NEVER, *each) for each in heard)

    def conclude(self, *, whole: bool = True) -> None:
        """Call `missing` first, unless the run was cut short."""
        histories = [*self.sessions.values()]
        oracle = (whole and self._oracle) or Oracle(histories, whole=False, describe=self._named)
        found = []
        for name, backend, message, at, key in oracle.violations():
            before = (e for e in self.sessions[backend].received if e.at <= min(at, NEVER - 1))
            received = sum(bool(self.number_of(each[1:])) for each in before)
            step = self.step if at == NEVER else self._steps[at]
            number = self.number_of(key) if key else 0
            found.append(SteppedViolation(name, backend, message, step, number, received))
        self.found = sorted([*found, *self.reported.values()], key=lambda each: each.step)

    def describe(self, number: int) -> str:
        txn, note = self.sent[number]
        return f"{txn.backend}'s notification {number} on {note.channel!r}"

    def _named(self, key: Key) -> str | None:
        return self.describe(number) if (number := self.number_of(key)) else None

    def _listens(self, name: str, channels: set[str]) -> None:
        tick = self._tick()
        self.sessions[name].committed(Commit(tick, tick, ()), channels)

    def _tick(self) -> int:
        self._steps.append(self.step)
        return len(self._steps) - 1


def property_of(error: Error) -> str:
    """Of an error that nobody has provoked."""
    deleted = "pg_notify/" in str(error) and "No such file" in str(error)
    return "NoTruncatedRead" if deleted else NO_ERROR
