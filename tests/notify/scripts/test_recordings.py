"""The simulator against what real server builds did with the scripts in recordings/."""

import shutil

import pytest

import sim
from sim.notify.machine.machine import Machine
from sim.notify.machine.state import Geometry
from sim.notify.protocols.catalog import BUNDLED
from sim.notify.scripts.run import play
from sim.scenario import load
from tests.paths import ROOT
from tools.studies import record

FOLDER = ROOT / "tests" / "recordings"
NAMES = sorted(path.stem for path in FOLDER.glob("*.yaml"))
MATCHED = {each.name for each in BUNDLED if each.evidence == "matched"}
OCTOBER = {"direct", "alt1-v19", "alt1-v20", "alt1", "alt2", "alt3", "hybrid", "skip-ranges"}

# A server cannot show most properties, so these were not observed on one.
VIOLATIONS = [
    # Unregistering leaves wakeupPending set.
    ("NoStranded", OCTOBER | {"latency-target"}, ["relisten_after_unread_signal"]),
    # UNLISTEN * overlooks a LISTEN of its own transaction.
    ("OnlyCommitted", {"v31"}, ["listen_then_unlisten_star", "unlisten_star"]),
    (
        "QueueRecovers",
        MATCHED,
        [
            "behind_an_aborted_batch",
            "stalled_1000",
            "stalled_4000",
            "stalled_commits_just_in_time",
            "stalled_disconnects",
            "overflow_idle_listener_disconnect",
            "overflow_idle_listener_unlisten",
            "overflow_no_listener_own_listen",
            "overflow_no_listener_usage",
        ],
    ),
    ("QueueRecovers", {"alt1-v20"}, ["uninterested_listener_in_transaction"]),
    # Lag is measured from a hint, while pos holds the tail.
    (
        "NoTailPin",
        {"alt1-v19", "alt1-v20", "skip-ranges"},
        ["largest_transaction_that_fits", "multi_page_transaction_past_idle"],
    ),
    (
        "NoTailPin",
        {"alt1-v20", "skip-ranges"},
        [
            "idle_with_two_notifiers",
            "uninterested_listener_in_transaction",
            "mixed_01",
            "mixed_02",
            "mixed_06",
            "seven_unwanted_batches",
        ],
    ),
    ("NoTailPin", {"alt1-v20"}, ["two_databases_200x1000", "idle_on_other_channel", "mixed_00"]),
    # A laggard off the tail's page is not woken.
    (
        "NoTailPin",
        {"single-listener", "multicast"},
        ["idle_on_other_channel", "two_databases_200x1000"],
    ),
    # No laggard is.
    ("NoTailPin", {"v25"}, ["behind_an_aborted_batch"]),
]


def recorded(name):
    return record.read(FOLDER / f"{name}.yaml")


def test_a_protocol_is_matched_only_if_its_build_was_recorded():
    assert {name for _, _, names in VIOLATIONS for name in names} <= set(NAMES)
    builds = [recorded(name).keys() for name in NAMES]
    assert sum(each == MATCHED for each in builds) == 59
    assert all(MATCHED - {"alt1", "pg19"} <= each <= MATCHED for each in builds)


@pytest.mark.parametrize("name", NAMES)
def test_recording(name):
    expected = {protocol: outcome for protocol, outcome in recorded(name).items() if outcome}
    runs = sim.run(FOLDER / f"{name}.yaml", protocols=list(expected), jobs=1).runs
    assert [run["protocol"] for run in runs] == list(expected)
    for protocol, run in zip(expected, runs, strict=True):
        assert run["evidence"] == "matched"
        assert record.outcome_of(run) == expected[protocol], protocol
        violated = {prop for prop, who, names in VIOLATIONS if protocol in who and name in names}
        assert {each["property"] for each in run["violations"]} == violated, protocol


@pytest.mark.parametrize("name", NAMES)
def test_a_script_hangs_a_build_only_by_signalling_state_machine_in_a_transaction(name):
    scenario = load(FOLDER / f"{name}.yaml", protocols=["state-machine"]).points[0]
    machine = Machine(scenario.protocols[0], Geometry.of(scenario.settings))
    spinning = set()

    def look(_):
        if any(b.in_transaction and b.interrupt for b in machine.backends.values()):
            spinning.add("state-machine")

    play(scenario, machine, look)
    assert {protocol for protocol, outcome in recorded(name).items() if not outcome} == spinning


@pytest.mark.parametrize(
    ("name", "build", "wrong", "field"),
    [
        ("two_databases_200x1000", "pg18", "pg18:cleanup_delay=5", "wakeups"),
        ("relisten_after_unread_signal", "pg19", "alt1", "received"),
        ("uninterested_listener_in_transaction", "alt1", "alt1-v20", "errors"),
        ("mixed_01", "pg18", "pg19", "queue_usage"),
        ("channel_without_listener", "multicast", "multicast:targets=by-channel", "wakeups"),
        ("seventeen_listeners", "multicast", "multicast:threshold=15", "wakeups"),
        ("seventeen_listeners", "multicast", "multicast:threshold=17", "wakeups"),
        ("listen_undone_marks_channel", "single-listener", "multicast", "wakeups"),
        ("unlisten_star_then_listen", "single-listener", "multicast:threshold=1", "wakeups"),
        ("reconnect_changes_slot_order", "multicast", "multicast:laggards=all", "wakeups"),
        ("listen_after_being_passed", "skip-ranges", "skip-ranges:max_ranges=6", "received"),
        ("seven_unwanted_batches", "skip-ranges", "alt1", "queue_usage"),
        ("behind_an_aborted_batch", "v25", "v23", "wakeups"),
        ("behind_an_aborted_batch", "v23", "v25", "wakeups"),
        ("listen_then_unlisten_star", "v31", "v31:targets=by-channel", "received"),
    ],
)
def test_a_wrong_model_is_caught(name, build, wrong, field):
    (run,) = sim.run(FOLDER / f"{name}.yaml", protocols=[wrong]).runs
    assert record.outcome_of(run)[field] != recorded(name)[build][field]


def test_recording_again_changes_only_that_protocol(tmp_path):
    for suffix in (".yaml", ".json"):
        shutil.copy(FOLDER / f"relisten_after_unread_signal{suffix}", tmp_path / f"copy{suffix}")
    script = tmp_path / "copy.yaml"
    outcomes = record.read(script)
    outcomes |= {"pg18": outcomes["direct"], "direct": None}
    record.write(script, outcomes)
    assert record.read(script) == outcomes
