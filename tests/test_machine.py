"""The step machine's byte arithmetic and blocking, and that the monitor can object."""

import pytest

import sim
from sim.notify.machine.machine import Machine
from sim.notify.machine.state import Entry, Geometry, Transaction
from sim.sql.statement import Notification


def commit(machine, backend, *payloads, listen=()):
    txn = Transaction([Notification.of("c", each) for each in payloads], listen)
    machine.pre_commit(backend, txn)
    machine.settle()
    return txn


def cluster(protocol="pg18", **geometry):
    machine = Machine(sim.protocol(protocol), Geometry(**geometry))
    notifier, listener = machine.connect("n"), machine.connect("l")
    commit(machine, listener, listen=["c"])
    return machine, notifier, listener


def run_to(machine, backend, step):
    while backend.pc != step:
        machine.step(backend)


@pytest.mark.parametrize(
    ("sizes", "head"),
    [
        ([1], 20),
        ([2], 24),
        ([7999, 133], 8172),  # 20 bytes remain: room for one more
        ([7999, 134], 8192),  # 16 remain: the page turns
        ([7999, 154], 8192 + 176),  # a filler takes the last 172
    ],
)
def test_where_the_head_goes(sizes, head):
    machine, notifier, listener = cluster()
    commit(machine, notifier, *("x" * size for size in sizes))
    assert machine.head == listener.pos == head
    assert listener.deliveries == len(sizes)


def test_only_whole_segments_behind_the_tail_are_deleted():
    machine, notifier, _ = cluster()
    for _ in range(70):
        commit(machine, notifier, "x" * 7999)
    assert (machine.tail // 8192, machine.stop_page) == (67, 64)
    assert min(machine.entries) == 64 * 8192


def test_a_second_writer_waits_until_the_first_has_committed():
    machine, first, second = cluster()
    for backend in (first, second):
        machine.pre_commit(backend, Transaction([Notification.of("c")]))
    run_to(machine, first, "ReleaseWriterLock")
    assert machine.next_step(second) is None
    machine.step(first)
    assert machine.next_step(second) == "TakeWriterLock"


def test_a_full_socket_blocks_the_reader_which_holds_the_tail():
    machine, notifier, listener = cluster()
    listener.socket_room = 100
    commit(machine, notifier, "x" * 200, "y")
    assert (listener.deliveries, listener.pos, machine.quiet()) == (1, 0, False)
    listener.socket_room = 100
    machine.settle()
    assert (listener.deliveries, listener.pos, machine.quiet()) == (2, machine.head, True)


def test_a_transaction_that_is_overtaken_may_be_refused():
    machine, notifier, _ = cluster(max_pages=1)
    late = machine.connect("late")
    machine.begin(late)
    commit(machine, notifier, "x" * 7999, "y" * 150)
    assert commit(machine, late, "z").error == "54000"
    assert not machine.monitor.violations
    commit(machine, late, "z")
    assert list(machine.monitor.violations) == ["QueueRecovers"]


def test_the_monitor_objects_to_a_second_delivery():
    machine, notifier, listener = cluster()
    commit(machine, notifier, "1")
    listener.pos = 0
    commit(machine, notifier, "2")
    assert list(machine.monitor.violations) == ["NoDuplicate"]


@pytest.mark.parametrize(("database", "channel"), [("other", "c"), ("postgres", "other")])
def test_the_monitor_objects_to_someone_else_s_notification(database, channel):
    machine, notifier, listener = cluster()
    txn = commit(machine, notifier, "1")
    machine.monitor.delivered(listener, Entry(20, 40, database, channel, "", txn))
    assert list(machine.monitor.violations) == ["OnlyCommitted"]


@pytest.mark.parametrize(
    ("protocol", "signals"), [("pg18", 3), ("interrupts", 1), ("state-machine", 1), ("pg19", 1)]
)
def test_signals_to_a_listener_that_is_in_a_transaction(protocol, signals):
    machine, notifier, listener = cluster(protocol)
    machine.begin(listener)
    for payload in "123":
        commit(machine, notifier, payload)
    machine.end(listener)
    machine.settle()
    assert (machine.signals_sent, listener.wakeups, listener.deliveries) == (signals, 1, 3)
