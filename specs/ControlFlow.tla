----------------------------- MODULE ControlFlow ----------------------------
(* Which step follows which, and what clients do.  See NotifyQueue. *)
EXTENDS Wakeups, Internals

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
=============================================================================
