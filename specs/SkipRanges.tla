----------------------------- MODULE SkipRanges -----------------------------
(***************************************************************************)
(* AdvisoryPos with a few ranges <<from, to>> in place of the hint.  The   *)
(* reader takes the list with it; `taken' is that local copy.  Ranges that *)
(* only touch are not merged, and lag counts from the furthest.            *)
(***************************************************************************)
EXTENDS Positions

MaxRanges == 5

RECURSIVE Past(_, _)
Past(ranges, pos) ==
  LET ends == {r[2] : r \in {q \in ranges : q[1] <= pos /\ pos < q[2]}}
  IN  IF ends = {} THEN pos ELSE Past(ranges, Max(ends))

SkipRanges_NewSlot(pos) == PlainSlot(pos) @@ [ranges |-> {}, taken |-> {}]

(* A listener of another database is given no range. *)
SkipRanges_BatchStart(b, l) ==
  IF Database[l] = Database[b] THEN proc[b].txn.before ELSE proc[b].txn.after

SkipRanges_PassOver(s, before, after) ==
  LET near == {r \in s.ranges : r[1] < after /\ before < r[2]}
      merged == <<Min({before} \cup {r[1] : r \in near}),
                  Max({after} \cup {r[2] : r \in near})>>
  IN  IF before < after /\ Cardinality(s.ranges \ near) < MaxRanges
        THEN [s EXCEPT !.ranges = (@ \ near) \cup {merged}] ELSE s

SkipRanges_NeedsWaking(s, before, after) ==
  LET passed == PassOver(s, before, after)
  IN  FarBehind(Max({passed.pos} \cup {r[2] : r \in passed.ranges}))

SkipRanges_Resume(s) == Past(s.ranges, s.pos)

SkipRanges_OnBeginRead(s) ==
  IF Resume(s) = head THEN [s EXCEPT !.pos = head, !.ranges = {}, !.taken = {}]
                      ELSE [s EXCEPT !.ranges = {}, !.taken = s.ranges]

SkipRanges_Jump(s, pos) == Past(s.taken, pos)

SkipRanges_OnEndRead(s, cursor) == [s EXCEPT !.pos = cursor, !.taken = {}]
=============================================================================
