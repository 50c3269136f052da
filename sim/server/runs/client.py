"""One client of a workload on a real server, behaving as sim.notify.timed.client does in the model.

Its life is a generator that yields when it has to wait: REPLY, or the time to go on at.
"""

from __future__ import annotations

import selectors
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Executor
from heapq import heappush
from itertools import repeat
from time import monotonic_ns
from typing import TYPE_CHECKING, Any

from sim.engine.clock import stream
from sim.notify.timed.arrivals import Arrivals
from sim.notify.timed.batches import Withheld, distinct, statement_for
from sim.server.history import NEVER
from sim.server.runs.connection import ROLLBACK, ScenarioConnection
from sim.server.runs.sessions import Sessions
from sim.sql import Disconnect, Sleep, Statement

if TYPE_CHECKING:
    import psycopg

    from sim.notify.timed.schema import Group
    from sim.scenario import Scenario
    from sim.sql import Program
    from sim.sql.statement import Notification

REPLY = -1
_LOGIN_POLL = 500_000


def _messages(statements: Iterable[Statement]) -> Iterator[list[Statement]]:
    message = []
    for each in statements:
        message.append(each)
        if not each.more:
            yield message
            message = []


class LoopState:
    """What the clients of one workload share: the clock, the alarms and the sockets."""

    def __init__(
        self,
        scenario: Scenario,
        sessions: Sessions,
        selector: selectors.DefaultSelector,
        logins: Executor,
    ) -> None:
        """In the threads of `logins`, clients reconnect without waiting for each other."""
        self.logins = logins
        self.scenario = scenario
        self.sessions = sessions
        workload = scenario.workload
        self.arrivals = {
            name: Arrivals(workload, name, scenario.seed) for name in workload.sessions
        }
        self.batchers: dict[str, BatcherClient] = {}  # by database
        #: In a program, or with one of their own still to run.
        self.busy: set[WorkloadClient] = set()
        self.sqlstates: Counter[str] = Counter()
        self.began = self.last_activity = self.loops_left = 0
        self.stopped = False
        self.loops_end: int | None = None
        self._selector = selector
        self._timers: list[tuple[int, int, WorkloadClient]] = []

    def connect(
        self, client: WorkloadClient, login: psycopg.Connection[Any] | None
    ) -> ScenarioConnection:
        connection = self.sessions.connect(client.name, client.database, client.pooler, login)
        self._selector.register(connection.socket, selectors.EVENT_READ, client)
        client.muted = False
        return connection

    def disconnect(self, client: WorkloadClient) -> None:
        assert client.connection
        self._mute(client)
        self.sessions.disconnect(client.connection, wait=False)

    def mute_if_ended(self, client: WorkloadClient) -> None:
        """libpq has closed the socket of a session that the server ended; its number is free."""
        if client.connection and client.connection.ended:
            self._mute(client)

    def rouse(self, client: WorkloadClient, at: int) -> None:
        self.busy.add(client)
        self._set_alarm(client, at)

    def loop_ended(self) -> None:
        self.loops_left -= 1
        if not self.loops_left:
            self.loops_end = None if self.stopped else monotonic_ns()

    def _set_alarm(self, client: WorkloadClient, at: int) -> None:
        if at not in (NEVER, client.alarm):
            client.alarm = at
            heappush(self._timers, (at, id(client), client))

    def _mute(self, client: WorkloadClient) -> None:
        if client.connection and not client.muted:
            self._selector.unregister(client.connection.socket)
            client.muted = True


class WorkloadClient:
    def __init__(self, state: LoopState, group: str, keys: Group, number: int) -> None:
        self.state = state
        self.group = group
        self.keys = keys
        self.number = number
        self.name = keys.client_name(group, number)
        self.database = state.scenario.database(group)
        self.withheld = Withheld() if state.scenario.workload.batcher else None
        self.pooler = state.sessions.poolers.get(group)
        self.setup_due = False  # its pool had no backend for it before the clock started
        self.told = False  # of the end of its session, by a statement that failed
        self.seed = state.scenario.seed
        self.variables = keys.variables_of(number, self.seed)
        self.rng = stream(self.seed, self.name, "sql")  # so it draws what the model's client does

        self.connection: ScenarioConnection | None = None
        self.connections: list[ScenarioConnection] = []  # all that it has had
        self.life = self._live()
        self.until = 0  # what `life` last yielded
        self.idle = False  # between programs, where a delivery may end the wait
        self.muted = False  # its socket is out of the selector
        self.alarm = 0  # the last timer set for it
        self.taken = 0  # of the connection's deliveries; `read_time` makes it lag
        self.reading_until = 0
        self.heard = 0  # notifications not yet answered by a run of on_notify
        self.runs_left = 0
        if keys.loop:
            self.runs_left = NEVER if keys.transactions is None else keys.transactions
        self.counts: Counter[str] = Counter()

    def set_up(self) -> None:
        """Connect and run `setup`, before the clock starts."""
        connection, setup = self._connect(), self.keys.setup
        if setup and self.pooler and self.pooler.is_full():
            self.setup_due = True
            return
        rng = stream(self.seed, self.name, "setup")
        items = setup.run(self.variables, rng) if setup else ()
        for message in _messages(item for item in items if isinstance(item, Statement)):
            connection.execute(*message)
            if connection.error:
                text = message[min(len(connection.values), len(message) - 1)].text
                cause = f"`setup` fails with SQLSTATE {connection.error} in: {text[:60]}"
                raise self.state.scenario.error(cause, "sessions", self.group, "setup")

    def stalled_until(self, now: int) -> int:
        """The end of the stall that it is in, or some time in the past."""
        stall = self.keys.stall
        if not stall or (since := now - self.state.began - stall.at) < 0:
            return 0
        if not stall.length:
            return NEVER
        return now - (since % stall.every if stall.every else since) + stall.length

    def _live(self) -> Iterator[int]:
        keys, state = self.keys, self.state
        every = keys.reconnect.every
        leaves = state.began + every * (self.number + 1) // keys.count if every else NEVER
        begins = state.began + keys.begin_at
        start = keys.start
        arrivals = (
            state.arrivals[self.group].of(self.number) if keys.rate else repeat(keys.begin_at)
        )
        due = state.began + next(arrivals) if self.runs_left else NEVER
        if self.setup_due and keys.setup and not state.stopped:
            yield from self._run(keys.setup)
        while not state.stopped:
            now = monotonic_ns()
            if now >= leaves or (self.connection and self.connection.ended):
                yield from self._reconnect()
                leaves = monotonic_ns() + every if every else NEVER
            busy = False
            if start and now >= begins:
                yield from self._run(start)
                start, busy = None, True
            if keys.on_notify and self.heard >= keys.on_notify_every:
                self.heard -= keys.on_notify_every
                yield from self._run(keys.on_notify)
                self.counts["handler_runs"] += 1
                busy = True
            if keys.loop and now >= due and not state.stopped:
                fine = yield from self._run(keys.loop)
                self.counts["transactions" if fine else "failed_transactions"] += 1
                self.runs_left -= 1
                if not self.runs_left:
                    state.loop_ended()
                due = state.began + next(arrivals) if self.runs_left else NEVER
                busy = True
            if not (busy or (self.connection and self.connection.ended)):
                own = begins if start else due
                if own == NEVER:
                    state.busy.discard(self)
                self.idle = True
                yield min(own, leaves)
                self.idle = False
                state.busy.add(self)

    def _connect(self, login: psycopg.Connection[Any] | None = None) -> ScenarioConnection:
        self.connection = self.state.connect(self, login)
        self.connections.append(self.connection)
        self.taken, self.told = 0, False
        return self.connection

    def _reconnect(self) -> Iterator[int]:
        if self.connection and self.connection.ended and not self.told:
            self.state.sqlstates[self.connection.ended] += 1
        self.state.disconnect(self)
        self.connection = None
        yield monotonic_ns() + self.keys.reconnect.gap
        attempt = self.state.logins.submit(self.state.sessions.log_in, self.database, self.pooler)
        while not attempt.done():
            yield monotonic_ns() + _LOGIN_POLL
        self._connect(attempt.result())
        self.counts["reconnects"] += 1
        if self.keys.setup:
            yield from self._run(self.keys.setup)

    def _run(self, program: Program) -> Generator[int, None, bool]:
        """One run of a program. As in pgbench, an error ends it and its transaction."""
        waited = False
        batch: list[Statement] = []
        for item in program.run(self.variables, self.rng):
            waited = True
            if isinstance(item, Statement):
                batch.append(item)
                if item.pipelined:
                    continue
            if batch and not (yield from self._send(batch)):
                return False
            batch = []
            if isinstance(item, Sleep):
                yield monotonic_ns() + item.ns
            elif isinstance(item, Disconnect):
                yield from self._reconnect()
        if not waited:
            yield monotonic_ns()  # or a loop of \set alone would keep the others from their turn
        return not batch or (yield from self._send(batch))

    def _send(self, batch: list[Statement]) -> Generator[int, None, bool]:
        connection = self.connection
        assert connection
        if self.withheld is None:
            error = yield from self._request(batch)
        else:
            error = None
            for message in _messages(batch):
                error = (yield from self._withhold(connection.bind(message))) or error
        if not error:
            return True
        self.state.sqlstates[error] += 1
        self.told = error == connection.ended
        if connection.history.in_transaction:
            yield from self._request([ROLLBACK])
        return False

    def _request(self, statements: list[Statement]) -> Generator[int, None, str | None]:
        assert self.connection
        self.connection.send(statements)
        self.counts["requests"] += 1
        if self.connection.under_way:
            yield REPLY
        self.state.mute_if_ended(self)
        return self.connection.error

    def _withhold(self, message: list[Statement]) -> Generator[int, None, str | None]:
        """Send stand-ins that do all but notify, and hand the batcher what they commit."""
        connection = self.connection
        assert connection and self.withheld
        silent = [s._replace(notify=(), foreign=True) if s.notify else s for s in message]
        error = yield from self._request(silent)
        for index, statement in enumerate(message):
            failed = bool(error) and index >= len(connection.values)
            still_open = statement.more or connection.history.in_transaction
            if committed := self.withheld.record(statement, failed, still_open):
                self.state.batchers[self.database].take(committed)
        return error


class BatcherClient(WorkloadClient):
    """The session that the `batcher` switch adds to a database."""

    def __init__(
        self, state: LoopState, group: str, keys: Group, number: int, database: str
    ) -> None:
        super().__init__(state, group, keys, number)
        self.database = database
        self.withheld = None
        self.idle = True
        self.waiting: list[Notification] = []

    def take(self, committed: list[Notification]) -> None:
        self.waiting += committed
        if self.idle:
            self.idle, self.until = False, 0
            self.state.rouse(self, monotonic_ns())

    def _live(self) -> Iterator[int]:
        state, keys = self.state, self.state.scenario.workload.batcher
        while True:
            if not self.waiting:
                state.busy.discard(self)
                self.idle = True
                yield NEVER
                continue
            now = monotonic_ns()
            yield now + (state.began - now) % keys.every
            if self.connection and self.connection.ended:
                yield from self._reconnect()
            batch, self.waiting = self.waiting, []
            fine = yield from self._send([statement_for(distinct(batch, keys.fold))])
            self.counts["batches" if fine else "failed_transactions"] += 1
