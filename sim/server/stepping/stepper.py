"""A cluster whose sessions are traced, and the wait until all of them have come to rest."""

from __future__ import annotations

import select
import signal
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import count

import psutil

from sim.base.errors import NoVerdict
from sim.core.trace import Backend
from sim.notify.machine import steps
from sim.server.cluster import CLIENT
from sim.server.connection import PATIENCE, Broken, Connection
from sim.server.interrupts import uninterrupted
from sim.server.properties import NO_CRASH, NO_HANG
from sim.server.stepping import points, queue, sql, tracer
from sim.server.stepping.schedule import REAL
from sim.server.stepping.sessions import TracedSession
from sim.server.template import Copy, Server

#: Seconds of CPU between two pause points, after which a backend counts as hanging.
SPIN = 2.0
MOST_SESSIONS = 32
#: A backend that falls asleep tells nobody, so we look again after these many seconds.
_SHORTEST_WAIT, _LONGEST_WAIT = 1e-4, 1e-2
_SETTINGS = {"max_connections": 2 * MOST_SESSIONS + 8, "deadlock_timeout": "1h"}
_WITNESS = f"""
CREATE UNLOGGED TABLE IF NOT EXISTS witness (id int PRIMARY KEY);
TRUNCATE witness;
GRANT INSERT ON witness TO {CLIENT};
PREPARE seen AS SELECT FROM witness WHERE id = $1
"""


class SteppedCluster(Copy):
    def __init__(self, server: Server) -> None:
        tracer.check_platform()
        super().__init__(server)
        self._defaults = {**self._defaults, **_SETTINGS}

    @property
    def postmaster(self) -> int:
        assert self._postmaster
        return self._postmaster.pid

    def start(self, settings: Mapping[str, object] | None = None) -> None:
        super().start(settings)
        # The System V segment now goes with its last process, however that ends.
        lines = (self._data / "postmaster.pid").read_text().splitlines()
        tracer.libc().shmctl(int(lines[6].split()[1]), 0, None)


class Stepper:
    """Keeps its sessions from one schedule to the next, and starts the server when it must."""

    def __init__(self, cluster: SteppedCluster) -> None:
        self.cluster = cluster
        self.sessions: dict[str, TracedSession] = {}
        self.witnesses = count(1)
        self.reached: points.Reached = Counter()
        #: Whether a listener has ever woken by itself. None until we have waited for one to.
        self.has_timers: bool | None = None
        self._pool: dict[tuple[str, int], TracedSession] = {}  # by database and number
        self._databases: dict[str, str] = {}
        self._observers: dict[str, Connection] = {}
        self._memory: tracer.Memory | None = None
        self._max_pages: int | None = None  # None while the server is down

    @property
    def name(self) -> str:
        return f"PostgreSQL {self.cluster.build.version}"

    def stop(self) -> None:
        """The next schedule gets a fresh server."""
        if self.cluster.counts_lines:
            self._let_exit()
        with uninterrupted():
            while self._pool:
                self._pool.popitem()[1].tracee.kill()
            if self._memory:
                self._memory.close()
            self.sessions, self._observers, self._memory, self._max_pages = {}, {}, None, None
            self.cluster.stop(signal.SIGQUIT)

    def _let_exit(self) -> None:
        """A backend writes its coverage as it exits, and not if it is killed."""
        living = [each for each in self._pool.values() if not each.gone]
        for session in living:
            session.ignores = None
            if session.at:
                session.resume()
            self.cluster.disconnect(session.connection)
        deadline = time.monotonic() + SPIN
        while (living := [s for s in living if not s.gone]) and time.monotonic() < deadline:
            if not sum(each.attend() for each in living):
                time.sleep(_SHORTEST_WAIT)

    def set_up(self, backends: Sequence[Backend], start: int, max_pages: int) -> int:
        """An empty queue at `start` bytes into a segment, and the backends on their channels.

        Returns the position of that segment's start.
        """
        if max_pages != self._max_pages:
            self._start(max_pages)
        for session in self.sessions.values():
            session.ignores = None
            if not session.gone and (session.progress.channels or session.progress.has_aborted):
                self._run_freely(session, "UNLISTEN *")  # it also spends tryAdvanceTail
                session.progress.channels, session.progress.has_aborted = set(), False
        self.sessions = {}
        if max_pages != REAL.max_pages:
            self.admin.query(sql.USAGE)  # or it may still be full
        sessions, numbers = {}, defaultdict[str, Iterator[int]](count)
        for each in backends:
            session = self._session(each["database"], next(numbers[each["database"]]))
            session.name, sessions[each["name"]] = each["name"], session
        self.sessions = sessions
        # A design may leave marks in a slot that it gives up. A read clears them.
        if used := [each for each in sessions.values() if each.progress.has_joined_or_left]:
            self.admin.query("NOTIFY p")
        for session in used:
            self._run_freely(session, "BEGIN; LISTEN p; COMMIT; UNLISTEN *")
            session.progress.has_joined_or_left = False
        if sizes := sql.padding(self.queue.head(), start):
            self.admin.query(sql.pad(sizes))
        self.admin.query(sql.USAGE)
        for each, session in zip(backends, sessions.values(), strict=True):
            if each["channels"]:
                self._run_freely(session, "; ".join(sql.listens({"listen": each["channels"]})))
                session.progress.channels = set(each["channels"])
        return self.queue.head() - start

    def observer(self, database: str) -> Connection:
        """A session that is not traced and never listens."""
        if database not in self._observers:
            self.cluster.prepare([self._actual(database)])
            connection = self.cluster.connect(self._actual(database), superuser=True)
            self._observers[database] = Connection(connection, "another session")
            self._observers[database].query(_WITNESS)
        return self._observers[database]

    def settle(self, moved: TracedSession | None = None) -> None:
        """Return once every backend is paused, asleep or gone, and its client has heard it.

        A signal or a released lock makes its target runnable before the sender goes on. So all
        is at rest if, once `moved` is, we find nobody else running.
        """
        sessions = self.sessions.values()
        if moved:
            self._wait_for(moved)
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            stirred = sum(map(self._wait_for, sessions))
            if self._receive(sessions) or stirred:
                continue
            blocked = [each for each in sessions if each.where == points.BLOCKED]
            if any(each.call.function != "LockSharedObject" for each in blocked):
                self._wait_for_background()
            # One that waited for a lock may have passed it on, and gone to sleep, between looks.
            if not blocked or not (sum(map(self._wait_for, sessions)) or self._receive(sessions)):
                return
        raise Broken(NO_HANG, "the backends wake or send again and again, and never come to rest")

    def _wait_for_background(self) -> None:
        """A lock that, say, the WAL writer holds must not count as one of a paused backend's."""
        traced, deadline = {each.pid for each in self._pool.values()}, time.monotonic() + SPIN
        for process in psutil.Process(self.cluster.postmaster).children():
            with suppress(psutil.NoSuchProcess):
                while process.pid not in traced and process.status() != psutil.STATUS_SLEEPING:
                    if time.monotonic() > deadline:
                        return
                    time.sleep(_SHORTEST_WAIT)

    def _wait_for(self, session: TracedSession) -> bool:
        """Until the backend is at rest. False if it was so already."""
        stirred, pause, limit = False, _SHORTEST_WAIT, None
        look_at = time.monotonic() + _LONGEST_WAIT
        while not (session.at or session.gone or session.tracee.asleep()):
            stirred = True
            # By the clock, since no wait runs out on a loop through calls that begin no step.
            if time.monotonic() > look_at:
                look_at = time.monotonic() + _LONGEST_WAIT
                for other in self.sessions.values():  # it may be spinning until one of them goes on
                    if other is not session and not other.at and not other.gone:
                        other.attend()
                now = session.tracee.cpu_seconds(), time.monotonic()
                limit = limit or (now[0] + SPIN, now[1] + PATIENCE)
                if now[0] > limit[0] or now[1] > limit[1]:
                    raise Broken(NO_HANG, f"{session.name} runs on, and reaches no next step")
            if not (session.attend() or signal.sigtimedwait([signal.SIGCHLD], pause)):
                pause = min(2 * pause, _LONGEST_WAIT)
        if session.tracee.exit_code not in (None, 0, 1):  # 1 follows a FATAL
            raise Broken(NO_CRASH, f"{session.name} loses its connection, as the server crashes")
        return stirred

    def crashed(self) -> bool:
        return self._max_pages is not None and bool(self.cluster.crash())

    def _receive(self, sessions: Iterable[TracedSession]) -> bool:
        """True if that may have woken a backend, which had found its socket full."""
        sockets = {each.socket: each for each in sessions if not each.lost}
        readable = select.select(sockets, [], [], 0)[0]
        for socket in readable:
            sockets[socket].heard += sockets[socket].receive()
        return bool(readable)

    def _start(self, max_pages: int) -> None:
        self.stop()
        limited = max_pages != REAL.max_pages
        if limited and self.cluster.build.major < 17:
            raise NoVerdict(
                f"the queue of {self.name} cannot be made small enough to fill, as "
                "max_notify_queue_pages came with 17; use a later build"
            )
        self.cluster.start({"max_notify_queue_pages": max_pages} if limited else {})
        self.admin = Connection(self.cluster.connect(superuser=True), "another session")
        self._memory = tracer.Memory(self.admin.pid, self.cluster.postmaster)
        allocations = self.admin.query(queue.ALLOCATIONS)
        self.queue = queue.Queue(self._memory, allocations, self.cluster.build.major)
        self._max_pages = max_pages

    def _actual(self, database: str) -> str:
        """The first to be named is the one that initdb made, which saves a CREATE DATABASE."""
        return self._databases.setdefault(
            database, f"db{len(self._databases)}" if self._databases else "postgres"
        )

    def _session(self, database: str, number: int) -> TracedSession:
        session = self._pool.get((database, number))
        if session and session.gone:
            self.cluster.disconnect(session.connection)
            session.tracee.close()
        elif session:
            return session
        self.observer(database)
        connection = self.cluster.connect(self._actual(database))
        with uninterrupted():  # a stopped backend that we do not know of would block the shutdown
            session = TracedSession(connection, self.queue, self.cluster.postmaster, self.reached)
            self._pool[database, number] = session
        return session

    def _run_freely(self, session: TracedSession, text: str) -> None:
        session.tracee.set_traps(False)
        session.progress.begin({"backend": session.name, "step": steps.END})
        session.request(text)
        self.settle(session)
        deadline = time.monotonic() + SPIN
        while session.busy:
            if time.monotonic() > deadline:
                raise Broken(NO_HANG, f"{session.name} gets no answer to {text}")
            time.sleep(0.01)
            self.settle()
        session.heard.clear()
        session.expect_no_error(text)
        session.tracee.set_traps(True)


@contextmanager
def stepping(server: Server) -> Iterator[Stepper]:
    """A stepper on a throw-away cluster."""
    with SteppedCluster(server) as cluster:
        stepper = Stepper(cluster)
        try:
            yield stepper
        finally:
            stepper.stop()
