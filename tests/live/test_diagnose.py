"""diagnose against real servers. No test depends on how fast one is."""

import json
import shutil
import subprocess
import threading
import time
from contextlib import contextmanager

import pytest
from psycopg.conninfo import make_conninfo

import sim
from sim.api.readings import other_readings
from sim.live.diagnosis import diagnosis
from sim.live.findings import ALERTS
from sim.live.watch import watch
from sim.scenario import load
from sim.server import Cluster
from tests.paths import ROOT
from tools.applications.running import APPLICATIONS, running

SECRET = "hunter2"


def kinds(data):
    return [each["kind"] for each in data["findings"]]


@contextmanager
def repeating(connection, sql, pause=0.01):
    """Run it again and again in a thread. Gives the list of the times at which it ended."""
    done, stop = [], threading.Event()

    def loop():
        while not stop.wait(pause):
            connection.execute(sql)
            done.append(time.monotonic())

    thread = threading.Thread(target=loop)
    thread.start()
    try:
        yield done
    finally:
        stop.set()
        thread.join()


def listener(cluster, then="SELECT 1"):
    """Its last statement is no LISTEN."""
    connection = cluster.connect(superuser=True)
    connection.execute("LISTEN c")
    connection.execute(then)
    return connection


def test_from_a_chat_application_to_its_capacity(cluster, monitor, cli, tmp_path):
    with running(cluster, APPLICATIONS["chat"]._replace(channels=["user_1", "user_2"] * 6)) as chat:
        chat.offer(40, 60)
        ran = cli("diagnose", f"{monitor} password={SECRET}", "--for", "3s", "--out", tmp_path)
    data = sim.load_result(tmp_path).data
    assert ran.status == int(bool(data["findings"])) and set(kinds(data)) <= {"writer-lock"}
    assert (data["listeners"], data["delivery"]) == (12, "heard")
    assert data["notifying_commits_per_s"] == pytest.approx(40, rel=0.6)
    assert data["sources"] == [{"function": "public.message_notify", "tables": ["public.messages"]}]
    for said in (ran.out, ran.err, *(each.read_text() for each in tmp_path.iterdir())):
        assert SECRET not in said and "INSERT INTO" not in said and "xxxx" not in said
    # What else fills the cores is other tests, which would only lengthen the search.
    alone = ["--set", "sessions.other_work.count=0"] * ("other_work:" in data["scenario"])
    ran = cli("capacity", tmp_path / "scenario.yaml", *alone, "--no-remedies", "--json")
    [found] = ran.json["capacities"]
    assert found["range"][0] < found["transactions_per_s"] < found["range"][1]


def test_listeners_are_told_from_idle_sessions_and_commits_from_other_writes(cluster, monitor):
    listening = {listener(cluster).info.backend_pid for _ in range(5)}
    idle = [cluster.connect(superuser=True) for _ in range(7)]
    notifier, writer = idle.pop(), idle.pop()
    with (
        repeating(notifier, "NOTIFY elsewhere", 0.02) as commits,
        repeating(writer, "SELECT pg_current_xact_id()", 0.004),
    ):
        samples = watch(monitor, 2, lambda: None)
    data = diagnosis(samples)
    first, last = samples.snapshots[0].at, samples.snapshots[-1].at
    real = sum(first < each < last for each in commits) / samples.seconds
    low, high = data["ranges"].get("listeners", [data["listeners"]] * 2)
    assert low <= len(listening) <= high
    if samples.server.major < 19:
        low, high = data["ranges"]["notifying_commits_per_s"]
        assert 0.8 * low <= real <= 1.2 * high
        assert data["listeners"] == 5 or not samples.host


@pytest.mark.parametrize("then", ["BEGIN", "SELECT 'and never reads'"])
def test_a_listener_that_holds_the_queue_is_named_and_leaves_no_headroom(
    cluster, monitor, then, tmp_path
):
    holder, bystander = listener(cluster, then), cluster.connect(superuser=True)
    bystander.execute("BEGIN")
    notifier = cluster.connect(superuser=True)
    notifier.execute("SELECT pg_notify('c', repeat('x', 7000) || generate_series(1, 200))")
    with repeating(notifier, "SELECT pg_notify('c', repeat('x', 7000))"):
        result = sim.diagnose(monitor, duration="1500ms", out=tmp_path)
    found = result.data["findings"][0]
    assert (result.exit_status, found["kind"]) == (1, "queue-held")
    assert found["pid"] == holder.info.backend_pid and "will be full in" in found["sentence"]
    capacity = sim.capacity(tmp_path / "scenario.yaml", remedies=False, jobs=1)
    assert capacity.data["capacities"][0]["speed"] < 1
    assert "does not carry this load: " in str(capacity)


def test_a_full_queue(cluster, monitor):
    if cluster.build.major < 17:
        pytest.skip("before 17 the queue's limit is 8 GB")
    cluster.start({"max_notify_queue_pages": 64})
    holder, notifier = listener(cluster, "BEGIN"), cluster.connect(superuser=True)
    with pytest.raises(Exception, match="too many notifications"):
        while True:
            notifier.execute("SELECT pg_notify('c', repeat('x', 7000))")
    found = sim.diagnose(monitor, duration="1s").data["findings"][0]
    assert (found["kind"], found["pid"]) == ("queue-full", holder.info.backend_pid)


def test_commits_that_wait_for_the_writer_lock(cluster, monitor):
    # The flush sleeps so long, under the lock.
    cluster.start({"commit_delay": 20_000, "commit_siblings": 0})
    writers = [
        cluster.connect(superuser=True, settings={"application_name": "shop"}) for _ in "abc"
    ]
    writers[0].execute("CREATE TABLE IF NOT EXISTS orders ()")
    sql = "INSERT INTO orders DEFAULT VALUES; NOTIFY c"
    with (
        repeating(writers[0], sql, 0),
        repeating(writers[1], sql, 0),
        repeating(writers[2], sql, 0),
    ):
        result = sim.diagnose(monitor, duration="1s")
    assert kinds(result.data) == ["writer-lock"] and result.data["writer_lock"]["held"] > 0.7
    assert "shop of role postgres" in result.data["findings"][0]["sentence"]
    assert "commit_delay" in str(result)


def test_a_pooler_in_transaction_mode_is_found_and_left_as_it_was(
    cluster, monitor, pool, monkeypatch
):
    import psycopg

    with pool(cluster, monitor, "session") as pooled:
        assert sim.diagnose(pooled, duration="1s").exit_status == 0
    monkeypatch.setattr("sim.live.echo._HEAR_SECONDS", 0.5)
    with pool(cluster, monitor, "transaction", size=1) as pooled:
        assert kinds(sim.diagnose(pooled, duration="1s").data) == ["pooler"]
        with psycopg.connect(pooled, autocommit=True) as next_client:
            assert next_client.execute("SELECT pg_listening_channels()").fetchall() == []
            assert next_client.execute("SHOW statement_timeout").fetchall() == [("0",)]


def test_a_standby(cluster, monitor):
    with Cluster(cluster.build.bin_dir) as standby:
        data, owner = standby.directory / "data", standby.directory.stat()
        shutil.rmtree(data)
        backup = [cluster.build.bin_dir / "pg_basebackup", "-D", data, "-RN", "-c", "fast", "-d"]
        subprocess.run([*backup, cluster.conninfo(superuser=True)], check=True)
        for each in (data, *data.rglob("*")):
            shutil.chown(each, owner.st_uid, owner.st_gid)
        standby.start()
        result = sim.diagnose(make_conninfo(monitor, host=str(standby.directory)), duration="1s")
    assert (result.exit_status, kinds(result.data)) == (1, ["standby"])


def test_without_pg_monitor_it_says_what_it_missed_and_capacity_gives_no_verdict(
    cluster, monitor, cli, tmp_path
):
    listener(cluster)
    with repeating(cluster.connect(superuser=True), "NOTIFY elsewhere"):
        ran = cli(
            "diagnose", make_conninfo(monitor, user="nobody"), "--for", "2s", "--out", tmp_path
        )
    assert "the role lacks pg_monitor" in " ".join(ran.out.split())
    assert sim.load_result(tmp_path).data["ranges"]["listeners"][1] is None
    ran = cli("capacity", tmp_path / "scenario.yaml")
    assert ran.status == 3 and "how many sessions listen" in ran.err


def test_a_quiet_server_with_a_log(cluster, monitor, cli, tmp_path):
    log = ROOT / "examples/shop.log.gz"
    ran = cli("diagnose", monitor, "--for", "1s", "--log", log, "--json", "--out", tmp_path)
    assert (ran.status, ran.json["listeners"], ran.json["findings"]) == (0, 0, [])
    assert next(iter(ran.json["channels"])) == "jobs"
    assert cli("capacity", tmp_path / "scenario.yaml").status == 3
    for each in ALERTS:
        assert cluster.connect(superuser=True).execute(each["query"]).fetchall() == [(0,)]


def test_a_connection_lost_midway(cluster, monitor):
    admin = cluster.connect(superuser=True)
    end = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'monitor'"
    with pytest.raises(sim.NoVerdict, match="connection to the server was lost"):
        watch(monitor, 30, lambda: admin.execute(end))


def test_bad_input(cluster, monitor, cli, tmp_path):
    secret = f" password={SECRET}"
    for arguments, cause in [
        ([make_conninfo(monitor, host=str(tmp_path)) + secret], "cannot connect"),
        ([make_conninfo(monitor, user="stranger") + secret], '"stranger" does not exist'),
        ([f"{monitor} password= {SECRET} {SECRET}"], "cannot read the connection string"),
        ([monitor, "--for", "30"], "--for: cannot read"),
        ([monitor, "--for", "2h"], "from 1s to 1h"),
    ]:
        ran = cli("diagnose", *arguments)
        assert ran.status == 2 and cause in ran.err and SECRET not in json.dumps(ran)


def test_from_another_host_what_cannot_be_seen_is_a_range(cluster, monitor, monkeypatch, tmp_path):
    monkeypatch.setattr("sim.live.host.LocalHost.of", lambda *_: None)
    for _ in range(3):
        listener(cluster)
    with repeating(cluster.connect(superuser=True), "NOTIFY elsewhere"):
        data = sim.diagnose(monitor, duration="1500ms", out=tmp_path).data
    low, high = data["ranges"].get("listeners", [data["listeners"]] * 2)
    assert low <= 3 <= high
    [point] = load(tmp_path / "scenario.yaml").points
    assert {"cores", "wakeup", "read_time"} <= point.unknowns.keys()
    assert len(other_readings(point)) == 2
