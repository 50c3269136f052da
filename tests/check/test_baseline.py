"""--baseline and --fail-fast."""

import pytest

import sim

FULL = {"situations": "full", "jobs": 1}


@pytest.mark.parametrize("fail_fast", [False, True])
def test_a_fault_that_the_baseline_shares_is_no_regression(fail_fast):
    result = sim.hunt("pg19", baseline="pg18", examples=150, fail_fast=fail_fast, **FULL)
    (check,) = result.checks
    assert check["properties"]["QueueRecovers"] == "violated"
    assert (check["regressions"], result.exit_status) == ([], 0)


def test_a_fault_that_the_baseline_lacks_is_one(cli):
    ran = cli(
        "hunt",
        "pg19",
        "--baseline",
        "watermark",
        "--situation",
        "full",
        "--examples",
        150,
        "--json",
    )
    assert (ran.status, ran.json["checks"][0]["regressions"]) == (1, ["QueueRecovers"])


@pytest.mark.parametrize("engine", ["tlc", "machine"])
def test_fail_fast_stops_and_calls_nothing_unfinished_holds(engine):
    result = sim.check(
        "idle-mask-no-fallback", baseline="idle-mask", fail_fast=True, engine=engine, jobs=1
    )
    (check,) = result.checks
    assert check["properties"] == {"ExactlyOnce": "violated", "NoStranded": "inconclusive"}
    assert (check["regressions"], result.data["skipped"]) == (["ExactlyOnce"], 1)
    assert result.exit_status == 1


@pytest.mark.parametrize("engine", ["tlc", "machine"])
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
