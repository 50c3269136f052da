"""Starting an application, offering it a load, and telling whether it keeps up."""

from __future__ import annotations

import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from sim.server import Cluster
from sim.server.build import environment

HERE = Path(__file__).parent
P99 = 0.1  # seconds
#: A load is not carried if a backlog gains this share of what comes in.
_GAIN = 0.03


class Application(NamedTuple):
    loop: str  # for pgbench
    clients: int
    schema: str = ""
    channels: Sequence[str] = ()  # a listener on each
    pause_ms: float = 0  # a listener's, after each notification
    hears_all: bool = False  # each transaction is delivered once
    #: For a job queue: its workers' script and number, its tables, and the jobs not yet done.
    worker: str = ""
    workers: int = 0
    tables: str = ""
    backlog: str = ""

    @property
    def listeners(self) -> int:
        return len(self.channels) + self.workers


APPLICATIONS = {
    "signals": Application("NOTIFY c;", 4, channels=[f"idle_{n}" for n in range(200)]),
    "writer lock": Application(
        "BEGIN;\nINSERT INTO t DEFAULT VALUES;\nNOTIFY c;\nCOMMIT;",
        8,
        schema="CREATE TABLE t (at timestamptz DEFAULT now())",
    ),
    "slow listener": Application("NOTIFY c;", 2, channels=["c"], pause_ms=2, hears_all=True),
    "chat": Application(
        "\\set u random(1, 60)\n"
        "INSERT INTO messages (recipient, body) VALUES (:u, repeat('x', 100));",
        6,
        schema=(HERE / "chat.sql").read_text(),
        channels=[f"user_{n}" for n in range(1, 61)],
        hears_all=True,
    ),
    "procrastinate": Application(
        "SELECT procrastinate_defer_jobs_v1(ARRAY[ROW('default', 'nothing', 0, NULL, NULL, '{}', "
        "NULL)::procrastinate_job_to_defer_v1]);",
        4,
        worker="procrastinate_worker.py",
        workers=6,
        tables="procrastinate_jobs, procrastinate_events",
        backlog="SELECT count(*) FROM procrastinate_jobs WHERE status IN ('todo', 'doing')",
    ),
    "pgqueuer": Application(
        "WITH job AS (INSERT INTO pgqueuer (priority, entrypoint, status) "
        "VALUES (0, 'nothing', 'queued') RETURNING id, priority, entrypoint, status) "
        "INSERT INTO pgqueuer_log (job_id, priority, entrypoint, status) SELECT * FROM job;",
        4,
        worker="pgqueuer_worker.py",
        workers=4,
        tables="pgqueuer, pgqueuer_log",
        backlog="SELECT count(*) FROM pgqueuer",
    ),
}


class Running:
    def __init__(self, cluster: Cluster, application: Application, stack: ExitStack) -> None:
        self.cluster, self.application, self._stack = cluster, application, stack
        self.admin = cluster.connect(superuser=True)
        self.conninfo = cluster.conninfo(superuser=True)
        self.listeners: subprocess.Popen[str] | None = None

    def spawn(self, python: str, script: str, *arguments: object) -> subprocess.Popen[str]:
        command = [python, str(HERE / script), self.conninfo, *map(str, arguments)]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment())
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def offer(self, rate: float | None, seconds: int) -> subprocess.Popen[str]:
        """Start pgbench. With no rate it goes as fast as it can."""
        build, own = self.cluster.build, self.application
        script = self.cluster.directory / "loop.pgbench"
        script.write_text(own.loop + "\n")
        options = ["-n", "-f", script, "-c", own.clients, "-T", seconds, *["-R", rate] * bool(rate)]
        process = subprocess.Popen(
            [str(each) for each in (build.bin_dir / "pgbench", *options, self.conninfo)],
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
            env=environment() | ({"LD_LIBRARY_PATH": str(build.lib_dir)} if build.lib_dir else {}),
        )  # fmt: skip
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def outcome(self, pgbench: subprocess.Popen[str]) -> tuple[int, float]:
        """Its transactions, and their mean lag behind the schedule in seconds."""
        said = pgbench.communicate()[0]
        if pgbench.returncode or not (sent := re.search(r"actually processed: (\d+)", said)):
            raise self.cluster.failure(f"pgbench failed: {said[-300:]}")
        lag = re.search(r"schedule lag: avg ([\d.]+)", said)
        return int(sent[1]), float(lag[1]) / 1000 if lag else 0

    def carries(self, rate: float, seconds: int) -> bool:
        own, before = self.application, self._handled()
        sent, lag = self.outcome(self.offer(rate, seconds))
        keeps_up = lag < _GAIN / 2 * seconds  # on average a backlog is half of what it ends at
        if own.backlog:
            [(waiting,)] = self.admin.execute(own.backlog)
            keeps_up &= waiting < _GAIN * sent + own.workers
        if own.hears_all:
            time.sleep(P99)
            keeps_up &= self._handled() - before >= sent
        self.clear()
        return keeps_up

    def clear(self) -> None:
        """So that the next load starts as this one did."""
        own = self.application
        if own.tables:
            jobs = own.tables.split(",")[0]
            self.admin.execute(f"DELETE FROM {jobs} WHERE status::text IN ('todo', 'queued')")
            time.sleep(0.3)  # for the jobs under way
            self.admin.execute(f"DELETE FROM {jobs}")
            self.admin.execute(f"VACUUM {own.tables}")
        if own.pause_ms and self.listeners:
            self.listeners.kill()
            self.listen()

    def listen(self) -> None:
        own = self.application
        self.listeners = self.spawn(sys.executable, "listeners.py", own.pause_ms, *own.channels)
        _number(self.listeners)

    def _handled(self) -> int:
        if not self.listeners:
            return 0
        self.listeners.send_signal(signal.SIGUSR1)
        return _number(self.listeners)


@contextmanager
def running(cluster: Cluster, own: Application, python: str = sys.executable) -> Iterator[Running]:
    """On a server started afresh. `python` has the job queues' libraries."""
    cluster.start({"max_connections": 300})
    with ExitStack() as stack:
        it = Running(cluster, own, stack)
        it.admin.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        it.admin.execute(own.schema)
        if own.channels:
            it.listen()
        if own.worker:
            if it.spawn(python, own.worker, "install").wait():
                raise cluster.failure(f"{own.worker} could not install its schema")
            for worker in [it.spawn(python, own.worker) for _ in range(own.workers)]:
                _number(worker)
            time.sleep(1)  # for them to connect and listen
        yield it


def _number(process: subprocess.Popen[str]) -> int:
    assert process.stdout
    return int(process.stdout.readline())
