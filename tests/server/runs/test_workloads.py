"""Counts and properties only: nothing here depends on how fast the machine is."""

import itertools
import os
import threading

import pytest

from sim.base.errors import InputError
from sim.core.registry import resolve
from sim.notify.timed.run import run_workload
from sim.scenario import load
from sim.server import backends, differences, run_on_server, side_by_side
from sim.server.runs.connection import ScenarioConnection
from sim.server.runs.sessions import Sessions
from sim.sql import Statement

WRITERS = """
\\set n random(1, 3)
BEGIN;
INSERT INTO jobs DEFAULT VALUES;
NOTIFY jobs_:n, 'from :client_id';
COMMIT;
"""


def workload(sessions, settings=None, **keys):
    settings = {"fsync": False, **(settings or {})}
    data = {"protocols": ["pg18"], "sessions": sessions, "settings": settings, **keys}
    return load(data).points[0]


def test_the_same_file_gives_the_same_counts(cluster):
    scenario = workload(
        {
            "idle": {"count": 5, "setup": "LISTEN idle_:client_id"},
            "workers": {"count": 2, "setup": "LISTEN jobs_1", "on_notify": "NOTIFY done"},
            "slow": {"setup": "LISTEN done", "read_time": "100us"},
            "elsewhere": {"setup": "LISTEN jobs_1"},
            "writers": {"count": 4, "transactions": 50, "rate": "2000/s", "loop": WRITERS},
        },
        databases={"elsewhere": "db2"},
    )
    server = run_on_server(scenario, cluster)
    model = run_workload(scenario, resolve(server["protocol"]))
    assert server["source"] == "server" and server["violations"] == []
    assert server["totals"]["transactions"] == 200 and server["totals"]["transactions_per_s"] > 0
    assert server["totals"]["notifications"] == model["totals"]["notifications"]
    for name, group in server["sessions"].items():
        for key in ("transactions", "deliveries", "handler_runs"):
            assert group[key] == model["sessions"][name][key], (name, key)
    assert server["sessions"]["slow"]["deliveries"] > 0
    assert "wakeups" not in server["sessions"]["workers"] and "wakeups" not in server["totals"]
    assert differences(server, model) == []
    assert "transactions/s" in side_by_side(server, model)


@pytest.mark.parametrize("by", ["context switches", "trace_notify", "nothing"])
def test_wakeups(cluster, monkeypatch, tmp_path, by):
    if by == "context switches" and not backends.PROC.is_dir():
        pytest.skip("no /proc")
    if by != "context switches":
        monkeypatch.setattr(backends, "PROC", tmp_path)
    groups = {
        "l": {"count": 2, "setup": "LISTEN c"},
        "n": {"loop": "NOTIFY c; \\sleep 5 ms", "transactions": 30},
    }
    run = run_on_server(workload(groups, {"trace_notify": by == "trace_notify"}), cluster)
    assert run["totals"]["deliveries"] == 60
    if by == "nothing":
        assert "wakeups" not in run["totals"]
    else:
        # On a busy machine one wakeup takes several notifications, or a lock adds a sleep.
        assert 10 <= run["totals"]["wakeups"] <= (60 if by == "trace_notify" else 120)


def test_listeners_that_stall_leave_and_return_raise_no_alarm(cluster):
    big = "BEGIN \\; SELECT pg_notify('c', repeat('x', 3000)) \\; NOTIFY d \\; COMMIT;"
    groups = {
        "steady": {"setup": "LISTEN c"},
        "frozen": {"setup": "LISTEN c", "stall": {"at": "20ms"}},
        "hiccups": {"setup": "LISTEN c", "stall": {"for": "20ms", "every": "50ms"}},
        "open": {"setup": "LISTEN c; BEGIN"},
        "asleep": {"setup": "LISTEN c", "start": "SELECT pg_sleep(1000); \\sleep 1000 s"},
        "flaky": {"count": 2, "setup": "LISTEN c", "reconnect": {"every": "60ms", "gap": "5ms"}},
        "fickle": {"setup": "LISTEN d", "loop": "LISTEN c; \\sleep 1 ms\nUNLISTEN c"},
        "failing": {"loop": 'BEGIN; NOTIFY c; NOTIFY ""; COMMIT', "transactions": 3},
        "writers": {"count": 3, "rate": "1500/s", "loop": big},
    }
    run = run_on_server(workload(groups, duration="500ms"), cluster)
    sent = run["sessions"]["writers"]["transactions"]
    assert run["violations"] == [] and sent > 0
    for name in ("steady", "frozen", "hiccups", "open", "asleep"):
        assert run["sessions"][name]["deliveries"] == sent
    assert run["sessions"]["flaky"]["reconnects"] > 0
    assert run["sqlstates"]["42601"] == run["sessions"]["failing"]["failed_transactions"] > 0


def test_a_slow_login_holds_up_no_other_client(cluster, monkeypatch):
    log_in, sent, meanwhile = Sessions.log_in, threading.Event(), []

    def slow(sessions, *arguments):
        if len(sessions.all) == 2:
            sent.clear()
            meanwhile.append(sent.wait(20))
        return log_in(sessions, *arguments)

    send = ScenarioConnection.send
    monkeypatch.setattr(Sessions, "log_in", slow)
    monkeypatch.setattr(
        ScenarioConnection, "send", lambda *arguments: (sent.set(), send(*arguments))
    )
    groups = {"a": {"start": "\\q"}, "b": {"loop": "SELECT 1", "transactions": 2000}}
    run_on_server(workload(groups), cluster)
    assert meanwhile == [True]


def test_clients_log_in_at_the_same_time_and_none_sees_libpq_s_variables(cluster, monkeypatch):
    log_in, together = Sessions.log_in, threading.Barrier(3, timeout=20)

    def meeting(sessions, *arguments):
        if len(sessions.all) >= 3:
            together.wait()
            assert "PGHOSTADDR" not in os.environ
        return log_in(sessions, *arguments)

    monkeypatch.setattr(Sessions, "log_in", meeting)
    monkeypatch.setenv("PGHOSTADDR", "not an address")
    run = run_on_server(workload({"a": {"count": 3, "start": "\\q"}}), cluster)
    assert run["totals"]["reconnects"] == 3 and "PGHOSTADDR" in os.environ


def test_a_fatal_error_after_the_reply_is_not_the_statements(cluster):
    cluster.start({"fsync": "off"})
    client = ScenarioConnection(cluster, cluster.connect(), "c", "postgres", itertools.count(1))
    client.send([Statement("QUERY", "BEGIN; SET idle_in_transaction_session_timeout = 1")])
    backends.wait_for_exit(client.pid)
    client.finish()
    assert client.error is None
    client.ping()
    assert client.error == client.ended == "25P03"


def test_ping_pong_after_a_warm_up(cluster, monkeypatch):
    for module in ("history", "runs.connection", "runs.sessions"):
        monkeypatch.setattr(f"sim.server.{module}.LAST_TICK", 25)
    groups = {
        "ping": {"setup": "LISTEN ping", "start": "NOTIFY pong", "on_notify": "NOTIFY pong"},
        "pong": {"setup": "LISTEN pong", "on_notify": "NOTIFY ping"},
    }
    run = run_on_server(workload(groups, duration="300ms", warmup="50ms"), cluster)
    ping, pong = (run["sessions"][name]["deliveries"] for name in groups)
    assert ping > 0 and abs(ping - pong) <= 1
    assert run["violations"] == [] and "NoStranded" not in run["checked"]
    with pytest.raises(InputError, match="never ends"):
        run_on_server(workload(groups), cluster)


def drop(received):
    del received[2]


def repeat(received):
    received.append(received[-1])


def swap(received):
    a, b = received[1:3]
    received[1:3] = b, a._replace(at=b.at)


def forge(received):
    received.append(received[-1]._replace(payload="never sent"))


@pytest.mark.parametrize(
    ("damage", "violated"),
    [(drop, "NoLost"), (repeat, "NoDuplicate"), (swap, "CommitOrder"), (forge, "OnlyCommitted")],
)
def test_a_server_that_misbehaves_is_caught(cluster, monkeypatch, damage, violated):
    listen, damaged = ScenarioConnection.listen, []

    def faulty(client):
        heard = listen(client)
        if len(client.history.received) == 5 and not damaged:
            damaged.append(damage(client.history.received))
        return heard

    monkeypatch.setattr(ScenarioConnection, "listen", faulty)
    groups = {
        "l": {"setup": "LISTEN c"},
        "n": {"variables": {"i": 0}, "loop": "\\set i :i + 1\nNOTIFY c, ':i'", "transactions": 5},
    }
    (violation,) = run_on_server(workload(groups), cluster)["violations"]
    assert (violation["property"], violation["backend"]) == (violated, "l")


def test_a_setup_that_fails_is_bad_input(cluster):
    with pytest.raises(InputError, match="`setup` fails with SQLSTATE 25P01"):
        run_on_server(workload({"l": {"setup": "SAVEPOINT s"}}, duration="1ms"), cluster)


def both(cluster, groups, settings=None, **keys):
    scenario = workload(groups, settings, sensitivity=False, **keys)
    server = run_on_server(scenario, cluster)
    assert server["violations"] == []
    return server, run_workload(scenario, resolve(server["protocol"]))


def test_a_batcher_sends_what_was_committed(cluster):
    loop = "BEGIN; NOTIFY c; SAVEPOINT s; NOTIFY c, 'x'; ROLLBACK TO s; SELECT q.enqueue(); COMMIT"
    groups = {
        "l": {"setup": "LISTEN c"},
        "w": {"count": 2, "transactions": 20, "loop": loop},
        "failing": {"transactions": 3, "loop": "NOTIFY c \\; SELECT 1/0 \\; NOTIFY c, 'y'"},
    }
    effects = [{"match": "q.enqueue", "writes": True, "notify": [{"channel": "c", "bytes": 9}]}]
    for run in both(cluster, groups, effects=effects, batcher={"every": "20ms"}):
        assert run["totals"]["notifications"] == run["totals"]["deliveries"] == 80
        assert 0 < run["sessions"]["batcher"]["batches"] <= 40
        assert run["sqlstates"] == {"22012": 3}


def test_sessions_that_the_server_ends_come_back(cluster):
    kill = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'l'"
    timeout = "SET idle_in_transaction_session_timeout = '50ms'"
    groups = {
        "killed": {"setup": "SET application_name = 'l' \\; LISTEN c"},
        "admin": {"start": kill},
        "idler": {"setup": f"{timeout}; LISTEN c", "start": "BEGIN"},
        "slow": {"setup": timeout, "start": "BEGIN; NOTIFY c; \\sleep 300 ms\nCOMMIT"},
        "w": {"begin_at": "1s", "transactions": 3, "loop": "NOTIFY c"},
    }
    for run in both(cluster, groups):
        assert run["sqlstates"] == {"57P01": 1, "25P03": 2}
        assert (run["totals"]["reconnects"], run["totals"]["deliveries"]) == (3, 6)


def test_a_schema_runs_the_real_function(cluster):
    schema = (
        """CREATE FUNCTION ring() RETURNS void LANGUAGE sql AS $$ SELECT pg_notify('c', '') $$"""
    )
    groups = {"l": {"setup": "LISTEN c"}, "w": {"transactions": 5, "loop": "SELECT ring()"}}
    totals = run_on_server(workload(groups, schema=schema), cluster)["totals"]
    assert totals["deliveries"] == 5 and "notifications" not in totals
