"""Saying what one step did: a note, the values that changed, and the state after it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby, islice
from typing import Any

from sim.core.trace import Frame, Step
from sim.notify.machine import steps
from sim.notify.machine.machine import Machine
from sim.notify.machine.state import QUEUE_FULL, Backend, Entry

_MOST_ENTRIES, _MOST_BATCHES = 256, 12


def frame(m: Machine, watched: Sequence[Backend]) -> Frame:
    """The queue's bounds and the slots of the watched backends that are registered."""
    slots = {}
    for b in watched:
        if b.registered:
            extra = m.positions.fields(b)
            slots[b.name] = {
                "pos": b.pos,
                **{key: _plain(value) for key, value in extra.items()},
                "wakeupPending": b.wakeup_pending,
                "isAdvancing": b.is_advancing,
            }
    bounds = {"head": m.head, "tail": m.tail, "stopPage": m.stop_page}
    return {**bounds, "slots": slots, "entries": _batches(m)}


def _batches(m: Machine) -> list[list[Any]]:
    """The newest stretches of the queue, each as its two ends, its channels and its fate."""
    newest = list(islice(reversed(m.entries.values()), _MOST_ENTRIES))[::-1]
    by_transaction = [list(group) for _, group in groupby(newest, lambda e: e.txn)]
    if len(by_transaction) > _MOST_BATCHES:
        by_fate = [list(group) for _, group in groupby(newest, _fate)][-_MOST_BATCHES:]
        return [[each[0].at, each[-1].end, "", _fate(each[0])] for each in by_fate]
    return [[each[0].at, each[-1].end, _channels(each), _fate(each[0])] for each in by_transaction]


def _channels(entries: list[Entry]) -> str:
    names = (each.channel for entry in entries for each in entry.carries or [entry])
    return _some(list(dict.fromkeys(filter(None, names))))


def _fate(entry: Entry) -> str:
    return "committed" if entry.txn.rank else "aborted" if entry.txn.aborted else "running"


def _plain(value: object) -> object:
    return sorted(map(list, value)) if isinstance(value, frozenset) else value


def changes(m: Machine, actor: str, old: Frame, new: Frame) -> list[str]:
    found = [
        f"{key} {_show(m, old[key])} -> {_show(m, new[key])}"
        for key in ("head", "tail")
        if old[key] != new[key]
    ]
    for name, slot in new["slots"].items():
        owner = "" if name == actor else f"{name}."
        if name not in old["slots"]:
            found.append(f"{owner}pos = {_show(m, slot['pos'])}")
            continue
        for key, value in slot.items():
            before = old["slots"][name].get(key)
            if isinstance(value, bool) and value != before:
                found.append(f"{'sets' if value else 'clears'} {owner}{key}")
            elif value != before:
                found.append(f"{owner}{key} {_show(m, before)} -> {_show(m, value)}")
    return found + ["unregisters" for name in old["slots"] if name not in new["slots"]]


def _show(m: Machine, value: object) -> str:
    if isinstance(value, list):
        return "{" + ", ".join("..".join(_show(m, end) for end in each) for each in value) + "}"
    return m.monitor.place(value) if isinstance(value, int) else str(value)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def note(m: Machine, b: Backend, move: Step, old: Frame, cursor: int, sent: list[Entry]) -> str:
    """What the changed values leave unsaid. `cursor` is the reader's before the step."""
    step = move["step"]
    place = m.monitor.place
    if step == steps.PRE_COMMIT:
        parts = [
            ("LISTEN", move.get("listen")),
            ("UNLISTEN", move.get("unlisten")),
            ("NOTIFY", [channel for channel, _ in move.get("notify", ())]),
        ]
        return "; ".join(f"{verb} {_some(names)}" for verb, names in parts if names)
    if step == steps.APPEND_PAGE and m.head == old["head"]:
        refused = b.txn and b.txn.error == QUEUE_FULL
        return "ERROR: the queue is full" if refused else "full, so tries the tail first"
    if step == steps.ABORT and b.txn in m.running:
        return "still counts as running"
    if step == steps.CHOOSE_TARGETS:
        return f"will wake {_some([each.name for each in reversed(b.targets)]) or 'nobody'}"
    if step == steps.SEND_SIGNAL:
        return f"to {move['target']}"
    if step == steps.MARK_COMMITTED:
        return "committed by the commit log, running by the ProcArray"
    if step == steps.RESET_LATCH:
        return "is in a transaction, so does not read"
    if step == steps.ADVANCE_TAIL and m.internals.publishes_tail_last:
        return f"will move the tail to {place(b.cursor)}"
    if step == steps.ADVANCE_TAIL and m.tail == old["tail"]:
        return f"tail stays at {place(m.tail)}"
    if step == steps.TRUNCATE:
        first, last = old["stopPage"], m.stop_page - 1
        return f"deletes page {first}" if first == last else f"deletes pages {first} to {last}"
    if step == steps.WAKE and b.pc is steps.IDLE:
        return "waits for its timer" if b.channels else "has no channel, so returns"
    if step == steps.BEGIN_READ:
        reading = b.pc is steps.TAKE_SNAPSHOT
        return f"will read {place(b.cursor)} up to {place(b.limit)}" if reading else "at the head"
    if step == steps.TAKE_SNAPSHOT and b.snapshot:
        return f"sees {_some([x.name for x in m.backends.values() if x.txn in b.snapshot])} running"
    if step in (steps.READ_PAGE, steps.READ_ENTRY):
        return _read_note(m, b, step, cursor, sent)
    return ""


def _read_note(m: Machine, b: Backend, step: str, cursor: int, sent: list[Entry]) -> str:
    page = cursor // m.page_size
    if b.pc in (steps.GONE, steps.ABORT):
        what = f"page {page} is gone" if page < m.stop_page else "no entry starts here"
        return f"{'FATAL' if b.pc is steps.GONE else 'ERROR'}: {what}"
    if step == steps.READ_PAGE and b.pc is steps.READ_ENTRY:
        return f"copies page {page}"
    parts = [f"delivers {_some([entry.channel for entry in sent])}"] if sent else []
    if b.pc in (steps.END_READ, steps.REWIND_POS) and b.cursor < b.limit:
        parts.append("stops at a running transaction")
    elif b.socket_room <= 0:
        parts.append("the client's socket is full")
    return f"page {page}: " + (", ".join(parts) or "nothing wanted")
