"""A connection of the log as a client: it sends each message when that is due, or once it can."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from sim.engine.kernel import SLEEP, Kernel, Work
from sim.notify.timed.client import Client, ClientGroup, ClientServer
from sim.notify.timed.traffic import events
from sim.notify.unheard.ledger import ON_EXIT
from sim.sql import statement as kinds
from sim.sql.statement import Statement

_BEGIN = Statement(kinds.BEGIN, "BEGIN")
_COMMIT = Statement(kinds.COMMIT, "COMMIT")
_ROLLBACK = Statement(kinds.ROLLBACK, "ROLLBACK")
_QUERY = Statement(kinds.QUERY, "")
_ON_TABLES = Statement(kinds.QUERY, "", opaque=True)


@dataclass(slots=True, eq=False)
class Job:
    """An event that is due."""

    client: ReplayedClient
    due: int
    verb: str
    statements: Sequence[Statement] = ()  # what a commit or a connection brings about
    before: int = 0  # messages
    tables: int = 0  # statements
    #: The channels that it notifies, and those that it starts or stops listening on.
    notifies: Iterable[str] = ()
    changes: Iterable[str] = ()
    error: str | None = None  # with which it failed in the log
    awaited: int = 0  # jobs that must finish first
    waiting: list[Job] = field(default_factory=list)  # for this one


class Dispatcher(Protocol):
    """What hands out the jobs."""

    simulation: ClientServer
    host: Kernel

    def finished(self, job: Job) -> None: ...
    def left(self, client: ReplayedClient) -> None: ...


class ReplayedClient(Client):
    comes_back = False

    def __init__(self, replay: Dispatcher, group: ClientGroup, number: int, database: str) -> None:
        self.replay = replay
        self.agenda: deque[Job] = deque()
        self.connected = True
        self.late = 0  # commits on the agenda
        self.opened = replay.simulation.clock.now
        self.channels: dict[str, None] = {}  # once the agenda is done
        self.unsynced: list[events.Details] = []  # commits that wait for the next
        self.before_the_log: Sequence[Statement] = ()
        name = f"{group.name}[{number}]"
        super().__init__(replay.simulation, group, number, replay.host, name, database)

    def setup(self) -> Iterable[Statement]:
        return self.before_the_log

    def late_runs(self) -> int:
        return self.late

    def give(self, job: Job) -> None:
        self.agenda.append(job)
        self.late += job.verb == events.COMMIT
        self.due = self.agenda[0].due
        self.process.wake()

    def _main(self) -> Work:
        simulation, agenda = self.simulation, self.agenda
        while self.connected:
            for _ in range(len(self.socket)):
                yield from self._read()
            if simulation.stopped and self._in_block():
                yield from self._send(_ROLLBACK)
            elif agenda and not agenda[0].awaited and not simulation.stopped:
                if self.server and self.server.ending:  # the modelled server ended it
                    yield from self._reconnect()
                yield from self._do(agenda[0])
                job = agenda.popleft()
                self.late -= job.verb == events.COMMIT
                self.due = agenda[0].due if agenda else None
                simulation.last_activity = simulation.clock.now
                self.replay.finished(job)
            elif not self.socket:
                yield SLEEP
        self.replay.left(self)
        while True:
            yield SLEEP

    def _in_block(self) -> bool:
        return bool(self.server and self.server.session.in_block)

    def _do(self, job: Job) -> Work:
        simulation, group = self.simulation, self.group
        error = None
        for message in _messages(job, self._in_block()):
            for statement in message[:-1]:
                yield from self._send(statement._replace(pipelined=True))
            error = (yield from self._send(message[-1])) or error
        if error := error or job.error:
            simulation.errors[error] += 1
        if job.verb == events.DISCONNECT:
            self._hang_up()
            self.connected = False
        elif job.verb == events.COMMIT or job.error:
            simulation.loop_runs += 1
            group.counts["failed_transactions" if error else "transactions"] += 1
            if not (error or simulation.stopped):
                group.latency["transaction"].add(simulation.clock.now - job.due)


def _messages(job: Job, in_block: bool) -> Iterator[Sequence[Statement]]:
    """Round trips that cost what the logged ones did, and do the same to the queue."""
    if job.verb == events.DISCONNECT:
        # As Async_UnlistenOnExit does; and before the reply it reads what it was signalled for.
        if job.changes and not in_block:
            yield [ON_EXIT]
        return
    if job.verb == events.FAIL:
        return
    if job.verb == events.BEGIN:
        yield [_BEGIN]
        return
    tables = job.tables
    for _ in range(job.before):
        yield [(_ON_TABLES if tables else _QUERY) if in_block else _BEGIN]
        tables -= in_block and tables > 0
        in_block = True
    last = [*[_ON_TABLES] * tables, *job.statements]
    if job.verb == events.ROLLBACK:
        yield [_BEGIN, *last, _ROLLBACK] if last and not in_block else [*last, _ROLLBACK]
    elif in_block:
        yield [*last, _COMMIT]
    elif len(last) > 1:
        yield [_BEGIN, *last, _COMMIT]
    elif last or job.verb == events.COMMIT:
        yield last or [_QUERY]
