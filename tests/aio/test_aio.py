"""The I/O worker queue in simulated time."""

import threading
import time
from collections import Counter

import pytest

import sim
from sim.aio.schema import Costs, Workload
from sim.base.units import parse_duration
from sim.server import Cluster
from tests.server import servers
from tools.studies import aio_figures as figures

SHORT = {"model": "aio", "protocols": ["idle-mask"], "duration": "10ms", "warmup": "2ms"}


def run(**keys):
    return sim.run(SHORT | keys, jobs=1).runs[0]


def totals(**keys):
    return run(**keys)["totals"]


def test_throughput_falls_as_the_ring_grows_under_both_protocols():
    result = sim.run("aio-ring", jobs=1)
    assert result.exit_status == 0
    found = {(r["protocol"], r["parameters"]["ring"]): r["totals"] for r in result.runs}
    for key in ("transactions_per_s", "synchronous_share", "backend_cpu"):
        for name in ("idle-mask", "round-robin"):
            assert found[name, 16][key] > found[name, 64][key] > found[name, 512][key]
    for ring in figures.PUBLISHED:
        mask, turn = (found[n, ring]["transactions_per_s"] for n in ("idle-mask", "round-robin"))
        assert turn == pytest.approx(mask, rel=0.1)
    for key, published in figures.PUBLISHED[64].items():
        assert found["idle-mask", 64][key] == pytest.approx(published, rel=0.03)


def test_the_default_costs_are_what_the_fit_gives():
    for key, cost in figures.fit_costs({"duration": "10ms", "warmup": "3ms"}, rounds=2).items():
        default = getattr(Costs(), key.removeprefix("costs."))
        assert parse_duration(cost) == pytest.approx(default, rel=0.1)


@pytest.mark.parametrize(("workers", "completion"), [(1, 20), (3, 20), (3, 80)])
def test_with_no_overflow_the_workers_set_the_rate(workers, completion):
    costs = {"read": "20us", "completion": f"{completion}us", "signal": 0}
    found = totals(ring=512, workers=workers, costs=costs)
    assert found["synchronous_share"] == 0
    assert found["ios_per_s"] == pytest.approx(workers * 1e6 / (20 + completion), rel=0.04)


def test_waiting_for_a_device_uses_no_cpu():
    found = totals(ring=512, costs={"device": "200us"})
    assert found["worker_cpu"] == pytest.approx(40 / 240, rel=0.25)


def test_fanout_adds_wakeups_and_only_with_the_mask():
    def wakeups(protocol, fanout):
        return totals(protocols=[protocol], backends=4, workers=8, fanout=fanout)["wakeups"]

    assert wakeups("idle-mask", 2) > wakeups("idle-mask", 0) > 0
    assert wakeups("round-robin", 2) == wakeups("round-robin", 0)


def test_a_seed_repeats_and_replications_give_intervals():
    assert totals(backends=3, seed=5) == totals(backends=3, seed=5) != totals(backends=3, seed=6)
    spread = run(backends=3, replications=3)["intervals"]["wakeups"]
    assert spread["low"] < spread["mean"] < spread["high"]


@pytest.mark.parametrize(
    ("protocol", "keys", "fault"),
    [
        ("idle-mask-no-fallback", {"ring": 4}, "ExactlyOnce"),
        (
            "idle-mask-early-reset",
            {"backends": 3, "workers": 1, "pin_limit": 1, "duration": "100ms",
             "costs": {"latch": "30us", "scan": "200us"}},
            "NoStranded",
        ),
    ],
)  # fmt: skip
def test_a_fault_shows_in_a_timed_run_and_replays(protocol, keys, fault):
    (violation,) = run(protocols=[protocol], **keys)["violations"]
    assert violation["property"] == fault
    assert sim.replay(violation["trace"]).violations[0]["property"] == fault
    assert not run(**keys)["violations"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("rings: 16", "did you mean 'ring'"),
        ("ring: 1", "ring: must be at least 2"),
        ("workers: 33", "limit of 32"),
        ("workers: true", "expected a whole number"),
        ("costs: {completion: 5}", "as a duration"),
        ("costs: {complete: 5us}", "did you mean 'completion'"),
        ("duration: 1d", "over the limit"),
        ("protocols: [pg19]", "unknown aio protocol"),
        ("sweep: {ring: [16, 0]}", "at least 2"),
        ("settings: {fsync: off}", "takes no `settings`"),
    ],
)
def test_bad_input_names_its_line(cli, write, line, cause):
    ran = cli(write(f"model: aio\n{line}\n"), "--jobs", 1)
    assert ran.status == 2 and "s.yaml:2:" in ran.err and cause in ran.err


@pytest.mark.parametrize(("shared_buffers", "pin_limit"), [("128MB", 94), ("512MB", 376)])
def test_a_real_backend_looks_as_far_ahead_as_the_model(cluster, shared_buffers, pin_limit):
    cluster.start({"shared_buffers": shared_buffers, "max_parallel_workers_per_gather": 0})
    wanted = Workload(pin_limit=pin_limit).look_ahead()
    try:
        watcher, scanner = (cluster.connect(superuser=True) for _ in range(2))
        scanner.execute("CREATE EXTENSION IF NOT EXISTS pg_buffercache")
        scanner.execute(
            "CREATE TABLE IF NOT EXISTS t WITH (fillfactor = 10) AS "
            "SELECT repeat('x', 500) FROM generate_series(1, 3000)"
        )
        seen = Counter()
        deadline = time.monotonic() + 60
        while seen[wanted] < 20 and time.monotonic() < deadline:
            scanner.execute("SELECT pg_buffercache_evict_relation('t')")
            scan = threading.Thread(target=scanner.execute, args=["SELECT count(*) FROM t"])
            scan.start()
            while scan.is_alive():
                rows = watcher.execute(
                    "SELECT count(*) FROM pg_aios WHERE operation = 'readv' AND length = 131072 "
                    "GROUP BY pid"
                )
                seen.update(count for (count,) in rows)
        assert seen.most_common(1)[0][0] == wanted
    finally:
        cluster.stop()


@pytest.fixture(scope="module")
def cluster():
    cluster = Cluster(servers.bin_dir())
    if cluster.build.major != 18:
        pytest.skip("the model is of PostgreSQL 18")
    with cluster:
        yield cluster


def test_the_ring_is_rounded_up_to_a_power_of_two():
    def run(ring):
        overrides = {"ring": ring, "duration": "2ms", "warmup": "1ms"}
        return sim.run("aio-ring", protocols=["idle-mask"], overrides=overrides, jobs=1).runs[0]

    odd, even = run(33), run(64)
    assert odd["totals"] == even["totals"] != run(32)["totals"]
    assert "power of two: 64" in odd["notes"][-1]
    assert "the ring is often full" in even["bottleneck"]["sentence"]
