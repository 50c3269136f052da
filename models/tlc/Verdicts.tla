------------------------------- MODULE Verdicts -----------------------------
(***************************************************************************)
(* A verdict on every property from one search; `python -m sim check' runs *)
(* it.  Much of a search's time is spent here, so each test is made only   *)
(* after the steps that can change its outcome.                            *)
(***************************************************************************)
EXTENDS MC, Findings

(* Where the server is idle a fair behaviour may stop, so a liveness       *)
(* property that is false there has this finite counterexample.            *)
StateFindings ==
  If(~TypeOK, "TypeOK") \cup If(~NoLost, "NoLost") \cup Broken
  \cup IF ~ServerIdle THEN {}
       ELSE If(~NoStranded, "NoStranded") \cup If(~AllDelivered, "EventuallyDelivered")
            \cup If(~TailIsFree, "TailCatchesUp")

(* A step changes no channels but its own backend's.  Trying that backend's *)
(* action first spares most evaluations of the costly mapping.              *)
Refines(b) ==
  \/ IF inbox' = inbox THEN Abstract!Commit(b) ELSE Abstract!Deliver(b)
  \/ [Abstract!Next]_(Abstract!vars)

Visible(b) ==
  ~(UNCHANGED <<output, owed>> /\ (b \in Backend => ChannelsOf(proc'[b]) = Listening(b)))

StepFindings(b, step) ==
  (CASE step = "ChooseTargets" -> If(~LeavesNoPin, "NoTailPin")
     [] step = "ReadPage" -> If(~ReadsNoDeletedPage, "NoTruncatedRead")
     [] step = "AppendPage" -> If(~RefusesNoProbe, "QueueRecovers")
     [] OTHER -> {})
  \cup IF ~Visible(b) THEN {}
       ELSE If(~SendsOnlyCommitted, "OnlyCommitted") \cup If(~NoDuplicate', "NoDuplicate")
            \cup If(~CommitOrder', "CommitOrder") \cup If(~Refines(b), "Refinement")

(* Evidence that a pass is not empty: the steps taken, and the events without *)
(* which a property could not have failed.  See TESTED_BY in exhaustive.py.   *)
Unwanted(b, pos) ==
  /\ queue[pos].channel # ""
  /\ proc[b].cursor <= PositionOf(pos) /\ PositionOf(pos) < proc[b].limit
  /\ \/ pos \notin Elements(log) \/ queue[pos].db # Database[b]
     \/ queue[pos].channel \notin proc[b].channels

Reached(b, step) ==
  CASE step = "Commit" ->
         {step} \cup If(\E l \in Backend : owed'[l] # {}, "Owed")
                \cup If(\E l \in Backend : Cardinality(owed'[l]) > 1, "OwedTwo")
    [] step = "TakeSnapshot" ->
         {step} \cup If(\E pos \in DOMAIN queue : Unwanted(b, pos), "ReadsUnwanted")
    [] step = "ReadPage" \/ step = "ReadEntry" ->
         {step} \cup If(inbox' # inbox, "Delivered")
                \cup If(/\ proc'[b].pc \in {"EndRead", "RewindPos"}
                        /\ proc'[b].cursor < proc[b].limit, "StopsAtRunning")
    [] step = "ChooseTargets" ->
         {step} \cup If(/\ Page(proc[b].txn.after) >= CleanupDelay
                        /\ \E l \in listeners : proc[l].pc = "Idle", "SleeperCouldLag")
                \cup If(/\ "DirectAdvancement" \notin TLCGet(1)
                        /\ \E l \in listeners : Resume(slot[l])' > Resume(slot[l]),
                        "DirectAdvancement")
    [] step = "Truncate" -> {step} \cup If(listeners # {}, "DeletedUnderListener")
    [] step = "AppendPage" -> {step} \cup If(head' = head, "QueueFull")
    [] step = "PreCommit" -> {step} \cup {"Asserts" \o name : name \in DOMAIN Invariants}
    [] OTHER -> {step}

(* Further things to find a witness for; see Questions. *)
StateWitnesses == {}
StepWitnesses == {}

Watch ==
  \E b \in {last'.backend}, step \in {last'.step} :
    /\ \E events \in {Reached(b, step)} : Noted(events)
    /\ \E found \in {StepFindings(b, step) \cup StepWitnesses} : found = {} \/ NothingNew(found)

WatchStates == \E found \in {StateFindings \cup StateWitnesses} : found = {} \/ NothingNew(found)
WatchSteps == [][Watch]_vars

(* TLC does not say which temporal property has failed, hence two parts.    *)
(* With no endless behaviour, every fair one ends where the server is idle. *)
(* So this and StateFindings decide both liveness properties, by FairSpec.  *)
Terminates == <>[][FALSE]_state
=============================================================================
