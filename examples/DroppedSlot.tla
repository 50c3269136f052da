----------------------------- MODULE DroppedSlot -----------------------------
EXTENDS Internals

(* The spec keeps no order of statements, so UNLISTENs count as coming first. *)
DroppedSlot_DropsSlot(p) ==
  LET first == p.txn.unlisten \ p.txn.listen IN first # {} /\ p.channels \subseteq first

DroppedSlot_Invariants ==
  [ListenerHasSlot |-> \A b \in Backend : proc[b].channels # {} => b \in listeners]
==============================================================================
