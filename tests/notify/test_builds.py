"""Rules of the patches that no script shows, as they need backends to overlap."""

import pytest

import sim
from sim.notify.machine import steps
from sim.notify.machine.machine import Machine
from sim.notify.machine.state import Geometry, Transaction
from sim.notify.protocols.tuning import tuned
from sim.sql.statement import Notification


class Cast:
    """A listener on "a" and two notifiers, with one entry to a page."""

    def __init__(self, protocol):
        self.m = Machine(sim.protocol(protocol), Geometry(1, 1, 1, 4, 100))
        self.l, self.n1, self.n2 = map(self.m.connect, ("l", "n1", "n2"))
        self.m.pre_commit(self.l, Transaction(listen=["a"]))
        self.run(self.l)

    def run(self, backend, until=None):
        while self.m.next_step(backend) != until:
            self.m.step(backend)

    def notify(self, backend, channel, until=None):
        self.m.pre_commit(backend, Transaction([Notification(channel, "", 1)]))
        self.run(backend, until)


@pytest.mark.parametrize(
    ("protocol", "woken", "pos"),
    [
        ("hybrid", True, 1),
        ("advancing-till", False, 2),
        ("v23", True, 1),
        ("v25", True, 1),
        ("v31", True, 1),
        ("pg19", False, 1),
    ],
)
def test_a_batch_that_starts_where_a_read_will_end(protocol, woken, pos):
    c = Cast(protocol)
    c.notify(c.n1, "a")
    c.run(c.l, until=steps.END_READ)
    c.notify(c.n1, "b")
    c.m.step(c.l)
    assert (c.l.interrupt, c.l.pos) == (woken, pos)


@pytest.mark.parametrize(("protocol", "woken"), [("v23", True), ("v25", True), ("v31", False)])
def test_a_batch_that_a_read_will_cover(protocol, woken):
    c = Cast(protocol)
    c.notify(c.n1, "a")
    c.notify(c.n2, "b", until=steps.CHOOSE_TARGETS)
    c.run(c.l, until=steps.END_READ)
    c.run(c.n2)
    assert c.l.interrupt == woken


@pytest.mark.parametrize(
    ("protocol", "deliveries", "violated"),
    [
        ("advancing-till", 1, {"NoLost"}),
        ("advancing-till:only_if_reached=true", 2, set()),
        ("hybrid", 2, set()),
        ("v31", 2, set()),
    ],
)
def test_a_read_that_stops_short_of_its_end(protocol, deliveries, violated):
    c = Cast(protocol)
    c.notify(c.n1, "a")
    c.notify(c.n1, "a", until=steps.COMMIT)
    c.run(c.l, until=steps.END_READ)
    c.run(c.n1, until=steps.CHOOSE_TARGETS)
    c.notify(c.n2, "b")
    c.m.settle()
    assert (c.l.deliveries, set(c.m.monitor.violations)) == (deliveries, violated)


def test_state_machine_signals_a_reader_once_and_it_wakes_again():
    c = Cast("state-machine")
    c.notify(c.n1, "a")
    c.run(c.l, until=steps.END_READ)
    c.notify(c.n1, "a")
    c.notify(c.n1, "a")
    c.m.settle()
    assert (c.m.signals_sent, c.l.wakeups, c.l.deliveries) == (2, 2, 3)


def test_latency_target_waits_a_whole_target_from_the_early_wakeup():
    c = Cast("latency-target:target=5ms")
    armed = []
    c.m.on_timer = lambda _, delay: armed.append(delay)
    for _ in range(3):
        c.notify(c.n1, "a")
        c.run(c.l)
    assert (armed, c.l.deliveries) == ([5_000_000] * 2, 1)
    c.m.settle()
    assert c.l.deliveries == 3


def test_a_scenarios_setting_is_the_threshold_unless_the_name_has_one():
    script = [{name: f"LISTEN {channel}"} for name, channel in zip("jkl", "aab", strict=True)]
    scenario = {"settings": {"notify_multicast_threshold": 1}, "script": [*script]}
    scenario["script"] += [{"n": "NOTIFY a"}, {"n": "NOTIFY a"}]
    scenario["script"][3:3] = [{"n": "SELECT pg_notify('b', repeat('p', 7999))"}] * 2
    runs = sim.run(scenario, protocols=["multicast", "multicast:threshold=2"], jobs=1).runs
    assert [run["sessions"]["l"]["wakeups"] for run in runs] == [4, 2]


@pytest.mark.parametrize(("value", "ns"), [("0", 0), ("20", 20_000_000), ("2s", 2 * 10**9)])
def test_a_bare_latency_target_is_in_milliseconds(value, ns):
    protocol, heeded = tuned(sim.protocol("latency-target"), {"notify_latency_target": value})
    assert (protocol.signals.target, heeded) == (ns, ["notify_latency_target"])
