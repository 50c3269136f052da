import json
import tracemalloc
from collections import Counter
from random import Random

import pytest

from sim.base.errors import InputError
from sim.notify.machine.machine import Machine
from sim.notify.protocols.catalog import BUNDLED
from sim.notify.timed import drive
from sim.notify.traces.record import recorded
from sim.scenario import load
from tests.notify.timed.helpers import IDLE, PING_PONG, WRITE_AND_NOTIFY, simulate, violated

LISTENER = {"setup": "LISTEN c"}
LARGE = "SELECT pg_notify('c', repeat('x', 4000))"


def test_ping_pong_wakes_idle_listeners_twice_a_round_trip_under_pg18():
    run = simulate({"idle": IDLE, **PING_PONG}, duration="30ms", profile="m3-max")
    per_listener = run["sessions"]["idle"]["wakeups"] / 100
    assert per_listener == pytest.approx(2 * run["sessions"]["ping"]["deliveries"], rel=0.05)
    assert run["wakeups_by_cause"].keys() == {"broadcast"}
    assert run["bottleneck"]["resource"] == "signals"


@pytest.mark.parametrize(("protocol", "per_four_pages"), [("alt1", 1), ("alt2", 1), ("pg19", 0)])
def test_ping_pong_under_the_newer_designs(protocol, per_four_pages):
    run = simulate({"idle": IDLE, **PING_PONG}, protocol, duration="55ms", profile="m3-max")
    pages = run["series"]["head_page"][-1]
    assert pages >= 8
    assert run["sessions"]["idle"]["wakeups"] == pytest.approx(
        100 * per_four_pages * (pages // 4), rel=0.02
    )
    assert not run["violations"]


def test_the_seed_decides_the_result():
    sessions = {"l": LISTENER, "w": {"count": 4, "rate": "20000/s", "loop": "NOTIFY c"}}
    runs = [simulate(sessions, duration="10ms", seed=seed) for seed in (1, 1, 2)]
    assert runs[0] == runs[1] == json.loads(json.dumps(runs[0]))
    assert runs[0]["totals"] != runs[2]["totals"]


def test_every_protocol_meets_the_same_workload():
    loop = "\\set n random(1, 9)\nNOTIFY c_:n"
    sessions = {"l": {"setup": "LISTEN c_3"}, "w": {"count": 4, "transactions": 50, "loop": loop}}
    assert len({simulate(sessions, p)["totals"]["deliveries"] for p in ("pg18", "pg19")}) == 1


def test_setup_is_outside_the_counters():
    sessions = {"l": LISTENER, "n": {"setup": "NOTIFY c", "transactions": 3, "loop": "NOTIFY c"}}
    totals = simulate(sessions)["totals"]
    assert (totals["notifications"], totals["deliveries"], totals["signals"]) == (3, 3, 3)


def test_a_chain_of_handlers_runs_to_its_end():
    run = simulate(
        {
            "w": {"transactions": 300, "loop": "NOTIFY c"},
            "relay": {**LISTENER, "on_notify": "\\sleep 1 ms\nNOTIFY d", "on_notify_every": 3},
            "sink": {"setup": "LISTEN d", "on_notify": "SELECT 1"},
        }
    )
    assert run["sessions"]["sink"]["handler_runs"] == 100
    assert run["duration_s"] == pytest.approx(0.11, rel=0.15)


def test_an_open_loop_is_an_m_d_1_queue():
    writer = {"rate": "700/s", "loop": "\\sleep 1 ms"}
    run = simulate({"w": writer}, duration="20s", costs={"client": "1ns", "idle_exit": 0})
    assert run["totals"]["transactions_per_s"] == pytest.approx(700, rel=0.03)
    assert run["latency"]["transaction"]["mean_ms"] == pytest.approx(1 + 0.7 / 0.6, rel=0.1)
    assert run["bottleneck"]["resource"] == "none"


def test_an_overloaded_open_loop_counts_what_it_never_began():
    run = simulate({"w": {"rate": "4000/s", "loop": "\\sleep 1 ms"}}, duration="1s")
    assert run["totals"]["backlog"] == pytest.approx(3000, rel=0.1)
    assert run["latency"]["transaction"]["count"] == pytest.approx(4000, rel=0.1)
    assert run["bottleneck"]["resource"] == "clients"


def test_bursts_keep_the_rate_and_raise_the_latency():
    writer = {"rate": "1000/s", "arrivals": "even", "loop": "NOTIFY c"}
    even, bursty = (simulate({"w": writer | {"burst": n}}, duration="199.5ms") for n in (1, 50))
    assert even["totals"]["transactions"] == bursty["totals"]["transactions"] == 200
    assert (
        bursty["latency"]["transaction"]["p50_ms"] > 10 * even["latency"]["transaction"]["p50_ms"]
    )


def test_a_group_can_begin_late():
    run = simulate({"w": {"begin_at": "1s", "transactions": 5, "loop": "NOTIFY c"}})
    assert run["duration_s"] == pytest.approx(1, rel=0.01)


def test_a_round_trip_slows_a_closed_loop():
    run = simulate({"w": {"count": 2, "round_trip": "5ms", "transactions": 20, "loop": "NOTIFY c"}})
    assert run["totals"]["transactions_per_s"] == pytest.approx(400, rel=0.05)


def test_clients_that_share_a_thread_are_limited_by_it():
    sessions = {"w": {"count": 8, "client_delay": "1ms", "transactions": 20, "loop": "NOTIFY c"}}
    run = simulate(sessions, cores=16, client_threads=2, profile="m3-max")
    assert run["totals"]["transactions_per_s"] == pytest.approx(2000, rel=0.1)
    assert run["bottleneck"]["resource"] == "clients"


def test_a_pipeline_is_one_transaction_and_one_round_trip():
    loop = "\\startpipeline\nNOTIFY c, 'a';\nNOTIFY c, 'b';\nNOTIFY c, 'a';\n\\endpipeline"
    run = simulate({"l": LISTENER, "w": {"transactions": 10, "round_trip": "5ms", "loop": loop}})
    assert run["totals"]["deliveries"] == 20
    assert run["totals"]["transactions_per_s"] == pytest.approx(200, rel=0.05)


def test_a_pgbench_file_runs_unchanged(write):
    write(
        """
        \\set aid random(1, 100000 * :scale)
        \\set delta random(-5000, 5000)
        BEGIN;
        UPDATE pgbench_accounts SET abalance = abalance + :delta WHERE aid = :aid;
        SELECT abalance FROM pgbench_accounts WHERE aid = :aid;
        SELECT pg_notify('c', :aid::text);
        END;
        """,
        "tpcb.sql",
    )
    file = write("sessions: {l: {setup: LISTEN c}, w: {transactions: 9, loop: {file: tpcb.sql}}}")
    (scenario,) = load(file).points
    totals = drive(scenario, Machine(scenario.protocols[0])).numbers()["totals"]
    assert totals["deliveries"] == totals["wal_flushes"] == 9


@pytest.mark.parametrize("clients", [1, 8, 32])
def test_notify_defeats_group_commit(clients):
    def per_flush(loop, **keys):
        writers = {"count": clients, "transactions": 10, "loop": loop}
        totals = simulate({"w": writers}, costs={"wal_flush": "2ms"}, **keys)["totals"]
        return totals["wal_flushes"] and totals["wal_commits"] / totals["wal_flushes"]

    assert per_flush(WRITE_AND_NOTIFY) == 1
    assert per_flush("INSERT INTO t DEFAULT VALUES") >= max(1, clients / 3)
    assert per_flush("NOTIFY c") == 0
    assert per_flush(WRITE_AND_NOTIFY, settings={"synchronous_commit": "off"}) == 0


def test_a_lock_holder_that_waits_for_a_core_is_not_blamed_on_the_disk():
    sessions = {"idle": IDLE | {"count": 200}, "w": {"count": 16, "loop": WRITE_AND_NOTIFY}}
    crowded, free = (simulate(sessions, p, duration="100ms") for p in ("pg18", "pg19"))
    assert "needless wakeups of `idle`" in crowded["bottleneck"]["sentence"]
    assert free["bottleneck"]["sentence"].endswith("through its own WAL flush.")


def test_a_slow_reader_blocks_its_backend_and_its_backlog_is_counted():
    sessions = {
        "l": LISTENER | {"read_time": "10ms", "socket_buffer": "16kB"},
        "w": {"rate": "1000/s", "arrivals": "even", "loop": LARGE},
    }
    run = simulate(sessions, "pg19", duration="500ms")
    totals = run["totals"]
    assert totals["deliveries_per_s"] == pytest.approx(100, rel=0.05)
    assert totals["undelivered"] == run["latency"]["delivery"]["unfinished"]
    assert totals["undelivered"] == pytest.approx(450, rel=0.02)
    assert run["latency"]["delivery"]["p99_ms"] > 400
    assert totals["deliveries"] == totals["notifications"]
    assert run["queue"]["holder"] == "l"


def test_the_projected_time_to_a_full_queue_comes_true():
    sessions = {"l": {"setup": "LISTEN c; BEGIN"}, "w": {"rate": "1000/s", "loop": LARGE}}
    keys = {"settings": {"max_notify_queue_pages": 500}}
    projected = 0.4 + simulate(sessions, duration="400ms", **keys)["queue"]["seconds_to_full"]
    series = simulate(sessions, duration="1.3s", **keys)["series"]
    full_at = series["time_s"][series["queue_pages"].index(500)]
    assert projected == pytest.approx(full_at, rel=0.12)


def test_a_queue_that_keeps_up_is_not_projected_to_fill():
    run = simulate({"l": LISTENER, "w": {"rate": "1000/s", "loop": LARGE}}, duration="300ms")
    assert run["queue"]["seconds_to_full"] is None


def test_warmup_is_left_out():
    sessions = {"l": LISTENER | {"stall": {"for": "50ms"}}}
    sessions["w"] = {"rate": "1000/s", "arrivals": "even", "loop": "NOTIFY c"}
    cold, warm = (simulate(sessions, duration="100ms", warmup=each) for each in (0, "59.5ms"))
    assert cold["latency"]["delivery"]["max_ms"] > 49 > 1 > warm["latency"]["delivery"]["max_ms"]
    assert warm["totals"]["transactions"] == 100


def test_replications_are_the_mean_of_consecutive_seeds():
    sessions = {"w": {"rate": "2000/s", "loop": "NOTIFY c"}}
    each = [
        simulate(sessions, duration="50ms", seed=s)["totals"]["transactions"] for s in (4, 5, 6)
    ]
    run = simulate(sessions, duration="50ms", seed=4, replications=3)
    assert run["totals"]["transactions"] == pytest.approx(sum(each) / 3)
    bounds = run["intervals"]["transactions_per_s"]
    assert bounds["low"] < 2000 < bounds["high"]


def test_aborted_commits_fail_and_deliver_nothing():
    sessions = {"l": LISTENER, "w": {"count": 4, "transactions": 100, "loop": WRITE_AND_NOTIFY}}
    run = simulate(sessions, faults={"aborts": 0.25})
    totals = run["totals"]
    assert totals["failed_transactions"] == run["sqlstates"]["40001"] == pytest.approx(100, abs=30)
    assert totals["deliveries"] == totals["transactions"] == 400 - totals["failed_transactions"]
    assert "OnlyCommitted" in violated(simulate(sessions, "out-of-order", faults={"aborts": 0.25}))


def test_a_read_error_shows_the_fault_that_19_first_landed_with():
    sessions = {
        "l": {"count": 20, "setup": "LISTEN once", "start": "SELECT pg_sleep(0.003)"},
        "first": {"begin_at": "2ms", "start": "NOTIFY once"},
        "w": {"begin_at": "5ms", "transactions": 40, "loop": LARGE},
    }
    faults = {"read_errors": 0.5}
    assert "NoTailPin" in violated(simulate(sessions, "pg19-landed", faults=faults))
    assert "NoTailPin" not in violated(simulate(sessions, "pg19", faults=faults))
    # In an idle backend the error would be FATAL, so none strikes there.
    del sessions["l"]["start"]
    assert simulate(sessions, "pg19-landed", faults=faults)["totals"]["read_errors"] == 0


def test_a_recorded_run_is_the_same_run():
    sessions = {"idle": IDLE, "w": {"count": 2, "transactions": 2, "loop": LARGE}}
    (scenario,) = load({"sessions": sessions}, protocols=["pg18"]).points
    plain, again = Machine(scenario.protocols[0]), []
    trace = recorded(lambda m: again.append(drive(scenario, m)), plain.protocol, plain.geometry)
    assert drive(scenario, plain).numbers() == again[0].numbers()
    steps = Counter(move["step"] for move in trace["steps"])
    assert steps.total() == plain.moves
    assert steps["SendSignal"] == plain.signals_sent


def random_workload(rng):
    def some(**options):
        return {key: rng.choice(values) for key, values in options.items() if rng.random() < 0.4}

    listener = {"count": rng.choice([1, 3, 40]), "setup": "LISTEN c"} | some(
        read_time=["100us"],
        socket_buffer=["1B", "8kB"],
        stall=[{"at": "1ms"}, {"for": "1ms", "every": "2ms"}],
        reconnect=[{"every": "1ms"}, {"every": "2ms", "gap": "1ms"}],
        on_notify=["NOTIFY other", "BEGIN; SELECT pg_sleep(0.001)", "\\q"],
        round_trip=["50us"],
    )
    loops = [
        LARGE,
        WRITE_AND_NOTIFY,
        "NOTIFY c;\n\\q",
        "SELECT pg_notification_queue_usage()",
        "LISTEN x; NOTIFY c; UNLISTEN x",
        "BEGIN; NOTIFY c; SELECT pg_notify('', '')",
    ]
    writers = {
        name: {"count": rng.choice([1, 5]), "transactions": 6, "loop": rng.choice(loops)}
        | some(rate=["5000/s"])
        for name in ("w", "v")
    }
    stall = {"step": rng.choice(["SendSignal", "ReadPage", "Commit", "Wake", "AdvanceTail"])}
    return {"sessions": {"l": listener, **writers}, "seed": rng.randrange(99)} | some(
        duration=["200us", "5ms"],
        cores=[1, 8],
        client_threads=[1],
        faults=[{"aborts": 0.3}, {"stalls": [stall | {"chance": 0.3, "for": "1ms"}]}],
    )


@pytest.mark.parametrize("protocol", [each.name for each in BUNDLED])
def test_random_workloads_drain_and_add_up(protocol):
    rng = Random(protocol)
    for _ in range(5):
        keys = random_workload(rng)
        run = simulate(protocol=protocol, **keys)
        totals, listener = run["totals"], keys["sessions"]["l"]
        if "duration" not in keys:
            runs = sum(6 * keys["sessions"][name]["count"] for name in "wv")
            assert totals["transactions"] + totals["failed_transactions"] == runs, keys
        if protocol in ("pg18", "pg19", "watermark"):
            assert not run["violations"], keys
            if "on_notify" not in listener and "reconnect" not in listener:
                assert totals["deliveries"] == totals["notifications"] * listener["count"], keys


def test_memory_does_not_grow_with_the_duration():
    def peak(duration):
        (scenario,) = load({"duration": duration, "sessions": sessions}).points
        tracemalloc.start()
        drive(scenario, Machine(scenario.protocols[0]))
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    sessions = {"l": LISTENER, "w": {"rate": "2000/s", "loop": LARGE}}
    peak("1ms")
    assert peak("1s") < 1.3 * peak("100ms") + 50_000  # the histograms' buckets fill in


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("sessions:\n  w:\n    loop: NOTIFY c", 3, "never ends"),
        ("sessions:\n  p:\n    setup: LISTEN c\n    start: NOTIFY c\n    on_notify: NOTIFY c", 5,
         "never ends"),
        ("duration: 9d\nsessions:\n  w:\n    loop: \\set x 1", 1, "over the limit"),
        ("sessions:\n  w:\n    start: NOTIFY c\n    stall: {at: 0}", 4, "never ends"),
        ("duration: 0s\nsessions: {w: {}}", 1, "above 0"),
        ("sessions:\n  w:\n    rate: 5/s", 3, "without `loop`"),
        ("sessions:\n  w:\n    start: NOTIFY c_:clientid", 3, "did you mean 'client_id'"),
        ("sessions:\n  w:\n    setup: SELECT pg_notify('', '')", 3, "22023"),
        ("sessions:\n  w: {count: 60000}\n  v: {count: 60000}", 1, "over the limit"),
        ("sessions: {w: {}}\nprofile: m3max", 2, "did you mean 'm3-max'"),
        ("sessions: {w: {}}\nprofile: mine.yaml", 2, "no profile file"),
        ("sessions: {w: {}}\ncosts:\n  wal_flsh: 1ms", 3, "did you mean 'wal_flush'"),
        ("sessions: {w: {}}\ncosts:\n  client: 0", 3, "must be from"),
        ("sessions: {w: {}}\nfaults:\n  stalls:\n  - {step: Read, chance: 1, for: 1s}", 4, "step"),
        ("warmup: 1s\nsessions:\n  w: {loop: NOTIFY c, transactions: 1}", 1, "warm-up"),
    ],
)  # fmt: skip
def test_bad_workloads_are_refused_at_their_line(write, text, line, cause):
    with pytest.raises(InputError, match=cause) as error:
        (scenario,) = load(write(text)).points
        drive(scenario, Machine(scenario.protocols[0]))
    assert error.value.line == line
