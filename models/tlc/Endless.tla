------------------------------ MODULE Endless -------------------------------
(***************************************************************************)
(* Any number of notifications and commands.  Nothing is ever spent, and   *)
(* TLC tells states apart only by what can still matter: positions counted *)
(* from the oldest page kept, and the history of the entries that exist.   *)
(* The queue holds a few pages, so there are finitely many such views.     *)
(*                                                                         *)
(* Two states with one view have the same futures, up to that shift:       *)
(*  - Steps use positions only in comparisons, in differences, and modulo  *)
(*    the cleanup delay, and the shift is a multiple of that.              *)
(*  - A position on a deleted page is below all that count.  Only a        *)
(*    stalled notifier's batch and a watermark's idle slot can have one.   *)
(*    Reading there is NoTruncatedRead, however far down it is.            *)
(*  - Under the writer lock the log is in the order of positions, so a     *)
(*    deleted entry can be neither sent again nor overtaken.               *)
(* This holds for slots with no position but pos.                          *)
(***************************************************************************)
EXTENDS Verdicts

ASSUME WriterLock = "commit" /\ ~InWal /\ SegmentPages = 1

Endless_Spend(entries, commands) == UNCHANGED left

Floor == stopPage * PageSize
Shifted(pos) == IF pos >= Floor THEN pos - Floor ELSE -1
Kept == {pos \in DOMAIN queue : pos >= Floor}

EntryView(pos) ==
  <<pos - Floor, queue[pos].db, queue[pos].channel, queue[pos].xid \in Running,
    \E i \in DOMAIN log : log[i] = pos,
    {b \in Single : \E i \in DOMAIN inbox[b] : inbox[b][i] = pos}>>

ProcView(b) ==
  LET p == proc[b] IN
  <<[p EXCEPT !.cursor = IF MidRead(b) \/ p.pc = "Truncate" THEN Shifted(@) ELSE 0,
              !.limit = IF MidRead(b) THEN Shifted(@) ELSE 0,
              !.snapshot = {pos - Floor : pos \in {q \in Kept : queue[q].xid \in @}},
              !.txn.before = IF @ < 0 THEN -2 ELSE Shifted(@),
              !.txn.after = IF @ < 0 THEN -2 ELSE Shifted(@)],
    [slot[b] EXCEPT !.pos = IF b \in listeners THEN Shifted(@) ELSE 0],
    {Shifted(pos) : pos \in owed[b]}, probe = b>>

Endless_view ==
  <<stopPage % CleanupDelay, head - Floor, tail - Floor, {EntryView(pos) : pos \in Kept},
    listeners, several, helper, noReader, left, [b \in Single |-> ProcView(b)],
    {<<SessionOf[b].kind, ProcView(b),
       Cardinality({c \in Alike[b] : proc[c].pc = proc[b].pc /\ ProcView(c) = ProcView(b)})>> :
       b \in Symmetric}>>
=============================================================================
