----------------------------- MODULE QueueState -----------------------------
(***************************************************************************)
(* The constants and variables of async.c.  A position is one number, page *)
(* times PageSize plus offset.  With PageSize = 1, as in most models, a    *)
(* position, a page and an entry are all the same thing.                   *)
(***************************************************************************)
EXTENDS Integers, Sequences, FiniteSets, TLC

CONSTANTS
  Backend,          \* a set of names
  ProcNumber,       \* ProcNumber[b]: its place in the list of listeners
  Database,         \* Database[b]
  FirstChannels,    \* FirstChannels[b]: what b listens on in the first state
  PageSize,         \* QUEUE_PAGESIZE
  MinEntry,         \* the page turns when less than this remains
  SegmentPages,     \* SLRU_PAGES_PER_SEGMENT
  CleanupDelay,     \* QUEUE_CLEANUP_DELAY
  MaxPages          \* max_notify_queue_pages

(***************************************************************************)
(* A protocol's choices, other than its position scheme.  PostgreSQL 18's  *)
(* is the first of each.                                                   *)
(***************************************************************************)
CONSTANTS
  Targets,          \* "broadcast", "by-channel", "single-listener", "multicast"
  Laggards,         \* "all", "tail-only", "helper"
  Signals,          \* "always", "wakeup-pending", "state-machine",
                    \* "interrupts", "latency-target"
  Staging,          \* "none", "ignored", "counted"
  WriterLock,       \* "commit", "append", "none"
  Reader,           \* "waits", "dirty"
  OnReadError,      \* "ignore", "unmark", "retry"
  WhenFull,         \* "refuse", "advance-tail"
  OnAbort           \* "silent", "signal", "signal-early"

AppendAt == "before-commit"     \* or "after-commit"
HoldTail == "listeners"         \* or "writer"
LaggingReader == "skip"         \* or "wake"

(* A model with no ReadError sets this to FALSE, and `replying' then adds no states. *)
ReadsFail == TRUE

VARIABLES
  queue,      \* queue[p]: the entry at position p.  Deleted pages stay in it.
              \* queue[-n]: the nth notification, where payloads go to the WAL
  head,       \* QUEUE_HEAD
  tail,       \* QUEUE_TAIL
  stopPage,   \* pages below this one have been deleted
  listeners,  \* the registered backends
  slot,       \* slot[b]: QueueBackendStatus
  several,    \* <<database, channel>> pairs that a map has marked as shared
  helper,     \* is the background worker running?
  proc,       \* proc[b]: the backend's own variables, its next step included
  log,        \* the positions of committed entries, in commit order
  inbox,      \* inbox[b]: the positions sent to b's client, in order
  last        \* the step just taken; nothing reads it but traces and properties

bounds == <<queue, head, tail, stopPage>>
slots  == <<listeners, slot, several, helper>>
output == <<log, inbox>>

Min(S) == CHOOSE x \in S : \A y \in S : x <= y
Max(S) == CHOOSE x \in S : \A y \in S : x >= y
Lesser(x, y) == IF x < y THEN x ELSE y
Greater(x, y) == IF x > y THEN x ELSE y
Elements(seq) == {seq[i] : i \in DOMAIN seq}
RECURSIVE Sorted(_)
Sorted(S) ==
  IF S = {} THEN <<>> ELSE <<Min(S)>> \o Sorted(S \ {Min(S)})

Page(pos) == pos \div PageSize
PageEnd(pos) == (Page(pos) + 1) * PageSize
Lag(pos) == Page(head) - Page(pos)
FarBehind(pos) == Lag(pos) >= CleanupDelay

(***************************************************************************)
(* A committing transaction.  `notify' is a sequence of records with a     *)
(* channel and a size.  `before' and `after' are the head around its       *)
(* batch; `before' also serves as its XID.  It is `locked' while it holds  *)
(* the writer lock, and `unannounced' from its first append until it has   *)
(* chosen whom to signal, or is certain not to.  `lsn' is its first        *)
(* notification in the WAL, from its commit until its append.              *)
(***************************************************************************)
NoTxn == [state |-> "none", notify |-> <<>>, listen |-> {}, unlisten |-> {},
          appended |-> 0, before |-> -1, after |-> -1, retried |-> FALSE,
          lsn |-> 0, locked |-> FALSE, unannounced |-> FALSE]

NewProc ==
  [pc |-> "Idle", inTransaction |-> FALSE, txn |-> NoTxn,
   channels |-> {}, staged |-> {}, targets |-> {}, tryAdvanceTail |-> FALSE,
   interrupt |-> FALSE, latchReset |-> FALSE, replying |-> FALSE, signalState |-> "idle",
   cursor |-> 0, limit |-> 0, snapshot |-> {}]

(* A transaction that has failed goes on running until its MarkAborted. *)
InProgress(b) ==
  /\ proc[b].txn.before >= 0
  /\ proc[b].txn.state \in {"running", "refused", "aborting", "recorded"}
Running == {proc[b].txn.before : b \in {c \in Backend : InProgress(c)}}

(* A notification is known by its position, or by a negative number if it is *)
(* in the WAL.  Then it stands at its transaction's entry, once there is one. *)
PositionOf(id) == IF id >= 0 THEN id ELSE IF queue[id].xid >= 0 THEN queue[id].xid ELSE head

(* The reader holds a local position that its slot does not show yet. *)
MidRead(b) ==
  proc[b].pc \in {"TakeSnapshot", "ReadPage", "ReadEntry", "RewindPos", "EndRead"}
=============================================================================
