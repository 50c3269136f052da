"""The machine's fields, by what a user's hook may do with each.

A field is in plain sight only if it is listed so here. One that is added later is therefore
watched until somebody argues otherwise.
"""

from __future__ import annotations

from sim.notify.machine.shared import SharedMemory
from sim.notify.machine.state import Backend, Geometry, Slot, Transaction


def _named(prefix: str, names: str) -> frozenset[str]:
    return frozenset(f"{prefix}.{name}" for name in names.split())


_RULES = "protocol positions signals internals has_latch commit_step per_entry reads_fail own_hooks"
_DRIVER = "on_interrupt on_deliver on_timer on_half_full on_commit on_fatal"
ALL = {
    "m": frozenset({*vars(SharedMemory(Geometry())), *_RULES.split(), "monitor"}),
    "slot": frozenset({*Slot.__slots__, *Backend.__slots__}),
    "txn": frozenset(Transaction.__slots__),
}

#: No step changes these.
FIXED = _named("m", f"{_RULES} {_DRIVER} geometry page_size helper choosing monitor") | _named(
    "slot", "name number database socket_room"
)
#: Counts, and what follows from the other fields. A search tells states apart by one of these
#: only once a hook has read it.
DERIVED = (
    _named("m", "moves connections commits notifications wal_reads signals_sent wakeups_by_cause")
    | _named("m", "peak_pages entries backends writer_lock tail_lock signalling")
    | _named("slot", "wakeups useful_wakeups wakeups_at_delivery deliveries ever_registered cause")
    | _named("slot", "reason laggards txn owed_floor read_failed announced")
    | _named("txn", "rank error tag entries")
)
#: Dictionaries whose order the bundled rules do not heed.
UNORDERED = _named("m", "channel_map flagged timers")
#: No step that the reduction takes early changes these unseen, and a search compares all of them.
_IN_PLAIN_SIGHT = (
    (FIXED - {"m.monitor", "m.own_hooks"})
    | _named("m", "head tail listeners several running unannounced")
    | _named("slot", " ".join(Slot.__slots__))
    | _named("slot", "channels staged stale registered interrupt signal_state")
    | {f"txn.{name}" for name in ALL["txn"]} - DERIVED
)
HIDDEN = {
    prefix: frozenset(name for name in names if f"{prefix}.{name}" not in _IN_PLAIN_SIGHT)
    for prefix, names in ALL.items()
}
WATCHED = frozenset(f"{prefix}.{name}" for prefix, names in HIDDEN.items() for name in names) - (
    UNORDERED | {"m.signals_sent"}
)


def prefix(kind: type) -> str:
    """What a hook's arguments call such an object."""
    return "slot" if issubclass(kind, Slot) else "txn" if issubclass(kind, Transaction) else "m"


def spelled(thing: object, name: str) -> str:
    return f"{prefix(type(thing))}.{name}"


def may_store(thing: object, name: str) -> bool:
    if isinstance(thing, Transaction):
        return False
    if isinstance(thing, SharedMemory) and name not in ALL["m"]:
        return not hasattr(type(thing), name)
    # A helper counts its own system calls.
    return name == "signals_sent" or spelled(thing, name) not in FIXED | DERIVED | {"slot.owed"}
