----------------------------- MODULE WakeBehind -----------------------------
(***************************************************************************)
(* Patch v23: Hybrid without the hint.  A reader that stands just before   *)
(* the batch is left there, for the next notifier to wake.                 *)
(***************************************************************************)
EXTENDS IsAdvancing

WakeBehind_PassOver(s, before, after) ==
  IF s.pos = before /\ ~s.isAdvancing THEN [s EXCEPT !.pos = after] ELSE s

WakeBehind_NeedsWaking(s, before, after) == s.pos < before
=============================================================================
