\* Written by `python -m sim check --write-tla`.
---- MODULE MC_watermark_steady ----
EXTENDS MC
Listed == <<
  [name |-> "n1", database |-> "db1", channels |-> {}, batches |-> {<<[channel |-> "a", size |-> 1], [channel |-> "a", size |-> 1]>>, <<[channel |-> "a", size |-> 1], [channel |-> "b", size |-> 1]>>, <<[channel |-> "a", size |-> 1]>>, <<[channel |-> "b", size |-> 1], [channel |-> "a", size |-> 1]>>, <<[channel |-> "b", size |-> 1], [channel |-> "b", size |-> 1]>>, <<[channel |-> "b", size |-> 1]>>}, changes |-> {}, may |-> {}, kind |-> 1, reduced |-> TRUE],
  [name |-> "n2", database |-> "db1", channels |-> {}, batches |-> {<<[channel |-> "a", size |-> 1], [channel |-> "a", size |-> 1]>>, <<[channel |-> "a", size |-> 1], [channel |-> "b", size |-> 1]>>, <<[channel |-> "a", size |-> 1]>>, <<[channel |-> "b", size |-> 1], [channel |-> "a", size |-> 1]>>, <<[channel |-> "b", size |-> 1], [channel |-> "b", size |-> 1]>>, <<[channel |-> "b", size |-> 1]>>}, changes |-> {}, may |-> {}, kind |-> 1, reduced |-> TRUE],
  [name |-> "l1", database |-> "db1", channels |-> {"a"}, batches |-> {}, changes |-> {}, may |-> {}, kind |-> 0, reduced |-> TRUE]>>
MCSessions == Listed
====
