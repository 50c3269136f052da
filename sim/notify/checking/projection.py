"""The step machine's state as the spec's variables."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from sim.notify.machine.machine import Machine
from sim.notify.machine.state import QUEUE_FULL, Backend, Entry, Transaction
from sim.search.tla import Record


def project(
    m: Machine,
    backends: Sequence[Backend],
    entries: Collection[Entry],
    inbox: Mapping[Backend, tuple[int, ...]],
) -> Record:
    """All but `last`, which labels transitions, and `noReader`, which only liveness needs."""
    unappended = [e for b in backends if b.txn and b.txn.logged for e in b.txn.entries]
    entries = [*entries, *(each for e in entries for each in e.carries), *unappended]
    committed = sorted((e.txn.rank, abs(e.at), e.at) for e in entries if e.txn.rank and e.channel)
    queue = Record(
        (e.at, Record(end=e.end, xid=e.txn.before, db=e.database or "", channel=e.channel))
        for e in entries
    )
    return Record(
        queue=queue or (),  # TLA+'s empty function is the empty sequence
        head=m.head,
        tail=m.tail,
        stopPage=m.stop_page,
        listeners=frozenset(b.name for b in m.listeners),
        slot=Record((b.name, _slot(m, b)) for b in backends),
        several=frozenset(m.several),
        helper=m.helper in m.timers,
        proc=Record((b.name, _proc(m, b)) for b in backends),
        log=tuple(at for _, _, at in committed),
        inbox=Record((b.name, inbox[b]) for b in backends),
        owed=Record((b.name, frozenset(b.owed)) for b in backends),
        probe=m.monitor.probe.name if m.monitor.probe else "",
    )


def _slot(m: Machine, b: Backend) -> Record:
    extra = m.positions.fields(b)
    return Record(extra, pos=b.pos, wakeupPending=b.wakeup_pending, isAdvancing=b.is_advancing)


def _proc(m: Machine, b: Backend) -> Record:
    return Record(
        pc=b.pc,
        inTransaction=b.in_transaction,
        txn=_txn(m, b),
        channels=frozenset(b.channels),
        staged=b.staged,
        targets=frozenset(each.name for each in b.targets),
        tryAdvanceTail=b.try_advance_tail,
        interrupt=b.interrupt,
        latchReset=b.latch_reset,
        replying=b.replying,
        signalState=b.signal_state,
        cursor=b.cursor,
        limit=b.limit,
        snapshot=frozenset(txn.before for txn in b.snapshot),
    )


def _txn(m: Machine, b: Backend) -> Record:
    txn = b.txn
    if txn is None:
        state, txn = "none", Transaction()
    elif txn.aborting:
        state = "aborting"
    elif txn.rank or txn.aborted:
        state = "committed" if txn.rank else "aborted"
    elif txn.recorded:
        state = "recorded"
    else:
        state = "refused" if txn.error == QUEUE_FULL else "running"
    return Record(
        state=state,
        notify=tuple(Record(channel=each.channel, size=each.size) for each in txn.notify),
        listen=txn.listen,
        unlisten=txn.unlisten,
        appended=txn.appended,
        before=txn.before,
        after=txn.after,
        retried=txn.retried,
        lsn=txn.entries[0].at if txn.logged and txn.entries else 0,
        locked=m.writer_lock is b,
        unannounced=txn in m.unannounced,
    )
