----------------------------- MODULE Positions ------------------------------
(***************************************************************************)
(* How a slot's position moves up to PostgreSQL 18: only its owner moves   *)
(* it.  Every other scheme replaces a few of these operators.  Module M    *)
(* calls its version of Op `M_Op', and a model says `Op <- M_Op'.          *)
(*                                                                         *)
(* Throughout, s is a slot, and `before' and `after' are the head around   *)
(* the batch whose notifier is in ChooseTargets.                           *)
(***************************************************************************)
EXTENDS QueueState

PlainSlot(pos) == [pos |-> pos, wakeupPending |-> FALSE, isAdvancing |-> FALSE]

(* Register: the new slot, where it starts, and whether to read from there. *)
NewSlot(pos) == PlainSlot(pos)
StartPos(b) ==
  Max({tail} \cup {slot[l].pos : l \in {k \in listeners : Database[k] = Database[b]}})
CatchesUp(pos) == pos # head

(* ChooseTargets: the notifiers whose batches b announces with its own, *)
(* and the listeners of those batches.                                  *)
Adopted(b) == {}
AlsoInterested(b) == {}

(* ChooseTargets, for an interested listener: is it behind, and if so, *)
(* what becomes of its slot?                                           *)
HasUnread(s, after) == s.pos # head
OnChosen(s) == s

(* ChooseTargets, for the others: whom it visits, what becomes of the slot, *)
(* and whether the slot as it was found calls for a wakeup.                 *)
Bystanders == listeners
PassOver(s, before, after) == s
NeedsWaking(s, before, after) == FarBehind(PassOver(s, before, after).pos)

(* The `before' that notifier b gives those two for the slot of l. *)
BatchStart(b, l) == proc[b].txn.before

(* Reading: where the next read starts, and the slot at its two ends. *)
Resume(s) == s.pos
OnBeginRead(s) == [s EXCEPT !.pos = Resume(s)]
OnEndRead(s, cursor) == [s EXCEPT !.pos = cursor]

(* The first position from pos on that the reader has to examine. *)
Jump(s, pos) == pos

(* Whether the reader publishes pos "before" or "after" every entry. *)
Publishes == "never"

(* AdvanceTail: who holds the tail, where, and how far it goes otherwise. *)
Holders == listeners
Hold(s) == s.pos
TailLimit == head
=============================================================================
