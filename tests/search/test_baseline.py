"""--baseline and --fail-fast."""

from dataclasses import dataclass, replace

import pytest

import sim
from sim.core.check import traces_of, violated
from sim.search.model_hunt import hunt
from tests.marks import long_unless
from tools.studies import wrong_rules

BROKEN = ("hunt", "idle-mask-no-fallback", "--situation", "overflow", "--examples", 20, "--json")


@pytest.mark.parametrize("flags", [(), ("--fail-fast",)])
@pytest.mark.parametrize(
    ("baseline", "regressions"), [("round-robin:overflow=none", []), ("idle-mask", ["ExactlyOnce"])]
)
def test_only_a_fault_that_the_baseline_lacks_counts(cli, flags, baseline, regressions):
    ran = cli(*BROKEN, "--baseline", baseline, *flags)
    (check,) = ran.json["checks"]
    assert check["properties"]["ExactlyOnce"] == "violated"
    assert (check["regressions"], ran.status) == (regressions, len(regressions))


@pytest.mark.parametrize("engine", ["tlc", "machine"])
def test_fail_fast_stops_and_calls_nothing_unfinished_holds(engine):
    result = sim.check(
        "idle-mask-no-fallback", baseline="idle-mask", fail_fast=True, engine=engine, jobs=1
    )
    (check,) = result.checks
    assert check["properties"] == {"ExactlyOnce": "violated", "NoStranded": "inconclusive"}
    assert (check["regressions"], result.data["skipped"]) == (["ExactlyOnce"], 1)
    assert result.exit_status == 1


@pytest.mark.parametrize("engine", long_unless(lambda each: each == "machine", ["tlc", "machine"]))
def test_fail_fast_goes_on_past_what_the_baseline_excuses(engine):
    result = sim.check(
        "idle-mask:overflow=none,reset=before-wait",
        baseline="idle-mask-no-fallback",
        situations="overflow",
        fail_fast=True,
        engine=engine,
    )
    assert result.checks[0]["regressions"] == ["NoStranded"]


def test_the_baseline_must_be_of_the_same_mechanism(cli):
    ran = cli("check", "pg19", "--baseline", "csn")
    assert ran.status == 2 and "unknown protocol 'csn'" in ran.err


@pytest.mark.parametrize(("name", "found"), [("moves-from-same-page", True), ("cautious", False)])
@pytest.mark.usefixtures("no_plugins")
def test_check_ends_with_a_hunt_past_its_bounds(monkeypatch, name, found):
    wrong_rules.rules("positions", "harmless")
    monkeypatch.setattr("sim.notify.checking.situations._ORDER", ("joining", "anything"))
    monkeypatch.setitem(hunt.__kwdefaults__, "examples", 200)
    result = sim.check(name, baseline="pg19", fail_fast=True, jobs=1)
    assert [each["situation"] for each in result.checks] == ["joining", "anything"][: 1 + found]
    assert (result.checks[0]["regressions"], result.exit_status) == ([], found)
    said = " ".join(str(result).split())
    assert ("hunted with seed 1" if found else "no regression in 200 schedules") in said


def against(protocol, baseline, situation):
    result = sim.check(protocol, baseline=baseline, situations=situation, engine="machine", jobs=1)
    return result.checks[0]


@pytest.mark.parametrize(
    ("protocol", "situation", "faults"),
    [
        ("pg19", "first-listen", ["first-listen"]),
        ("pg19", "full-newcomer", ["full-queue"]),
        ("pg18", "after-read-error", ["failed-read"]),
        ("pg19-landed", "joining", ["staged-listen"]),
        ("pg19-landed", "read-error", ["failed-read", "stuck-advancing"]),
    ],
)
def test_known_faults_explain_every_failure_of_their_protocol(protocol, situation, faults):
    check = against(protocol, protocol, situation)
    assert (check["regressions"], check["excused"]) == ([], faults)
    assert {each["fault"] for each in traces_of(check).values()} == {*faults}


def test_a_new_loss_is_found_behind_a_known_one():
    @dataclass(frozen=True)
    class StartsLate(sim.IsAdvancing):
        def start(self, m, backend):
            # Only after pages have gone, so the known loss is the shorter of the two.
            return (m.head, False, 0) if m.stop_page else super().start(m, backend)

    mine = replace(sim.protocol("pg19"), name="mine", positions=StartsLate())
    check = against(mine, "pg19", "first-listen")
    assert (check["regressions"][0], check["excused"]) == ("NoLost", ["first-listen"])
    trace = check["counterexamples"]["NoLost"]
    assert "fault" not in trace


def test_a_known_fault_that_the_baseline_lacks_counts():
    check = against("pg19-landed", "pg19", "joining")
    assert "NoLost" in check["regressions"]
    assert "This is staged-listen" in str(sim.replay(check["counterexamples"]["NoLost"]))


def test_a_failure_with_no_name_is_compared_schedule_by_schedule():
    check = against("direct", "direct", "joining")
    assert check["regressions"] == []
    assert against("alt3", "direct", "pages")["regressions"] != []


@pytest.mark.parametrize("version", ["pg18", "pg19"])
def test_each_fix_cures_both_faults(version):
    for situation in ("first-listen", "full-newcomer"):
        assert violated(against(f"{version}-fixed", version, situation)) == []
