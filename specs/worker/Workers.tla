------------------------------- MODULE Workers -------------------------------
(***************************************************************************)
(* A producer inserts jobs and notifies; workers listen and fetch them.    *)
(* Of the queue it assumes only what Delivery promises: a notification     *)
(* reaches each session whose LISTEN has committed.  A released server     *)
(* has one exception, which AdvanceTail and `late' stand for.              *)
(*                                                                         *)
(* Left out: a timed poll, which only bounds how long a stranded job       *)
(* waits; and the jobs' own work, which only delays a worker's next step.  *)
(***************************************************************************)
EXTENDS Naturals, Sequences, TLC

CONSTANTS Start, Reconnect, Fetch, Wake, Notify, Pool, Heartbeat, Server, Barrier,
          Workers, Starting, Inserts, Batch, Disconnects, Silences, Crashes

VARIABLES
  waiting,   \* committed jobs that nobody has fetched
  phase,     \* the producer's
  inserted,  \* the jobs of its transaction
  worker,    \* each one's connection, flag, notifications on their way, and next steps
  left,      \* what remains of the bounds
  last       \* history: the step that led here

view == <<waiting, phase, inserted, worker, left>>
vars == <<view, last>>
Name(i) == "w" \o ToString(i)
Worker == {Name(i) : i \in 1..Workers}

(* In transaction mode, LISTEN stays with a server connection that goes back to the pool. *)
Hears == Pool # "transaction"
New(connection, listening) == [connection |-> connection, listening |-> listening,
                               late |-> FALSE, inbox |-> 0, flag |-> FALSE, toDo |-> <<>>]
Init ==
  /\ waiting = 0 /\ phase = "idle" /\ inserted = 0
  /\ worker = [w \in Worker |-> IF \E i \in 1..Workers : w = Name(i) /\ i + Starting <= Workers
                                  THEN New("up", Hears) ELSE New("none", FALSE)]
  /\ left = [inserts |-> Inserts, disconnects |-> Disconnects, silences |-> Silences,
             crashes |-> Crashes]
  /\ last = [backend |-> "", step |-> "", arg |-> 0]

Did(who, step) == last' = [backend |-> who, step |-> step, arg |-> 0]
Spend(what, n) == left[what] >= n /\ left' = [left EXCEPT ![what] = @ - n]

(* Equal notifications of one transaction arrive as one. *)
Announce ==
  /\ worker' = [w \in Worker |-> [worker[w] EXCEPT
       !.inbox = IF worker[w].listening /\ ~worker[w].late THEN @ + 1 ELSE @, !.late = FALSE]]
  /\ phase' = "idle" /\ inserted' = 0

Producer ==
  \/ \E n \in 1..Batch :
       /\ phase = "idle" /\ Spend("inserts", n) /\ phase' = "inserted" /\ inserted' = n
       /\ UNCHANGED <<waiting, worker>>
       /\ last' = [backend |-> "producer", step |-> "INSERT", arg |-> n]
  \/ /\ phase = "inserted" /\ Server = "released" /\ Notify = "in-transaction"
     /\ phase' = "queued" /\ UNCHANGED <<waiting, inserted, worker, left>>
     /\ Did("producer", "PreCommit")
  \/ /\ phase \in {"inserted", "queued", "passed"} /\ waiting' = waiting + inserted
     /\ IF Notify = "in-transaction" THEN Announce
        ELSE phase' = "committed" /\ UNCHANGED <<inserted, worker>>
     /\ UNCHANGED left /\ Did("producer", "COMMIT")
  \/ phase = "committed" /\ Announce /\ UNCHANGED <<waiting, left>> /\ Did("producer", "NOTIFY")
  \/ /\ phase \in {"inserted", "committed"} /\ Spend("crashes", 1)
     /\ phase' = "idle" /\ inserted' = 0 /\ UNCHANGED <<waiting, worker>> /\ Did("producer", "Crash")

AdvanceTail ==
  /\ phase = "queued" /\ \A w \in Worker : ~worker[w].listening
  /\ phase' = "passed" /\ UNCHANGED <<waiting, inserted, worker, left>>
  /\ Did("server", "AdvanceTail")

(* With nothing else to do, a worker whose flag is set wakes. *)
ToDo(s) == IF s.toDo # <<>> \/ ~s.flag THEN s.toDo
           ELSE IF Wake = "clear-before" THEN <<"ClearFlag", "SELECT">> ELSE <<"SELECT", "ClearFlag">>
At(s, step) == ToDo(s) # <<>> /\ Head(ToDo(s)) = step
Done(s) == [s EXCEPT !.toDo = Tail(ToDo(s))]

Listens == IF Barrier THEN <<"LISTEN", "Barrier">> ELSE <<"LISTEN">>
Connected(s, routine) ==
  [s EXCEPT !.connection = "up", !.toDo = @ \o CASE routine = "listen-fetch" -> Listens \o <<"SELECT">>
                                                 [] routine = "fetch-listen" -> <<"SELECT">> \o Listens
                                                 [] routine = "listen" -> Listens
                                                 [] routine = "nothing" -> <<>>]
Cut(s, connection) == [New(connection, FALSE) EXCEPT
  !.flag = s.flag, !.toDo = SelectSeq(s.toDo, LAMBDA step : step \notin {"LISTEN", "Barrier"})]

Becomes(w, step, s) ==
  worker' = [worker EXCEPT ![w] = s] /\ UNCHANGED <<phase, inserted>> /\ Did(w, step)
Only(w, step, s) == Becomes(w, step, s) /\ UNCHANGED <<waiting, left>>

Unasked(w) ==
  LET s == worker[w] IN
  \/ s.connection = "lost" /\ Only(w, "Reconnect", Connected(s, Reconnect))
  \/ s.connection = "silent" /\ Heartbeat /\ Only(w, "Heartbeat", [s EXCEPT !.connection = "lost"])
  \/ /\ At(s, "LISTEN")
     /\ Only(w, "LISTEN", [Done(s) EXCEPT !.listening = Hears, !.late = Hears /\ phase = "passed"])
  \* Its own NOTIFY needs the writer lock.
  \/ At(s, "Barrier") /\ phase \notin {"queued", "passed"} /\ Only(w, "Barrier", Done(s))
  \/ s.inbox > 0 /\ Only(w, "Receive", [s EXCEPT !.inbox = @ - 1, !.flag = TRUE])
  \/ At(s, "ClearFlag") /\ Only(w, "ClearFlag", [Done(s) EXCEPT !.flag = FALSE])
  \/ /\ At(s, "SELECT") /\ waiting' = (IF waiting > 0 THEN waiting - 1 ELSE 0) /\ UNCHANGED left
     /\ Becomes(w, "SELECT", IF waiting > 0 /\ Fetch = "all" THEN [s EXCEPT !.toDo = ToDo(s)]
                                                             ELSE Done(s))
Befalls(w) ==
  LET s == worker[w] IN
  \/ s.connection = "none" /\ Only(w, "Start", Connected(s, Start))
  \/ /\ s.connection = "up" /\ UNCHANGED waiting
     /\ \/ Spend("disconnects", 1) /\ Becomes(w, "Disconnect", Cut(s, "lost"))
        \/ Spend("silences", 1) /\ Becomes(w, "GoSilent", Cut(s, "silent"))

Next == Producer \/ AdvanceTail \/ \E w \in Worker : Unasked(w) \/ Befalls(w)
MCSpec == Init /\ [][Next]_vars

TypeOK == waiting \in 0..Inserts /\ \A w \in Worker : worker[w].inbox \in 0..Inserts

Quiet == phase = "idle" /\ \A w \in Worker : ~ENABLED Unasked(w)
NoStrandedJob ==
  Quiet /\ (\E w \in Worker : worker[w].connection \in {"up", "silent"}) => waiting = 0
==============================================================================
