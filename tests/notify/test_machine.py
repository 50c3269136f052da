"""The step machine's byte arithmetic and blocking, and that the monitor can object."""

import pytest

import sim
from sim.notify.machine import locks
from sim.notify.machine.machine import Machine, NotEnabled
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


def start(machine, backend, *payloads, listen=()):
    machine.pre_commit(backend, Transaction([Notification.of("c", x) for x in payloads], listen))


def run(machine, backend):
    """The names of the steps that the backend takes before it rests."""
    taken = []
    while step := machine.next_step(backend):
        taken.append(step)
        machine.step(backend)
    return taken


def test_an_aborting_transaction_runs_on_and_keeps_the_writer_lock():
    machine, notifier, _ = cluster()
    start(machine, notifier, "1")
    run_to(machine, notifier, "Commit")
    machine.abort(notifier)
    assert notifier.txn in machine.running
    machine.step(notifier)
    assert not machine.running and machine.holds(notifier, locks.WRITER)
    assert run(machine, notifier) == ["ReleaseWriterLock"]


@pytest.mark.parametrize(("on_abort", "passes"), [("signal-early", False), ("signal", True)])
def test_a_listener_passes_aborted_entries_only_if_signalled_after_the_abort(on_abort, passes):
    machine, notifier, listener = cluster(f"pg18:on_abort={on_abort}")
    start(machine, notifier, "1")
    run_to(machine, notifier, "Commit")
    machine.abort(notifier)
    run_to(machine, notifier, "SendSignal")
    machine.step(notifier)
    run(machine, listener)
    machine.settle()
    assert (listener.wakeups, listener.pos == machine.head) == (1, passes)


@pytest.mark.parametrize("in_command", [False, True])
def test_a_read_may_fail_at_the_end_of_a_command_but_not_in_an_idle_backend(in_command):
    machine, notifier, listener = cluster()
    if in_command:
        machine.begin(listener)
    start(machine, notifier, "1")
    run(machine, notifier)
    if in_command:
        machine.end(listener)
    run_to(machine, listener, "TakeSnapshot")
    assert machine.can_fail_read(listener) == in_command
    machine.settle()
    start(machine, notifier, "2")
    run(machine, notifier)
    run_to(machine, listener, "TakeSnapshot")
    with pytest.raises(NotEnabled):
        machine.read_error(listener)


def test_reading_a_deleted_page_disconnects_a_listener():
    machine, notifier, listener = cluster()
    closed = []
    machine.on_fatal = closed.append
    start(machine, notifier, "1")
    run(machine, notifier)
    machine.stop_page = 1
    machine.settle()
    assert (closed, machine.listeners, list(machine.backends)) == ([listener], [], ["n"])
    machine.monitor.check_quiet()
    assert list(machine.monitor.violations) == ["NoTruncatedRead"]


def test_reading_a_deleted_page_aborts_a_first_listen():
    machine, notifier, _ = cluster()
    commit(machine, notifier, "1")
    machine.stop_page = 1
    newcomer = machine.connect("j", "other")
    assert commit(machine, newcomer, listen=["c"]).error == "58P01"
    assert (newcomer.pc, newcomer.registered, newcomer.channels) == ("Idle", False, set())


def test_a_step_that_is_not_enabled_is_refused():
    machine, first, second = cluster()
    with pytest.raises(NotEnabled):
        machine.step(second)
    start(machine, first, "1")
    start(machine, second, "2")
    machine.step(first)
    assert machine.waits_for(second) == machine.needs(second).takes == locks.WRITER
    with pytest.raises(NotEnabled):
        machine.step(second)


@pytest.mark.parametrize(("unlisten", "mode"), [("c", locks.EXCLUSIVE), ("other", None)])
def test_unlisten_needs_the_queue_lock_only_to_unregister(unlisten, mode):
    machine, _, listener = cluster()
    machine.pre_commit(listener, Transaction(unlisten=[unlisten]))
    run_to(machine, listener, "ApplyListens")
    assert machine.needs(listener).queue == mode
