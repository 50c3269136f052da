----------------------------- MODULE Internals ------------------------------
(***************************************************************************)
(* Rules in and around async.c that no bundled design changes.  A plugin's *)
(* module M replaces Op by defining M_Op, as for Positions.  Throughout, p *)
(* is proc[b] for some backend b.                                          *)
(***************************************************************************)
EXTENDS QueueState

Internals == "standard"

(* Each adds a step: MarkCommitted, ResetLatch and PublishTail. *)
HasCommitLog == FALSE
HasLatch == FALSE
PublishesTailLast == FALSE

(* ReadPage: the XIDs at whose entries reader b stops. *)
StopsFor(b) == proc[b].snapshot

(* Wake, with HasLatch: does the idle backend see that its interrupt flag is set? *)
Notices(p) == TRUE

(* ApplyListens, before the channels change: unregister even if some remain? *)
DropsSlot(p) == FALSE

(* The design's own assertions, as a record from their names to their truth. *)
Invariants == <<>>
=============================================================================
