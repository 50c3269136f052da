"""Real clients strand the jobs that the model says they do."""

import os
import subprocess

import pytest

import sim
from sim.api.export import export
from sim.server import Cluster
from sim.server.connection import Connection
from sim.server.pgbouncer import pgbouncer, program
from sim.server.workers import sql
from tests.marks import long_unless
from tests.server import servers
from tests.worker.test_worker import SLIPS, check

CASES = [("barrier=false", "starting"), *((f"server=ideal,{s}", where) for s, where, _ in SLIPS)]
QUICK = ("barrier=false", "server=ideal,pool=transaction", "server=ideal,heartbeat=false")


def trace_of(keys, situation):
    return check(f"worker:{keys}", situation).checks[0]["counterexamples"]["NoStrandedJob"]


@pytest.fixture(scope="module")
def cluster():
    with Cluster(servers.bin_dir()) as cluster:
        yield cluster


@pytest.mark.parametrize(("keys", "situation"), long_unless(lambda e: e[0] in QUICK, CASES))
def test_real_clients_confirm_the_counterexample(keys, situation):
    outcome = sim.replay_server(trace_of(keys, situation), servers.bin_dir())
    assert [each["property"] for each in outcome.violations] == ["NoStrandedJob"], str(outcome)


def test_a_counterexample_that_the_server_does_not_follow_is_not_confirmed(monkeypatch):
    monkeypatch.setattr(sql, "ADVANCE_TAIL", "SELECT 1")
    outcome = sim.replay_server(trace_of(*CASES[0]), servers.bin_dir())
    assert outcome.violations == []
    assert "would wake" in outcome.server["departure"]["why"]


def psql(cluster, folder, text, pooler=None):
    if pooler is None:
        cluster.start()
    (folder / "race.psql").write_text(text)
    path = os.pathsep.join([str(servers.bin_dir()), os.environ["PATH"]])
    command = ["psql", "-X", "-f", "race.psql", cluster.conninfo(superuser=True)]
    env = os.environ | {"PATH": path, "POOLER": pooler or ""}
    options = {"cwd": folder, "env": env, "text": True, "timeout": 60}
    return subprocess.check_output(command, **options).splitlines()[-1]


UNPOOLED = [each for each in CASES if "pool" not in each[0]]


@pytest.mark.parametrize(("keys", "situation"), long_unless(lambda e: "wake" in e[0], UNPOOLED))
def test_the_psql_script_shows_it(cluster, tmp_path, keys, situation):
    script = export(trace_of(keys, situation), ["psql"])["psql"]
    assert psql(cluster, tmp_path, script).startswith("BUG")


def test_the_psql_script_can_find_nothing(cluster, tmp_path):
    script = export(trace_of(*CASES[0]), ["psql"])["psql"].replace(sql.ADVANCE_TAIL, "SELECT 1")
    assert psql(cluster, tmp_path, script).startswith("Sound")


@pytest.mark.skipif(not program(), reason="needs PgBouncer")
@pytest.mark.parametrize(
    ("mode", "verdict"), [("transaction", "BUG"), ("session", "Sound"), (None, "No verdict")]
)
def test_the_psql_script_of_a_pooled_worker_needs_its_pooler(cluster, tmp_path, mode, verdict):
    script = export(trace_of("server=ideal,pool=transaction", "starting"), ["psql"])["psql"]
    cluster.start()
    with pgbouncer(cluster, cluster.conninfo(superuser=True), mode or "session") as pool:
        assert psql(cluster, tmp_path, script, pool if mode else "").startswith(verdict)


def test_a_barrier_waits_for_the_commit_that_listen_has_missed(cluster):
    cluster.start({"synchronous_standby_names": "absent", "synchronous_commit": "local"})
    admin, producer, worker = (Connection(cluster.connect(superuser=True), n) for n in "apw")
    admin.query(f"DROP TABLE IF EXISTS race_jobs; {sql.CREATE}")
    producer.request("; ".join([*sql.insert(sim.protocol("worker"), 1), *sql.HOLD]))
    while not admin.query("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'"):
        pass
    admin.query(sql.ADVANCE_TAIL)
    worker.query(sql.LISTEN)
    worker.request(sql.BARRIER)
    while not admin.query("SELECT 1 FROM pg_locks WHERE NOT granted"):
        assert not worker.wait(0.01)
    admin.query(f"SELECT pg_cancel_backend({producer.pid})")
    heard = []
    while worker.busy and worker.wait(30):
        heard += worker.receive()
    assert (heard, worker.query(sql.FETCH)) == ([], [["1"]])
    admin.query("DROP TABLE race_jobs")
