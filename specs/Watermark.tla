----------------------------- MODULE Watermark ------------------------------
(***************************************************************************)
(* This project's proposal, in docs/findings/watermark.md.  Everything     *)
(* below the watermark has been announced to whoever wants it, so a slot   *)
(* with neither flag set can count as standing there.  Nobody visits it.   *)
(***************************************************************************)
EXTENDS IsAdvancing, Wakeups

Unannounced == {b \in Backend : proc[b].txn.unannounced}
Oldest(writers) == Min({head} \cup {proc[b].txn.before : b \in writers})
watermark == Oldest(Unannounced)

Flagged(s) == s.wakeupPending \/ s.isAdvancing

Watermark_Resume(s) == IF Flagged(s) THEN s.pos ELSE Greater(s.pos, watermark)

(* Starting at the watermark would let a session that UNLISTENs and LISTENs *)
(* again read a committed but unannounced batch a second time.              *)
RegisterAt == "running"
Watermark_StartPos(b) ==
  Oldest({c \in Unannounced : RegisterAt = "watermark" \/ InProgress(c)})
Watermark_CatchesUp(pos) == FALSE

(* Unprimed, the watermark still includes this notifier's own hold. *)
Watermark_HasUnread(s, after) == s.pos < after
Watermark_OnChosen(s) == [s EXCEPT !.pos = Resume(s)]
Watermark_Bystanders == {}

(* A notifier that has stalled since its commit would hold the tail, so a    *)
(* later one announces for it.  The list has room for one channel a batch.   *)
Takeover == TRUE
Watermark_Adopted(b) ==
  {c \in Unannounced : /\ Takeover /\ proc[c].txn.before < proc[b].txn.before
                       /\ proc[c].txn.state = "committed" /\ FarBehind(proc[c].txn.after)}
AudienceOf(c) ==
  LET notify == proc[c].txn.notify IN
  IF \A n \in Elements(notify) : n.channel = notify[1].channel
    THEN Mapped(Database[c], notify[1].channel)
    ELSE {l \in listeners : Database[l] = Database[c]}
Watermark_AlsoInterested(b) == UNION {AudienceOf(c) : c \in Adopted(b)}

Watermark_Holders == {l \in listeners : Flagged(slot[l])}
Watermark_TailLimit == watermark
=============================================================================
