\* Written by `python -m sim check --write-tla`.
---- MODULE MC_pg18_full ----
EXTENDS MC
Listed == <<
  [name |-> "n1", database |-> "db1", channels |-> {}, batches |-> {<<[channel |-> "a", size |-> 1], [channel |-> "a", size |-> 1], [channel |-> "a", size |-> 1]>>, <<[channel |-> "a", size |-> 1], [channel |-> "a", size |-> 1]>>, <<[channel |-> "a", size |-> 1], [channel |-> "b", size |-> 1]>>, <<[channel |-> "a", size |-> 1]>>, <<[channel |-> "b", size |-> 1], [channel |-> "a", size |-> 1]>>, <<[channel |-> "b", size |-> 1], [channel |-> "b", size |-> 1], [channel |-> "b", size |-> 1]>>, <<[channel |-> "b", size |-> 1], [channel |-> "b", size |-> 1]>>, <<[channel |-> "b", size |-> 1]>>}, changes |-> {}, may |-> {}, kind |-> 0, reduced |-> TRUE],
  [name |-> "l1", database |-> "db1", channels |-> {"a"}, batches |-> {}, changes |-> {}, may |-> {"begin", "queue-usage"}, kind |-> 0, reduced |-> TRUE]>>
MCSessions == Listed
====
