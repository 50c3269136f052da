------------------------------ MODULE Schemes -------------------------------
(* Every position scheme.  None has any effect until a model picks it. *)
EXTENDS AdvancingPos, AdvancingTill, AdvisoryPos, Direct, DonePos, Hybrid,
        IsAdvancing, PerEntry, SkipRanges, WakeBehind, WakeReaders, Watermark
=============================================================================
