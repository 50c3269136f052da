----------------------------- MODULE Questions ------------------------------
(* Two questions that the pgsql-hackers thread left open, as things to find. *)
EXTENDS Verdicts

(* Which cases can ChooseTargets meet?  One name per case. *)
Place(pos, txn) ==
  CASE pos < txn.before -> "behind"
    [] pos = txn.before -> "at-before"
    [] pos > txn.before /\ pos < txn.after -> "between"
    [] pos = txn.after -> "at-after"
    [] pos > txn.after -> "beyond"

Case(l) ==
  "case " \o (IF l \in Interested(actor) THEN "interested " ELSE "uninterested ")
          \o (IF slot[l].wakeupPending THEN "pending " ELSE "clear ")
          \o Place(slot[l].pos, proc[actor].txn)
          \o (IF slot[l].isAdvancing THEN " reading" ELSE " idle")

(* The rarest cases need four transactions, too many to try in every shape. *)
(* With Batches <- Guided the second has two entries; the rest are wanted.  *)
Guided(b) ==
  IF left.entries = Entries - 1 THEN {t \in SessionOf[b].batches : Len(t) = 2 /\ t[1] = t[2]}
  ELSE {<<[channel |-> "a", size |-> 1]>>}

(* Can a later notifier signal first?  It then finds an idle listener that *)
(* wants nothing in the queue still standing before the earlier batch.     *)
WantsNothing(l) == \A pos \in DOMAIN queue : queue[pos].channel \notin proc[l].channels
Overtakes(l) ==
  /\ WantsNothing(l) /\ proc[l].pc = "Idle" /\ ~WakeupOnItsWay(l)
  /\ \E b \in Backend \ {actor} : /\ proc[b].pc = "ChooseTargets"
                                  /\ proc[b].txn.before < proc[actor].txn.before
                                  /\ slot[l].pos = proc[b].txn.before

Questions_StepWitnesses ==
  IF ~Is("ChooseTargets") THEN {}
  ELSE {Case(l) : l \in listeners}
       \cup If(\E l \in listeners : Overtakes(l), "SecondSignalsFirst")
       \cup If(\E l \in listeners : WantsNothing(l) /\ l \in proc'[actor].targets,
               "WokenForNothing")

Questions_StateWitnesses ==
  If(Quiet /\ \E l \in listeners : WantsNothing(l) /\ Resume(slot[l]) < head, "LeftBehind")
=============================================================================
