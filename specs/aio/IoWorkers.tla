------------------------------ MODULE IoWorkers ------------------------------
(***************************************************************************)
(* The submission queue of io_method = worker, from PostgreSQL 18's        *)
(* method_worker.c.  One hold of AioWorkerSubmissionQueueLock is one step, *)
(* as nothing that it guards is read outside it.                           *)
(*                                                                         *)
(* Left out: workers that start or exit, failed I/Os, and weak memory.     *)
(* Spurious wakeups are left out too; they could only hide a stranded I/O. *)
(***************************************************************************)
EXTENDS Naturals, Sequences, FiniteSets

CONSTANTS
  Backend,      \* a set of names
  WorkerList,   \* a sequence of names; the mask's lowest bit is the first
  Ring,         \* slots, of which one stays empty
  Fanout,       \* IO_WORKER_WAKEUP_FANOUT
  Concurrency,  \* effective_io_concurrency
  Batch,        \* PGAIO_SUBMIT_BATCH_SIZE
  Wake,         \* "idle-mask" or "round-robin"
  Reset,        \* "after-wait", or the fault "before-wait"
  Overflow      \* what a submitter performs: the "rest", or the faults "none" and "all"

VARIABLES
  ring,    \* the queued I/Os, oldest first; I/Os are numbered as submitted
  idle,    \* idle_worker_mask
  latch,   \* the workers whose latch is set
  turn,    \* round-robin: each backend's next worker, as an index
  pc,
  toWake,  \* per process: the latches that it has yet to set
  toDo,    \* per process: the I/Os that it has yet to perform
  flight,  \* per backend: its I/Os that are not complete
  done,    \* history: how often each I/O was performed
  last     \* history: the step that led here

view == <<ring, idle, latch, turn, pc, toWake, toDo, flight, done>>
vars == <<view, last>>

Range(s) == {s[i] : i \in DOMAIN s}
Min(a, b) == IF a < b THEN a ELSE b
Take(s, n) == SubSeq(s, 1, Min(n, Len(s)))
Worker == Range(WorkerList)
Process == Backend \cup Worker

TypeOK ==
  /\ Range(ring) \subseteq DOMAIN done /\ Len(ring) < Ring
  /\ idle \subseteq Worker /\ latch \subseteq Worker
  /\ \A b \in Backend : /\ pc[b] \in {"Idle", "SetLatch", "Perform"}
                        /\ Cardinality(flight[b]) <= Concurrency
  /\ \A w \in Worker :
       pc[w] \in {"Consume", "SetLatch", "Perform", "WaitLatch", "Asleep", "ResetLatch"}

Init ==
  /\ ring = <<>> /\ latch = {} /\ done = <<>>
  /\ idle = IF Wake = "idle-mask" THEN Worker ELSE {}
  /\ turn = [b \in Backend |-> 1] /\ flight = [b \in Backend |-> {}]
  /\ pc = [p \in Process |-> IF p \in Backend THEN "Idle" ELSE "Asleep"]
  /\ toWake = [p \in Process |-> <<>>] /\ toDo = [p \in Process |-> <<>>]
  /\ last = [backend |-> "", step |-> "", arg |-> 0]

Did(p, step, arg) == last' = [backend |-> p, step |-> step, arg |-> arg]

(* pgaio_worker_choose_idle, up to n times. *)
Lowest(mask, n) == Take(SelectSeq(WorkerList, LAMBDA w : w \in mask), n)

(* Outside the lock, a process sets latches, then performs I/Os, then goes round. *)
Then(p, wake, ios) ==
  IF wake # <<>> THEN "SetLatch" ELSE IF ios # <<>> THEN "Perform"
  ELSE IF p \in Backend THEN "Idle" ELSE "Consume"

Owes(p, wake, ios) ==
  /\ toWake' = [toWake EXCEPT ![p] = wake]
  /\ toDo' = [toDo EXCEPT ![p] = ios]
  /\ pc' = [pc EXCEPT ![p] = Then(p, wake, ios)]

AfterWait == IF Reset = "after-wait" THEN "ResetLatch" ELSE "Consume"

Submit(b, n) ==
  LET ios == [i \in 1..n |-> Len(done) + i]
      fit == Min(n, Ring - 1 - Len(ring))
      wake == IF fit = 0 THEN <<>>
              ELSE IF Wake = "idle-mask" THEN Lowest(idle, 1) ELSE <<WorkerList[turn[b]]>>
      own == IF fit = n \/ Overflow = "none" THEN <<>>
             ELSE IF Overflow = "all" THEN ios ELSE SubSeq(ios, fit + 1, n)
  IN /\ pc[b] = "Idle" /\ Cardinality(flight[b]) + n <= Concurrency
     /\ ring' = ring \o Take(ios, fit)
     /\ idle' = idle \ Range(wake)
     /\ turn' = IF Wake = "round-robin" /\ fit > 0
                THEN [turn EXCEPT ![b] = (@ % Len(WorkerList)) + 1] ELSE turn
     /\ flight' = [flight EXCEPT ![b] = @ \cup Range(ios)]
     /\ done' = done \o [i \in 1..n |-> 0]
     /\ Owes(b, wake, own) /\ UNCHANGED latch /\ Did(b, "Submit", n)

Consume(w) ==
  /\ pc[w] = "Consume"
  /\ IF ring = <<>>
     THEN /\ idle' = IF Wake = "idle-mask" THEN idle \cup {w} ELSE idle
          /\ pc' = [pc EXCEPT ![w] = IF Reset = "after-wait" THEN "WaitLatch" ELSE "ResetLatch"]
          /\ UNCHANGED <<ring, toWake, toDo>>
     ELSE LET peers == Lowest(idle \ {w}, Min(Len(ring) - 1, Fanout))
          IN /\ ring' = Tail(ring)
             /\ idle' = (idle \ {w}) \ Range(peers)
             /\ Owes(w, peers, <<Head(ring)>>)
  /\ UNCHANGED <<latch, turn, flight, done>> /\ Did(w, "Consume", 0)

(* A latch that is set stays so; otherwise only a sleeping owner is signalled. *)
SetLatch(p) ==
  /\ pc[p] = "SetLatch"
  /\ LET w == Head(toWake[p])
     IN /\ latch' = latch \cup {w}
        /\ pc' = [pc EXCEPT ![p] = Then(p, Tail(toWake[p]), toDo[p]),
                            ![w] = IF w \notin latch /\ @ = "Asleep" THEN AfterWait ELSE @]
  /\ toWake' = [toWake EXCEPT ![p] = Tail(@)]
  /\ UNCHANGED <<ring, idle, turn, toDo, flight, done>> /\ Did(p, "SetLatch", 0)

Perform(p) ==
  /\ pc[p] = "Perform"
  /\ done' = [done EXCEPT ![Head(toDo[p])] = @ + 1]
  /\ flight' = [b \in Backend |-> flight[b] \ {Head(toDo[p])}]
  /\ Owes(p, <<>>, Tail(toDo[p]))
  /\ UNCHANGED <<ring, idle, latch, turn>> /\ Did(p, "Perform", 0)

WaitLatch(w) ==
  /\ pc[w] = "WaitLatch"
  /\ pc' = [pc EXCEPT ![w] = IF w \in latch THEN AfterWait ELSE "Asleep"]
  /\ UNCHANGED <<ring, idle, latch, turn, toWake, toDo, flight, done>> /\ Did(w, "WaitLatch", 0)

ResetLatch(w) ==
  /\ pc[w] = "ResetLatch"
  /\ latch' = latch \ {w}
  /\ pc' = [pc EXCEPT ![w] = IF Reset = "after-wait" THEN "Consume" ELSE "WaitLatch"]
  /\ UNCHANGED <<ring, idle, turn, toWake, toDo, flight, done>> /\ Did(w, "ResetLatch", 0)

ServerStep(p) == Consume(p) \/ SetLatch(p) \/ Perform(p) \/ WaitLatch(p) \/ ResetLatch(p)
Next == (\E b \in Backend, n \in 1..Batch : Submit(b, n)) \/ \E p \in Process : ServerStep(p)
Fairness == \A p \in Process : WF_view(ServerStep(p))
FreeSpec == Init /\ [][Next]_vars /\ Fairness

------------------------------------------------------------------------------
Quiet == \A p \in Process : pc[p] \in {"Idle", "Asleep"}

(* None twice and none dropped.  One left in the ring is NoStranded's business. *)
ExactlyOnce == \A io \in DOMAIN done : /\ done[io] <= 1
                                       /\ Quiet /\ io \notin Range(ring) => done[io] = 1
NoStranded == Quiet => ring = <<>>
==============================================================================
