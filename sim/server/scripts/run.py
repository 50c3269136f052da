"""One script on a fresh server, judged after every statement. It ends at its first violation."""

from __future__ import annotations

import signal
import time
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count
from typing import Literal, NamedTuple

from sim.base.errors import NoVerdict
from sim.core.trace import Sign
from sim.notify import faults
from sim.notify.machine.state import QUEUE_FULL
from sim.server import backends
from sim.server.connection import PATIENCE, Broken, Connection, Error, Heard
from sim.server.history import Delivery, History
from sim.server.oracle import Oracle, Violation
from sim.server.properties import AS_DOCUMENTED, NO_CRASH, NO_HANG
from sim.server.scripts.script import CHANNELS, FREEZE, PREPARE, QUIT, Line, Script, statement_of
from sim.server.stepping.clients import property_of
from sim.server.stepping.run import GRACE
from sim.server.stepping.schedule import PAGE, REAL
from sim.server.stepping.sql import identifier
from sim.server.template import Copy
from sim.sql import statement as kinds
from sim.sql.statement import Statement

#: The errors of these are the transaction manager's business, unless they are internal ones.
_STEERING = (
    kinds.SAVEPOINT, kinds.RELEASE, kinds.ROLLBACK_TO, kinds.PREPARE_TRANSACTION, kinds.DISCARD_ALL,
)  # fmt: skip
_LOOK = 0.1  # seconds between two looks at a backend that has not answered
_DATABASES = {"db1": "postgres", "db2": "db2"}


class Note(NamedTuple):
    sender: str
    channel: str
    payload: str

    @property
    def in_psql(self) -> str:
        """As the reproducer's `heard` prints it."""
        payload = self.payload.encode()
        ends = payload if len(payload) <= 16 else payload[:6] + b"..." + payload[-6:]
        return f"{self.sender} {self.channel} {ends.decode(errors='replace')} {len(payload)}"


@dataclass
class PlayedLine:
    """What one line has done."""

    line: Line
    error: Error | None = None
    value: str = ""
    committed: list[Note] = field(default_factory=list)
    heard: dict[str, list[Note]] = field(default_factory=dict)  # by session


class ScriptViolation(NamedTuple):
    property: str
    message: str
    sign: Sign
    fault: str | None = None


@dataclass
class PlayedScript:
    script: Script
    rows: list[PlayedLine] = field(default_factory=list)
    finding: ScriptViolation | None = None
    #: With its session, each notification that a sound server may or may not deliver.
    optional: set[tuple[str, Note]] = field(default_factory=set)

    def heard_by(self, session: str) -> list[Note]:
        return [note for row in self.rows for note in row.heard.get(session, ())]

    def count_of(self, session: str, note: Note) -> Sign:
        times = [each.in_psql for each in self.heard_by(session)].count(note.in_psql)
        return Sign(victim=session, kind="heard", text=note.in_psql, count=times)

    def sign(self, kind: Literal["errors", "value", "crash", "hang"], session: str = "") -> Sign:
        """Of the last line."""
        victim = session or self.rows[-1].line.session
        errors = sum(bool(row.error) for row in self.rows if row.line.session == victim)
        return Sign(victim=victim, kind=kind, text=self.rows[-1].value, count=errors)


class _ScriptConnection(Connection):
    def __init__(self, cluster: Copy, name: str, database: str) -> None:
        super().__init__(cluster.connect(_DATABASES[database]), name)
        self.history = History(name, self.pid, database)
        self.heard: list[Heard] = []

    @property
    def ended(self) -> object:
        return self.lost

    def listen(self) -> int:
        heard = [] if self.lost else self.receive()
        self.heard += heard
        return len(heard)

    def ping(self) -> None:
        self.heard += self.complete("")

    def execute(self, sql: str) -> None:
        """A hang shows in seconds, though a busy machine may take much longer to answer."""
        self.request(sql)
        began, still, before = backends.cpu_times(self.pid)[0], 0.0, None
        deadline = time.monotonic() + PATIENCE
        while self.busy:
            if self.wait(_LOOK):
                self.listen()
                continue
            now, used = backends.look(self.pid), (backends.cpu_times(self.pid)[0] - began) / 1e9
            still, before = still + _LOOK if now and now.asleep and now == before else 0, now
            if max(still, used) > backends.SPINNING or time.monotonic() > deadline:
                raise Broken(NO_HANG, f"{self.name} gets no answer")


class Runner:
    def __init__(self, cluster: Copy) -> None:
        self.cluster = cluster
        #: Whether a listener has ever woken by itself. None until we have waited for one to.
        self.has_timers: bool | None = None
        self._prepared = False

    def play(self, script: Script) -> PlayedScript:
        cluster = self.cluster
        if not self._prepared:
            cluster.start()
            cluster.prepare(_DATABASES.values())
            Connection(cluster.connect(superuser=True), "setup").query(
                "ALTER DATABASE template0 ALLOW_CONNECTIONS true"
            )
            self._prepared = True
        settings = {
            "max_connections": script.max_connections, "superuser_reserved_connections": 0,
            "max_prepared_transactions": 1, "trace_notify": "on",
        }  # fmt: skip
        cluster.start(settings | script.queue_settings)
        run = _Run(self, script)
        run.play()
        if run.broken:
            cluster.stop(signal.SIGQUIT)
        cluster.stop()
        return run.played


class _Run:
    def __init__(self, runner: Runner, script: Script) -> None:
        self.runner, self.cluster, self.script = runner, runner.cluster, script
        self.played = PlayedScript(script)
        self.broken = False
        self._ticks = count(1)
        self._connected: dict[str, _ScriptConnection] = {}
        self._histories: list[History] = []
        self._pending: dict[str, list[int]] = defaultdict(list)  # sizes sent in the open block
        #: At most so many bytes have been written: in all, and since no transaction was open.
        self._written = self._held = 0
        self._has_filled = False

    def play(self) -> None:
        played = self.played
        for line in self.script.lines:
            played.rows.append(row := PlayedLine(line))
            try:
                played.finding = self._take(row)
            except (Broken, NoVerdict) as error:
                played.finding = self._breakdown(error)
            if played.finding:
                return

    def _take(self, row: PlayedLine) -> ScriptViolation | None:
        name, sql = row.line
        waiting = [each for each in self._connected.values() if each.history.in_transaction]
        if sql in (QUIT, FREEZE):
            self._leave(name) if sql == QUIT else self._freeze()
            return self._settle(row) or self._audit(row)
        session, statement = self._connected.get(name) or self._connect(name), statement_of(sql)
        history, doomed = session.history, session.history.failed
        commits, others = (
            len(history.commits),
            [s for s in self._connected.values() if s != session],
        )
        # A notifier advances the tail after it has signalled. Who is quicker must not matter.
        with backends.held(others if self.script.max_pages != REAL.max_pages else ()):
            session.execute(sql)
        row.value = (session.value or b"").decode(errors="replace")
        if session.errors and session.errors[0].severity == "ERROR":
            row.error = session.errors.pop(0)
        elif sql == PREPARE and not (doomed or session.lost) and history.in_transaction:
            session.execute("ROLLBACK PREPARED 'p'")
        tick = next(self._ticks)  # nothing else happens meanwhile, so it stands for the commit
        history.record(statement, tick, tick, row.error.sqlstate if row.error else None)
        row.committed = [Note(name, *n) for each in history.commits[commits:] for n in each.notify]
        self.played.optional |= {
            (each.name, note)
            for note in row.committed
            for each in others
            if each.history.channels
            and (each in waiting or note.channel not in each.history.channels)
        }
        if found := self._settle(row) or self._judge(row, statement, doomed, bool(waiting)):
            return found
        for each in waiting:
            if each.history.in_transaction and not statement.chain and each.name in row.heard:
                said = f"{each.name} gets a notification inside its transaction"
                return ScriptViolation(
                    AS_DOCUMENTED, said, self.played.count_of(each.name, row.heard[each.name][0])
                )
        return self._audit(row) if row.heard or not history.in_transaction else None

    def _connect(self, name: str) -> _ScriptConnection:
        session = self._connected[name] = _ScriptConnection(
            self.cluster, name, self.script.database(name)
        )
        self._histories.append(session.history)
        return session

    def _leave(self, name: str) -> None:
        if session := self._connected.pop(name, None):
            session.history.close(next(self._ticks))
            self._pending.pop(name, None)
            self._disconnect(session)

    def _disconnect(self, connection: Connection) -> None:
        self.cluster.disconnect(connection.connection)
        backends.wait_for_exit(connection.pid, 2 * backends.SPINNING)
        if self.cluster.crash():
            raise Broken(NO_CRASH, f"{connection.name} leaves, and the server crashes")

    def _freeze(self) -> None:
        for database in self.cluster.databases:
            admin = Connection(self.cluster.administer(database), "a superuser")
            admin.query(FREEZE)
            self._disconnect(admin)

    def _settle(self, row: PlayedLine) -> ScriptViolation | None:
        sessions = [*self._connected.values()]
        backends.settle(sessions)
        names = {each.pid: each.name for each in self._histories}
        for each in sessions:
            for heard in each.heard:
                each.history.received.append(Delivery(next(self._ticks), *heard))
                note = Note(names.get(heard.pid, "?"), heard.channel, heard.payload)
                row.heard.setdefault(each.name, []).append(note)
            each.heard = []
        for each in (each for each in sessions if each.errors or each.lost):
            if not each.errors or each.errors[0].severity == "PANIC" or self.cluster.crash():
                raise Broken(NO_CRASH, f"{each.name} loses its connection, as the server crashes")
            said = f"{each.name} gets {each.errors[0]}"
            return ScriptViolation(
                property_of(each.errors[0]), said, self.played.sign("crash", each.name)
            )
        return None

    def _judge(
        self, row: PlayedLine, statement: Statement, doomed: bool, busy: bool
    ) -> ScriptViolation | None:
        """The statement's own reply. `busy` says that some transaction was open before it."""
        name, sql = row.line
        history, error, sign = self._connected[name].history, row.error, self.played.sign
        self._pending[name] += (each.size for each in statement.notify)
        sizes = [] if history.in_transaction else self._pending.pop(name)
        room = sum(PAGE if size > PAGE // 2 else 2 * size for size in sizes)
        self._written, self._held = self._written + room, self._held * busy + room
        self._has_filled |= self._held >= (self.script.max_pages - 16) * PAGE
        if error and error.sqlstate == QUEUE_FULL:
            return self._refusal(name, alone=len(sizes) == 1 and not busy)
        excused = doomed or statement.kind in _STEERING
        if error and error.sqlstate != statement.error:
            if not excused or error.sqlstate.startswith("XX"):
                return ScriptViolation(property_of(error), f"{name} gets {error}", sign("errors"))
        elif statement.error and not error:
            said = f"{name}'s statement succeeds, where the manual has it refused"
            return ScriptViolation(AS_DOCUMENTED, said, sign("errors"))
        listed = "{" + ",".join(sorted(history.channels, key=str.encode)) + "}"
        if sql == CHANNELS and not error and row.value != listed:
            said = f"pg_listening_channels() gives {row.value[:80]}, and {name} is on {listed[:80]}"
            return ScriptViolation(AS_DOCUMENTED, said, sign("value"))
        return self._usage(row, busy) if statement.usage and not error else None

    def _refusal(self, name: str, *, alone: bool) -> ScriptViolation | None:
        sign = self.played.sign("errors")
        if self._written < (self.script.max_pages - 1) * PAGE:
            return ScriptViolation(
                AS_DOCUMENTED, f"{name} is refused, though the queue has room", sign
            )
        if "NOTIFY queue is" not in self.cluster.log():
            return ScriptViolation(AS_DOCUMENTED, "The queue has filled without a warning", sign)
        if not alone:
            return None
        said = f"{name} is refused one notification as the queue is full, though all was quiet"
        return ScriptViolation(
            "QueueRecovers", said, sign, faults.FULL_QUEUE if self._has_filled else None
        )

    def _usage(self, row: PlayedLine, busy: bool) -> ScriptViolation | None:
        if not 0 <= float(row.value) <= 1:
            return ScriptViolation(
                AS_DOCUMENTED, f"The usage is {row.value}", self.played.sign("value")
            )
        # In a queue that has filled, aborted entries may hold a listener back: the known fault.
        # With nobody listening, asking for the usage is the cure for that.
        self._has_filled &= busy or any(each.channels for each in self._histories)
        if busy or self._has_filled:
            return None
        while (pages := round(float(row.value) * self.script.max_pages)) >= REAL.segment_pages:
            before = row.value
            if self.runner.has_timers is not False:
                time.sleep(GRACE)
                row.value = self._connected[row.line.session].query(row.line.sql)[0][0]
                self.runner.has_timers = self.runner.has_timers or row.value != before
            if row.value == before:
                said = f"All listeners sleep, and the queue's usage stays at {pages} pages"
                return ScriptViolation("NoTailPin", said, self.played.sign("value"))
        return None

    def _audit(self, row: PlayedLine) -> ScriptViolation | None:
        oracle = self._oracle()
        if oracle.missing and self.runner.has_timers is not False:
            time.sleep(GRACE)
            if found := self._settle(row):
                return found
            before, oracle = len(oracle.missing), self._oracle()
            self.runner.has_timers = self.runner.has_timers or len(oracle.missing) < before
        for database, channel in {(h.database, key[1]): 0 for h, key, _ in oracle.missing}:
            prober = _ScriptConnection(self.cluster, "another session", database)
            prober.execute(f"NOTIFY {identifier(channel)}")
            self._disconnect(prober)
            self._settle(PlayedLine(row.line))
        violations = oracle.violations()
        return self._finding(violations[0]) if violations else None

    def _oracle(self) -> Oracle:
        oracle = Oracle(self._histories)
        oracle.missing = [each for each in oracle.missing if not each[0].in_transaction]
        return oracle

    def _finding(self, violation: Violation) -> ScriptViolation:
        name, victim, message, _, key = violation
        pid, channel, payload = key or (0, "", "")
        sender = next((each.name for each in self._histories if each.pid == pid), "?")
        sign = self.played.count_of(victim, note := Note(sender, channel, payload))
        if name == "CommitOrder" and note in (heard := self.played.heard_by(victim)):
            sign["kind"], sign["count"] = "order", len(heard) - heard[::-1].index(note)
        return ScriptViolation(name, message, sign)

    def _breakdown(self, error: Broken | NoVerdict) -> ScriptViolation:
        self.broken = True
        name, message = NO_HANG, str(error)
        if isinstance(error, Broken):
            name, message = error.property, error.message
        if words := self.cluster.crash(patience=2 * (name == NO_CRASH)):
            said = message if name == NO_CRASH else "The server crashes"
            return ScriptViolation(NO_CRASH, f"{said}: {words}", self.played.sign("crash"))
        if not isinstance(error, Broken | backends.Spinning):
            raise error
        return ScriptViolation(
            name, message, self.played.sign("hang" if name == NO_HANG else "crash")
        )
