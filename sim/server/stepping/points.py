"""Which calls are pause points, and which of the model's steps each one begins.

The names come from the order of the calls and from what the client has sent, never from a
protocol. A hold of NotifyQueueLock that fits no step is a pause point all the same.

    Register, AppendPage, ChooseTargets,
    BeginRead, EndRead, QueueLock          NotifyQueueLock
    StageListen                            dshash_find_or_insert
    TakeWriterLock, ReleaseWriterLock      LockSharedObject, ProcReleaseLocks
    Commit, MarkAborted                    ProcArrayEndTransaction
    ApplyListens, Abort                    AtCommit_Notify, AtAbort_Notify
    SendSignal, Wake                       SendProcSignal, ProcessNotifyInterrupt
    AdvanceTail, Truncate                  NotifyQueueTailLock, SimpleLruTruncate
    TakeSnapshot, ReadPage                 GetLatestSnapshot, SimpleLruReadPage_ReadOnly

The pauses are stubs in the backend's memory, since a breakpoint would stop at every LWLock.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from enum import Enum, auto
from typing import Final

from sim.core.trace import Step
from sim.notify.machine import steps
from sim.server.stepping.binary import STAGING
from sim.server.stepping.tracer import Call, Tracee

_LW_SHARED, _EXCLUSIVE_LOCK = 1, 7
SHARED, EXCLUSIVE = "shared", "exclusive"
#: How often each step was reached, with the mode of the lock that it takes, or with "".
Reached = Counter[tuple[str, str]]

#: A hold of NotifyQueueLock that is no step of the model's, such as the one to unregister.
EXTRA: Final = "QueueLock"
SOURCE: Final = {**steps.SOURCE, EXTRA: "LWLockAcquire"}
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


class Progress:
    """How far one backend has got with its statement or its read."""

    def __init__(self, tracee: Tracee, registered: Callable[[], bool], reached: Reached) -> None:
        self._reached = reached
        self._tracee = tracee
        self._registered = registered
        self.channels: set[str] = set()  # as its committed statements leave them
        self.has_joined_or_left = True
        self.has_aborted = self.in_block = False
        self.reading = False  # from BeginRead to the end of the read's transaction
        self._woken = False
        self._queue: int | None = None  # the SLRU that a read turns to first
        self._fused = ""  # the step that the next hold of NotifyQueueLock belongs to
        self.begin({"backend": "", "step": steps.END})

    def begin(self, statement: Step, *, doomed: bool = False) -> None:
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
            self._reached[step, _mode(call)] += 1
        return step

    def _name(self, call: Call) -> str | None:
        phase, statement = self._phase, self._statement
        match call.function:
            case "LWLockAcquire" if call.first == self._tracee.tail_lock:
                self._fused = steps.ADVANCE_TAIL
                return steps.ADVANCE_TAIL
            case "LWLockAcquire" if self._fused:
                self._reached[self._fused, _mode(call)] += 0  # its mode, but no second step
                self._fused = ""
            case "LWLockAcquire":
                return self._queue_lock(shared=_mode(call) == SHARED)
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
                self._woken, self.reading, self._fused = False, False, ""
                self.has_aborted = True
                if self.can_abort:
                    self._phase = _Phase.ABORTING
                    return steps.ABORT
            case "SendProcSignal":
                return steps.SEND_SIGNAL
            case "SimpleLruTruncate":
                self._fused = steps.TRUNCATE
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
        if shared and self._statement["step"] == steps.QUEUE_USAGE:
            return None
        if phase is _Phase.PREPARING:
            if self._statement.get("listen") and not self._registered():
                return steps.REGISTER
            # A patch may well look at the queue before it writes there.
            looks = shared and steps.TAKE_WRITER_LOCK not in passed
            return steps.APPEND_PAGE if notifies and not looks else EXTRA
        if phase is _Phase.NONE or not notifies or (not self.channels and self._registered()):
            return EXTRA
        if phase is _Phase.COMMITTED and not passed & {steps.APPEND_PAGE, steps.APPEND_COMMITTED}:
            return steps.APPEND_COMMITTED
        return EXTRA if steps.CHOOSE_TARGETS in passed else steps.CHOOSE_TARGETS

    def _interrupted(self) -> bool:
        flag, tracee = "notifyInterruptPending", self._tracee
        return flag in tracee.binary.symbols and bool(tracee.number(tracee.address(flag), 4))


def _mode(call: Call) -> str:
    if call.function == "LWLockAcquire":
        return SHARED if call.second & 0xFF == _LW_SHARED else EXCLUSIVE
    if call.function == "LockSharedObject":
        return SHARED if call.fourth & 0xFF < _EXCLUSIVE_LOCK else EXCLUSIVE
    return ""
