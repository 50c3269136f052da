"""The names of the steps, shared by Python, TLA+, cost profiles, traces and docs.

Plain strings, not an Enum: the timed driver compares millions of them.
"""

from typing import Final

IDLE: Final = "Idle"
GONE: Final = "Gone"

# What a client does.
BEGIN: Final = "Begin"
END: Final = "End"
PRE_COMMIT: Final = "PreCommit"
QUEUE_USAGE: Final = "QueueUsage"
DISCONNECT: Final = "Disconnect"
STATEMENTS: Final = frozenset({BEGIN, END, PRE_COMMIT, QUEUE_USAGE, DISCONNECT})

# Committing.
REGISTER: Final = "Register"
STAGE_LISTEN: Final = "StageListen"
TAKE_WRITER_LOCK: Final = "TakeWriterLock"
APPEND_PAGE: Final = "AppendPage"
LOG_PAYLOADS: Final = "LogPayloads"
ABORT: Final = "Abort"
MARK_ABORTED: Final = "MarkAborted"
MARK_COMMITTED: Final = "MarkCommitted"
COMMIT: Final = "Commit"
RELEASE_WRITER_LOCK: Final = "ReleaseWriterLock"
APPLY_LISTENS: Final = "ApplyListens"
APPEND_COMMITTED: Final = "AppendCommitted"
CHOOSE_TARGETS: Final = "ChooseTargets"
SEND_SIGNAL: Final = "SendSignal"
ADVANCE_TAIL: Final = "AdvanceTail"
TRUNCATE: Final = "Truncate"
PUBLISH_TAIL: Final = "PublishTail"

# Reading.
RESET_LATCH: Final = "ResetLatch"
WAKE: Final = "Wake"
BEGIN_READ: Final = "BeginRead"
TAKE_SNAPSHOT: Final = "TakeSnapshot"
READ_ERROR: Final = "ReadError"
READ_PAGE: Final = "ReadPage"
READ_ENTRY: Final = "ReadEntry"
REWIND_POS: Final = "RewindPos"
END_READ: Final = "EndRead"
GO_IDLE: Final = "GoIdle"

# Timers.
TIMER_FIRES: Final = "TimerFires"
WAKE_LAGGARD: Final = "WakeLaggard"
TIMERS: Final = frozenset({TIMER_FIRES, WAKE_LAGGARD})

#: The reader holds a local position that its slot does not show yet.
MID_READ: Final = frozenset({TAKE_SNAPSHOT, READ_PAGE, READ_ENTRY, REWIND_POS, END_READ})
#: An error may strike in place of these steps.
ABORTABLE: Final = frozenset({STAGE_LISTEN, TAKE_WRITER_LOCK, APPEND_PAGE, COMMIT})
#: Steps that hold NotifyQueueLock, by mode.
EXCLUSIVE: Final = frozenset({
    REGISTER, APPEND_PAGE, APPEND_COMMITTED, CHOOSE_TARGETS, ADVANCE_TAIL, PUBLISH_TAIL,
    WAKE_LAGGARD,
})  # fmt: skip
SHARED: Final = frozenset({BEGIN_READ, READ_ENTRY, REWIND_POS, END_READ})

#: Every step, with where it happens in PostgreSQL's source or what stands for it.
SOURCE: Final = {
    BEGIN: "BEGIN",
    END: "COMMIT or ROLLBACK",
    PRE_COMMIT: "PreCommit_Notify",
    QUEUE_USAGE: "pg_notification_queue_usage",
    DISCONNECT: "Async_UnlistenOnExit",
    REGISTER: "Exec_ListenPreCommit",
    STAGE_LISTEN: "PrepareTableEntriesForListen",
    TAKE_WRITER_LOCK: "LockSharedObject",
    APPEND_PAGE: "asyncQueueAddEntries",
    LOG_PAYLOADS: "LogAsyncNotifyData",
    ABORT: "AtAbort_Notify",
    MARK_ABORTED: "ProcArrayEndTransaction",
    MARK_COMMITTED: "RecordTransactionCommit",
    COMMIT: "CommitTransaction",
    RELEASE_WRITER_LOCK: "ResourceOwnerRelease",
    APPLY_LISTENS: "AtCommit_Notify",
    APPEND_COMMITTED: "asyncQueueAddCompactEntry",
    CHOOSE_TARGETS: "SignalBackends",
    SEND_SIGNAL: "SendProcSignal",
    ADVANCE_TAIL: "asyncQueueAdvanceTail",
    TRUNCATE: "SimpleLruTruncate",
    PUBLISH_TAIL: "asyncQueueAdvanceTail",
    RESET_LATCH: "secure_read",
    WAKE: "ProcessIncomingNotify",
    BEGIN_READ: "asyncQueueReadAllNotifications",
    TAKE_SNAPSHOT: "GetLatestSnapshot",
    READ_ERROR: "ERROR in GetLatestSnapshot",
    READ_PAGE: "asyncQueueProcessPageEntries",
    READ_ENTRY: "asyncQueueProcessPageEntries",
    REWIND_POS: "asyncQueueProcessPageEntries",
    END_READ: "asyncQueueReadAllNotifications",
    GO_IDLE: "ProcessNotifyInterrupt",
    TIMER_FIRES: "timeout handler",
    WAKE_LAGGARD: "background worker",
}
