"""What applications do to a server, and the remedies. Measured values are PostgreSQL 18.6's."""

import socket
import sys
from contextlib import suppress

import pytest

import sim
from sim.notify.timed.profile import Profile
from sim.notify.timed.sockets import Buffer
from tests.notify.timed.helpers import WRITE_AND_NOTIFY, simulate

LISTENER = {"setup": "LISTEN c"}
TICKS = {"rate": "1000/s", "arrivals": "even", "loop": "NOTIFY c"}
SLOW_DISK = {"costs": {"wal_flush": "1ms"}, "cores": 8, "warmup": "20ms", "duration": "100ms"}


@pytest.mark.skipif(sys.platform != "linux", reason="the padding is Linux's")
@pytest.mark.parametrize("size", [15, 400, 1000, 2000, 4000, 8192])
def test_a_unix_socket_takes_as_many_sends_as_the_model_says(size):
    sender, receiver = socket.socketpair()
    with sender, receiver:
        sender.setblocking(False)
        buffer = Buffer(sender.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF), padded=True)
        sends = 0
        with suppress(BlockingIOError):
            while sender.send(b"x" * size):
                sends += 1
    assert buffer.size / buffer.charge(size) == pytest.approx(sends, rel=0.25)


def test_small_notifications_block_a_stalled_backend_and_commits_fail():
    sessions = {
        "frozen": {"setup": "LISTEN c", "stall": {"at": "50ms", "for": "3800ms"}},
        "ticker": TICKS | {"rate": "300/s"},
        "other": TICKS | {"rate": "100/s", "loop": "SELECT pg_notify('d', repeat('x', 4000))"},
    }
    keys = {"settings": {"max_notify_queue_pages": 64}, "duration": "4s"}
    assert simulate(sessions, **keys)["totals"]["failed_transactions"] == pytest.approx(
        677, rel=0.1
    )
    sessions["frozen"]["connection"] = "tcp"
    assert simulate(sessions, **keys)["totals"]["failed_transactions"] == 0


@pytest.mark.parametrize(("connection", "why"), [("unix", "blocked"), ("tcp", "frozen")])
def test_a_listener_frozen_for_good_gets_a_time_until_the_queue_is_full(connection, why):
    frozen = LISTENER | {"stall": {"at": "100ms"}, "connection": connection}
    queue = simulate({"l": frozen, "w": TICKS}, duration="1s")["queue"]
    assert (queue["holder"], queue["holder_is"]) == ("l", why)
    filling_the_socket = Profile.tcp_buffer / 12 / 1000 * (connection == "tcp")
    expected = filling_the_socket + 2**20 * 8192 / 20 / 1000
    assert queue["seconds_to_full"] == pytest.approx(expected, rel=0.02)


def test_a_batcher_sends_what_was_committed_and_its_wait_is_latency():
    sessions = {"l": LISTENER, "w": {"loop": WRITE_AND_NOTIFY}}
    run = simulate(sessions, **SLOW_DISK | {"warmup": 0}, batcher={"every": "10ms"})
    totals = run["totals"]
    assert totals["notifications"] == totals["deliveries"] == totals["transactions"] > 70
    assert totals["transactions_per_s"] == run["sessions"]["w"]["transactions_per_s"]
    assert run["latency"]["delivery"]["mean_ms"] == pytest.approx(5 + 1, rel=0.15)  # and a flush
    folded = simulate(sessions, **SLOW_DISK, batcher={"every": "10ms", "fold": True})["totals"]
    assert folded["notifications"] == folded["batches"] == pytest.approx(11, abs=1)


@pytest.mark.parametrize(
    ("loop", "each"),
    [
        ("BEGIN; NOTIFY c; ROLLBACK", 0),
        ("BEGIN; NOTIFY c; SELECT 1/0; COMMIT", 0),
        ("NOTIFY c \\; SELECT 1/0 \\; NOTIFY c, 'skipped'", 0),
        ("BEGIN; NOTIFY c; NOTIFY c; COMMIT", 1),
        ("BEGIN; NOTIFY c; SAVEPOINT s; NOTIFY c, 'x'; ROLLBACK TO s; RELEASE s; COMMIT", 1),
        ("BEGIN; NOTIFY c; COMMIT AND CHAIN; NOTIFY c, 'x'; ROLLBACK", 1),
    ],
)
def test_a_batcher_changes_no_count(loop, each):
    sessions = {"l": LISTENER, "w": {"transactions": 5, "loop": loop}}
    for keys in ({}, {"batcher": {"every": "1ms"}}):
        assert simulate(sessions, **keys)["totals"]["deliveries"] == 5 * each


def test_a_synchronous_standby_adds_its_round_trip_under_the_writer_lock():
    def rate(loop, **group):
        sessions = {"w": {"count": 8, "loop": loop, **group}}
        run = simulate(sessions, **SLOW_DISK, synchronous_standby="4ms")
        return run["totals"]["transactions_per_s"]

    assert rate(WRITE_AND_NOTIFY) == pytest.approx(1000 / 5, rel=0.1)
    assert rate("INSERT INTO t DEFAULT VALUES") > 6 * 1000 / 5
    assert rate(WRITE_AND_NOTIFY, setup="SET synchronous_commit = local") > 850


def test_the_clients_of_a_thread_share_one_schedule():
    def latency(**keys):
        sessions = {"w": {"count": 16, "rate": "100/s", "loop": "SELECT pg_sleep(0.1)"}}
        return simulate(sessions, duration="20s", **keys)["latency"]["transaction"]["mean_ms"]

    assert latency(client_threads=1) == pytest.approx(107, rel=0.07)  # measured with pgbench -j1
    assert latency() > 160


def test_speed_multiplies_open_loops_only():
    sessions = {"open": TICKS, "closed": {"loop": "\\sleep 1 ms"}}
    one, three = (simulate(sessions, duration="99.9ms", speed=x)["sessions"] for x in (1, 3))
    assert (one["open"]["transactions"], three["open"]["transactions"]) == (100, 300)
    assert one["closed"]["transactions"] == pytest.approx(three["closed"]["transactions"], abs=1)


@pytest.mark.parametrize(
    ("listener", "writer", "growing"),
    [
        ({}, {}, []),
        ({"read_time": "800us"}, {"arrivals": "poisson"}, []),
        ({}, {"loop": "NOTIFY c; \\sleep 1100 us"}, ["backlog"]),
        ({"read_time": "1100us"}, {}, ["deliveries"]),
        ({"on_notify": "SELECT pg_sleep(0.002)"}, {}, ["handlers"]),
        ({"setup": "LISTEN d; BEGIN"}, {}, ["queue"]),
    ],
)
def test_a_run_says_what_grows(listener, writer, growing):
    run = simulate({"l": LISTENER | listener, "w": TICKS | writer}, duration="600ms")
    assert run["growing"] == growing
    assert (run["bottleneck"]["resource"] == "none") == (not growing)


def test_a_function_with_effects_costs_what_the_same_work_written_out_does():
    effects = [{"match": "q.enqueue", "writes": True, "notify": [{"channel": "c", "bytes": 4}]}]
    called = {"l": LISTENER, "w": {"count": 32, "loop": "SELECT q.enqueue('mail')"}}
    totals = simulate(called, **SLOW_DISK, effects=effects)["totals"]
    assert totals["transactions_per_s"] == pytest.approx(913, rel=0.1)
    assert totals["wal_commits"] == pytest.approx(totals["wal_flushes"], abs=1)
    assert totals["deliveries"] == pytest.approx(totals["transactions"], abs=1)
    slow = simulate(called, **SLOW_DISK, effects=[{"match": "q.enqueue", "time": "4ms"}])
    assert slow["totals"]["transactions_per_s"] == pytest.approx(8 * 250, rel=0.15)


def test_a_statement_timeout_fails_the_transaction():
    loop = "BEGIN; NOTIFY c; SELECT pg_sleep(0.3); COMMIT"
    writer = {"setup": "SET statement_timeout = '50ms'", "transactions": 4, "loop": loop}
    run = simulate({"l": LISTENER, "w": writer})
    assert (run["sqlstates"], run["totals"]["deliveries"]) == ({"57014": 4}, 0)
    assert run["duration_s"] == pytest.approx(0.2, rel=0.02)


def convoy(setup="", loop=WRITE_AND_NOTIFY, **keys):
    """40 writers and a flush of 5 ms: each would wait 200 ms for the writer lock."""
    writers = {"count": 40, "loop": loop} | ({"setup": setup} if setup else {})
    run = simulate({"w": writers}, duration="2s", costs={"wal_flush": "5ms"}, **keys)
    assert not run["violations"]
    return run


@pytest.mark.parametrize(
    ("loop", "siblings", "costs", "delayed"),
    [
        (WRITE_AND_NOTIFY, 0, {}, True),
        (WRITE_AND_NOTIFY, 5, {}, False),  # those that wait for the writer lock do not count
        ("INSERT INTO t DEFAULT VALUES", 5, {}, True),
        ("INSERT INTO t DEFAULT VALUES", 12, {}, False),
        (WRITE_AND_NOTIFY, 0, {"wal_flush": "1ms"}, True),
        (WRITE_AND_NOTIFY, 0, {"wal_flush": "5.2ms"}, True),  # the delay is part of that
    ],
)
def test_commit_delay_lengthens_a_flush_among_enough_siblings(loop, siblings, costs, delayed):
    settings = {"commit_delay": 5000, "commit_siblings": siblings}
    writers = {"count": 12, "loop": loop, "transactions": 20}
    run = simulate({"w": writers}, settings=settings, costs=costs)
    flush = run["duration_s"] / run["totals"]["wal_flushes"]
    assert 0.002 < flush < 0.007 if delayed else flush < 0.001


def test_a_flush_that_may_include_the_delay_gives_a_range_until_that_is_settled():
    def run(flush="5ms", **keys):
        sessions = {"w": {"count": 2, "loop": WRITE_AND_NOTIFY, "transactions": 40}}
        settings = {"commit_delay": 5000, "commit_siblings": 0}
        scenario = {"sessions": sessions, "settings": settings, "costs": {"wal_flush": flush}}
        return sim.run(scenario | keys, protocols="pg18").runs[0]

    rates = []
    for settled in (run(flush_includes_delay=False), run(flush_includes_delay=True), run("4ms")):
        assert "ranges" not in settled
        rates.append(settled["totals"]["transactions_per_s"])
    assert rates == pytest.approx([100, 200, 111], rel=0.06)
    assert run()["ranges"]["transactions_per_s"] == rates[:2]


def test_transaction_timeout_ends_a_wait_for_the_writer_lock():
    run = convoy("SET transaction_timeout = '100ms'")
    assert set(run["sqlstates"]) == {"25P04"}
    assert run["totals"]["reconnects"] >= run["sqlstates"]["25P04"] - 40 > 150
    assert run["latency"]["commit"]["p99_ms"] < 110


@pytest.mark.parametrize(
    "keys",
    [
        {"setup": "SET lock_timeout = '100ms'"},
        {"loop": WRITE_AND_NOTIFY.replace("BEGIN;", "BEGIN; SET LOCAL lock_timeout = 100;")},
        {"settings": {"lock_timeout": "100ms"}},
    ],
)
def test_lock_timeout_ends_that_wait_and_keeps_the_session(keys):
    run = convoy(**keys)
    assert (set(run["sqlstates"]), run["totals"]["reconnects"]) == ({"55P03"}, 0)
    assert run["totals"]["transactions_per_s"] == pytest.approx(200, rel=0.05)
    assert run["latency"]["commit"]["p99_ms"] < 110


@pytest.mark.parametrize("setup", ["SET statement_timeout = 100", "SET lock_timeout = 300"])
def test_other_timeouts_leave_that_wait_alone(setup):
    assert not convoy(setup)["sqlstates"]


def test_a_timeout_ends_a_session_that_idles_in_a_transaction_and_frees_the_tail():
    sessions = {
        "l": LISTENER | {"start": "BEGIN"},
        "w": TICKS | {"loop": "SELECT pg_notify('c', repeat('x', 4000))"},
    }
    settings = {"max_notify_queue_pages": 64}
    assert simulate(sessions, settings=settings, duration="300ms")["sqlstates"]["54000"]
    settings["idle_in_transaction_session_timeout"] = "100ms"
    run = simulate(sessions, settings=settings, duration="300ms")
    assert (run["sqlstates"], run["totals"]["reconnects"]) == ({"25P03": 1}, 1)
    assert run["totals"]["missed"] == pytest.approx(102, abs=3)


@pytest.mark.parametrize(
    "victim",
    [{}, {"stall": {"for": "450ms"}}, {"start": "SELECT pg_sleep(9)"}, {"start": "\\sleep 450 ms"}],
)
def test_pg_terminate_backend_ends_a_session_whatever_it_does(victim):
    kill = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'l'"
    setup = "SET application_name = 'l'; LISTEN c"
    sessions = {
        "l": {"setup": setup, "reconnect": {"gap": "10s"}, **victim},
        "admin": {"begin_at": "400ms", "start": kill},
        "w": TICKS,
    }
    run = simulate(sessions, duration="500ms")
    assert run["sqlstates"] == {"57P01": 1}
    assert run["sessions"]["l"]["deliveries"] <= 401
    assert run["queue"]["holder"] is None


def test_a_result_names_the_assumed_cost_that_it_rests_on():
    def simulated(**keys):
        sessions = {"w": {"count": 16, "loop": WRITE_AND_NOTIFY}}
        return simulate(sessions, duration="200ms", warmup="20ms", **keys)

    found = simulated(sensitivity=True)["sensitivity"]
    assert (found["cost"], found["assumed_ns"]) == ("wal_flush", 200_000)
    for key, flush in (("halved", "100us"), ("doubled", "400us")):
        rate = simulated(costs={"wal_flush": flush})["totals"]["transactions_per_s"]
        assert found[key] == pytest.approx(rate, rel=0.07)
    assert (
        simulated(sensitivity=True, costs={"wal_flush": "1ms"})["sensitivity"]["cost"]
        != "wal_flush"
    )


def test_short_runs_and_churn_are_flagged():
    def cautions(loop, duration, **keys):
        run = simulate({"w": TICKS | {"loop": loop}}, duration=duration, **keys)
        return " ".join(run["cautions"])

    assert cautions("LISTEN a; NOTIFY c", "200ms") == ""
    assert "too short" in cautions("NOTIFY c", "5ms")
    assert "churn" in cautions("LISTEN a; UNLISTEN a", "200ms", profile="m3-max")
