"""Sampling a running server for a while, at a cost that it does not notice."""

from __future__ import annotations

import re
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from random import uniform
from statistics import median

from sim.base.errors import InputError, NoVerdict
from sim.live import queries
from sim.live.connection import STATEMENT_SECONDS, MonitoringConnection, Refused
from sim.live.echo import OwnListener, burst
from sim.live.host import LocalHost
from sim.live.result import Source
from sim.live.samples import Activity, Interval, Sample, Samples, ServerFacts, Usage, Wakeups

OLDEST = 14
#: Shares of one core for samples of the locks, of the sessions and of clients' sockets.
_LOCK_BUDGET, _ACTIVITY_BUDGET, _SOCKET_BUDGET = 0.009, 0.002, 0.003
#: The budgets grow up to so many times, as far as the cores are idle beyond this share.
_ON_IDLE_CORES, _IDLE_FROM = 6, 0.4
_LEAST_GAP = 0.002  # seconds
_UNTIMED = 80e-6  # what a sample costs the server outside the time that it reports
#: One round has a statement for each kind of sample, and the locks get this share of it.
_ROUND, _FOR_LOCKS = 0.5, 0.7
_SNAPSHOTS, _LEAST_BETWEEN, _MOST_BETWEEN = 6, 0.5, 10  # a number, and seconds
#: Our listener adds a wakeup to every commit, so it stops once it has counted so many.
_ENOUGH_WAKEUPS = 500
_NO_NAME = "notifysim_no_job_queue"


def watch(conninfo: str, seconds: float, tick: Callable[[], None]) -> Samples:
    """`tick` is called once a second. Raises InputError if it cannot connect, or NoVerdict."""
    with ExitStack() as stack:
        try:
            return _Watch(conninfo, stack).run(seconds, tick)
        except Refused as error:
            raise NoVerdict(f"the server refused a statement: {error}") from None


class _Pace:
    """The time between samples that keeps their cost within a share of one core."""

    def __init__(self, budget: float) -> None:
        self._budget = budget
        self.boost = 1.0
        self._costs = deque([200e-6] * 3, maxlen=50)

    def spent(self, seconds: float) -> None:
        self._costs.append(seconds)

    def gap(self) -> float:
        # The median: a slow sample means a busy moment, which must not get fewer of them.
        return max(median(self._costs) / self._budget / self.boost, _LEAST_GAP)


class _Watch:
    def __init__(self, conninfo: str, stack: ExitStack) -> None:
        self.connection = connection = stack.enter_context(MonitoringConnection(conninfo))
        [version, number] = connection.row(queries.VERSION)
        if (major := int(number) // 10_000) < OLDEST:
            raise InputError(f"diagnose needs PostgreSQL {OLDEST} or later, and this is {version}")
        database, standby, monitor, pid, age, port = connection.row(queries.SERVER)
        self.server = ServerFacts(
            version=version.split()[0],
            major=major,
            database=database,
            standby=standby == "t",
            monitor=monitor == "t",
            direct=int(pid) == connection.login_pid,
            settings={n or "": v or "" for n, v in connection.rows(queries.SETTING_VALUES)},
        )
        self.host = LocalHost.of(int(pid), float(age or "inf"), int(port))
        if self.host:
            stack.callback(self.host.close)
        second = stack.enter_context(MonitoringConnection(conninfo))
        self.own = {int(pid), second.login_pid} if self.server.direct else set()
        self.listener = OwnListener(second)
        stack.callback(self._stop_listening)
        self._job_queues = _NO_NAME
        self.interval = Interval()
        self.snapshots: list[Sample] = []
        scale = min(self.host.seen.cores / 2, 2) if self.host else 1
        self._paces = {
            queries.LOCKS: _Pace(scale * _LOCK_BUDGET / _FOR_LOCKS),
            queries.ACTIVITY: _Pace(scale * _ACTIVITY_BUDGET / (1 - _FOR_LOCKS)),
        }
        self._looks, self._look_at, self._looked = _Pace(scale * _SOCKET_BUDGET), 0.0, 0.0

    def run(self, seconds: float, tick: Callable[[], None]) -> Samples:
        sources, first = self._sources(), self._queue_pages()
        self._find_job_queues()
        sessions = self._sessions()
        echo = self.listener.test(self.connection, first or 0, self.host, sessions)
        counts = echo.outcome == "heard" and self.server.major < 19 and self.server.direct
        if not counts:
            self._stop_listening()
        wakeups = self._sample(seconds, tick, self.listener.wakeups() if counts else None)
        last = self._queue_pages()
        warm = self._burst() if echo.outcome == "heard" and self.server.major < 19 else None
        return Samples(
            server=self.server,
            sources=sources,
            echo=echo,
            queue=None if first is None or last is None else (first, last),
            snapshots=self.snapshots,
            wakeups=wakeups,
            host=self.host.seen if self.host else None,
            own_backends=frozenset(self.own),
            burst=warm,
        )

    def _sample(
        self, seconds: float, tick: Callable[[], None], wakeups: Wakeups | None
    ) -> Wakeups | None:
        self._snapshot()
        start, self._looked = time.monotonic(), time.thread_time()
        between = min(max(seconds / _SNAPSHOTS, _LEAST_BETWEEN), _MOST_BETWEEN)
        snapshots = max(1, round(seconds / between))
        ticks = 0
        for number in range(1, snapshots + 1):
            own = self.interval
            while (left := start + seconds * number / snapshots - time.monotonic()) > 0:
                length = min(_ROUND, left)
                counts = own.holds, own.waits, own.in_transaction
                own.lock_samples += self._count(queries.LOCKS, _FOR_LOCKS * length, counts)
                counts = own.reads, own.runs, own.standby_waits
                length -= _FOR_LOCKS * length
                own.activity_samples += self._count(queries.ACTIVITY, length, counts)
                passed = time.monotonic() - start
                if self.listener.pid:
                    wakeups = self.listener.wakeups()
                    if wakeups.wakeups >= _ENOUGH_WAKEUPS or passed > seconds / 2:
                        self._stop_listening()
                while ticks < min(passed, seconds) - 1:
                    ticks += 1
                    tick()
            if number == 1:
                self._find_job_queues()  # again, for an application that has only just started
            self._snapshot()
            self._use_idle_cores()
        return wakeups

    def _use_idle_cores(self) -> None:
        """CPU time that nobody else wants costs no throughput."""
        if self.host:
            before, now = self.snapshots[-2:]
            idle = 1 - (now.busy - before.busy) / (now.at - before.at) / self.host.seen.cores
            boost = 1 + (_ON_IDLE_CORES - 1) * max(0, min(1, idle) - _IDLE_FROM) / (1 - _IDLE_FROM)
            for pace in self._paces.values():
                pace.boost = boost
            self._looks.boost = boost * (2 if boost > 1 and self.host.seen.unread else 1)

    def _burst(self) -> dict[int, Usage] | None:
        first, last = self.snapshots[0], self.snapshots[-1]
        waiting = [
            pid
            for pid in first.sessions.keys()
            & first.usage.keys()
            & last.usage.keys()
            & last.sessions.keys()
            if first.sessions[pid].changed == last.sessions[pid].changed
            and last.usage[pid].runs - first.usage[pid].runs >= 10
        ]
        return burst(self.connection, self.host, waiting) if self.host else None

    def _stop_listening(self) -> None:
        with suppress(Refused, NoVerdict):  # the other connection will say if the server is gone
            self.listener.stop(self.server)

    def _count(self, sql: str, seconds: float, counts: tuple[Counter[int], ...]) -> int:
        """Sample for about so long, and count the processes that each column names."""
        pace = self._paces[sql]
        gap = min(pace.gap(), STATEMENT_SECONDS / 4)
        statement = sql.format(count=max(1, round(seconds / gap)), gap=f"{gap:.6f}")
        rows = self.connection.rows(statement, self._look if self.host else None)
        for *columns, spent in rows:
            pace.spent(float(spent or 0) + _UNTIMED)
            for counted, pids in zip(counts, columns, strict=True):
                counted.update(map(int, (pids or "").split()))
        return len(rows)

    def _look(self) -> float:
        assert self.host
        if time.monotonic() >= self._look_at:
            self.host.look_at_clients()
            before, self._looked = self._looked, time.thread_time()
            self._looks.spent(self._looked - before)
            self._look_at = time.monotonic() + self._looks.gap() * uniform(0.2, 1.8)
        return self._look_at

    def _snapshot(self) -> None:
        host, sessions = self.host, self._sessions()
        if host:
            host.find_clients(sessions)
        xid, transactions, pages, hits = map(int, self.connection.row(queries.COUNTERS))
        self.snapshots.append(
            Sample(
                at=time.monotonic(),
                sessions=sessions,
                xid=xid,
                transactions=transactions,
                pages=pages,
                hits=hits,
                usage=host.usage({*sessions, *self.own}) if host else {},
                busy=host.busy() if host else 0,
                own_cpu=time.thread_time(),
                before=self.interval,
            )
        )
        self.interval = Interval()

    def _sessions(self) -> dict[int, Activity]:
        found = {}
        for row in self.connection.rows(queries.SESSIONS.format(names=self._job_queues)):
            pid, database, role, name, address, port, state, wait, changed, age, began, listen = (
                each or "" for each in row[:-1]
            )
            if int(pid) not in self.own:
                found[int(pid)] = Activity(
                    int(pid), database, role, name, address, int(port or 0), state, wait, changed,
                    float(age or 0), began, listen, row[-1] == "t",
                )  # fmt: skip
        return found

    def _find_job_queues(self) -> None:
        with suppress(Refused):
            names = [name or "" for [name] in self.connection.rows(queries.JOB_QUEUES)]
            # They go into a statement, as a regular expression.
            plain = [name for name in names if re.fullmatch(r"\w+", name, re.ASCII)]
            self._job_queues = "|".join(plain) or _NO_NAME

    def _queue_pages(self) -> int | None:
        try:
            return round(float(self.connection.row(queries.QUEUE_USAGE)[0]) * self.server.max_pages)
        except Refused:
            return None

    def _sources(self) -> list[Source] | None:
        try:
            rows = self.connection.rows(queries.SOURCES)
        except Refused:
            return None
        tables: dict[str, list[str]] = {}
        for function, table in rows:
            tables.setdefault(function or "", []).extend([table] if table else [])
        return [Source(function=name, tables=each) for name, each in tables.items()]
