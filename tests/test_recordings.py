"""The simulator against what nine real server builds did with 59 scripts."""

from pathlib import Path

import pytest

import sim
from sim.studies import record
from sim.studies.record import outcome_of as as_recorded

FOLDER = Path(__file__).parent / "recordings"
NAMES = sorted(p.stem for p in FOLDER.glob("*.yaml") if "pg19" in record.read(p))
RECORDED = {"pg18", "direct", "alt1-v19", "alt1-v20", "alt1", "alt2", "alt3", "hybrid", "pg19"}

# Worked out from the properties' definitions, not from running the monitor.
VIOLATIONS = [
    ("NoStranded", RECORDED - {"pg18", "pg19"}, ["relisten_after_unread_signal"]),
    (
        "QueueRecovers",
        RECORDED,
        [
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
    (
        "NoTailPin",
        {"alt1-v19", "alt1-v20"},
        ["largest_transaction_that_fits", "multi_page_transaction_past_idle"],
    ),
    (
        "NoTailPin",
        {"alt1-v20"},
        [
            "two_databases_200x1000",
            "idle_on_other_channel",
            "idle_with_two_notifiers",
            "uninterested_listener_in_transaction",
            "mixed_00",
            "mixed_01",
            "mixed_02",
            "mixed_06",
        ],
    ),
]


def recorded(name):
    return record.read(FOLDER / f"{name}.yaml")


def test_every_recording_and_every_matched_protocol_is_covered():
    assert len(NAMES) == 59
    assert {name for _, _, names in VIOLATIONS for name in names} <= set(NAMES)
    runs = sim.run({"script": [{"l": "LISTEN c"}]}, protocols="all").runs
    assert {run["protocol"] for run in runs if run["evidence"] == "matched"} == RECORDED


@pytest.mark.parametrize("name", NAMES)
def test_recording(name):
    runs = {run["protocol"]: run for run in sim.run(FOLDER / f"{name}.yaml", jobs=1).runs}
    expected = recorded(name)
    assert runs.keys() == RECORDED
    for protocol, run in runs.items():
        assert as_recorded(run) == expected[protocol], protocol
        violated = {prop for prop, who, names in VIOLATIONS if protocol in who and name in names}
        assert {each["property"] for each in run["violations"]} == violated, protocol


@pytest.mark.parametrize(
    ("name", "build", "wrong", "field"),
    [
        ("two_databases_200x1000", "pg18", "pg18:cleanup_delay=5", "wakeups"),
        ("relisten_after_unread_signal", "pg19", "alt1", "received"),
        ("uninterested_listener_in_transaction", "alt1", "alt1-v20", "errors"),
        ("mixed_01", "pg18", "pg19", "queue_usage"),
    ],
)
def test_a_wrong_model_is_caught(name, build, wrong, field):
    (run,) = sim.run(FOLDER / f"{name}.yaml", protocols=[wrong]).runs
    assert as_recorded(run)[field] != recorded(name)[build][field]
