"""The designs that change more than a rule: wal, the takeover of watermark, the full-queue fix."""

import pytest

import sim
from sim.notify.machine.machine import Machine
from sim.notify.machine.state import Geometry, Transaction
from sim.notify.mechanism import NOTIFY
from sim.search.explore import explore
from sim.sql.statement import Notification

FIX = "pg18:when_full=advance-tail,on_abort="


def cluster(protocol, geometry=None, **listening):
    machine = Machine(sim.protocol(protocol), geometry)
    for name in ("n1", "n2", *listening):
        start(machine, machine.connect(name), listen=listening.get(name, ""))
        machine.settle()
    return machine, *machine.backends.values()


def start(machine, backend, channels="", listen="", until=None):
    notify = [Notification.of(each, str(i).ljust(5000)) for i, each in enumerate(channels)]
    machine.pre_commit(backend, Transaction(notify, listen))
    while until and backend.pc != until:
        machine.step(backend)


def test_wal_appends_one_small_entry_for_a_whole_transaction():
    script = [
        {"l": "LISTEN a"},
        {"n": "BEGIN; NOTIFY a, '1'; NOTIFY b; NOTIFY a, '2'; COMMIT"},
        {"n": "BEGIN; NOTIFY a, 'gone'; ROLLBACK"},
    ]
    (run,) = sim.run({"script": script}, protocols=["wal"]).runs
    assert run["sessions"]["l"]["received"] == [[1, "a", "1"], [1, "a", "2"]]
    machine, n1, _, listener = cluster("wal", l="a")
    start(machine, n1, "aba")
    machine.settle()
    assert (machine.head, machine.wal_reads, listener.deliveries) == (16, 1, 2)


def test_wal_delivers_in_the_order_of_the_appends():
    machine, n1, n2, listener = cluster("wal", l="a")
    start(machine, n1, "a", until="AppendCommitted")
    start(machine, n2, "a", until="Idle")
    machine.settle()
    assert (listener.deliveries, list(machine.monitor.violations)) == (2, ["CommitOrder"])


def test_wal_refuses_nothing_however_far_a_listener_lags():
    machine, n1, _, listener = cluster("wal", Geometry(page_size=32, max_pages=2), l="a")
    machine.begin(listener)
    for _ in range(10):
        start(machine, n1, "a", until="Idle")
    assert machine.usage() == 2.5
    machine.end(listener)
    machine.settle()
    assert (listener.deliveries, machine.monitor.violations) == (10, {})


def test_the_monitor_objects_when_a_notification_in_the_wal_is_skipped():
    machine, n1, _, listener = cluster("wal", l="a")
    start(machine, n1, "a", until="ChooseTargets")
    listener.pos = machine.head
    machine.settle()
    assert list(machine.monitor.violations) == ["NoLost"]


@pytest.mark.parametrize(
    ("protocol", "stalled", "woken", "held"),
    [
        ("watermark", "a", [1, 0], False),
        ("watermark", "ab", [1, 1], False),
        ("watermark:takeover=false", "a", [0, 0], True),
    ],
)
def test_a_later_notifier_announces_for_a_stalled_one(protocol, stalled, woken, held):
    machine, n1, n2, *listeners = cluster(protocol, wanting="a", idle="z")
    start(machine, n1, stalled, until="ChooseTargets")
    for _ in range(20):
        start(machine, n2, "c", until="Idle")
        for each in listeners:
            while machine.next_step(each):
                machine.step(each)
    assert [each.wakeups for each in listeners] == woken
    assert (machine.tail == 0) == held
    machine.settle()
    assert (listeners[0].deliveries, machine.monitor.violations) == (1, {})


@pytest.mark.parametrize(
    ("protocol", "situation", "bounds", "fails"),
    [
        ("wal", "steady", {"entries": 2, "channels": 1}, ["CommitOrder"]),
        ("wal", "first-listen", {"entries": 1, "cleanup_delay": 1}, []),
        (f"{FIX}signal-early", "full", {"channels": 1}, ["QueueRecovers"]),
        (f"{FIX}signal", "full", {"channels": 1}, []),
    ],
)
def test_what_a_search_finds(protocol, situation, bounds, fails):
    check = explore(NOTIFY.model(sim.protocol(protocol), situation, bounds))
    assert "no_verdict" not in check and list(check["counterexamples"]) == fails
