"""Walls that arithmetic gives, and what the search says when there is none."""

import json

import pytest

import sim
from sim.api.capacity import capacity
from sim.api.importing import import_logs
from sim.notify.timed.capacity.search import Search
from tests.paths import ROOT

WRITE = "BEGIN; INSERT INTO t DEFAULT VALUES; NOTIFY c; COMMIT"


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    for name, value in {"_ROUGH": 150, "_FINE": 700, "_FINE_OF_A_LOG": 400}.items():
        monkeypatch.setattr(f"sim.notify.timed.capacity.probe.{name}", value)


def workload(loop="NOTIFY c", listener=None, **more):
    writers = {"count": 4, "rate": "10/s", "arrivals": "even", "loop": loop}
    sessions = {"w": writers, "l": {"setup": "LISTEN c"} | (listener or {})}
    return {"protocols": ["pg18"], "duration": "1s", "sessions": sessions} | more


def search(scenario, **options):
    [found] = capacity(scenario, remedies=False, jobs=1, **options).data["capacities"]
    return found


def test_the_writer_lock_allows_one_flush_at_a_time(cli, write, tmp_path):
    file = write(json.dumps(workload(WRITE, costs={"wal_flush": "10ms"})))
    ran = cli("capacity", file, "--json", "--jobs", 1, "--p99", "1s", "--out", tmp_path / "out")
    [found] = ran.json["capacities"]
    assert ran.status == 0 and found["bottleneck"]["resource"] == "writer lock"
    assert found["transactions_per_s"] == pytest.approx(100, rel=0.08)
    assert found["speed"] < found["fails_at"] <= 1.05 * found["speed"]
    assert found["sentence"].endswith("txn/s; then the writer lock is the limit.")
    gains = {each["remedy"]: each["speed"] / found["speed"] for each in ran.json["remedies"]}
    assert gains["faster flush"] == pytest.approx(2, rel=0.1) and gains["batching"] > 1.7
    assert [gains["version 19"], gains["more cores"]] == pytest.approx([1, 1], rel=0.08)
    assert "<svg" in (tmp_path / "out/report.html").read_text()
    assert "pg18 carries" in str(sim.load_result(tmp_path / "out/result.json"))


def test_a_slow_listener_sets_the_pace_even_below_today_s_load():
    found = search(workload(listener={"read_time": "200ms"}), p99="1min")
    assert found["speed"] == pytest.approx(0.5, rel=0.08) and "only" in found["sentence"]
    assert found["bottleneck"]["resource"] in ("listener", "queue")


@pytest.mark.parametrize(
    ("scenario", "resource"),
    [
        (workload("SELECT 1/0"), "errors"),
        (workload(WRITE, costs={"wal_flush": "200ms"}), "latency"),
    ],
)
def test_a_load_that_is_never_carried(scenario, resource):
    found = search(scenario)
    assert (found["speed"], found["bottleneck"]["resource"]) == (0, resource)
    assert "does not carry" in found["sentence"]


def test_a_log_s_wall_is_where_its_replay_stops_keeping_up(tmp_path):
    imported = import_logs(ROOT / "tests/logs/durations.log.gz", tmp_path)
    slow = {"costs.wal_flush": "20ms", "sensitivity": False}
    found = search(imported.scenario, protocols=["pg19"], overrides=slow)
    [run] = sim.run(imported.scenario, protocols=["pg19"], overrides=slow | {"speed": 1e4}).runs
    flat_out = imported.data["seconds"] / run["duration_s"]
    assert found["speed"] == pytest.approx(flat_out, rel=0.15)
    assert found["held_back_ms"] > 100  # a listener sits in a transaction


@pytest.mark.parametrize("wall", [0.01, 0.97, 1, 4.2, 31_000, 1e7])
def test_the_search_brackets_any_wall_in_few_runs(wall):
    class Prober:
        rate, p99_ms, violations, runs = 10.0, 100.0, {}, []
        workload = type("Workload", (), {"speed": 1.0, "traffic": None})

        def __call__(self, speed, fine):
            self.runs.append(fine)
            carried = speed <= wall * (1 if fine else 1.2)  # short runs are too hopeful
            return {
                "speed": speed, "carried": carried, "steady": carried, "busiest": 0.5,
                "reasons": [] if carried else ["it grows"], "delivery_p99_ms": 1,
                "offered_per_s": speed, "transactions_per_s": min(speed, wall),
                "bottleneck": {"resource": "cpu"},
            }  # fmt: skip

    found = Search(Prober()).run()
    assert min(wall / 1.05, 1e6) <= found["speed"] <= wall and sum(Prober.runs) <= 6
    assert all(each["carried"] == (each["speed"] <= found["speed"]) for each in found["curve"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["notify-only"], "is a closed loop"),
        (["ping-pong"], "closed loop"),
        (["queue-stays-full"], "a script has no clock"),
        (["aio-ring"], "for the notify queue"),
        (["notify-only", "--p99", "100"], "--p99: cannot read"),
    ],
)
def test_bad_input(arguments, cause, cli):
    ran = cli("capacity", *arguments)
    assert ran.status == 2 and cause in ran.err
