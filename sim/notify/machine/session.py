"""What a backend keeps between statements: the transaction block and async.c's two lists."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from sim.notify.machine.state import Backend, Transaction
from sim.sql import statement as kinds
from sim.sql.statement import Notification, Statement

if TYPE_CHECKING:
    from sim.notify.machine.machine import Machine

NOT_IN_BLOCK = "25P01"
IN_FAILED_BLOCK = "25P02"
NOT_INSIDE_BLOCK = "25001"
READ_ONLY = "25006"
NO_SUCH_SAVEPOINT = "3B001"
_LEAVE_FAILURE = (kinds.COMMIT, kinds.ROLLBACK, kinds.ROLLBACK_TO, kinds.SYNTAX_ERROR)


class Outcome(NamedTuple):
    error: str | None = None  # SQLSTATE
    usage: float | None = None  # what pg_notification_queue_usage() returned


class _Modes(NamedTuple):
    """What a rollback puts back."""

    synchronous: bool
    synchronous_later: bool  # once the transaction has committed; SET LOCAL leaves it
    read_only: bool = False


class _Savepoint(NamedTuple):
    name: str
    notifies: int
    actions: int
    modes: _Modes


_FINE = Outcome()


class Session:
    """Turns statements into the machine's client moves.

    Call `execute`, run the backend's steps until its pc is IDLE, then call `finish`.
    """

    def __init__(
        self, machine: Machine, backend: Backend, *, synchronous_commit: bool = True
    ) -> None:
        self.machine = machine
        self.backend = backend
        self.in_block = False
        self.failed = False
        #: The last statement commits a transaction.
        self.committing = False
        #: That transaction wrote data, and its commit waits for the WAL flush.
        self.flush = False
        self._default = synchronous_commit
        self._modes = self._modes_before = _Modes(synchronous_commit, synchronous_commit)
        self._notifies: dict[Notification, None] = {}  # pendingNotifies
        self._actions: list[tuple[str, str]] = []  # pendingActions
        self._savepoints: list[_Savepoint] = []
        self._wrote = False
        self._txn: Transaction | None = None
        self._chain: bool | None = None  # READ ONLY of the transaction to chain, if any
        self._waiting: Statement | None = None  # for the tail to advance
        self._outcome = _FINE

    def start(self) -> None:
        """Open the next statement's transaction early, for a driver that lets time pass in it."""
        if not self.backend.in_transaction:
            self.machine.begin(self.backend)

    def execute(self, statement: Statement) -> None:
        self.committing = self.flush = False
        self._outcome = _FINE
        if self.failed and statement.kind not in _LEAVE_FAILURE:
            self._fail(IN_FAILED_BLOCK)
        elif statement.usage:
            self.start()
            self.machine.queue_usage(self.backend)
            self._waiting = statement
        else:
            self._run(statement)

    def finish(self) -> Outcome | None:
        """The outcome, or None if the statement has begun more steps: run them and ask again."""
        if self._waiting is not None:
            statement, self._waiting = self._waiting, None
            self._outcome = Outcome(usage=self.machine.usage())
            self._run(statement)
            if self._txn is not None:
                return None
        if self._txn is not None:
            error, self._txn = self._txn.error, None
            if error:
                self._outcome = Outcome(error, self._outcome.usage)
                self._chain = None
        if self._chain is not None:
            self._begin(self._chain)
            self._chain = None
        return self._outcome

    def rollback(self) -> None:
        """End the open transaction, if any, dropping both lists."""
        self._modes = self._modes_before
        self._clear()
        if self.backend.in_transaction:
            self.machine.end(self.backend)

    def disconnect(self) -> None:
        self._clear()
        self.machine.disconnect(self.backend)

    def _run(self, statement: Statement) -> None:
        error = statement.error or self._apply(statement)
        if error:
            self._fail(error)
        elif not self.in_block and statement.kind not in (kinds.COMMIT, kinds.ROLLBACK):
            self._commit()

    def _apply(self, statement: Statement) -> str | None:
        kind = statement.kind
        if kind == kinds.QUERY:
            if statement.writes:
                if self._modes.read_only:
                    return READ_ONLY
                self._wrote = True
            for each in statement.notify:
                self._notifies[each] = None
        elif kind == kinds.LISTEN:
            self._actions.append((kind, statement.name))
        elif kind in (kinds.UNLISTEN, kinds.UNLISTEN_ALL):
            self._unlisten(kind, statement.name)
        elif kind == kinds.BEGIN:
            self._begin(statement.read_only)
        elif kind in (kinds.COMMIT, kinds.ROLLBACK):
            return self._end(statement)
        elif kind == kinds.SET:
            self._set(statement)
        elif kind == kinds.DISCARD_ALL:
            if self.in_block:
                return NOT_INSIDE_BLOCK
            self._modes = _Modes(self._default, self._default)
            self._unlisten(kinds.UNLISTEN_ALL, "")
        else:
            return self._savepoint(kind, statement.name)
        return None

    def _unlisten(self, kind: str, channel: str) -> None:
        # Async_Unlisten returns early only in a session that cannot possibly be listening.
        if self._actions or self.backend.ever_registered:
            self._actions.append((kind, channel))

    def _begin(self, read_only: bool | None) -> None:
        self.start()
        self.in_block = True
        if read_only is not None:
            self._modes = self._modes._replace(read_only=read_only)

    def _end(self, statement: Statement) -> str | None:
        if statement.chain:
            if not self.in_block:
                return NOT_IN_BLOCK
            self._chain = self._modes.read_only
        if statement.kind == kinds.COMMIT and not self.failed:
            self._commit()
        else:
            self.rollback()
        return None

    def _set(self, statement: Statement) -> None:
        if statement.read_only is not None:
            self._modes = self._modes._replace(read_only=statement.read_only)
        elif statement.name == "synchronous_commit":
            value = self._default if statement.value is None else statement.value
            later = self._modes.synchronous_later if statement.local else value
            self._modes = self._modes._replace(synchronous=value, synchronous_later=later)

    def _savepoint(self, kind: str, name: str) -> str | None:
        if not self.in_block:
            return NOT_IN_BLOCK
        points = self._savepoints
        if kind == kinds.SAVEPOINT:
            points.append(_Savepoint(name, len(self._notifies), len(self._actions), self._modes))
            return None
        index = next((i for i in reversed(range(len(points))) if points[i].name == name), None)
        if index is None:
            return NO_SUCH_SAVEPOINT
        point = points[index]
        if kind == kinds.RELEASE:
            self._modes = self._modes._replace(read_only=point.modes.read_only)
            del points[index:]
            return None
        # The first of equal notifications is the one kept, so cutting one list at the
        # savepoint's mark gives what async.c gets from a list per subtransaction.
        while len(self._notifies) > point.notifies:
            self._notifies.popitem()
        del self._actions[point.actions :]
        del points[index + 1 :]
        self._modes = point.modes
        self.failed = False
        return None

    def _fail(self, sqlstate: str) -> None:
        self._outcome = Outcome(sqlstate)
        if self.in_block:
            self.failed = True
        else:
            self.rollback()

    def _commit(self) -> None:
        modes = self._modes
        self.committing = True
        self.flush = self._wrote and modes.synchronous
        if modes is not self._modes_before:
            later = modes.synchronous_later
            self._modes = self._modes_before = _Modes(later, later)
        # An UNLISTEN that changes nothing still runs AtCommit_Notify, which may advance the tail.
        if self._actions:
            self._txn = Transaction(tuple(self._notifies), *self._channels())
        elif self._notifies:
            self._txn = Transaction(tuple(self._notifies))
        self._clear()
        if self._txn is not None:
            self.machine.pre_commit(self.backend, self._txn)
        elif self.backend.in_transaction:
            self.machine.end(self.backend)

    def _channels(self) -> tuple[set[str], set[str]]:
        listen: set[str] = set()
        unlisten: set[str] = set()
        for kind, channel in self._actions:
            if kind == kinds.LISTEN:
                listen.add(channel)
                unlisten.discard(channel)
            elif kind == kinds.UNLISTEN:
                unlisten.add(channel)
            else:
                unlisten |= listen | self.backend.channels
        return listen, unlisten

    def _clear(self) -> None:
        self.in_block = self.failed = self._wrote = False
        self._notifies.clear()
        self._actions.clear()
        self._savepoints.clear()
