------------------------------- MODULE Hybrid -------------------------------
(***************************************************************************)
(* Patch v21.  A notifier moves a sleeper's pos and a reader's hint.       *)
(* Whoever stands before the batch is woken, however near.                 *)
(***************************************************************************)
EXTENDS IsAdvancing

Hybrid_NewSlot(pos) == PlainSlot(pos) @@ [advisoryPos |-> pos]

Hybrid_Resume(s) == Greater(s.pos, s.advisoryPos)

Hybrid_PassOver(s, before, after) ==
  IF s.pos # before THEN s
  ELSE IF s.isAdvancing THEN [s EXCEPT !.advisoryPos = Greater(@, after)]
  ELSE [s EXCEPT !.pos = after]

Hybrid_NeedsWaking(s, before, after) == s.pos < before

Hybrid_OnBeginRead(s) == [s EXCEPT !.pos = Resume(s), !.isAdvancing = Resume(s) # head]

Hybrid_OnEndRead(s, cursor) ==
  [s EXCEPT !.pos = Greater(cursor, s.advisoryPos), !.isAdvancing = FALSE]
=============================================================================
