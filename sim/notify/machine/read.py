"""The steps of a reading backend, from ProcessIncomingNotify down.

A first LISTEN takes the same steps to catch up, with no channel yet and its `txn` set.
"""

from __future__ import annotations

from math import inf

from sim.notify.machine import commit, slots
from sim.notify.machine.monitored import MonitoredQueue
from sim.notify.machine.state import (
    OUT_OF_MEMORY,
    PAGE_MISSING,
    Backend,
    Entry,
    Transaction,
    message_size,
)
from sim.notify.machine.steps import (
    ABORT,
    BEGIN_READ,
    END_READ,
    GO_IDLE,
    GONE,
    IDLE,
    READ_ENTRY,
    READ_PAGE,
    REWIND_POS,
    TAKE_SNAPSHOT,
)

_NOBODY: frozenset[Transaction] = frozenset()


def wake(m: MonitoredQueue, b: Backend) -> int:
    """ProcessIncomingNotify. With no channel it returns before touching wakeupPending."""
    if b.in_transaction:  # ResetLatch, the only other step that an idle backend takes
        b.latch_reset = True
        return 0
    b.interrupt = b.latch_reset = False
    if not b.channels:
        m.signals.woken_for_nothing(b)
        return 0
    b.wakeups += 1
    m.wakeups_by_cause[b.cause] += 1
    if not m.signals.keeps_state or m.signals.woken(m, b):
        b.pc = BEGIN_READ
    else:
        b.replying = False
    return 0


def begin_read(m: MonitoredQueue, b: Backend) -> int:
    """Start of asyncQueueReadAllNotifications; one hold of NotifyQueueLock."""
    start = m.positions.begin_read(m, b)
    if not (m.own_hooks and m.own_hooks.stored(b, "wakeup_pending")):
        b.wakeup_pending = False
    b.read_failed = b.announced = False
    if start == m.head:
        _finish(m, b)
    else:
        b.cursor = start
        b.limit = m.head
        b.pc = TAKE_SNAPSHOT
    return 0


def take_snapshot(m: MonitoredQueue, b: Backend) -> int:
    """After the head was copied, so it knows of every transaction below the copy."""
    if m.protocol.reader == "waits":
        b.snapshot = m.running
    b.pc = READ_PAGE
    return 0


def read_error(m: MonitoredQueue, b: Backend) -> None:
    """An error in GetLatestSnapshot, before the PG_TRY that would reach EndRead."""
    if m.protocol.on_read_error != "ignore":
        b.is_advancing = False
    if m.protocol.on_read_error == "retry":
        b.wakeup_pending = True
        m.interrupt(b, "retry")
    forget_locals(b)
    b.read_failed = True
    if b.txn:
        b.txn.error = OUT_OF_MEMORY
    b.pc = ABORT if b.txn else IDLE
    b.replying = b.replying and b.interrupt
    m.monitor.at_rest(b)


def _nothing_there(m: MonitoredQueue, b: Backend) -> None:
    """The SLRU raises an error, which ends a first LISTEN's transaction, or else the session."""
    m.monitor.read_nothing(b, b.cursor)
    if b.txn:
        forget_locals(b)
        b.txn.error = PAGE_MISSING
        b.pc = ABORT
    else:
        proc_exit(m, b)
        m.on_fatal(b)


def proc_exit(m: MonitoredQueue, b: Backend) -> None:
    """Whether the client has left or an error was FATAL."""
    m.monitor.disconnected(b)
    if b.in_transaction:
        m.leave_transaction(b)
    slots.unmap(m, b, b.channels)
    b.channels = set()
    slots.unregister_if_idle(m, b)
    forget_locals(b)
    m.timers.pop(b, None)
    b.pc = GONE
    b.interrupt = b.replying = b.latch_reset = b.try_advance_tail = False
    b.signal_state = "idle"
    del m.backends[b.name]


def read_page(m: MonitoredQueue, b: Backend) -> int:
    """Copy one page from the SLRU, then asyncQueueProcessPageEntries."""
    cursor = b.cursor
    page = cursor // m.page_size
    stop = (page + 1) * m.page_size
    if b.limit < stop:
        stop = b.limit
    entries = b.page_copy
    if entries is None:
        entries = m.entries
        if page < m.stop_page or cursor >= stop or cursor not in entries:
            _nothing_there(m, b)
            return 0
        if m.per_entry:
            b.page_copy = _copy(entries, cursor, stop)
            b.pc = READ_ENTRY
            return 0

    examined = 0
    running = m.internals.stops_for(m, b)
    while cursor < stop:
        entry = entries[cursor]
        examined += 1
        if entry.database == b.database:
            if entry.txn in running:
                b.pc = END_READ
                break
            if (entry.channel in b.channels or entry.carries) and not _send(m, b, entry):
                b.cursor = cursor
                b.page_copy = b.page_copy or _copy(entries, cursor, stop)
                return examined
        cursor = entry.end
        if b.taken and (cursor := m.positions.jump(b, cursor)) not in entries:
            break
    b.cursor = cursor
    b.page_copy = None
    if cursor >= b.limit:
        b.pc = END_READ
    return examined


def _copy(entries: dict[int, Entry], pos: int, stop: int) -> dict[int, Entry]:
    """The reader's local page buffer, which outlives a truncation."""
    copy = {}
    while pos < stop:
        entry = copy[pos] = entries[pos]
        pos = entry.end
    return copy


def _send(m: MonitoredQueue, b: Backend, entry: Entry) -> bool:
    """NotifyMyFrontEnd, unless the entry aborted. False if the client's socket is full."""
    if entry.txn.aborted:
        return True
    if b.socket_room <= 0:
        return False
    if not entry.carries:
        _deliver(m, b, entry)
        return True
    m.wal_reads += 1
    for each in entry.carries:
        if each.channel in b.channels:
            _deliver(m, b, each)
    return True


def _deliver(m: MonitoredQueue, b: Backend, entry: Entry) -> None:
    if b.socket_room != inf:
        b.socket_room -= message_size(entry)
    b.deliveries += 1
    if b.wakeups_at_delivery != b.wakeups:
        b.wakeups_at_delivery = b.wakeups
        b.useful_wakeups += 1
    m.monitor.delivered(b, entry)
    m.on_deliver(b, entry)


def read_entry(m: MonitoredQueue, b: Backend) -> int:
    """One entry, for schemes that publish as they go; one hold of NotifyQueueLock."""
    assert b.page_copy is not None
    entry = b.page_copy[b.cursor]
    early = m.positions.per_entry == "before"
    if early:
        b.pos = max(b.pos, entry.end)
    ours = entry.database == b.database
    running = ours and entry.txn in m.internals.stops_for(m, b)
    if not running:
        if ours and (entry.channel in b.channels or entry.carries) and not _send(m, b, entry):
            return 1
        b.cursor = entry.end
    if not early:
        b.pos = b.cursor
    if running and early:
        b.page_copy = None
        b.pc = REWIND_POS
    elif running or b.cursor >= b.limit:
        _stop_reading(m, b)
    elif b.cursor not in b.page_copy:
        b.page_copy = None
        b.pc = READ_PAGE
    return 1


def rewind_pos(m: MonitoredQueue, b: Backend) -> int:
    """Put pos back on a running transaction's entry; one hold of NotifyQueueLock."""
    b.pos = b.cursor
    _finish(m, b)
    return 0


def _stop_reading(m: MonitoredQueue, b: Backend) -> None:
    b.page_copy = None
    if m.positions.per_entry == "before":
        _finish(m, b)
    else:
        b.pc = END_READ


def end_read(m: MonitoredQueue, b: Backend) -> int:
    """End of asyncQueueReadAllNotifications; one hold of NotifyQueueLock.

    Until here others see the old position, so a blocked reader holds the tail.
    """
    m.positions.end_read(b, b.cursor)
    _finish(m, b)
    return 0


def _finish(m: MonitoredQueue, b: Backend) -> None:
    forget_locals(b)
    if b.txn is not None:
        commit.after_register(m, b, b.txn)
    else:
        b.pc = m.signals.after_read
        if b.replying and b.pc is IDLE:
            b.replying = b.interrupt  # ProcessNotifyInterrupt loops while the flag is set
    if b.owed:
        m.monitor.at_rest(b)


def forget_locals(b: Backend) -> None:
    b.cursor = b.limit = 0
    b.snapshot = _NOBODY
    b.page_copy = None


def go_idle(m: MonitoredQueue, b: Backend) -> int:
    """The compare-and-swap from PROCESSING to IDLE. If it fails, Wake follows."""
    if b.signal_state == "signalled":
        m.interrupt(b, b.cause)
    else:
        b.signal_state = "idle"
    b.pc = IDLE
    b.replying = b.replying and b.interrupt
    return 0


STEPS = {
    BEGIN_READ: begin_read,
    TAKE_SNAPSHOT: take_snapshot,
    READ_PAGE: read_page,
    READ_ENTRY: read_entry,
    REWIND_POS: rewind_pos,
    END_READ: end_read,
    GO_IDLE: go_idle,
}
