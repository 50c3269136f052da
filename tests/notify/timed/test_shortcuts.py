"""The shortcuts against the plain path, in which each step is an event of its own."""

from collections import Counter

import pytest

from sim.engine.kernel import Core
from sim.notify.machine.machine import Machine
from sim.notify.machine.state import Geometry
from sim.notify.timed import backend, drive, fast_path, signalling, step_costs, symmetry
from sim.notify.timed.fast_path import FastPath
from sim.notify.traces import record
from sim.scenario import load
from tests.notify.checking.matching import first_mismatch
from tests.notify.timed.helpers import IDLE, PING_PONG, WRITE_AND_NOTIFY, simulate

HEARS = {"count": 3, "setup": "LISTEN c"}


def beside(idle, **writers):
    return {"idle": IDLE | {"count": idle}, "l": HEARS, "w": {"loop": "NOTIFY c", **writers}}


WORKLOADS = {
    "one notifier": {"sessions": beside(400, transactions=25)},
    # With overlap the two paths meet different schedules, so it takes more to average those out.
    "four notifiers": {"sessions": beside(70, count=4, transactions=100), "replications": 2},
    "many cores": {"sessions": beside(100, count=8, transactions=8), "profile": "m3-max"},
    "open loop": {
        "sessions": beside(200, count=4, transactions=8, rate="300/s", loop=WRITE_AND_NOTIFY)
    },
    "ping-pong": {"sessions": {"idle": IDLE, **PING_PONG}, "duration": "100ms"},
}


@pytest.mark.parametrize("name", WORKLOADS)
def test_shortcuts_are_within_3_percent_of_the_plain_path(name):
    quick, plain = (simulate(**WORKLOADS[name], shortcuts=on)["totals"] for on in (True, False))
    for key in ("transactions_per_s", "deliveries_per_s", "wakeups"):
        assert quick[key] == pytest.approx(plain[key], rel=0.03), key


@pytest.mark.parametrize(("idle", "seed"), [(100, 1), (400, 1), (1000, 2), (1000, 3)])
def test_beside_one_notifier_even_the_slowest_delivery_is_that_of_the_plain_path(idle, seed):
    quick, plain = (
        simulate(beside(idle, transactions=8), seed=seed, shortcuts=on) for on in (True, False)
    )
    for key in ("wakeups", "signals"):
        assert quick["totals"][key] == plain["totals"][key] == 8 * (idle + 3)
    assert quick["wakeups_by_cause"] == plain["wakeups_by_cause"]
    for kind in ("delivery", "commit"):
        ours, theirs = (each["latency"][kind]["p99_ms"] for each in (quick, plain))
        assert ours == pytest.approx(theirs, rel=0.05), kind


@pytest.fixture
def taken(monkeypatch):
    """How often each shortcut did something."""
    counts = Counter()

    def spy(owner, name):
        real = getattr(owner, name)

        def counted(*arguments):
            result = real(*arguments)
            counts[name] += bool(result)
            return result

        monkeypatch.setattr(owner, name, counted)

    spy(step_costs.StepCosts, "short_read")
    spy(backend.TimedBackend, "_fast_path")
    spy(FastPath, "read")
    return counts


def test_the_key_turns_every_shortcut_off(taken):
    simulate(beside(200, transactions=6), shortcuts=False)
    assert not +taken
    simulate(beside(200, transactions=6))
    assert len(+taken) == 3


def test_needless_reads_share_an_event_even_when_notifiers_overlap(taken):
    totals = simulate(beside(40, count=8, transactions=10))["totals"]
    assert taken["read"] > totals["wakeups"] / 2


def test_symmetric_listeners_share_a_process(taken):
    wakeups = simulate(beside(1000, transactions=5))["totals"]["wakeups"]
    assert wakeups == 5015 and taken["read"] < wakeups / 10


KILL = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE query = 'LISTEN idle_200'"


@pytest.mark.parametrize(
    "other",
    [
        {"start": "NOTIFY idle_200", "begin_at": "30ms"},
        {"start": 'NOTIFY "Idle_200"', "begin_at": "30ms"},
        {"start": KILL, "begin_at": "30ms"},
        {"loop": "NOTIFY c", "transactions": 4},
    ],
    ids=["notified", "nearly notified", "terminated", "overlap"],
)
def test_listeners_that_turn_out_to_differ_have_a_process_each(other, monkeypatch):
    sessions = beside(400, transactions=4) | {"other": other}
    merged = simulate(sessions, replications=1)
    monkeypatch.setattr(symmetry, "_MOST_CORES", 0)
    assert simulate(sessions, replications=1) == merged


@pytest.mark.parametrize("writers", [{"count": 3}, {"loop": WRITE_AND_NOTIFY}])
def test_a_recorded_run_is_the_same_run(writers, monkeypatch):
    """Or a violation that a run has met would have no trace."""
    monkeypatch.setattr(symmetry, "_WORTHWHILE", 2)
    sessions = beside(70, transactions=4, **writers)
    (scenario,) = load({"sessions": sessions}, protocols=["pg18"]).points
    numbers = []

    def run(m):
        numbers.append(drive(scenario, m, symmetry="count" not in writers).numbers())

    run(Machine(scenario.protocols[0]))
    record.recorded(run, scenario.protocols[0], Geometry())
    assert numbers[0] == numbers[1]


def test_tlc_accepts_a_run_with_shortcuts(taken, monkeypatch):
    monkeypatch.setattr(backend, "MANY_TARGETS", 1)
    (scenario,) = load(
        {"sessions": beside(6, transactions=6), "costs": {"timeslice": "10us"}}, protocols=["pg18"]
    ).points
    trace = record.recorded(lambda m: drive(scenario, m), scenario.protocols[0], Geometry())
    assert taken["_fast_path"] and taken["short_read"]
    assert first_mismatch(trace) is None


def outcome(sessions, protocol):
    (scenario,) = load({"sessions": sessions}, protocols=[protocol]).points
    machine = Machine(scenario.protocols[0])
    numbers = drive(scenario, machine).numbers()
    slots = {
        name for kind in type(machine.helper).__mro__ for name in getattr(kind, "__slots__", ())
    }

    def shown(value):
        return sorted(map(repr, value)) if isinstance(value, set | frozenset) else repr(value)

    state = [{name: shown(getattr(b, name)) for name in slots} for b in machine.backends.values()]
    return numbers, machine.moves, state


@pytest.mark.parametrize("protocol", ["pg18", "lag-only", "out-of-order"])
@pytest.mark.parametrize("writes", ["", "INSERT INTO t DEFAULT VALUES \\; "])
def test_the_fast_path_is_exactly_its_steps(protocol, writes, taken, monkeypatch):
    notify = "SELECT pg_notify('idle_' || (:n % 80), repeat('x', :n))"
    sessions = beside(
        40, count=3, transactions=12, loop=f"\\set n random(0, 7000)\n{writes}{notify}"
    )
    quick = outcome(sessions, protocol)
    assert taken["read"] or protocol != "pg18"
    monkeypatch.setattr(fast_path, "Machine", None)  # so that it takes every machine to be watched
    assert outcome(sessions, protocol) == quick


def test_signals_that_share_an_event_are_exactly_those_sent_singly(monkeypatch):
    monkeypatch.setattr(signalling, "_AHEAD", 0)
    sessions = beside(60, count=3, transactions=5)
    together = outcome(sessions, "pg18")
    monkeypatch.setattr(Core, "unobserved", lambda _: 0)
    assert outcome(sessions, "pg18") == together
