------------------------------ MODULE ReadSteps -----------------------------
(* From ProcessIncomingNotify down.  A first LISTEN takes the same steps. *)
EXTENDS ControlFlow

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

(* The read clears wakeupPending, unless the scheme's own rule sets it. *)
SetsPending(s) == OnBeginRead([s EXCEPT !.wakeupPending = FALSE]).wakeupPending

BeginRead(b) ==                                 \* asyncQueueReadAllNotifications (Q)
  /\ At(b, "BeginRead") /\ UNCHANGED inbox
  /\ Reads(b, [OnBeginRead(slot[b]) EXCEPT !.wakeupPending = @ /\ SetsPending(slot[b])],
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
=============================================================================
