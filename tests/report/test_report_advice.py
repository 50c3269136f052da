"""The cause, workaround and fix that a failed script gets."""

import shlex

import pytest

import sim
from sim.notify.scripts import advice
from tests.paths import ROOT

RECORDINGS = ROOT / "tests" / "recordings"
FLOOD = "SELECT pg_notify('c', repeat('x', 7000) || i) FROM generate_series(1, 70) i"


def full_queue(*before):
    script = [*before, {"big": FLOOD}, {"app": "NOTIFY c"}]
    return {"settings": {"max_notify_queue_pages": 64}, "script": script}


def violation(scenario, protocol):
    (found,) = sim.run(scenario, protocols=[protocol]).runs[0]["violations"]
    return found


def test_the_advice_on_a_full_queue_depends_on_who_holds_the_tail():
    nobody = violation(full_queue(), "pg18")
    assert nobody["statement"] == 1
    assert "Statement 0 filled the queue and then failed" in nobody["advice"]["cause"]
    assert "pg_notification_queue_usage()" in nobody["advice"]["workaround"]
    assert "UNLISTEN" not in nobody["advice"]["workaround"]

    held = violation(full_queue({"sleeper": 'LISTEN "Odd ""one"'}), "pg18")
    assert held["statement"] == 2
    assert "The listener sleeper sleeps at the tail" in held["advice"]["cause"]
    assert "have sleeper UNLISTEN and LISTEN again" in held["advice"]["workaround"]
    assert {step["statement"] for step in held["trace"]["steps"] if "note" in step} == {1, 2}


def test_it_says_why_a_later_notify_succeeds():
    said = violation("queue-stays-full", "pg19")["advice"]["workaround"]
    assert said.endswith("Statement 2 of this script moves the tail, so statement 3 succeeds.")


@pytest.mark.parametrize(
    ("name", "protocol", "cause", "change"),
    [
        ("relisten_after_unread_signal", "alt1", "set since statement 3", "reset_on_register=true"),
        ("idle_on_other_channel", "alt1-v20", "n's ChooseTargets", "wake_by_pos=true"),
        ("overflow_no_listener_usage", "pg19", "No listener holds", "pg19-fixed"),
    ],
)
def test_the_fix_that_is_offered_mends_the_script(name, protocol, cause, change):
    scenario = RECORDINGS / f"{name}.yaml"
    said = violation(scenario, protocol)["advice"]
    fixed = shlex.split(said["command"])[-1]
    assert cause in said["cause"]
    assert fixed.endswith(change)
    assert sim.run(scenario, protocols=[fixed]).exit_status == 0


def test_nothing_is_offered_that_has_not_been_seen_to_work(monkeypatch):
    monkeypatch.setattr(advice, "_USAGE", "SELECT 1")
    monkeypatch.setattr(advice, "_RECOVERY", {"channel_lookup": "hash"})
    said = violation(full_queue(), "pg18")["advice"]
    assert said["workaround"].startswith("None")
    assert said["fix"].startswith("None")

    monkeypatch.setattr(advice, "LONGEST_TRIED", 10)
    assert list(violation(full_queue(), "pg18")["advice"]) == ["cause"]
