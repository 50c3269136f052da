"""Walls that arithmetic gives, and what the search says when there is none."""

import json

import pytest

import sim
from sim.api.capacity import capacity
from sim.api.importing import import_logs
from sim.notify.timed.capacity.probe import Length, Probe
from sim.notify.timed.capacity.remedies import blamed
from sim.notify.timed.capacity.search import CapacitySearch
from tests.paths import ROOT

WRITE = "BEGIN; INSERT INTO t DEFAULT VALUES; NOTIFY c; COMMIT"


def workload(loop="NOTIFY c", listener=None, **more):
    writers = {"count": 4, "rate": "10/s", "arrivals": "even", "loop": loop}
    sessions = {"w": writers, "l": {"setup": "LISTEN c"} | (listener or {})}
    return {"protocols": ["pg18"], "duration": "1s", "measured": True, "sessions": sessions} | more


def search(scenario, **options):
    [found] = capacity(scenario, remedies=False, jobs=1, **options).data["capacities"]
    return found


def test_the_longest_flush_that_is_tried_still_has_commit_delay_added():
    loop = "BEGIN; INSERT INTO t DEFAULT VALUES; NOTIFY c; COMMIT"
    scenario = {
        "sessions": {"w": {"count": 8, "rate": "50/s", "loop": loop}},
        "settings": {"commit_delay": 4000, "commit_siblings": 0},
        "duration": "1s",
    }
    [found] = sim.capacity(scenario, protocols="pg18", remedies=False).data["capacities"]
    assert found["range"][0] < 1000 / (4 + 4)


def test_the_writer_lock_allows_one_flush_at_a_time(cli, write, tmp_path):
    file = write(json.dumps(workload(WRITE, costs={"wal_flush": "10ms"})))
    ran = cli("capacity", file, "--json", "--jobs", 1, "--p99", "1s", "--out", tmp_path / "out")
    [found] = ran.json["capacities"]
    assert ran.status == 0 and found["bottleneck"]["resource"] == "writer lock"
    assert found["transactions_per_s"] == pytest.approx(100, rel=0.08)
    assert found["speed"] < found["fails_at"] <= 1.05 * found["speed"]
    assert found["sentence"].endswith("); then the writer lock is the limit.")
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
    slow = {"costs.wal_flush": "20ms", "sensitivity": False, "measured": True, "unknowns": None}
    # A listener sits in a transaction, which more load would not shorten.
    found = search(imported.scenario, protocols=["pg19"], overrides=slow)
    assert found["speed"] == 0 and found["held_back_ms"] > 100
    found = search(imported.scenario, protocols=["pg19"], overrides=slow, p99="1min")
    [run] = sim.run(imported.scenario, protocols=["pg19"], overrides=slow | {"speed": 1e4}).runs
    flat_out = imported.data["seconds"] / run["duration_s"]
    assert found["speed"] == pytest.approx(flat_out, rel=0.15)


@pytest.mark.parametrize("tells", [True, False], ids=["throughput", "bisection"])
@pytest.mark.parametrize("wall", [0.01, 0.97, 1, 4.2, 31_000, 1e7])
def test_the_search_brackets_any_wall_in_few_runs(wall, tells):
    class Prober:
        rate, p99_ms, violations, frozen, runs = 10.0, 100.0, {}, False, []
        workload = type("Workload", (), {"speed": 1.0, "traffic": None})

        def __call__(self, speed, length, overload=None):
            self.runs.append(length)
            carried = speed <= wall * (1 if length is Length.LONG or speed == 1 else 1.2)
            point = {
                "speed": speed, "carried": carried, "steady": carried, "delivery_p99_ms": 1,
                "reasons": [] if carried else ["it grows"], "offered_per_s": speed,
                "bottleneck": {"resource": "cpu"},
            }  # fmt: skip
            done = (wall / speed,) * 2 if tells and not carried else None
            return Probe(point, min(1, speed / wall) if tells else 0.5, done)

    found = CapacitySearch(Prober()).run()
    assert min(wall / 1.06, 1e6) <= found["speed"] <= wall
    assert Prober.runs.count(Length.LONG) <= 6 and (len(Prober.runs) <= 8 or not tells)
    assert all(each["carried"] == (each["speed"] <= found["speed"]) for each in found["curve"])


def test_a_range_covers_the_unknowns_names_the_widest_and_gates_ci(cli, write):
    def unknown(fact, least, most):
        ends = {"light": {"costs.wal_flush": least}, "heavy": {"costs.wal_flush": most}}
        return {"fact": fact, "range": [0, 1], "settle": "look"} | ends

    unknowns = {"a": unknown("a", "9ms", "11ms"), "b": unknown("the disk", "5ms", "20ms")}
    file = write(json.dumps(workload(WRITE, costs={"wal_flush": "10ms"}, unknowns=unknowns)))
    ran = cli(
        "capacity", file, "--no-remedies", "--p99", "1s", "--jobs", 1, "--json", "--require", 6
    )
    [found] = ran.json["capacities"]
    assert found["range"] == pytest.approx([50 / 1.25, 200 * 1.25], rel=0.1)
    assert found["speed"] > 6 and ran.status == 1 and ran.json["widest"] == "b"
    said = " ".join(str(sim.Result(ran.json)).split())
    assert "is not met" in said and "find out the disk: look" in said
    assert sim.Result(ran.json | {"require": 3}).exit_status == 0


def test_a_function_that_may_write_is_taken_to():
    scenario = workload("BEGIN; SELECT enqueue(); NOTIFY c; COMMIT", costs={"wal_flush": "10ms"})
    found = search(scenario)
    assert found["transactions_per_s"] == pytest.approx(100, rel=0.08) and found["range"][1] > 5000
    declared = search(scenario | {"effects": [{"match": "enqueue", "writes": False}]})
    assert declared["range"][0] > 5000


def test_costs_that_nobody_measured_widen_the_range():
    assumed, measured = (search(workload(measured=each))["range"] for each in (False, True))
    assert assumed[1] / assumed[0] > 5 and measured[1] / measured[0] < 1.6


@pytest.mark.parametrize(("kind", "speed"), [("steady", 100), ("grows", 2000 / 1010)])
def test_other_work_takes_its_share_of_the_cores(kind, speed):
    effects = [{"match": name, "time": "1ms", "writes": False} for name in ("ours", "theirs")]
    scenario = workload("SELECT ours(); NOTIFY c", effects=effects, cores=2)
    other = {"count": 4, "rate": "1000/s", "background": kind, "loop": "SELECT theirs()"}
    scenario["sessions"]["other"] = other
    found = search(scenario)
    assert found["speed"] == pytest.approx(0.88 * speed, rel=0.17)
    assert found["transactions_per_s"] == pytest.approx(10 * found["speed"])


def test_needless_wakeups_are_blamed_where_they_keep_the_lock_s_holder_from_a_core():
    scenario = workload(WRITE, costs={"wal_flush": "200us", "Wake": "200us"})
    scenario["sessions"]["idle"] = {"count": 20, "setup": "LISTEN other"}
    found = search(scenario)
    assert found["bottleneck"]["cause"] == "needless wakeups"


def test_the_limit_named_is_the_one_whose_remedy_gains_most():
    lock, cpu = ({"resource": each, "sentence": ""} for each in ("writer lock", "cpu"))
    wakeups = {"version 19": 3, "faster flush": 1.2, "more cores": 1.8, "batching": 9}
    flush = {"version 19": 1, "faster flush": 1.9, "more cores": 1.1, "batching": 9}
    assert blamed(lock, wakeups)["cause"] == "needless wakeups"
    other_work = {"version 19": 1.2, "faster flush": 1.05, "more cores": 2.1}
    assert "cause" not in blamed({"resource": "cpu", "sentence": ""}, other_work)
    assert [blamed(each, flush)["resource"] for each in (lock, cpu)] == ["writer lock"] * 2


def test_a_log_that_does_not_show_who_listens_gets_no_verdict(cli, tmp_path):
    ran = cli("capacity", import_logs(ROOT / "examples/shop.log.gz", tmp_path).scenario)
    assert ran.status == 3 and "how many sessions listen" in ran.err


def test_a_result_of_the_first_release_opens_whole():
    result = sim.load_result(ROOT / "tests/released/format-1/capacity.json")
    assert "pg18 with 4 cores" in str(result) and "<svg" in result.to_html()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["notify-only"], "is a closed loop"),
        (["ping-pong"], "closed loop"),
        (["queue-stays-full"], "a script has no clock"),
        (["aio-ring"], "for the notify queue"),
        (["notify-only", "--require", "nan"], "--require: expected a speed"),
        (["notify-only", "--p99", "100"], "--p99: cannot read"),
    ],
)
def test_bad_input(arguments, cause, cli):
    ran = cli("capacity", *arguments)
    assert ran.status == 2 and cause in ran.err
