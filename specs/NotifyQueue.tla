---------------------------- MODULE NotifyQueue -----------------------------
(***************************************************************************)
(* The steps of async.c, most of them in CommitSteps and ReadSteps.  Each  *)
(* is atomic, and those marked (Q) are one hold of NotifyQueueLock, which  *)
(* is why that lock needs no variable.                                     *)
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
EXTENDS CommitSteps, ReadSteps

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
