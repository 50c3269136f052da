"""Watching a scenario's statements run on a server that has its schema, to learn their effects.

trace_notify logs each call of Async_Notify, which tells the statement and the channel. A session
of ours then listens on that channel before the transaction commits, and so learns the payloads.
"""

from __future__ import annotations

import re
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from random import Random
from statistics import median
from typing import TYPE_CHECKING, NamedTuple, TextIO

from sim.base.text import printable
from sim.server.backends import TRACING, cpu_times
from sim.server.cluster import Cluster
from sim.server.runs.connection import ROLLBACK, ScenarioConnection
from sim.server.runs.script import QUICK, script_items
from sim.server.runs.sessions import Sessions
from sim.server.runs.standins import identifier
from sim.sql import Disconnect, Sleep, Statement
from sim.sql import statement as kinds
from sim.sql.connection import FATAL
from sim.sql.savepoints import Savepoints

if TYPE_CHECKING:
    from sim.notify.timed.schema import Group
    from sim.scenario import Scenario

ROUNDS = 100  # runs of each of a workload's programs
_SECONDS = 10  # after which a few rounds have to do
_CLIENTS = 4  # of a group
#: Or up to so many, if its sessions may differ in ways that their SQL does not show.
_DISTINCT_CLIENTS = 1000
#: Bytes of WAL. A commit that has logged nothing else does not wait for a flush.
_COMMIT_RECORD = 48
_BEGIN, _COMMIT = Statement(kinds.BEGIN, "BEGIN"), Statement(kinds.COMMIT, "COMMIT")
_TRACE = re.compile(
    r"^(\d+) DEBUG:  Async_(Notify|Listen|Unlisten|UnlistenAll)\((.*(?:\n\t.*)*)\)$", re.M
)
_DURATION = re.compile(r"^(\d+) LOG:  duration: ([0-9.]+) ms$", re.M)
_KINDS = {"Listen": kinds.LISTEN, "Unlisten": kinds.UNLISTEN, "UnlistenAll": kinds.UNLISTEN_ALL}
#: Errors of the circumstances and not of the statement. The model knows most of them itself.
_NOT_ITS_OWN = ("25P02", "25P01", "25001", "25006", "54000", "57014", "55P03", *FATAL)
#: The schema lacks what the statement names, or the role lacks the right.
_MISSING = ("42", "3F")
_WAL_POSITION = "SELECT pg_current_wal_insert_lsn() - '0/0'"
_HAS_XID = "SELECT count(pg_current_xact_id_if_assigned())"


@dataclass(eq=False)
class Sample:
    """One run of a statement."""

    keys: tuple[str, ...]  # how an effect can name it
    step: int | None
    pid: int
    writes: bool = False  # WAL, so that its commit waits for a flush
    work: int = 0  # ns
    wait: int = 0
    error: str | None = None
    actions: list[tuple[str, str]] = field(default_factory=list)
    #: Channel, payload (None if it was never delivered), and if the transaction had it already.
    sent: list[tuple[str, str | None, bool]] = field(default_factory=list)


class _Call(NamedTuple):
    sample: Sample | None  # None if the reader sees this call for itself
    channel: str
    payload: str | None = None  # if the reader does
    undone: bool = False


@dataclass
class _ObservedSession:
    client: ScenarioConnection
    calls: list[_Call] = field(default_factory=list)  # of the open transaction
    marks: Savepoints[int] = field(default_factory=Savepoints)
    writer: Sample | None = None  # its last write, on which we blame deferred triggers


def samples_of(scenario: Scenario, cluster: Cluster) -> tuple[list[Sample], set[str], list[str]]:
    """Run it one statement at a time. Returns samples, the channels that its SQL names, notes."""
    channels: dict[tuple[str, str], None] = {}
    for _ in range(2):  # again, if something has committed before we could listen
        sessions = Sessions(
            cluster,
            scenario,
            4 * _CLIENTS + _most(scenario),
            TRACING | QUICK | {"log_duration": "on"},
        )
        with cluster.follow_log() as log:
            watch = _Watch(scenario, sessions, log, channels)
            if scenario.script is None:
                watch.workload()
            else:
                watch.script()
        if not watch.missed:
            break
    return watch.samples, watch.named, sessions.notes


def _most(scenario: Scenario) -> int:
    groups = scenario.workload.sessions.values() if scenario.workload else ()
    names = {step.session for step in scenario.script or ()}
    return len(names) + sum(map(_clients, groups)) + len(scenario.databases)


def _clients(keys: Group) -> int:
    programs = (each for each in (keys.setup, keys.start) if each)
    hidden = any(each.assumed for program in programs for each in program.statements)
    return min(keys.count, _DISTINCT_CLIENTS if hidden else _CLIENTS)


class _Watch:
    def __init__(
        self,
        scenario: Scenario,
        sessions: Sessions,
        log: TextIO,
        channels: dict[tuple[str, str], None],
    ) -> None:
        self.scenario = scenario
        self.sessions = sessions
        self.log = log
        self.channels = channels  # with their databases
        self.samples: list[Sample] = []
        self.named: set[str] = set()
        self.missed = False
        self.step: int | None = None
        self.where: tuple[str | int, ...] = ()
        self.connected: dict[tuple[str, int], _ObservedSession] = {}
        self.listeners: dict[str, ScenarioConnection] = {}
        for database, channel in list(channels):
            self._listen(database, channel)
        listener = self._listener("postgres")
        self.overhead = int(
            median(self._timed(listener, Statement(kinds.QUERY, "SELECT 1"))[0] for _ in range(9))
        )

    def script(self) -> None:
        items: list[Statement | Sleep | Disconnect] = []
        for step, name, item in script_items(self.scenario):
            self.step, self.where = step, ("script", step)
            items.append(item)
            if isinstance(item, Sleep):
                time.sleep(item.ns / 1e9)
            if not (isinstance(item, Statement) and item.more):
                self._run((name, 0), items)
                items = []

    def workload(self) -> None:
        seed, groups = self.scenario.seed, self.scenario.workload.sessions
        states = {
            (name, number): (keys.variables_of(number, seed), Random(f"{seed}/{name}/{number}"))
            for name, keys in groups.items()
            for number in range(_clients(keys))
        }

        def run(who: tuple[str, int], key: str) -> None:
            if program := getattr(groups[who[0]], key):
                self.where = "sessions", who[0], key
                self._run(who, program.run(*states[who]))

        for key in ("setup", "start"):
            for who in states:
                run(who, key)
        deadline = time.monotonic() + _SECONDS
        for number in range(ROUNDS):
            for key in ("loop", "on_notify"):
                for name, keys in groups.items():
                    most = keys.count * keys.transactions if keys.transactions else ROUNDS
                    if keys.count and number < most:
                        run((name, number % _clients(keys)), key)
            if number > 1 and time.monotonic() > deadline:
                break

    def _run(self, who: tuple[str, int], items: Iterable[Statement | Sleep | Disconnect]) -> None:
        """Up to the first error. Each transaction gets a BEGIN, so that we can look inside."""
        ours = False  # that BEGIN
        for item in items:
            session = self.connected.get(who)
            if session and (isinstance(item, Disconnect) or session.client.ended):
                self.sessions.disconnect(self.connected.pop(who).client)
                session = None
            if not isinstance(item, Statement) or item.terminates:
                continue
            if session is None:
                client = self.sessions.connect(who[0], self.scenario.database(who[0]))
                session = self.connected[who] = _ObservedSession(client)
            (statement,) = session.client.bind([item._replace(more=False)])
            may_commit = statement.name in ("call", "do") or statement.in_block is not None
            if not session.client.in_block and (
                item.more
                or (statement.assumed and not may_commit and statement.kind == kinds.QUERY)
            ):
                ours = self._execute(session, _BEGIN, _BEGIN)
            fine = self._execute(session, statement, item)
            ours &= item.kind not in (kinds.BEGIN, kinds.COMMIT, kinds.ROLLBACK)
            if ours and fine and not item.more:
                fine, ours = self._execute(session, _COMMIT, _COMMIT), False
            if not fine:
                if session.client.in_block and (ours or self.step is None):
                    self._execute(session, ROLLBACK, ROLLBACK)
                return

    def _execute(self, session: _ObservedSession, statement: Statement, written: Statement) -> bool:
        client = session.client
        watched = bool(statement.assumed) and statement.kind == kinds.QUERY
        inside, failed = client.in_block, client.history.failed
        listener, writer = self._listener(client.history.database), session.writer
        in_doubt = watched or (statement.kind == kinds.COMMIT and writer and not writer.writes)
        before = int(listener.ask(_WAL_POSITION)) if in_doubt else 0
        used, idle, trace = self._timed(client, statement)
        logged = int(listener.ask(_WAL_POSITION)) - before if in_doubt else 0
        error, message = client.error, client.message
        if error and statement.assumed and error.startswith(_MISSING):
            text = " ".join(statement.text.split())[:60]
            cause = f"the server refuses {text!r} with {error}: {printable(message)}"
            raise self.scenario.error(f"{cause}; is the `schema` complete?", *self.where)

        sample = None
        if watched and error not in _NOT_ITS_OWN:
            executes = written.kind == kinds.EXECUTE and self.step is not None
            keys = (statement.assumed, *[written.text] * executes)
            sample = Sample(keys, self.step, client.pid, work=max(used - self.overhead, 1000))
            sample.wait, sample.error = max(0, idle - statement.sleep), error
            if inside and not error:
                sample.writes = logged > 0 and client.ask(_HAS_XID) == "1"
            else:
                sample.writes = logged > _COMMIT_RECORD
            self.samples.append(sample)
            session.writer = sample if sample.writes or statement.writes else writer
        elif statement.kind == kinds.COMMIT:
            if (sample := writer) and logged > _COMMIT_RECORD:  # by a deferred trigger
                sample.writes = True
            if sample and error and error not in _NOT_ITS_OWN:
                sample.error = error
        if not error:
            self._note(session, statement, sample, trace)
        if not client.in_block or statement.chain:
            committed = not (error or failed) and statement.kind != kinds.ROLLBACK
            self._conclude(session, committed)
        return not error

    def _timed(
        self, client: ScenarioConnection, statement: Statement
    ) -> tuple[int, int, list[tuple[str, str]]]:
        """Run it. Returns its ns on a core, its ns asleep, and async.c's calls with their names."""
        self.log.read()
        before = cpu_times(client.pid)
        client.execute(statement)
        self.sessions.settle([client])
        used, queued = (now - then for now, then in zip(cpu_times(client.pid), before, strict=True))
        logged, pid = self.log.read(), str(client.pid)
        took = sum(round(float(ms) * 1e6) for each, ms in _DURATION.findall(logged) if each == pid)
        trace = [
            (call, (name if call == "Notify" else name.rpartition(",")[0]).replace("\n\t", "\n"))
            for each, call, name in _TRACE.findall(logged)
            if each == pid
        ]
        used = used if used > 0 else took  # without /proc
        return used, max(0, took - used - queued), trace

    def _note(
        self,
        session: _ObservedSession,
        statement: Statement,
        sample: Sample | None,
        trace: list[tuple[str, str]],
    ) -> None:
        database = session.client.history.database
        called = [name for call, name in trace if call == "Notify"]
        seen = list(statement.notify)
        self.named.update(each.channel for each in seen)
        if statement.kind in (kinds.LISTEN, kinds.UNLISTEN):
            self.named.add(statement.name)
        if sample and statement.writes:  # as in Binder: an effect then speaks for the whole channel
            more = Counter(called) - Counter(each.channel for each in seen)
            seen = [each for each in seen if each.channel not in more]
        known = Counter(each.channel for each in seen)
        session.calls += [_Call(None, each.channel, each.payload) for each in seen]
        for channel in called:
            known[channel] -= 1
            if known[channel] < 0 and sample:
                session.calls.append(_Call(sample, channel))
            if (database, channel) not in self.channels:
                self._listen(database, channel)
                self.missed |= known[channel] < 0 and not session.client.in_block
        if sample and statement.kind == kinds.QUERY:
            actions = [(_KINDS[call], name) for call, name in trace if call != "Notify"]
            sample.actions = [each for each in actions if each not in statement.actions]
        if statement.kind in (kinds.SAVEPOINT, kinds.RELEASE, kinds.ROLLBACK_TO):
            mark = session.marks.follow(statement.kind, statement.name, len(session.calls))
            if statement.kind == kinds.ROLLBACK_TO:
                session.calls[mark:] = [each._replace(undone=True) for each in session.calls[mark:]]

    def _conclude(self, session: _ObservedSession, committed: bool) -> None:
        """Share out what the transaction has delivered among its calls."""
        calls, client = session.calls, session.client
        session.calls, session.marks, session.writer = [], Savepoints(), None
        if not calls:
            return
        listener = self._listener(client.history.database)
        listener.ping()
        heard, listener.history.received = listener.history.received, []
        delivered: dict[str, list[str]] = {}
        known = {(each.channel, each.payload) for each in calls if not each.undone}
        for _, pid, channel, payload in heard:
            if pid == client.pid and (channel, payload) not in known:
                delivered.setdefault(channel, []).append(payload)
        own = {channel: payload for channel, payload in known if payload is not None}
        total = Counter(each.channel for each in calls if each.sample and not each.undone)
        done: Counter[str] = Counter()
        had: set[tuple[str, str]] = set()
        for sample, channel, _, undone in calls:
            if sample is None:
                continue
            if undone or not committed:
                sample.sent.append((channel, None, False))
            elif payloads := delivered.get(channel):
                # Fewer payloads than calls means repeats, and we cannot tell which.
                payload = payloads[done[channel] * len(payloads) // total[channel]]
                sample.sent.append((channel, payload, (channel, payload) in had))
                had.add((channel, payload))
                done[channel] += 1
            elif channel in own:
                sample.sent.append((channel, own[channel], True))

    def _listener(self, database: str) -> ScenarioConnection:
        if database not in self.listeners:
            sessions = self.sessions
            cluster = sessions.cluster
            connection = cluster.connect(database)
            self.listeners[database] = ScenarioConnection(
                cluster, connection, "notifysim", database, sessions.ticks
            )
        return self.listeners[database]

    def _listen(self, database: str, channel: str) -> None:
        self.channels[database, channel] = None
        self._listener(database).ask(f"LISTEN {identifier(channel)}")
