------------------------------ MODULE CommitLog ------------------------------
EXTENDS Internals

CommitLog_HasCommitLog == TRUE

CommitLog_StopsFor(b) ==
  {proc[c].txn.before : c \in {d \in Backend : InProgress(d) /\ proc[d].txn.state # "recorded"}}
==============================================================================
