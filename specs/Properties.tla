----------------------------- MODULE Properties -----------------------------
(***************************************************************************)
(* What the queue should guarantee, in terms of three history variables.   *)
(* No step of the queue reads them.                                        *)
(***************************************************************************)
EXTENDS NotifyQueue

VARIABLES
  owed,     \* owed[b]: positions committed since b's LISTEN, and not yet sent
  probe,    \* who began a transaction while all was quiet, if nobody else has
            \* appended since; no design has room for one that others overtake
  noReader  \* the newest batch was announced while nobody was reading, and no
            \* read has failed since

history == <<owed, probe, noReader>>

(* A LISTEN counts from its Commit step, not from ApplyListens. *)
ChannelsOf(p) == IF p.txn.state = "committed" THEN ChannelsAfter(p) ELSE p.channels
Listening(b) == ChannelsOf(proc[b])
InBlock(b) == proc[b].pc = "Idle" /\ proc[b].inTransaction
Quiet == ServerIdle /\ \A b \in Backend : ~proc[b].inTransaction

actor == last'.backend
Is(step) == last'.step = step
JustSent(b) == {inbox'[b][i] : i \in Len(inbox[b]) + 1 .. Len(inbox'[b])}

InitHistory == owed = [b \in Backend |-> {}] /\ probe = "" /\ noReader = FALSE

NextHistory ==
  /\ owed' =
       IF Is("Commit") \/ Is("Disconnect") \/ (Is("ReadPage") /\ proc'[actor].pc = "Gone")
         THEN [b \in Backend |->
                 LET channels == Listening(b)'
                     new == (Elements(log') \ Elements(log)) \ Elements(inbox[b])
                 IN  {pos \in owed[b] \cup new : /\ queue'[pos].db = Database[b]
                                                 /\ queue'[pos].channel \in channels}]
       ELSE IF inbox' # inbox THEN [owed EXCEPT ![actor] = @ \ JustSent(actor)]
       ELSE owed
  \* One notification turns at most one page, so it can be refused only near MaxPages.
  /\ probe' =
       IF Lag(tail) >= MaxPages - 1 /\ (Is("Begin") \/ Is("PreCommit")) /\ Quiet THEN actor
       ELSE IF probe = "" THEN ""
       ELSE IF ~proc'[probe].inTransaction \/ (head' # head /\ actor # probe) THEN ""
       ELSE probe
  /\ noReader' =
       IF Is("ChooseTargets") /\ proc[actor].txn.after = head
         THEN \A b \in Backend : ~MidRead(b)
         ELSE noReader /\ head' = head /\ ~Is("ReadError")

-----------------------------------------------------------------------------
(* The eight properties.  Four are about states... *)

NoLost ==
  \A b \in Backend : \A pos \in owed[b] : MidRead(b) \/ Resume(slot[b]) <= PositionOf(pos)

NoStranded ==
  Quiet => \A b \in Backend : \A pos \in owed[b] : PositionOf(pos) < Resume(slot[b])

(* Holds for any two deliveries to one session, the earlier one first. *)
InPairs(P(_, _)) ==
  \A b \in Backend : \A j \in 2 .. Len(inbox[b]) : \A i \in 1 .. j - 1 :
    P(inbox[b][i], inbox[b][j])

NoDuplicate == InPairs(LAMBDA x, y : x # y)

CommitOrder ==
  InPairs(LAMBDA x, y : ~\E n \in DOMAIN log : /\ log[n] = x
                                               /\ \E m \in 1 .. n - 1 : log[m] = y)

(* The names of a plugin's own invariants that are false. *)
Broken == {name \in DOMAIN Invariants : ~Invariants[name]}
OwnInvariants == Broken = {}

(* ...and four about steps. *)

ReadsNoDeletedPage == Is("ReadPage") => ~NothingAtCursor(proc[actor])

SendsOnlyCommitted ==
  inbox' # inbox =>
    \A pos \in JustSent(actor) : /\ pos \in Elements(log)
                                 /\ queue[pos].db = Database[actor]
                                 /\ queue[pos].channel \in Listening(actor)

WakeupOnItsWay(l) ==
  \/ slot[l].wakeupPending \/ proc[l].interrupt
  \/ \E b \in Backend : l \in proc[b].targets

LeavesNoPin ==
  Is("ChooseTargets") =>
    \A l \in Holders' :
      \/ proc[l].pc # "Idle" \/ WakeupOnItsWay(l)'
      \/ Page(proc[actor].txn.after) - Page(Hold(slot'[l])) < CleanupDelay

RefusesNoProbe ==
  Is("AppendPage") /\ probe = actor /\ Len(proc[actor].txn.notify) = 1
    => proc'[actor].txn.state # "refused"

NoTruncatedRead == [][ReadsNoDeletedPage]_state
OnlyCommitted == [][SendsOnlyCommitted]_state
NoTailPin == [][LeavesNoPin]_state
QueueRecovers == [][RefusesNoProbe]_state

-----------------------------------------------------------------------------
(* Refinement: clients see nothing that Delivery does not allow. *)

Note(pos) == [id |-> pos, db |-> queue[pos].db, channel |-> queue[pos].channel]
Notes(seq) == [i \in 1 .. Len(seq) |-> Note(seq[i])]

Abstract == INSTANCE Delivery WITH
  Session <- Backend,
  listening <- [b \in Backend |-> Listening(b)],
  log <- Notes(log),
  owed <- [b \in Backend |-> {Note(pos) : pos \in owed[b]}],
  inbox <- [b \in Backend |-> Notes(inbox[b])]

Refinement == Abstract!Spec

-----------------------------------------------------------------------------
(***************************************************************************)
(* Liveness, once traffic stops and with fairness on ServerStep alone.  A  *)
(* client may stay in a transaction for ever, and then neither property is *)
(* made for it.                                                            *)
(*                                                                         *)
(* The second is about where the next AdvanceTail would put the tail.  The *)
(* tail itself stays where the last one left it, in every design.          *)
(***************************************************************************)
AllDelivered == \A b \in Backend : owed[b] = {} \/ InBlock(b)
TailIsFree == ~noReader \/ ~FarBehind(NewTail) \/ \E b \in Backend : InBlock(b)

EventuallyDelivered == []<>AllDelivered
TailCatchesUp == []<>TailIsFree
=============================================================================
