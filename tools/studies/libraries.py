"""results/libraries.md: does a job queue itself strand the job that its model strands?

The Python that is given must have procrastinate and pgqueuer[asyncpg].
"""

from __future__ import annotations

import subprocess
import time
from typing import NamedTuple

from sim.api.searching import check
from sim.server import Cluster
from tools.studies import markdown, parser_of, publish

#: A worker's life, from its start until we stop watching, must fit into one poll.
_POLL, _WATCHED = 30, 5
_PROCRASTINATE = f"""
import asyncio, os, sys, time, procrastinate
app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=sys.argv[1]))
@app.task(name="job")
async def job(): os.close(os.open(sys.argv[2], os.O_CREAT))
async def main():
    async with app.open_async():
        await app.schema_manager.apply_schema_async()
        await app.run_worker_async(fetch_job_polling_interval={_POLL})
asyncio.run(main())
"""
_PGQUEUER = """
import asyncio, os, sys, asyncpg, pgqueuer, psycopg
from pgqueuer.queries import Queries
async def main():
    given = psycopg.conninfo.conninfo_to_dict(sys.argv[1])
    connection = await asyncpg.connect(
        host=given["host"], port=given["port"], user=given["user"], database=given["dbname"])
    queries = Queries(pgqueuer.AsyncpgDriver(connection))
    await queries.install()
    manager = pgqueuer.QueueManager(queries)
    @manager.entrypoint("job")
    async def job(_): os.close(os.open(sys.argv[2], os.O_CREAT))
    await manager.run()
asyncio.run(main())
"""


class Library(NamedTuple):
    name: str
    worker: str
    insert: str
    #: Where the model strands a job when the listening connection is cut.
    situation: str


LIBRARIES = (
    Library(
        "procrastinate",
        _PROCRASTINATE,
        "INSERT INTO procrastinate_jobs (queue_name, task_name) VALUES ('default', 'job')",
        "lost-connection",
    ),
    Library(
        "pgqueuer",
        _PGQUEUER,
        "INSERT INTO pgqueuer (priority, status, entrypoint) VALUES (0, 'queued', 'job')",
        "silent-death",
    ),
)
_LISTENERS = (
    "FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
)


def stranded(bin_dir: str, python: str, library: Library, *, cut: bool) -> bool:
    """Is a job, committed just after the listening connection is cut, left by a live worker?"""
    with Cluster(bin_dir) as cluster:
        cluster.start()
        done, admin = cluster.directory / "done", cluster.connect(superuser=True)
        command = [python, "-c", library.worker, cluster.conninfo(superuser=True), str(done)]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as worker:
            try:
                time.sleep(_WATCHED)
                own = " AND query ILIKE '%LISTEN %'" * (library.name == "procrastinate")
                kill = f"count(pg_terminate_backend(pid)) {_LISTENERS}{own}" if cut else "1"
                # One message, so that the job commits before the worker can listen again.
                admin.execute(f"{library.insert}; SELECT {kill}".encode())
                time.sleep(_WATCHED)
                return worker.poll() is None and not done.exists()
            finally:
                worker.kill()


def main(argv: list[str]) -> int:
    parser = parser_of("libraries", __doc__)
    parser.add_argument("bin_dir", metavar="BIN_DIR")
    parser.add_argument("python", metavar="PYTHON")
    args = parser.parse_args(argv)
    rows, as_modelled = [], True
    for each in LIBRARIES:
        asked = f"from importlib.metadata import version; print(version({each.name!r}))"
        version = subprocess.check_output([args.python, "-c", asked], text=True).strip()
        spec = f"{each.name}:server=ideal"
        modelled = check(spec, situations=each.situation, engine="machine").exit_status == 1
        whole, cut = (stranded(args.bin_dir, args.python, each, cut=c) for c in (False, True))
        as_modelled &= modelled and cut and not whole
        said = ("waits" if waits else "runs" for waits in (whole, cut, modelled))
        rows.append([f"{each.name} {version}", *said])
    publish(
        args.results,
        "libraries",
        rows,
        "Job queues whose listening connection is cut",
        f"A real worker runs with a poll of {_POLL} s. A job commits just after its listening "
        f'backend is terminated. It "waits" if the worker is alive {_WATCHED} s later and has not '
        "run it. Nothing is lost: it waits for the poll, or for the restart that the poll brings "
        "about. The other three libraries have not been run.",
        markdown.table(["Library", "Connection kept", "Connection cut", "Its model, cut"], rows),
    )
    return 0 if as_modelled else 1
