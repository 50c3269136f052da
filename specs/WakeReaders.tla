---------------------------- MODULE WakeReaders -----------------------------
(***************************************************************************)
(* Patch v25.  Sleepers move as in PostgreSQL 19, and readers are woken.   *)
(* A sleeper that has once fallen behind is neither moved nor woken.       *)
(***************************************************************************)
EXTENDS IsAdvancing

WakeReaders_NeedsWaking(s, before, after) == s.isAdvancing
=============================================================================
