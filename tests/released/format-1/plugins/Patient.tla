------------------------------- MODULE Patient -------------------------------
EXTENDS IsAdvancing

Patient_NewSlot(pos) == PlainSlot(pos) @@ [gapFrom |-> 0, gapTo |-> 0]

Patient_PassOver(s, before, after) ==
  IF s.isAdvancing \/ s.pos >= after THEN s
  ELSE IF s.pos < before
    THEN [s EXCEPT !.gapFrom = IF s.gapTo = before THEN @ ELSE before,
                   !.gapTo = after]
  ELSE [s EXCEPT !.pos = IF s.gapFrom = after THEN s.gapTo ELSE after]
==============================================================================
