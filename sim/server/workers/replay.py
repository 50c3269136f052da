"""Taking real clients through a worker's trace, and seeing whether a job is left waiting."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Literal

from typing_extensions import TypedDict

from sim.base.errors import NoVerdict
from sim.base.text import plural
from sim.core import trace_text
from sim.core.machine import Move
from sim.core.saved import Saved
from sim.core.trace import Trace
from sim.server.cluster import Cluster
from sim.server.connection import PATIENCE, Broken, Connection
from sim.server.pgbouncer import pgbouncer
from sim.server.replayed import Departure, Seen, seen_in
from sim.server.workers import sql
from sim.worker import machine as m

#: Seconds after which a notification that has not come is taken never to come.
_QUIET = 0.5
_HOLDING = {"synchronous_standby_names": "absent", "synchronous_commit": "local"}


class Outcome(TypedDict):
    version: str
    steps: int
    followed: int
    departure: Departure | None
    jobs_waiting: int


@dataclass(frozen=True)
class WorkerReplay:
    """What a worker's trace did with real clients. `str` gives it as text."""

    trace: Trace
    violations: list[Seen]
    server: Outcome

    def __str__(self) -> str:
        seen = self.server
        said = f"On PostgreSQL {seen['version']}, real clients took {seen['followed']} of "
        said += f"{plural(seen['steps'], 'step')}. "
        if departure := seen["departure"]:
            said += f"Not confirmed: at step {departure['number']}, {departure['why']}."
        elif self.violations:
            jobs = plural(seen["jobs_waiting"], "job")
            said += f"Confirmed: the table still has {jobs}, and no notification comes."
        else:
            said += "No job is stranded."
        return f"{trace_text.render(self.trace)}\n\n{trace_text.paragraph(said)}"


class _Departs(Exception):
    """The server does something else than the model."""


class _Clients:
    def __init__(self, cluster: Cluster, machine: m.Workers, stack: ExitStack) -> None:
        self.cluster, self.machine, self.stack = cluster, machine, stack
        self.admin = self._direct("admin")
        self.admin.query(sql.CREATE)
        self.fetcher, self.producer = self._direct("fetcher"), self._direct(m.PRODUCER)
        self.pooled = _pooler(cluster, machine.protocol.pool, stack)
        self.listeners: dict[str, Connection] = {}
        self.heard = dict.fromkeys(machine.workers, 0)
        for name, worker in machine.workers.items():
            if worker.connection == "up":
                self._connect(name)
                self._say(name, sql.LISTEN)

    def _direct(self, name: str) -> Connection:
        return Connection(self.cluster.connect(superuser=True), name)

    def _connect(self, name: str) -> None:
        self.listeners[name] = self.pooled(name) if self.pooled else self._direct(name)
        self.heard[name] = 0

    def _say(self, name: str, statement: str) -> None:
        self.heard[name] += len(self.listeners[name].complete(statement))
        self.listeners[name].expect_no_error(statement)

    def hears(self, name: str, seconds: float) -> bool:
        listener = self.listeners[name]
        while not self.heard[name] and not listener.lost and listener.wait(seconds):
            self.heard[name] += len(listener.receive())
        return self.heard[name] > 0

    def _until(self, condition: str) -> None:
        deadline = time.monotonic() + PATIENCE
        while self.admin.query(f"SELECT {condition}") != [["t"]]:
            if time.monotonic() > deadline:
                raise NoVerdict(f"the server did not come to this: {condition}")
            time.sleep(0.005)

    def _gone(self, pid: int) -> None:
        self._until(f"NOT EXISTS (SELECT FROM pg_stat_activity WHERE pid = {pid})")

    def take(self, move: Move) -> None:
        outcome = self.machine.make(move)
        if move.backend in self.machine.workers:
            self._work(move.backend, move.step, outcome)
        elif move.step == m.ADVANCE_TAIL:
            self.admin.query(sql.ADVANCE_TAIL)
        else:
            self._produce(move)

    def _produce(self, move: Move) -> None:
        producer, step = self.producer, move.step
        if step == m.INSERT:
            producer.query("; ".join(sql.insert(self.machine.protocol, move.arg)))
        elif step == m.PRE_COMMIT:
            producer.request("; ".join(sql.HOLD))
            self._until(f"wait_event = 'SyncRep' FROM pg_stat_activity WHERE pid = {producer.pid}")
        elif step == m.COMMIT and producer.busy:
            self.admin.query(f"SELECT pg_cancel_backend({producer.pid})")
            while producer.busy and producer.wait(PATIENCE):
                producer.receive()
        elif step == m.CRASH:
            self.cluster.disconnect(producer.connection)
            self.producer = self._direct(m.PRODUCER)
        else:
            producer.query(sql.NOTIFY if step == m.NOTIFY else "COMMIT")

    def _work(self, name: str, step: str, outcome: object) -> None:
        if step in (m.START, m.RECONNECT):
            self._connect(name)
        elif step in (m.LISTEN, m.BARRIER):
            self._say(name, sql.LISTEN if step == m.LISTEN else sql.BARRIER)
        elif step == m.SELECT and bool(self.fetcher.query(sql.FETCH)) != outcome:
            raise _Departs(f"{name}'s SELECT finds {'no' if outcome else 'a'} job")
        elif step == m.RECEIVE:
            if not self.hears(name, PATIENCE / 10):
                raise _Departs(f"{name} receives no notification")
            self.heard[name] -= 1
        elif step in (m.DISCONNECT, m.GO_SILENT):
            self._cut(name, silently=step == m.GO_SILENT)
        elif step == m.HEARTBEAT:
            self.listeners[name].request("SELECT 1")
            if self.listeners[name].wait(_QUIET):
                raise _Departs(f"{name}'s heartbeat gets an answer")

    def _cut(self, name: str, *, silently: bool) -> None:
        listener = self.listeners[name]
        self.heard[name] = 0
        if silently:  # its socket becomes one whose peer never speaks
            ends = [self.stack.enter_context(each) for each in socket.socketpair()]
            os.dup2(ends[0].fileno(), listener.socket)
        else:
            self.listeners.pop(name).connection.close()
        if self.pooled:
            time.sleep(_QUIET)  # for the pooler to reset its server connection
        else:
            self._gone(listener.pid)


def _pooler(
    cluster: Cluster, mode: Literal["none", "session", "transaction"], stack: ExitStack
) -> Callable[[str], Connection] | None:
    if mode == "none":
        return None
    pool = stack.enter_context(pgbouncer(cluster, cluster.conninfo(superuser=True), mode))
    return lambda name: Connection(cluster.connect_to(pool), name)


def replay(bin_dir: str, settings: Mapping[str, str], saved: Saved) -> WorkerReplay:
    trace, _, model, moves = saved
    machine = model.machine()
    assert isinstance(machine, m.Workers)
    departure: Departure | None = None
    followed = 0
    with Cluster(bin_dir) as cluster, ExitStack() as stack:
        cluster.start({**settings, **_HOLDING})
        try:
            clients = _Clients(cluster, machine, stack)
            for move in moves:
                clients.take(move)
                followed += 1
            if woken := next((n for n in clients.listeners if clients.hears(n, _QUIET)), None):
                raise _Departs(f"{woken} receives a notification, and would wake")
        except _Departs as why:
            at = min(followed, len(moves) - 1)
            who, step, _ = moves[at]
            departure = {"number": at + 1, "backend": who, "step": step, "why": str(why)}
        except Broken as error:
            raise cluster.failure(error.message) from None
        waiting = int(clients.admin.query(sql.COUNT)[0][0])
        version = cluster.build.version
    stranded = waiting and not departure and m.NO_STRANDED_JOB in machine.violations
    outcome = Outcome(
        version=version,
        steps=len(moves),
        followed=followed,
        departure=departure,
        jobs_waiting=waiting,
    )
    return WorkerReplay(trace, [seen_in(trace)] if stranded else [], outcome)
