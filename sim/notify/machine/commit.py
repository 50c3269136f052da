"""The steps of a committing backend, from PreCommit_Notify to the end of AtCommit_Notify.

Each takes the machine and the backend, sets the backend's next step, and returns its work.
"""

from __future__ import annotations

from sim.notify.machine import slots, steps, wal
from sim.notify.machine.monitored import MonitoredQueue
from sim.notify.machine.state import QUEUE_FULL, Backend, Entry, Transaction


def _txn(b: Backend) -> Transaction:
    assert b.txn is not None
    return b.txn


def start(m: MonitoredQueue, b: Backend, txn: Transaction) -> None:
    if txn.listen and not (b.registered or b.channels):
        b.pc = steps.REGISTER
    else:
        after_register(m, b, txn)


def register(m: MonitoredQueue, b: Backend) -> int:
    """Exec_ListenPreCommit; one hold of NotifyQueueLock."""
    pos, catch_up, visited = m.positions.start(m, b)
    slots.register(m, b, pos)
    if catch_up:
        b.pc = steps.BEGIN_READ
    else:
        after_register(m, b, _txn(b))
    return visited


def after_register(m: MonitoredQueue, b: Backend, txn: Transaction) -> None:
    if txn.listen and m.protocol.staging != "none":
        b.pc = steps.STAGE_LISTEN
    else:
        _after_stage(m, b, txn)


def stage_listen(m: MonitoredQueue, b: Backend) -> int:
    """PrepareTableEntriesForListen: enter the channels before the commit."""
    txn = _txn(b)
    b.staged = txn.listen - b.channels
    if m.protocol.staging == "counted" and b.registered:
        slots.add_to_map(m, b, b.staged)
    _after_stage(m, b, txn)
    return len(txn.listen)


def _after_stage(m: MonitoredQueue, b: Backend, txn: Transaction) -> None:
    if not txn.notify:
        b.pc = steps.COMMIT
    elif m.protocol.append_at == "after-commit":
        locks = m.protocol.writer_lock == "commit"
        b.pc = steps.TAKE_WRITER_LOCK if locks else steps.LOG_PAYLOADS
    elif m.protocol.writer_lock == "none":
        b.pc = steps.APPEND_PAGE
    else:
        b.pc = steps.TAKE_WRITER_LOCK


def take_writer_lock(m: MonitoredQueue, b: Backend) -> int:
    """The heavyweight lock on "database 0", one for the cluster."""
    m.writer_lock = b
    b.pc = steps.LOG_PAYLOADS if m.protocol.append_at == "after-commit" else steps.APPEND_PAGE
    return 0


def append_page(m: MonitoredQueue, b: Backend) -> int:
    """asyncQueueIsFull and asyncQueueAddEntries; one hold of NotifyQueueLock."""
    txn = _txn(b)
    used = m.lag(m.tail)
    if 2 * used >= m.geometry.max_pages:
        m.on_half_full(b)
    if used >= m.geometry.max_pages:
        if m.protocol.when_full == "advance-tail" and not txn.retried:
            txn.retried = True
            b.pc = steps.ADVANCE_TAIL
        else:
            txn.error = QUEUE_FULL
            b.pc = steps.ABORT
            m.monitor.refused(b, txn)
        return 0

    if txn.before < 0:
        txn.before = m.head
        m.running |= {txn}
    written = _fill_page(m, b, txn)
    txn.after = m.head
    txn.retried = False
    m.appended(b, txn)
    if txn.appended == len(txn.notify):
        short = m.protocol.writer_lock == "append"
        b.pc = steps.RELEASE_WRITER_LOCK if short else m.commit_step
    return written


def _fill_page(m: MonitoredQueue, b: Backend, txn: Transaction) -> int:
    page_end = (m.head // m.page_size + 1) * m.page_size
    written = 0
    while txn.appended < len(txn.notify) and m.head < page_end:
        channel, payload, size = txn.notify[txn.appended]
        end = m.head + size
        if end > page_end:
            entry = Entry(m.head, page_end, None, "", "", txn)
        else:
            if page_end - end < m.geometry.min_entry:
                end = page_end
            entry = Entry(m.head, end, b.database, channel, payload, txn)
            txn.entries.append(entry)
            txn.appended += 1
        m.entries[m.head] = entry
        m.head = entry.end
        written += 1
    return written


def abort(m: MonitoredQueue, b: Backend) -> int:
    """AtAbort_Notify. The transaction still counts as running, and keeps the writer lock."""
    txn = _txn(b)
    txn.aborting = True
    slots.unmap(m, b, b.staged)
    b.staged = frozenset()
    slots.unregister_if_idle(m, b)
    if m.protocol.on_abort == "silent":
        m.unannounced.pop(txn, None)
    early = m.protocol.on_abort == "signal-early" and txn.before >= 0
    b.pc = steps.CHOOSE_TARGETS if early else steps.MARK_ABORTED
    m.monitor.aborted()
    return 0


def mark_aborted(m: MonitoredQueue, b: Backend) -> int:
    """ProcArrayEndTransaction. The entries stay, and so does tryAdvanceTail."""
    txn = _txn(b)
    txn.aborting, txn.aborted = False, True
    txn.entries = []
    m.running -= {txn}
    if m.writer_lock is b:
        b.pc = steps.RELEASE_WRITER_LOCK
    else:
        _after_abort(m, b, txn)
    m.monitor.aborted()
    return 0


def _after_abort(m: MonitoredQueue, b: Backend, txn: Transaction) -> None:
    if txn in m.unannounced:
        b.pc = steps.CHOOSE_TARGETS
    else:
        _finish(m, b)


def mark_committed(m: MonitoredQueue, b: Backend) -> int:
    """RecordTransactionCommit: the commit log says committed, and the ProcArray running."""
    _txn(b).recorded = True
    b.pc = steps.COMMIT
    return 0


def commit(m: MonitoredQueue, b: Backend) -> int:
    """ProcArrayEndTransaction: from here on, new snapshots see the transaction."""
    txn = _txn(b)
    m.commits += 1
    txn.rank = m.commits
    m.notifications += len(txn.notify)
    if txn.notify:
        m.running -= {txn}
    if txn.logged:
        wal.number(m, b, txn)
    m.on_commit(b, txn)
    m.monitor.committed(b, txn)
    if not txn.logged:
        txn.entries = []
    if m.writer_lock is b:
        b.pc = steps.RELEASE_WRITER_LOCK
    else:
        _at_commit(m, b, txn)
    return 0


def release_writer_lock(m: MonitoredQueue, b: Backend) -> int:
    """Before any signal is sent, so two notifiers can signal in either order."""
    txn = _txn(b)
    m.writer_lock = None
    if txn.rank:
        _at_commit(m, b, txn)
    elif txn.aborted:
        _after_abort(m, b, txn)
    else:
        b.pc = m.commit_step
    return 0


def _at_commit(m: MonitoredQueue, b: Backend, txn: Transaction) -> None:
    if txn.listen or txn.unlisten:
        b.pc = steps.APPLY_LISTENS
    else:
        _after_listens(m, b, txn)


def apply_listens(m: MonitoredQueue, b: Backend) -> int:
    """The first part of AtCommit_Notify. Holds NotifyQueueLock only to unregister."""
    txn = _txn(b)
    dropped = m.internals.drops_slot(b, txn)
    slots.change_channels(m, b, txn)
    slots.unregister_if_idle(m, b)
    if dropped and b.registered:
        b.registered = False
        m.listeners.remove(b)
    if not b.registered:
        slots.unmap(m, b, b.channels)
    _after_listens(m, b, txn)
    return len(txn.listen) + len(txn.unlisten)


def _after_listens(m: MonitoredQueue, b: Backend, txn: Transaction) -> None:
    if txn.notify:
        b.pc = steps.APPEND_COMMITTED if txn.logged else steps.CHOOSE_TARGETS
    else:
        after_signals(m, b)


def after_signals(m: MonitoredQueue, b: Backend) -> None:
    if b.try_advance_tail:
        b.try_advance_tail = False
        b.pc = steps.ADVANCE_TAIL
    else:
        _finish(m, b)


def advance_tail(m: MonitoredQueue, b: Backend) -> int:
    """The first part of asyncQueueAdvanceTail; one hold of NotifyQueueLock."""
    holders = m.positions.holders(m)
    b.cursor = min(m.positions.tail_limit(m), *map(m.positions.hold_of(m), holders), m.head)
    if m.protocol.hold_tail == "writer":
        b.cursor = min([b.cursor, *(txn.before for txn in m.unannounced if txn.after == m.head)])
    m.tail_lock = b
    if not m.internals.publishes_tail_last:
        m.tail = b.cursor
        m.monitor.causes.tail_moved(b)
    if _first_kept_page(m, b.cursor) > m.stop_page:
        b.pc = steps.TRUNCATE
    else:
        _after_truncate(m, b)
    return len(holders)


def _first_kept_page(m: MonitoredQueue, tail: int) -> int:
    page = tail // m.page_size
    return page - page % m.geometry.segment_pages


def truncate(m: MonitoredQueue, b: Backend) -> int:
    """SimpleLruTruncate, under NotifyQueueTailLock alone."""
    first = _first_kept_page(m, b.cursor)
    segments = (first - m.stop_page) // m.geometry.segment_pages
    pos = m.stop_page * m.page_size
    while pos < first * m.page_size:
        pos = m.entries.pop(pos).end
    m.stop_page = first
    _after_truncate(m, b)
    return segments


def _after_truncate(m: MonitoredQueue, b: Backend) -> None:
    if m.internals.publishes_tail_last:
        b.pc = steps.PUBLISH_TAIL
    else:
        _after_tail(m, b)


def publish_tail(m: MonitoredQueue, b: Backend) -> int:
    """Store the tail that AdvanceTail worked out; one hold of NotifyQueueLock."""
    m.tail = b.cursor
    m.monitor.causes.tail_moved(b)
    _after_tail(m, b)
    return 0


def _after_tail(m: MonitoredQueue, b: Backend) -> None:
    m.tail_lock = None
    b.cursor = 0
    if b.txn is None:  # pg_notification_queue_usage(), whose transaction goes on
        b.pc = steps.IDLE
    elif b.txn.rank or b.txn.aborted or b.txn.aborting:
        _finish(m, b)
    else:
        b.pc = steps.APPEND_PAGE


def _finish(m: MonitoredQueue, b: Backend) -> None:
    if _txn(b).aborting:
        b.pc = steps.MARK_ABORTED
        return
    b.txn = None
    b.pc = steps.IDLE
    m.leave_transaction(b)


STEPS = {
    steps.REGISTER: register,
    steps.STAGE_LISTEN: stage_listen,
    steps.TAKE_WRITER_LOCK: take_writer_lock,
    steps.APPEND_PAGE: append_page,
    steps.ABORT: abort,
    steps.MARK_ABORTED: mark_aborted,
    steps.MARK_COMMITTED: mark_committed,
    steps.COMMIT: commit,
    steps.RELEASE_WRITER_LOCK: release_writer_lock,
    steps.APPLY_LISTENS: apply_listens,
    steps.ADVANCE_TAIL: advance_tail,
    steps.TRUNCATE: truncate,
    steps.PUBLISH_TAIL: publish_tail,
}
