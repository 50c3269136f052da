import pytest

import sim
from sim.core.check import violated
from sim.search import graphs
from sim.worker.mechanism import WORKER
from tests.marks import long_unless

#: Each slip, the situation that shows it, and what mends it.
SLIPS = [
    ("start=fetch-listen", "starting", "start=listen-fetch"),
    ("start=listen", "starting", "start=listen-fetch"),
    ("reconnect=fetch-listen", "lost-connection", "reconnect=listen-fetch"),
    ("reconnect=listen", "lost-connection", "reconnect=listen-fetch"),
    ("reconnect=nothing", "silent-death", "reconnect=listen-fetch"),
    ("fetch=one", "merged", "fetch=all"),
    ("wake=clear-after", "competing", "wake=clear-before"),
    ("notify=after-commit", "producer-crash", "notify=in-transaction"),
    ("pool=transaction", "merged", "pool=session"),
    ("heartbeat=false", "silent-death", "heartbeat=true"),
]
#: By key, the step at which the job loses its wakeup, where that is not for want of a listener.
CAUSES = {"fetch": ("SELECT",), "wake": ("ClearFlag",), "notify": ("Crash",)}


def check(spec, *situations):
    return sim.check(spec, situations=situations, engine="machine", jobs=1)


def said(result):
    return " ".join(str(result).split())


@pytest.mark.parametrize(("slip", "situation", "cure"), SLIPS)
def test_each_slip_strands_a_job_and_is_offered_its_cure(slip, situation, cure):
    result = check(f"worker:server=ideal,{slip}", situation)
    trace = result.checks[0]["counterexamples"]["NoStrandedJob"]
    assert "fault" not in trace
    assert sim.replay(trace).violations
    assert f"The smallest change that passes is {cure}, " in said(result)
    (marked,) = (each["step"] for each in trace["steps"] if "cause" in each)
    assert marked in CAUSES.get(slip.partition("=")[0], ("COMMIT", "Disconnect", "GoSilent"))


@pytest.mark.parametrize("keys", ["server=ideal", "server=ideal,pool=session", "barrier=true"])
def test_a_sound_worker_holds_everywhere(keys):
    result = check(f"worker:{keys}")
    assert [(each["properties"], each["untested"]) for each in result.checks] == [
        ({"NoStrandedJob": "holds"}, [])
    ] * len(WORKER.situations)


def test_on_a_released_server_only_the_first_listen_strands_a_job():
    result = check("worker")
    faults = {t["fault"] for each in result.checks for t in each["counterexamples"].values()}
    assert (faults, result.exit_status) == ({"first-listen"}, 1)
    assert "Only the lost first LISTEN" in said(result)
    assert "All of the counterexamples show known faults: first-listen." in said(result)
    steps = result.checks[0]["counterexamples"]["NoStrandedJob"]["steps"]
    assert [each["step"] for each in steps if "cause" in each] == ["AdvanceTail"]
    assert "passes is barrier=true, " in said(result)


def test_the_known_fault_hides_no_slip_behind_a_baseline():
    def regressions(spec):
        found = sim.check(spec, situations="starting", baseline="worker", engine="machine", jobs=1)
        return found.checks[0]["regressions"]

    assert regressions("worker:pool=session") == []
    assert regressions("worker:wake=clear-after") == ["NoStrandedJob"]


def test_a_poll_is_reported_and_changes_no_verdict():
    result = check("worker:reconnect=listen,poll=5s", "lost-connection")
    assert violated(result.checks[0]) == ["NoStrandedJob"]
    assert "bounds that wait at 5 s" in said(result)


def test_a_hunt_finds_a_slip_and_advises_too():
    result = sim.hunt("worker:fetch=one,server=ideal", situations="merged", examples=50, jobs=1)
    assert "passes is fetch=all, " in said(result)


def test_a_scenario_s_file_names_the_protocols(cli, write):
    file = write("model: worker\nprotocols:\n  - {base: worker, barrier: true, heartbeat: no}\n")
    ran = cli("check", file, "--situation", "silent-death", "--engine", "machine")
    assert ran.status == 1 and "heartbeat=true" in ran.out


@pytest.mark.parametrize(
    ("keys", "choices"),
    [("fetch=some", "known: all, one"), ("retries=1", "known: start, reconnect")],
)
def test_an_unknown_key_or_value_lists_the_choices(cli, keys, choices):
    ran = cli("check", f"worker:{keys}")
    assert ran.status == 2 and choices in ran.err


PAIRS = [
    ("worker:barrier=true,wake=clear-after,fetch=one", "competing"),
    ("worker:reconnect=fetch-listen,notify=after-commit,start=listen", "producer-crash"),
    ("worker:reconnect=fetch-listen", "silent-death"),
    ("worker:reconnect=nothing,pool=transaction", "lost-connection"),
    ("worker:heartbeat=false,server=ideal", "silent-death"),
    ("worker:start=fetch-listen", "starting"),
]


@pytest.mark.parametrize(("spec", "situation"), long_unless(PAIRS[:2].__contains__, PAIRS))
def test_the_spec_and_the_machine_have_equal_state_graphs(spec, situation):
    assert graphs.compare(WORKER.model(sim.protocol(spec), situation, {}))["equal"]


def run(protocol="worker", **keys):
    scenario = {"model": "worker", "protocols": [protocol], "rate": "2/s", "duration": "200s"}
    return sim.run(scenario | keys, jobs=1).runs[0]


def test_every_worker_fetches_for_every_job():
    one, eight = (run(workers=count)["totals"] for count in (1, 8))
    assert one["empty_fetches"] == pytest.approx(one["jobs"], rel=0.1)
    assert eight["empty_fetches"] == pytest.approx(8 * eight["jobs"], rel=0.1)


@pytest.mark.parametrize("seconds", [1, 4])
def test_a_worker_that_hears_nothing_waits_for_its_poll(seconds):
    found = run("worker:pool=transaction", workers=1, poll=f"{seconds}s")
    assert found["latency"]["wait"]["p50_ms"] == pytest.approx(500 * seconds, rel=0.2)
    assert found["latency"]["wait"]["max_ms"] < 1100 * seconds
    assert [each["property"] for each in found["violations"]] == ["NoStrandedJob"]


def test_a_sound_worker_strands_nothing_through_failures():
    found = run("worker:barrier=true", disconnect_every="5s", silence_every="30s", batch=3)
    assert found["violations"] == []
    assert found["latency"]["wait"]["max_ms"] > 100
