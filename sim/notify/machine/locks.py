"""The locks that each step needs, for a driver that makes backends wait for them."""

from __future__ import annotations

from typing import Final, NamedTuple

from sim.notify.machine import steps
from sim.notify.machine.state import Backend

# Held across steps.
WRITER: Final = "writer lock"
TAIL: Final = "NotifyQueueTailLock"
#: No lock, but waited for like one: room in the client's socket.
SOCKET: Final = "socket"
# The modes of NotifyQueueLock.
SHARED: Final = "shared"
EXCLUSIVE: Final = "exclusive"


class Needs(NamedTuple):
    #: WRITER or TAIL: taken before the step, and kept while `Machine.holds` says so.
    takes: str | None = None
    #: The mode in which NotifyQueueLock is held for this step alone.
    queue: str | None = None


_NOTHING, _EXCLUSIVE = Needs(), Needs(queue=EXCLUSIVE)
_ALWAYS = {
    **dict.fromkeys(steps.SHARED, Needs(queue=SHARED)),
    **dict.fromkeys(steps.EXCLUSIVE, _EXCLUSIVE),
    steps.TAKE_WRITER_LOCK: Needs(WRITER),
    steps.ADVANCE_TAIL: Needs(TAIL, EXCLUSIVE),
}


def needs(b: Backend) -> Needs:
    """What the backend's next step needs."""
    if b.pc is steps.APPLY_LISTENS or b.pc is steps.ABORT:
        return _EXCLUSIVE if _unregisters(b) else _NOTHING
    return _ALWAYS.get(b.pc, _NOTHING)


def _unregisters(b: Backend) -> bool:
    assert b.txn
    if b.pc is steps.ABORT:
        return b.registered and not b.channels
    return b.registered and b.txn.listen <= b.txn.unlisten and b.channels <= b.txn.unlisten
