----------------------------- MODULE Watermark ------------------------------
(***************************************************************************)
(* This project's proposal, which exists as a model only.  Everything      *)
(* below the watermark has been announced to whoever wants it, so a slot   *)
(* with neither flag set can count as standing there.  Nobody visits it.   *)
(***************************************************************************)
EXTENDS IsAdvancing

watermark ==
  Min({head} \cup {proc[b].txn.before : b \in {c \in Backend : proc[c].txn.unannounced}})

Flagged(s) == s.wakeupPending \/ s.isAdvancing

Watermark_Resume(s) == IF Flagged(s) THEN s.pos ELSE Greater(s.pos, watermark)

(* Starting at the watermark would let a session that UNLISTENs and LISTENs *)
(* again read a committed but unannounced batch a second time.              *)
RegisterAt == "running"
Watermark_StartPos(b) ==
  IF RegisterAt = "running" THEN Min({head} \cup Running) ELSE watermark
Watermark_CatchesUp(pos) == FALSE

(* Unprimed, the watermark still includes this notifier's own hold. *)
Watermark_HasUnread(s, after) == s.pos < after
Watermark_OnChosen(s) == [s EXCEPT !.pos = Resume(s)]
Watermark_Bystanders == {}

Watermark_Holders == {l \in listeners : Flagged(slot[l])}
Watermark_TailLimit == watermark
=============================================================================
