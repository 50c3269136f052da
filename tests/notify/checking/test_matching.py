"""TLC validates runs of the timed simulator, at PostgreSQL's real page size."""

import pytest

import sim
from sim.notify.machine.state import Geometry
from sim.notify.timed import drive
from sim.notify.traces import record
from sim.scenario import load
from tests.marks import long_unless
from tests.notify.checking.matching import first_mismatch

WORKLOAD = {
    "profile": "linux-2core",
    "cores": 3,
    "sessions": {
        "hot": {"count": 2, "setup": 'LISTEN "hot \\ ""one"""'},
        "cold": {"setup": "LISTEN cold"},
        "fickle": {
            "transactions": 2,
            "loop": "LISTEN cold; SELECT pg_notification_queue_usage(); UNLISTEN *",
        },
        "writers": {
            "count": 3,
            "transactions": 5,
            "loop": """\\set n random(1000, 7000)
                BEGIN;
                SELECT pg_notify('hot \\ "one"', repeat('x', :n));
                SELECT pg_notify('nobody', repeat('y', :n));
                SELECT pg_notify('nobody', repeat('z', 7000));
                COMMIT;""",
        },
    },
}


def recorded(protocol, **more):
    scenario = load(WORKLOAD | more).points[0]
    geometry = Geometry.of(scenario.settings)
    return record.recorded(lambda m: drive(scenario, m), sim.protocol(protocol), geometry)


@pytest.mark.parametrize(
    "protocol",
    long_unless(
        lambda each: each in ("pg18", "pg19"), ["pg18", "pg19", "watermark", "alt3", "skip-ranges"]
    ),
)
def test_a_timed_run_is_a_behaviour_of_the_spec(protocol):
    trace = recorded(protocol)
    assert {"QueueUsage", "AdvanceTail", "SendSignal"} <= {step["step"] for step in trace["steps"]}
    assert trace["steps"][-1]["state"]["head"] > 32 * 8192
    assert first_mismatch(trace) is None


@pytest.mark.parametrize(
    ("protocol", "step"), [("wal", "AppendCommitted"), ("pg19:on_abort=signal", "AppendPage")]
)
def test_so_is_one_with_aborts(protocol, step):
    trace = recorded(protocol, faults={"aborts": 0.3})
    assert {step, "MarkAborted", "ReadPage"} <= {each["step"] for each in trace["steps"]}
    assert first_mismatch(trace) is None


def test_a_corrupted_run_is_caught_at_its_step():
    trace = recorded("pg19")
    number, step = next((n, s) for n, s in enumerate(trace["steps"], 1) if s["step"] == "EndRead")
    step["state"]["slots"][step["backend"]]["pos"] += 4
    assert first_mismatch(trace) == number


def test_a_run_of_another_protocol_is_caught():
    trace = recorded("pg18") | {"protocol": "lag-only"}
    assert trace["steps"][first_mismatch(trace) - 1]["step"] == "ChooseTargets"
