---------------------------- MODULE AdvancingPos ----------------------------
(***************************************************************************)
(* Patch v31.  A reader publishes the head that it will read up to.  That  *)
(* decides only whether it is woken; nobody moves a reader.                *)
(***************************************************************************)
EXTENDS IsAdvancing

AdvancingPos_NewSlot(pos) == PlainSlot(pos) @@ [advancingPos |-> 0]

AdvancingPos_NeedsWaking(s, before, after) ==
  IF s.isAdvancing THEN s.advancingPos < after ELSE s.pos < before

AdvancingPos_OnBeginRead(s) ==
  IF s.pos = head THEN s ELSE [s EXCEPT !.isAdvancing = TRUE, !.advancingPos = head]

AdvancingPos_OnEndRead(s, cursor) ==
  [IsAdvancing_OnEndRead(s, cursor) EXCEPT !.advancingPos = 0]
=============================================================================
