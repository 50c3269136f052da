--------------------------- MODULE AdvancingTill ----------------------------
(***************************************************************************)
(* Hybrid, where a reader publishes the head that it will read up to, and  *)
(* a notifier whose batch starts there moves the hint past it.  But a read *)
(* stops short at a running transaction, and the hint then jumps over it.  *)
(***************************************************************************)
EXTENDS Hybrid

OnlyIfReached == FALSE      \* a reader that stops short drops the hint

AdvancingTill_NewSlot(pos) == Hybrid_NewSlot(pos) @@ [advancingTill |-> 0]

ReadsUpTo(s, before) == s.isAdvancing /\ before \in {s.advancingTill, s.advisoryPos}

AdvancingTill_PassOver(s, before, after) ==
  IF ReadsUpTo(s, before) THEN [s EXCEPT !.advisoryPos = Greater(@, after)]
                          ELSE Hybrid_PassOver(s, before, after)

AdvancingTill_NeedsWaking(s, before, after) == ~ReadsUpTo(s, before) /\ s.pos < before

(* A failed read has stopped short too, and has left advancingTill set. *)
AfterFailure(s) ==
  IF OnlyIfReached /\ s.advancingTill > 0 THEN [s EXCEPT !.advisoryPos = s.pos] ELSE s

AdvancingTill_Resume(s) == Hybrid_Resume(AfterFailure(s))

AdvancingTill_OnBeginRead(s) ==
  [Hybrid_OnBeginRead(AfterFailure(s)) EXCEPT
     !.advancingTill = IF Resume(s) = head THEN 0 ELSE head]

AdvancingTill_OnEndRead(s, cursor) ==
  LET hint == IF OnlyIfReached /\ cursor < s.advancingTill THEN cursor ELSE s.advisoryPos
  IN  Hybrid_OnEndRead([s EXCEPT !.advisoryPos = hint, !.advancingTill = 0], cursor)
=============================================================================
