------------------------------ MODULE LostLatch ------------------------------
EXTENDS Internals

LostLatch_HasLatch == TRUE

LostLatch_Notices(p) == ~p.latchReset
==============================================================================
