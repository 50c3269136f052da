"""Which calls are pause points, and which of the model's steps each one begins.

The names come from the order of the calls and from what the client has sent, never from a
protocol. A hold of NotifyQueueLock that fits no step is a pause point all the same.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from typing import TYPE_CHECKING, Final

from sim.notify.machine import steps
from sim.server.stepping.schedule import Move

if TYPE_CHECKING:
    from sim.server.stepping.tracer import Call, Tracee

FUNCTIONS: Final = (
    "LWLockAcquire", "PreCommit_Notify", "LockSharedObject",
    "PreCommit_CheckForSerializationFailure", "ProcArrayEndTransaction", "ProcReleaseLocks",
    "AtCommit_Notify", "AtAbort_Notify", "SendProcSignal", "SimpleLruTruncate",
    "ProcessNotifyInterrupt", "GetLatestSnapshot", "SimpleLruReadPage_ReadOnly",
)  # fmt: skip
#: How a build with a shared map of channels enters one.
STAGING: Final = ("dshash_find_or_insert", "dshash_find_or_insert_extended")
#: Offsets in MainLWLockArray of NotifyQueueLock and NotifyQueueTailLock, the same since 13.
QUEUE_LOCK, TAIL_LOCK = 27 * 128, 47 * 128
_LW_SHARED = 1

#: A hold of NotifyQueueLock that is no step of the model's, such as the one to unregister.
EXTRA: Final = "QueueLock"
#: Where a session is when it is at no pause point, besides Idle and Gone.
BLOCKED: Final = "Blocked"
#: All that shows of these is a hold of NotifyQueueLock in the course of a read.
_LIKE_END_READ = (steps.READ_ENTRY, steps.REWIND_POS)


def point_of(step: str) -> str:
    """The pause point before one of the model's steps."""
    return steps.END_READ if step in _LIKE_END_READ else step


class _Phase(Enum):
    NONE = auto()
    SENT = auto()
    PREPARING = auto()  # in PreCommit_Notify
    PREPARED = auto()
    COMMITTED = auto()
    ABORTING = auto()
    ABORTED = auto()


class Course:
    """How far one backend has got with its statement or its read."""

    def __init__(self, tracee: Tracee, registered: Callable[[], bool]) -> None:
        self._tracee = tracee
        self._registered = registered
        self.channels: set[str] = set()  # as its committed statements leave them
        self.has_joined_or_left = True
        self.has_aborted = self.in_block = False
        self.reading = False  # from BeginRead to the end of the read's transaction
        self._woken = False
        self._queue: int | None = None  # the SLRU that a read turns to first
        self._fused = False  # the next hold of NotifyQueueLock belongs to the step before it
        self.begin({"step": steps.END})

    def begin(self, statement: Move, *, doomed: bool = False) -> None:
        """A `doomed` transaction pauses for Commit early enough for an error to abort it."""
        self._statement = statement
        self._phase = _Phase.SENT if statement["step"] == steps.PRE_COMMIT else _Phase.NONE
        self._passed: set[str] = set()
        self._woken = self.reading = False
        self.doomed = doomed
        self.has_joined_or_left |= bool(statement.get("listen") or statement.get("unlisten"))
        self.in_block |= statement["step"] == steps.BEGIN

    def fails_at(self, step: str) -> None:
        self._passed.discard(step)

    @property
    def can_abort(self) -> bool:
        return self._phase in (_Phase.PREPARING, _Phase.PREPARED)

    def point(self, call: Call) -> str | None:
        """The step that this call begins, or None if the backend should run on."""
        step = self._name(call)
        if step:
            self._passed.add(step)
        return step

    def _name(self, call: Call) -> str | None:
        phase, statement = self._phase, self._statement
        match call.function:
            case "LWLockAcquire" if call.first == self._tracee.tail_lock:
                self._fused = True
                return steps.ADVANCE_TAIL
            case "LWLockAcquire" if self._fused:
                self._fused = False
            case "LWLockAcquire":
                return self._queue_lock(shared=call.second & 0xFF == _LW_SHARED)
            case "PreCommit_Notify" if phase is _Phase.SENT:
                self._phase = _Phase.PREPARING
            case name if name in STAGING and phase is _Phase.PREPARING:
                self.reading = False
                if statement.get("listen") and steps.STAGE_LISTEN not in self._passed:
                    return steps.STAGE_LISTEN
            case "LockSharedObject" if phase is _Phase.PREPARING:
                self.reading = False
                return steps.TAKE_WRITER_LOCK
            case "PreCommit_CheckForSerializationFailure" if phase is _Phase.PREPARING:
                self._phase, self.reading = _Phase.PREPARED, False
                return steps.COMMIT if self.doomed else None
            case "ProcArrayEndTransaction":
                return self._end_transaction()
            case "ProcReleaseLocks" if phase in (_Phase.COMMITTED, _Phase.ABORTED):
                return steps.RELEASE_WRITER_LOCK if steps.TAKE_WRITER_LOCK in self._passed else None
            case "AtCommit_Notify" if self._woken:
                # ProcessNotifyInterrupt goes round again while the flag is set.
                self.reading = False
                return steps.WAKE if self._interrupted() else None
            case "AtCommit_Notify" if phase is _Phase.COMMITTED:
                changes = statement.get("listen") or statement.get("unlisten")
                return steps.APPLY_LISTENS if changes else None
            case "AtAbort_Notify":
                self._woken = self.reading = self._fused = False
                self.has_aborted = True
                if self.can_abort:
                    self._phase = _Phase.ABORTING
                    return steps.ABORT
            case "SendProcSignal":
                return steps.SEND_SIGNAL
            case "SimpleLruTruncate":
                self._fused = True
                return steps.TRUNCATE
            case "ProcessNotifyInterrupt" if not self.in_block:
                self._phase, self._woken, self.reading = _Phase.NONE, True, False
                return steps.WAKE
            case "GetLatestSnapshot" if self.reading:
                return steps.TAKE_SNAPSHOT
            case "SimpleLruReadPage_ReadOnly" if self.reading:
                self._queue = self._queue or call.first
                return steps.READ_PAGE if call.first == self._queue else None
        return None

    def _end_transaction(self) -> str | None:
        self.in_block = False
        if self._phase is _Phase.ABORTING:
            self._phase = _Phase.ABORTED
            return steps.MARK_ABORTED
        if self._phase is not _Phase.PREPARED:
            return None
        self._phase = _Phase.COMMITTED
        self.channels |= set(self._statement.get("listen", ()))
        self.channels -= set(self._statement.get("unlisten", ()))
        return None if self.doomed else steps.COMMIT

    def _queue_lock(self, shared: bool) -> str | None:
        phase, passed = self._phase, self._passed
        notifies = bool(self._statement.get("notify"))
        catching_up = phase is _Phase.PREPARING and steps.REGISTER in passed
        if self._woken or (shared and catching_up and steps.TAKE_WRITER_LOCK not in passed):
            if self.reading:
                return steps.END_READ
            self.reading, self._queue = True, None
            return steps.BEGIN_READ
        if shared:
            return None if self._statement["step"] == steps.QUEUE_USAGE else EXTRA
        if phase is _Phase.PREPARING:
            if self._statement.get("listen") and not self._registered():
                return steps.REGISTER
            return steps.APPEND_PAGE if notifies else EXTRA
        if phase is _Phase.NONE or not notifies or (not self.channels and self._registered()):
            return EXTRA
        if phase is _Phase.COMMITTED and not passed & {steps.APPEND_PAGE, steps.APPEND_COMMITTED}:
            return steps.APPEND_COMMITTED
        return EXTRA if steps.CHOOSE_TARGETS in passed else steps.CHOOSE_TARGETS

    def _interrupted(self) -> bool:
        flag, tracee = "notifyInterruptPending", self._tracee
        return flag in tracee.binary.symbols and bool(tracee.number(tracee.address(flag), 4))
