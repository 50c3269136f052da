"""The step machine: what can happen in the notify queue, with no notion of when.

The life of one notification, in async.c's order:

1. NOTIFY only adds it to a list local to the transaction.
2. At commit the notifier takes the writer lock (TakeWriterLock) and copies its list to the
   head of the queue, one page per hold of NotifyQueueLock (AppendPage).
3. It commits (Commit) and lets the next writer in (ReleaseWriterLock).
4. It picks the listeners to wake, perhaps moving the others' positions (ChooseTargets), and
   signals them one by one (SendSignal).
5. A listener outside a transaction wakes (Wake), copies its position and the head (BeginRead),
   takes a snapshot (TakeSnapshot), sends its client what it wants (ReadPage) and publishes
   how far it got (EndRead).
6. Every few pages a notifier moves the tail up to the slowest listener (AdvanceTail) and
   deletes the segments behind it (Truncate).

A protocol may put step 2 after step 3: see wal.py. An abort takes three steps, as in xact.c: Abort,
MarkAborted and ReleaseWriterLock.

Any backend may run between two steps. Left out: the SLRU's buffers and bank locks, XID
wraparound, two-phase commit, encodings and crashes. Time and costs belong to the drivers.
"""
