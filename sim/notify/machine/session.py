"""A connection's statements as moves of the machine."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from sim.notify.machine.machine import Machine
from sim.notify.machine.state import Backend, Transaction, net_effect
from sim.sql import statement as kinds
from sim.sql.connection import FATAL, TERMINATED, Commit, Connection
from sim.sql.statement import Activity, Statement


class Outcome(NamedTuple):
    error: str | None = None  # SQLSTATE
    usage: float | None = None  # what pg_notification_queue_usage() returned

    @property
    def fatal(self) -> bool:
        """The server closes the connection: call `disconnect`."""
        return self.error in FATAL


_FINE = Outcome()
_NO_STATEMENT = Statement(kinds.QUERY, "")
_ON_CHANNELS = frozenset((kinds.LISTEN, kinds.UNLISTEN, kinds.UNLISTEN_ALL, kinds.DISCARD_ALL))


class Session:
    """Turns statements into the machine's client moves.

    Call `admit` if time passes, then `execute`. Run the backend's steps until its pc is IDLE,
    then call `finish`.
    """

    def __init__(
        self,
        machine: Machine,
        backend: Backend,
        *,
        synchronous_commit: bool = True,
        defaults: Mapping[str, Any] | None = None,
    ) -> None:
        self.machine = machine
        self.backend = backend
        if not synchronous_commit:
            defaults = {**(defaults or {}), "synchronous_commit": "off"}
        self.connection = Connection(defaults, backend.number, listened=self._listened)
        #: The last statement commits a transaction.
        self.committing = False
        #: That transaction wrote data, and its commit waits for the WAL flush.
        self.flush = False
        #: It waits for a synchronous standby too, if there is one.
        self.replicates = False
        #: Hears of each statement that names a channel or drops them all, before it runs.
        self.on_statement: Callable[[Statement], None] | None = None
        self._statement = _NO_STATEMENT
        self._earlier: list[str] = []  # the texts before it in its message
        self._txn: Transaction | None = None
        self._waiting = False  # for the tail to advance
        self._outcome = _FINE

    @property
    def in_block(self) -> bool:
        return self.connection.in_block

    @property
    def failed(self) -> bool:
        return self.connection.failed

    @property
    def has_timeouts(self) -> bool:
        return self.connection.settings.timed

    def deadline(self, now: int) -> tuple[int, str] | None:
        """When and with which SQLSTATE the server ends the session, if it is idle from now on."""
        return self.connection.deadline(now)

    def start(self) -> None:
        """Open the next statement's transaction early, for a driver that lets time pass in it."""
        if not self.backend.in_transaction:
            self.machine.begin(self.backend)

    def admit(self, statement: Statement, now: int, *, start: bool = True) -> Statement:
        """The statement as it will run: with its effects, and cut short by any timeout."""
        if start and not self.backend.in_transaction:
            self.machine.begin(self.backend)
        statement = self.connection.admit(statement, now)
        if statement.terminates:
            own = (self.connection.activity or [self._activity(statement)])[-1]
            if statement.terminates([own], own)[0]:
                return statement._replace(error=TERMINATED)
        return statement

    def victims(self, statement: Statement, sessions: Iterable[Session]) -> list[Session]:
        """The other sessions that an admitted statement ends."""
        assert statement.terminates
        others = [each for each in sessions if each is not self]
        if not self.connection.activity:
            self.connection.activity = [*(s._activity() for s in others), self._activity(statement)]
        *rows, own = self.connection.activity
        if statement.error == TERMINATED:  # it gets no further than its own row
            rows = [each for each in rows if each.pid < own.pid]
        pids, self.connection.raises = statement.terminates(rows, own)
        return [each for each in others if each.backend.number in pids]

    def execute(self, statement: Statement) -> None:
        self.committing = self.flush = self.replicates = False
        self._outcome = _FINE
        if self._statement.more:
            self._earlier.append(self._statement.text)
        elif self._earlier:
            self._earlier.clear()
        self._statement = statement
        if statement.usage and not (self.connection.failed or self.connection.skipping):
            self.start()
            self.machine.queue_usage(self.backend)
            self._waiting = True
        else:
            self._run(statement)

    def finish(self) -> Outcome | None:
        """The outcome, or None if the statement has begun more steps: run them and ask again."""
        if self._waiting:
            self._waiting = False
            self._outcome = Outcome(usage=self.machine.usage())
            self._run(self._statement)
            if self._txn is not None:
                return None
        if self._txn is not None:
            error, self._txn = self._txn.error, None
            if error:
                self._outcome = Outcome(error, self._outcome.usage)
                self.connection.refuse_commit(self._statement)
        # Within a message the backend does not look at the queue, even between transactions.
        if self.connection.in_block or self._statement.more:
            self.start()
        return self._outcome

    def rollback(self) -> None:
        """End the open transaction, if any, dropping both lists."""
        self.connection.rollback()
        if self.backend.in_transaction:
            self.machine.end(self.backend)

    def disconnect(self) -> None:
        self.connection.rollback()
        self.machine.disconnect(self.backend)

    def _listened(self) -> Iterable[str]:
        audience, own = self.machine.monitor.audience, self.backend.database
        return (channel for (database, channel), who in audience.items() if who and database == own)

    def _activity(self, running: Statement | None = None) -> Activity:
        state = "idle in transaction" if self.in_block else "idle"
        state += " (aborted)" * self.failed
        if running or (self.backend.in_transaction and not self.in_block):
            state = "active"
        query = running.text if running else ";".join([*self._earlier, self._statement.text])
        name = str(self.connection.settings.now["application_name"])
        return Activity(self.backend.number, self.backend.database, name, state, query)

    def _run(self, statement: Statement) -> None:
        named = statement.notify or statement.actions or statement.kind in _ON_CHANNELS
        if named and self.on_statement:
            self.on_statement(statement)
        error, commit = self.connection.execute(statement)
        if error:
            self._outcome = Outcome(error)
        elif commit:
            self.committing, self.flush, self.replicates = True, commit.flush, commit.replicates
            self._txn = self._transaction(commit)
        if self._txn is not None:
            self.machine.pre_commit(self.backend, self._txn)
        elif self.backend.in_transaction and not (self.connection.in_block or statement.more):
            self.machine.end(self.backend)

    def _transaction(self, commit: Commit) -> Transaction | None:
        actions = commit.actions
        # Async_Unlisten returns early only in a session that cannot possibly be listening. Any
        # other UNLISTEN that changes nothing still runs AtCommit_Notify, which may move the tail.
        while actions and actions[0][0] != kinds.LISTEN and not self.backend.ever_registered:
            actions = actions[1:]
        if not actions:
            return Transaction(commit.notify) if commit.notify else None
        listen, unlisten = net_effect(actions, self.backend.channels)
        ordered = (listen and unlisten) or (kinds.UNLISTEN_ALL, "") in actions
        return Transaction(commit.notify, listen, unlisten, actions if ordered else ())
