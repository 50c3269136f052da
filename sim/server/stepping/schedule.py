"""A schedule: who is connected, where the queue starts, and the moves, at PostgreSQL's sizes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from sim.core.trace import Backend, Step
from sim.notify.machine import steps
from sim.notify.machine.state import Geometry
from sim.sql import statement

REAL = Geometry()
PAGE = REAL.page_size
SEGMENT = PAGE * REAL.segment_pages
SMALLEST_QUEUE = 64  # the least max_notify_queue_pages

READS = (
    steps.BEGIN_READ, steps.TAKE_SNAPSHOT, steps.READ_ERROR, steps.READ_PAGE, steps.READ_ENTRY,
    steps.REWIND_POS, steps.END_READ, steps.GO_IDLE,
)  # fmt: skip
#: A move's `actions`, where UNLISTEN * is all that it does to channels.
UNLISTEN_ALL = [[statement.UNLISTEN_ALL, ""]]
_UNSEEN = (
    steps.GO_IDLE, steps.LOG_PAYLOADS, steps.MARK_COMMITTED, steps.PUBLISH_TAIL, steps.RESET_LATCH,
)  # fmt: skip
_ORDER = {step: index for index, step in enumerate(steps.SOURCE)}
_ARGUMENTS = ("backend", "step", "target", "notify", "listen", "unlisten", "actions", "undone")


@dataclass(frozen=True)
class Schedule:
    backends: Sequence[Backend]
    #: Where head and tail are at first, in bytes from the start of a segment.
    start: int
    moves: Sequence[Step] = ()
    max_pages: int = REAL.max_pages


def bare(step: Step) -> Step:
    """Without the account of what it did."""
    return cast(Step, {key: value for key in _ARGUMENTS if (value := step.get(key))})


def unseen(move: Step) -> bool:
    """A server has no pause point for it, and takes it along with the step before."""
    return move["step"] in _UNSEEN or move.get("target") == move["backend"]


def place(position: int) -> str:
    return "{}:{}".format(*divmod(position, PAGE))


def on_the_way(at: str, wanted: str, committing: bool) -> bool:
    """Could a backend that is before one step still reach the other in this statement or read?"""
    if wanted in steps.STATEMENTS or at not in _ORDER:
        return True
    if wanted in (steps.WAKE, steps.ABORT):
        return committing or wanted == steps.WAKE
    if at in READS and wanted not in READS:
        return committing and wanted != steps.REGISTER  # the read of a first LISTEN
    if wanted in READS and at not in READS:
        return at in (steps.WAKE, steps.REGISTER)
    return _ORDER[at] <= _ORDER.get(wanted, -1)


def doomed(moves: Sequence[Step], index: int) -> bool:
    """Does the transaction that this move starts to commit abort?"""
    own = (each for each in moves[index + 1 :] if each["backend"] == moves[index]["backend"])
    ends = (each["step"] for each in own if each["step"] in (steps.ABORT, *steps.STATEMENTS))
    return next(ends, None) == steps.ABORT
