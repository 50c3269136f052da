----------------------------- MODULE Situations -----------------------------
(***************************************************************************)
(* Clients that do whatever their situation permits.  A situation is data: *)
(* see models/situations/, from which notifysim writes Sessions.  The step *)
(* machine reads the same files, in sim/notify/checking/bounded.py.        *)
(***************************************************************************)
EXTENDS Properties

CONSTANTS
  Sessions,     \* one record for each session, in ProcNumber order:
                \*   name, database, and the channels that it starts on
                \*   batches  the lists of notifications that it may commit
                \*   changes  the <<listen, unlisten>> that it may commit
                \*   may      what else: "begin", "abort", "mix" and so on
                \*   kind     above 0, and equal, if they differ in name only
                \*   reduced  may its interleavings be reduced?  See Ample
  Entries,      \* notifications in all
  Commands,     \* disconnects and statements other than NOTIFY
  Overlap       \* backends at work at one time

VARIABLE left   \* what remains of Entries and Commands, and of as many errors

Everyone == {Sessions[i].name : i \in DOMAIN Sessions}
Numbers == [b \in Everyone |-> CHOOSE i \in DOMAIN Sessions : Sessions[i].name = b]
SessionOf == [b \in Everyone |-> Sessions[Numbers[b]]]
Who(what) == {b \in Everyone : what \in SessionOf[b].may}

(* TLC evaluates each of these once, and a substituted definition at every use. *)
Databases == [b \in Everyone |-> SessionOf[b].database]
Starts == [b \in Everyone |-> SessionOf[b].channels]
Clients == {b \in Everyone : SessionOf[b].batches # {} \/ SessionOf[b].changes # {} \/ SessionOf[b].may # {}}
Aborting == Who("abort")
Failing == Who("read-error")
Reduced == {b \in Everyone : SessionOf[b].reduced}
Symmetric == {b \in Reduced : SessionOf[b].kind > 0}
Single == Everyone \ Symmetric
Alike == [b \in Everyone |-> {c \in Everyone : SessionOf[c].kind = SessionOf[b].kind /\ SessionOf[b].kind > 0}]
Elders == [b \in Everyone |-> {c \in Alike[b] : Numbers[c] < Numbers[b]}]
MayAskUsage == Who("queue-usage") # {}

MCBackend == Everyone
MCProcNumber == Numbers
MCDatabase == Databases
MCFirstChannels == Starts

-----------------------------------------------------------------------------
(* What clients do. *)

Spend(entries, commands) ==
  left' = [left EXCEPT !.entries = @ - entries, !.commands = @ - commands]

Commits(b, notify, listen, unlisten) ==
  /\ Len(notify) <= left.entries
  /\ b \in Reduced /\ listen = {} /\ notify # <<>> => WriterLockFree    \* see Unnoticed
  /\ PreCommit(b, notify, listen, unlisten)
  /\ Spend(Len(notify), IF listen = {} /\ unlisten = {} THEN 0 ELSE 1)

Batches(b) == SessionOf[b].batches
Notify(b) == left.entries > 0 /\ \E batch \in Batches(b) : Commits(b, batch, {}, {})

(* It UNLISTENs only channels that it is on, and LISTENs on one again only in a mix. *)
Change(b) ==
  /\ left.commands > 0
  /\ \E c \in SessionOf[b].changes :
       /\ c[2] \subseteq proc[b].channels \cup c[1]
       /\ IF "mix" \in SessionOf[b].may
            THEN \E batch \in SessionOf[b].batches \cup {<<>>} : Commits(b, batch, c[1], c[2])
            ELSE c[1] \cap proc[b].channels = {} /\ Commits(b, <<>>, c[1], c[2])

Command(b) ==
  /\ left.commands > 0
  /\ \E what \in SessionOf[b].may : CASE what = "begin" -> Begin(b)
                                 [] what = "queue-usage" -> QueueUsage(b)
                                 [] what = "disconnect" -> Disconnect(b)
                                 [] OTHER -> FALSE
  /\ Spend(0, 1)

(* Of idle sessions that differ in name only, the first goes. *)
Client(b) ==
  /\ proc[b].pc = "Idle"
  /\ \/ End(b) /\ UNCHANGED left
     \/ /\ left.entries + left.commands > 0
        /\ \A c \in Elders[b] : proc[c] # proc[b]
        /\ Notify(b) \/ Change(b) \/ Command(b)

(* An abort that the server has called for is its own next step. *)
MayAbort(b) == b \in Aborting /\ proc[b].pc # "Abort" /\ Abort(b) /\ UNCHANGED left
MayFail(b) == left.errors > 0 /\ ReadError(b) /\ left' = [left EXCEPT !.errors = @ - 1]

-----------------------------------------------------------------------------
(***************************************************************************)
(* Partial-order reduction.  An ample backend takes its next step before   *)
(* anyone else moves.  Nothing is lost, for the reasons beside each case.  *)
(***************************************************************************)

(* So far it has enabled nobody and changed nothing that others read, so   *)
(* it could as well have started just now.                                 *)
Unnoticed(p) ==
  /\ p.txn.state = "running" /\ p.txn.before < 0 /\ ~p.txn.retried
  /\ p.txn.listen = {} \/ p.txn.locked \/ p.pc = "Register"

(* No AdvanceTail is under way, and none can come. *)
TailIsFinal ==
  /\ \A b \in Backend : /\ ~proc[b].tryAdvanceTail
                        /\ proc[b].pc \notin {"AdvanceTail", "Truncate"}
  /\ left.commands = 0 \/ ~MayAskUsage
  /\ left.entries = 0
  /\ \A b \in Backend : proc[b].txn.appended = Len(proc[b].txn.notify)

NobodyWants(page) ==
  \A l \in listeners : /\ Page(Resume(slot[l])) >= page
                       /\ MidRead(l) => Page(proc[l].cursor) >= page

Ample(b) ==
  \E pc \in {proc[b].pc} :
    CASE pc = "Idle" -> FALSE
      [] pc \in {"Register", "TakeWriterLock", "AppendPage", "LogPayloads", "Commit"} ->
           Unnoticed(proc[b])
      \* It disables nobody.
      [] pc = "ReleaseWriterLock" -> TRUE
      \* The snapshot would be the same later.
      [] pc = "TakeSnapshot" -> /\ left.errors = 0 \/ b \notin Failing \/ ~CanFailRead(b)
                                /\ \A xid \in Running : xid >= proc[b].limit
      \* Nothing that it reads can change.
      [] pc = "ReadPage" -> Reader = "waits" /\ TailIsFinal
      \* Only a rule that moves a position back could tell, and that fails
      \* NoTruncatedRead.
      [] pc = "Truncate" -> ~PublishesTailLast /\ NobodyWants(FirstKeptPage(tail))
      [] OTHER -> FALSE

-----------------------------------------------------------------------------

Busy == {b \in Backend : proc[b].pc \notin {"Idle", "Gone"}}
Unlimited == Overlap >= Cardinality(Everyone)

Anyone ==
  \/ \E room \in {Unlimited \/ Cardinality(Busy) < Overlap} :
       \/ \E b \in IF room THEN Backend ELSE Busy :
            \E pc \in {proc[b].pc} : NextStep(b, pc) /\ UNCHANGED left
       \/ room /\ \E b \in Clients : Client(b)
  \/ \E b \in Aborting : MayAbort(b)
  \/ \E b \in Failing : MayFail(b)
  \/ Signals = "latency-target" /\ \E b \in Backend : TimerFires(b) /\ UNCHANGED left
  \/ helper /\ WakeLaggard /\ UNCHANGED left

(* A backend that has appended nothing and is no listener aborts without a trace. *)
Next ==
  /\ \E ample \in {{b \in Reduced : Ample(b)}} :
       IF ample = {} THEN Anyone
       ELSE \E b \in First(ample) : \E pc \in {proc[b].pc} :
              \/ NextStep(b, pc) /\ UNCHANGED left
              \/ b \in listeners /\ MayAbort(b)
  /\ NextHistory

MCInit ==
  /\ Init /\ InitHistory
  /\ left = [entries |-> Entries, commands |-> Commands,
             errors |-> IF Failing = {} THEN 0 ELSE Commands]

(* Everything but `last', and but the names of symmetric sessions.  They  *)
(* never listen, so only `probe' can name them.                           *)
view ==
  <<bounds, slots, output, owed, noReader, left, IF probe \in Symmetric THEN "" ELSE probe,
    [b \in Single |-> proc[b]],
    {<<SessionOf[b].kind, probe = b, proc[b], Cardinality({c \in Alike[b] : proc[c] = proc[b]})>> :
       b \in Symmetric}>>
vars == <<state, history, left, last>>

Spec == MCInit /\ [][Next]_vars
FairSpec == Spec /\ WF_state(ServerStep)
=============================================================================
