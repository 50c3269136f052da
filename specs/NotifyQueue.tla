---------------------------- MODULE NotifyQueue -----------------------------
(***************************************************************************)
(* The steps of async.c.  Each is atomic, and those marked (Q) are one     *)
(* hold of NotifyQueueLock, which is why that lock needs no variable.      *)
(*                                                                         *)
(* Left out, and why that is safe:                                         *)
(*  - Statements and savepoints.  They only build the local lists that     *)
(*    PreCommit takes as its argument.                                     *)
(*  - The WAL flush and a full socket.  Each only delays a step, and any   *)
(*    step may be delayed here without limit.                              *)
(*  - The SLRU's buffers.  A page exists or it does not.                   *)
(*                                                                         *)
(* Read `\E x \in {e} :' as `LET x == e IN'.  TLC evaluates it only once.  *)
(***************************************************************************)
EXTENDS Wakeups, Internals

state == <<bounds, slots, proc, output>>

Init ==
  /\ queue = <<>> /\ head = 0 /\ tail = 0 /\ stopPage = 0
  /\ listeners = {b \in Backend : FirstChannels[b] # {}}
  /\ slot = [b \in Backend |-> NewSlot(0)]
  /\ proc = [b \in Backend |-> [NewProc EXCEPT !.channels = FirstChannels[b]]]
  /\ several = FirstSeveral
  /\ helper = FALSE
  /\ log = <<>> /\ inbox = [b \in Backend |-> <<>>]
  /\ last = [backend |-> "", step |-> "Init", target |-> ""]

Took(b, step) == last' = [backend |-> b, step |-> step, target |-> ""]
At(b, step) == proc[b].pc = step /\ Took(b, step)
Becomes(b, p) == proc' = [proc EXCEPT ![b] = p]
Goto(p, step) == [p EXCEPT !.pc = step]

(* The two locks that span steps. *)
HoldsWriterLock(b) == proc[b].txn.locked
WriterLockFree == \A b \in Backend : ~HoldsWriterLock(b)
TailLockFree == \A b \in Backend : proc[b].pc \notin {"Truncate", "PublishTail"}

-----------------------------------------------------------------------------
(* Control flow: each maps a backend's variables p to those at its next step. *)

InWal == AppendAt = "after-commit"
WriteStep == IF InWal THEN "LogPayloads" ELSE "AppendPage"
CommitStep == IF HasCommitLog THEN "MarkCommitted" ELSE "Commit"

(* A backend that was signalled during a command reads before it replies... *)
Finish(p) ==
  IF p.txn.state = "aborting" THEN Goto(p, "MarkAborted")
  ELSE [p EXCEPT !.pc = "Idle", !.inTransaction = FALSE, !.txn = NoTxn,
                 !.replying = ReadsFail /\ p.interrupt /\ p.channels # {}]

(* ...and again for as long as it finds its flag set. *)
Rest(p) == [p EXCEPT !.pc = "Idle", !.replying = @ /\ p.interrupt]

AfterAbort(p) == IF p.txn.unannounced THEN Goto(p, "ChooseTargets") ELSE Finish(p)

AfterTail(p) ==
  LET q == [p EXCEPT !.cursor = 0] IN
  CASE p.txn.state = "none" -> Goto(q, "Idle")
    [] p.txn.state = "running" -> Goto(q, "AppendPage")
    [] OTHER -> Finish(q)

AfterTruncate(p) == IF PublishesTailLast THEN Goto(p, "PublishTail") ELSE AfterTail(p)

AfterSignals(p) ==
  IF p.targets # {} THEN Goto(p, "SendSignal")
  ELSE IF p.tryAdvanceTail
    THEN [p EXCEPT !.pc = "AdvanceTail", !.tryAdvanceTail = FALSE]
  ELSE Finish(p)

AfterListens(p) ==
  IF p.txn.notify = <<>> THEN AfterSignals(p)
  ELSE Goto(p, IF InWal THEN "AppendCommitted" ELSE "ChooseTargets")

AtCommit(p) ==
  IF p.txn.listen \cup p.txn.unlisten # {}
    THEN Goto(p, "ApplyListens") ELSE AfterListens(p)

AfterStage(p) ==
  Goto(p, IF p.txn.notify = <<>> THEN "Commit"
          ELSE IF WriterLock = "none" \/ (WriterLock = "append" /\ InWal) THEN WriteStep
          ELSE "TakeWriterLock")

AfterRegister(p) ==
  IF p.txn.listen # {} /\ Staging # "none"
    THEN Goto(p, "StageListen") ELSE AfterStage(p)

Forget(p) == [p EXCEPT !.cursor = 0, !.limit = 0, !.snapshot = {}]

AfterRead(p) ==
  IF p.txn.state # "none" THEN AfterRegister(Forget(p))
  ELSE IF Signals = "state-machine" THEN Goto(Forget(p), "GoIdle") ELSE Rest(Forget(p))

AfterError(p) == IF p.txn.state = "none" THEN Rest(Forget(p)) ELSE Goto(Forget(p), "Abort")

StopReading(p) == IF Publishes = "before" THEN AfterRead(p) ELSE Goto(p, "EndRead")

(* asyncQueueUnregister, if b is left with these channels and they are none. *)
UnregisterIfIdle(b, channels) ==
  IF b \in listeners /\ channels = {}
    THEN listeners' = listeners \ {b} /\ slot' = [slot EXCEPT ![b] = ResetSlot(b, 0)]
    ELSE UNCHANGED <<listeners, slot>>

-----------------------------------------------------------------------------
(* What clients do. *)

Ask(b, step, p) ==
  /\ proc[b].pc = "Idle" /\ Took(b, step) /\ Becomes(b, p)
  /\ UNCHANGED <<bounds, slots, output>>

Begin(b) ==
  /\ ~proc[b].inTransaction
  /\ Ask(b, "Begin", [proc[b] EXCEPT !.inTransaction = TRUE, !.replying = FALSE,
                                     !.latchReset = FALSE])

(* A rollback, or a commit with nothing for async.c to do. *)
End(b) == proc[b].inTransaction /\ Ask(b, "End", Finish(proc[b]))

(* The session is to end up on (its channels \cup listen) \ unlisten. *)
PreCommit(b, notify, listen, unlisten) ==
  LET p == [proc[b] EXCEPT
              !.inTransaction = TRUE, !.replying = FALSE,
              !.latchReset = @ /\ proc[b].inTransaction,
              !.txn = [NoTxn EXCEPT !.state = "running", !.notify = notify,
                                    !.listen = listen, !.unlisten = unlisten]]
  IN  Ask(b, "PreCommit", IF listen # {} /\ b \notin listeners /\ p.channels = {}
                            THEN Goto(p, "Register") ELSE AfterRegister(p))

QueueUsage(b) ==
  proc[b].inTransaction /\ Ask(b, "QueueUsage", Goto(proc[b], "AdvanceTail"))

Exit(b) ==                                      \* Async_UnlistenOnExit
  /\ Becomes(b, Goto(NewProc, "Gone"))
  /\ UnregisterIfIdle(b, {})
  /\ UNCHANGED <<bounds, several, helper, output>>

Disconnect(b) == proc[b].pc = "Idle" /\ Took(b, "Disconnect") /\ Exit(b)

-----------------------------------------------------------------------------
(* Committing. *)

Register(b) ==                                  \* Exec_ListenPreCommit (Q)
  /\ At(b, "Register")
  /\ listeners' = listeners \cup {b}
  /\ slot' = [slot EXCEPT ![b] = ResetSlot(b, StartPos(b))]
  /\ Becomes(b, IF CatchesUp(StartPos(b)) THEN Goto(proc[b], "BeginRead")
                                          ELSE AfterRegister(proc[b]))
  /\ UNCHANGED <<bounds, several, helper, output>>

StageListen(b) ==                               \* PrepareTableEntriesForListen
  LET new == proc[b].txn.listen \ proc[b].channels IN
  /\ At(b, "StageListen")
  /\ Becomes(b, AfterStage([proc[b] EXCEPT !.staged = new]))
  /\ several' = IF Staging = "counted" THEN SeveralWith(b, new) ELSE several
  /\ UNCHANGED <<bounds, listeners, slot, helper, output>>

TakeWriterLock(b) ==                            \* PreCommit_Notify
  /\ At(b, "TakeWriterLock") /\ WriterLockFree
  /\ Becomes(b, [proc[b] EXCEPT !.pc = WriteStep, !.txn.locked = TRUE])
  /\ UNCHANGED <<bounds, slots, output>>

(* Write b's notifications from the done+1st on at pos, until the page turns. *)
(* One that does not fit leaves a filler, which belongs to no database.       *)
RECURSIVE Fill(_, _, _, _, _)
Fill(b, xid, entries, pos, done) ==
  IF done = Len(proc[b].txn.notify) \/ pos = PageEnd(head)
    THEN [queue |-> entries, head |-> pos, done |-> done]
  ELSE LET n == proc[b].txn.notify[done + 1]
           fits == pos + n.size <= PageEnd(head)
           end == IF pos + n.size + MinEntry > PageEnd(head)
                    THEN PageEnd(head) ELSE pos + n.size
           entry == [end |-> end, xid |-> xid,
                     db |-> IF fits THEN Database[b] ELSE "",
                     channel |-> IF fits THEN n.channel ELSE ""]
       IN  Fill(b, xid, entries @@ (pos :> entry), end,
                IF fits THEN done + 1 ELSE done)

CleanupDue(newHead) == newHead % (PageSize * CleanupDelay) = 0

AppendPage(b) ==                                \* asyncQueueAddEntries (Q)
  LET p == proc[b] IN
  /\ At(b, "AppendPage")
  /\ IF Lag(tail) >= MaxPages
       THEN /\ Becomes(b, IF WhenFull = "advance-tail" /\ ~p.txn.retried
                            THEN [p EXCEPT !.pc = "AdvanceTail", !.txn.retried = TRUE]
                            ELSE [p EXCEPT !.pc = "Abort", !.txn.state = "refused"])
            /\ UNCHANGED <<queue, head>>
       ELSE \E before \in {IF p.txn.before < 0 THEN head ELSE p.txn.before} :
            \E new \in {Fill(b, before, queue, head, p.txn.appended)} :
                /\ queue' = new.queue
                /\ head' = new.head
                /\ Becomes(b, [p EXCEPT
                     !.txn = [@ EXCEPT !.before = before, !.after = new.head,
                                       !.appended = new.done, !.retried = FALSE,
                                       !.unannounced = TRUE],
                     !.tryAdvanceTail = @ \/ CleanupDue(new.head),
                     !.pc = IF new.done < Len(p.txn.notify) THEN "AppendPage"
                            ELSE IF WriterLock = "append" THEN "ReleaseWriterLock"
                            ELSE CommitStep])
  /\ UNCHANGED <<tail, stopPage, slots, output>>

LogPayloads(b) ==                               \* LogAsyncNotifyData
  /\ At(b, "LogPayloads") /\ Becomes(b, Goto(proc[b], CommitStep))
  /\ UNCHANGED <<bounds, slots, output>>

(* The transaction still counts as running, and keeps the writer lock. *)
Abort(b) ==                                     \* AtAbort_Notify
  /\ proc[b].pc \in {"Abort", "StageListen", "TakeWriterLock", "AppendPage",
                     "MarkCommitted", "Commit"}
  /\ proc[b].txn.state # "recorded"
  /\ Took(b, "Abort")
  /\ Becomes(b, [proc[b] EXCEPT
       !.staged = {}, !.txn.state = "aborting",
       !.txn.unannounced = @ /\ OnAbort # "silent",
       !.pc = IF OnAbort = "signal-early" /\ proc[b].txn.before >= 0
                THEN "ChooseTargets" ELSE "MarkAborted"])
  /\ UnregisterIfIdle(b, proc[b].channels)
  /\ UNCHANGED <<bounds, several, helper, output>>

(* The entries stay, and so does tryAdvanceTail. *)
MarkAborted(b) ==                               \* ProcArrayEndTransaction
  LET p == [proc[b] EXCEPT !.txn.state = "aborted"] IN
  /\ At(b, "MarkAborted")
  /\ Becomes(b, IF p.txn.locked THEN Goto(p, "ReleaseWriterLock") ELSE AfterAbort(p))
  /\ UNCHANGED <<bounds, slots, output>>

(* The commit log says committed, while the ProcArray still says running. *)
MarkCommitted(b) ==                             \* RecordTransactionCommit
  /\ At(b, "MarkCommitted")
  /\ Becomes(b, [proc[b] EXCEPT !.pc = "Commit", !.txn.state = "recorded"])
  /\ UNCHANGED <<bounds, slots, output>>

Commit(b) ==                                    \* ProcArrayEndTransaction
  LET notify == proc[b].txn.notify
      logged == InWal /\ notify # <<>>
      n == Len(log)
      p == [proc[b] EXCEPT !.txn.state = "committed", !.txn.lsn = IF logged THEN -n - 1 ELSE 0]
  IN
  /\ At(b, "Commit")
  /\ IF logged
       THEN /\ log' = log \o [i \in 1 .. Len(notify) |-> -n - i]
            /\ queue' = queue @@ [id \in -n - Len(notify) .. -n - 1 |->
                                    [end |-> 0, xid |-> -1, db |-> Database[b],
                                     channel |-> notify[-id - n].channel]]
       ELSE /\ log' = log \o Sorted({pos \in DOMAIN queue : /\ queue[pos].xid = p.txn.before
                                                            /\ queue[pos].db # "" /\ pos >= 0})
            /\ UNCHANGED queue
  /\ Becomes(b, IF HoldsWriterLock(b) THEN Goto(p, "ReleaseWriterLock")
                                      ELSE AtCommit(p))
  /\ UNCHANGED <<head, tail, stopPage, slots, inbox>>

(* Before any signal is sent, so two notifiers can signal in either order. *)
ReleaseWriterLock(b) ==
  LET p == [proc[b] EXCEPT !.txn.locked = FALSE] IN
  /\ At(b, "ReleaseWriterLock")
  /\ Becomes(b, CASE p.txn.state = "committed" -> AtCommit(p)
                  [] p.txn.state = "aborted" -> AfterAbort(p)
                  [] OTHER -> Goto(p, CommitStep))
  /\ UNCHANGED <<bounds, slots, output>>

ChannelsAfter(p) == (p.channels \cup p.txn.listen) \ p.txn.unlisten

ApplyListens(b) ==                              \* AtCommit_Notify
  LET p == proc[b] IN
  /\ At(b, "ApplyListens")
  /\ Becomes(b, AfterListens([p EXCEPT !.channels = ChannelsAfter(p), !.staged = {}]))
  /\ several' = SeveralWith(b, p.txn.listen)
  /\ IF DropsSlot(p) /\ ChannelsAfter(p) # {}
       THEN listeners' = listeners \ {b} /\ UNCHANGED slot
       ELSE UnregisterIfIdle(b, ChannelsAfter(p))
  /\ UNCHANGED <<bounds, helper, output>>

(* One entry of 16 bytes for the whole transaction, however full the queue. *)
AppendCommitted(b) ==                           \* asyncQueueAddCompactEntry (Q)
  LET p == proc[b]
      size == Lesser(16, MinEntry)
      own == p.txn.lsn - Len(p.txn.notify) + 1 .. p.txn.lsn
  IN
  /\ At(b, "AppendCommitted")
  /\ head' = IF head + 2 * size > PageEnd(head) THEN PageEnd(head) ELSE head + size
  /\ queue' = [id \in own |-> [queue[id] EXCEPT !.xid = head]] @@ queue @@
              (head :> [end |-> head', xid |-> head, db |-> Database[b], channel |-> ""])
  /\ Becomes(b, [p EXCEPT
       !.pc = "ChooseTargets", !.tryAdvanceTail = @ \/ CleanupDue(head'),
       !.txn = [@ EXCEPT !.before = head, !.after = head', !.lsn = 0, !.unannounced = TRUE]])
  /\ UNCHANGED <<tail, stopPage, slots, output>>

ChooseTargets(b) ==                             \* SignalBackends (Q)
  /\ At(b, "ChooseTargets")
  /\ \E adopted \in {Adopted(b)} :
     \E procs \in {IF adopted = {} THEN proc
                   ELSE [c \in Backend |-> [proc[c] EXCEPT !.txn.unannounced = @ /\ c \notin adopted]]} :
       Choose(b, LAMBDA targets :
         proc' = [procs EXCEPT ![b] = AfterSignals([@ EXCEPT !.targets = targets,
                                                             !.txn.unannounced = FALSE])])
  /\ UNCHANGED <<bounds, listeners, several, output>>

SetLatch(p) == IF HasLatch THEN [p EXCEPT !.latchReset = FALSE] ELSE p

(* In any order: the real one comes from a hash table. *)
SendSignal(b) ==                                \* SignalBackends
  /\ proc[b].pc = "SendSignal"
  /\ \E l \in proc[b].targets :
       /\ last' = [backend |-> b, step |-> "SendSignal", target |-> l]
       /\ proc' = [proc EXCEPT ![l] = SetLatch(Signalled(@)),
                               ![b] = AfterSignals([@ EXCEPT !.targets = @ \ {l}])]
  /\ UNCHANGED <<bounds, slots, output>>

NewTail == Min({head, TailLimit} \cup {Hold(slot[l]) : l \in Holders})
FirstKeptPage(pos) == Page(pos) - (Page(pos) % SegmentPages)

(* Until the tail lock goes, `cursor' is the new tail. *)
AdvanceTail(b) ==                               \* asyncQueueAdvanceTail (Q)
  /\ At(b, "AdvanceTail") /\ TailLockFree
  /\ \E p \in {[proc[b] EXCEPT !.cursor = NewTail]} :
       /\ tail' = IF PublishesTailLast THEN tail ELSE p.cursor
       /\ Becomes(b, IF FirstKeptPage(p.cursor) > stopPage THEN Goto(p, "Truncate")
                                                           ELSE AfterTruncate(p))
  /\ UNCHANGED <<queue, head, stopPage, slots, output>>

Truncate(b) ==                                  \* SimpleLruTruncate
  /\ At(b, "Truncate")
  /\ stopPage' = FirstKeptPage(proc[b].cursor)
  /\ Becomes(b, AfterTruncate(proc[b]))
  /\ UNCHANGED <<queue, head, tail, slots, output>>

PublishTail(b) ==                               \* asyncQueueAdvanceTail (Q)
  /\ At(b, "PublishTail")
  /\ tail' = proc[b].cursor
  /\ Becomes(b, AfterTail(proc[b]))
  /\ UNCHANGED <<queue, head, stopPage, slots, output>>

-----------------------------------------------------------------------------
(* Reading.  A first LISTEN takes the same steps, with no channel yet. *)

Interrupted(b) == proc[b].pc = "Idle" /\ proc[b].interrupt
CanWake(b) == Interrupted(b) /\ ~proc[b].inTransaction /\ (HasLatch => Notices(proc[b]))
CanResetLatch(b) == HasLatch /\ Interrupted(b) /\ proc[b].inTransaction /\ ~proc[b].latchReset

(* The signal wakes a backend that is in a transaction, and so cannot read. *)
ResetLatch(b) ==                                \* secure_read
  /\ CanResetLatch(b) /\ Took(b, "ResetLatch")
  /\ Becomes(b, [proc[b] EXCEPT !.latchReset = TRUE])
  /\ UNCHANGED <<bounds, slots, output>>

Wake(b) ==                                      \* ProcessIncomingNotify
  /\ CanWake(b) /\ Took(b, "Wake")
  /\ \E p \in {Woken([proc[b] EXCEPT !.interrupt = FALSE, !.latchReset = FALSE])} :
       Becomes(b, IF p.pc = "Idle" THEN Rest(p) ELSE p)
  /\ UNCHANGED <<bounds, slots, output>>

(* Backend b's step changes its own slot and variables, and nothing else. *)
Reads(b, s, p) ==
  /\ slot' = [slot EXCEPT ![b] = s] /\ Becomes(b, p)
  /\ UNCHANGED <<bounds, listeners, several, helper, log>>

BeginRead(b) ==                                 \* asyncQueueReadAllNotifications (Q)
  /\ At(b, "BeginRead") /\ UNCHANGED inbox
  /\ Reads(b, [OnBeginRead(slot[b]) EXCEPT !.wakeupPending = FALSE],
           IF Resume(slot[b]) = head THEN AfterRead(proc[b])
           ELSE [proc[b] EXCEPT !.pc = "TakeSnapshot",
                                !.cursor = Resume(slot[b]), !.limit = head])

TakeSnapshot(b) ==                              \* GetLatestSnapshot
  /\ At(b, "TakeSnapshot") /\ UNCHANGED inbox
  /\ Reads(b, slot[b],
           [proc[b] EXCEPT !.pc = "ReadPage",
                           !.snapshot = IF Reader = "waits" THEN Running ELSE {}])

(* A session outlives an error in a read only in a first LISTEN or at the *)
(* end of a command.  Any error in an idle backend is FATAL.              *)
CanFailRead(b) ==
  proc[b].pc = "TakeSnapshot" /\ (proc[b].replying \/ proc[b].txn.state # "none")

(* An error in place of TakeSnapshot, such as out of memory.  No EndRead follows. *)
ReadError(b) ==
  /\ CanFailRead(b) /\ Took(b, "ReadError") /\ UNCHANGED inbox
  /\ Reads(b, [slot[b] EXCEPT !.isAdvancing = @ /\ OnReadError = "ignore",
                              !.wakeupPending = @ \/ OnReadError = "retry"],
           AfterError([proc[b] EXCEPT !.interrupt = @ \/ OnReadError = "retry"]))

Blocks(b, pos) == queue[pos].db = Database[b] /\ queue[pos].xid \in StopsFor(b)
Aborted(pos) == pos \notin Elements(log) /\ queue[pos].xid \notin Running
Wanted(b, id) ==
  queue[id].db = Database[b] /\ queue[id].channel \in proc[b].channels /\ ~Aborted(id)

RECURSIVE FromWal(_, _)
FromWal(b, positions) ==
  IF positions = <<>> THEN <<>>
  ELSE SelectSeq(log, LAMBDA id : queue[id].xid = Head(positions) /\ Wanted(b, id))
         \o FromWal(b, Tail(positions))

Send(b, positions) ==
  inbox' = [inbox EXCEPT ![b] = @ \o IF InWal THEN FromWal(b, Sorted(positions))
                                     ELSE Sorted({pos \in positions : Wanted(b, pos)})]

(* Only a wrong rule leaves a position past the head, or inside an entry. *)
NothingAtCursor(p) ==
  Page(p.cursor) < stopPage \/ p.cursor >= p.limit \/ p.cursor \notin DOMAIN queue

(* On a deleted page the SLRU raises an error, which ends a first LISTEN's *)
(* transaction, or else the session.                                       *)
ReadPage(b) ==                                  \* asyncQueueProcessPageEntries
  LET p == proc[b] IN
  /\ At(b, "ReadPage")
  /\ IF NothingAtCursor(p)
       THEN IF p.txn.state = "none" THEN Exit(b)
            ELSE Reads(b, slot[b], AfterError(p)) /\ UNCHANGED inbox
     ELSE IF Publishes # "never"
       THEN Reads(b, slot[b], Goto(p, "ReadEntry")) /\ UNCHANGED inbox
     ELSE \E stop \in {Lesser(p.limit, PageEnd(p.cursor))} :
          \E here \in {{pos \in DOMAIN queue : /\ p.cursor <= pos /\ pos < stop
                                               /\ Jump(slot[b], pos) = pos}} :
          \E cursor \in {Min({pos \in here : Blocks(b, pos)} \cup {Jump(slot[b], stop)})} :
            /\ Send(b, {pos \in here : pos < cursor})
            /\ Reads(b, slot[b],
                     [p EXCEPT !.cursor = cursor,
                               !.pc = IF cursor < stop \/ cursor >= p.limit
                                        THEN "EndRead" ELSE "ReadPage"])

(* One entry of the copied page, where the reader publishes as it goes. *)
ReadEntry(b) ==                                 \* asyncQueueProcessPageEntries (Q)
  LET at == proc[b].cursor
      end == queue[at].end
      p == [proc[b] EXCEPT !.cursor = IF Blocks(b, at) THEN at ELSE end]
  IN
  /\ At(b, "ReadEntry")
  /\ Send(b, IF Blocks(b, at) THEN {} ELSE {at})
  /\ Reads(b, [slot[b] EXCEPT !.pos = IF Publishes = "before" THEN Greater(@, end)
                                                              ELSE p.cursor],
           IF Blocks(b, at) /\ Publishes = "before" THEN Goto(p, "RewindPos")
           ELSE IF Blocks(b, at) \/ end >= p.limit THEN StopReading(p)
           ELSE IF end = PageEnd(at) THEN Goto(p, "ReadPage") ELSE p)

RewindPos(b) ==                                 \* asyncQueueProcessPageEntries (Q)
  /\ At(b, "RewindPos") /\ UNCHANGED inbox
  /\ Reads(b, [slot[b] EXCEPT !.pos = proc[b].cursor], AfterRead(proc[b]))

EndRead(b) ==                                   \* asyncQueueReadAllNotifications (Q)
  /\ At(b, "EndRead") /\ UNCHANGED inbox
  /\ Reads(b, OnEndRead(slot[b], proc[b].cursor), AfterRead(proc[b]))

(* The compare-and-swap from PROCESSING to IDLE.  If it fails, Wake follows. *)
GoIdle(b) ==
  /\ At(b, "GoIdle") /\ UNCHANGED inbox
  /\ Reads(b, slot[b],
           IF proc[b].signalState = "signalled"
             THEN Rest([proc[b] EXCEPT !.interrupt = TRUE])
             ELSE Rest([proc[b] EXCEPT !.signalState = "idle"]))

-----------------------------------------------------------------------------
(* Timers.  There is no clock: an armed one may fire at any moment. *)

TimerFires(b) ==
  /\ TimerArmed(b) /\ Took(b, "TimerFires")
  /\ Becomes(b, [proc[b] EXCEPT !.signalState = "idle",
                                !.interrupt = @ \/ proc[b].signalState = "deferred",
                                !.latchReset = @ /\ proc[b].signalState # "deferred"])
  /\ UNCHANGED <<bounds, slots, output>>

WakeLaggard ==
  LET behind == {l \in listeners : /\ FarBehind(slot[l].pos)
                                   /\ ~slot[l].wakeupPending /\ ~proc[l].interrupt}
      woken == First({l \in behind : \A k \in behind : slot[l].pos <= slot[k].pos})
  IN
  /\ helper /\ Took("bgworker", "WakeLaggard")
  /\ slot' = [l \in Backend |-> IF l \in woken THEN Pending(slot[l]) ELSE slot[l]]
  /\ proc' = [l \in Backend |-> IF l \in woken THEN SetLatch(Signalled(proc[l])) ELSE proc[l]]
  /\ helper' = (behind # woken)
  /\ UNCHANGED <<bounds, listeners, several, output>>

-----------------------------------------------------------------------------
(* Only these steps are fair.  Clients, ReadError and an Abort that no error *)
(* has called for are for a model to allow.                                  *)

NextStep(b, pc) ==
  CASE pc = "Idle" -> Wake(b) \/ ResetLatch(b)
    [] pc = "Register" -> Register(b)
    [] pc = "StageListen" -> StageListen(b)
    [] pc = "TakeWriterLock" -> TakeWriterLock(b)
    [] pc = "AppendPage" -> AppendPage(b)
    [] pc = "Abort" -> Abort(b)
    [] pc = "MarkAborted" -> MarkAborted(b)
    [] pc = "Commit" -> Commit(b)
    [] pc = "ReleaseWriterLock" -> ReleaseWriterLock(b)
    [] pc = "ApplyListens" -> ApplyListens(b)
    [] pc = "ChooseTargets" -> ChooseTargets(b)
    [] pc = "SendSignal" -> SendSignal(b)
    [] pc = "AdvanceTail" -> AdvanceTail(b)
    [] pc = "Truncate" -> Truncate(b)
    [] pc = "BeginRead" -> BeginRead(b)
    [] pc = "TakeSnapshot" -> TakeSnapshot(b)
    [] pc = "ReadPage" -> ReadPage(b)
    [] pc = "ReadEntry" -> ReadEntry(b)
    [] pc = "RewindPos" -> RewindPos(b)
    [] pc = "EndRead" -> EndRead(b)
    [] pc = "GoIdle" -> GoIdle(b)
    [] pc = "Gone" -> FALSE
    [] pc = "LogPayloads" -> LogPayloads(b)
    [] pc = "AppendCommitted" -> AppendCommitted(b)
    [] pc = "MarkCommitted" -> MarkCommitted(b)
    [] pc = "PublishTail" -> PublishTail(b)

ServerStep ==
  \/ \E b \in Backend : \E pc \in {proc[b].pc} : NextStep(b, pc)
  \/ Signals = "latency-target" /\ \E b \in Backend : TimerFires(b)
  \/ WakeLaggard

(* Same as ~ENABLED ServerStep, since a lock's holder can always move. *)
ServerIdle ==
  /\ ~helper
  /\ \A b \in Backend : /\ proc[b].pc \in {"Idle", "Gone"}
                        /\ ~CanWake(b) /\ ~CanResetLatch(b) /\ ~TimerArmed(b)

TypeOK ==
  /\ 0 <= tail /\ tail <= head /\ stopPage <= Page(head)
  /\ listeners \subseteq Backend
  /\ \A l \in listeners : slot[l].pos \in Nat
=============================================================================
