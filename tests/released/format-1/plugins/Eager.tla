-------------------------------- MODULE Eager --------------------------------
EXTENDS IsAdvancing

Eager_PassOver(s, before, after) ==
  IF ~s.isAdvancing /\ s.pos < after THEN [s EXCEPT !.pos = after] ELSE s

Eager_NeedsWaking(s, before, after) == FALSE
==============================================================================
