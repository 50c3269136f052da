----------------------------- MODULE CommitSteps ----------------------------
(* From PreCommit_Notify to the end of the commit or abort.  See NotifyQueue. *)
EXTENDS ControlFlow

Register(b) ==                                  \* Exec_ListenPreCommit (Q)
  /\ At(b, "Register")
  /\ listeners' = listeners \cup {b}
  /\ slot' = [slot EXCEPT ![b] = ResetSlot(b, StartPos(b))]
  /\ Becomes(b, IF CatchesUp(StartPos(b)) THEN Goto(proc[b], "BeginRead")
                                          ELSE AfterRegister(proc[b]))
  /\ UNCHANGED <<bounds, several, helper, output>>

StageListen(b) ==                               \* PrepareTableEntriesForListen
  LET new == proc[b].txn.listen \ proc[b].channels IN
  /\ At(b, "StageListen")
  /\ Becomes(b, AfterStage([proc[b] EXCEPT !.staged = new]))
  /\ several' = IF Staging = "counted" THEN SeveralWith(b, new) ELSE several
  /\ UNCHANGED <<bounds, listeners, slot, helper, output>>

TakeWriterLock(b) ==                            \* PreCommit_Notify
  /\ At(b, "TakeWriterLock") /\ WriterLockFree
  /\ Becomes(b, [proc[b] EXCEPT !.pc = WriteStep, !.txn.locked = TRUE])
  /\ UNCHANGED <<bounds, slots, output>>

(* Write b's notifications from the done+1st on at pos, until the page turns. *)
(* One that does not fit leaves a filler, which belongs to no database.       *)
RECURSIVE Fill(_, _, _, _, _)
Fill(b, xid, entries, pos, done) ==
  IF done = Len(proc[b].txn.notify) \/ pos = PageEnd(head)
    THEN [queue |-> entries, head |-> pos, done |-> done]
  ELSE LET n == proc[b].txn.notify[done + 1]
           fits == pos + n.size <= PageEnd(head)
           end == IF pos + n.size + MinEntry > PageEnd(head)
                    THEN PageEnd(head) ELSE pos + n.size
           entry == [end |-> end, xid |-> xid,
                     db |-> IF fits THEN Database[b] ELSE "",
                     channel |-> IF fits THEN n.channel ELSE ""]
       IN  Fill(b, xid, entries @@ (pos :> entry), end,
                IF fits THEN done + 1 ELSE done)

CleanupDue(newHead) == newHead % (PageSize * CleanupDelay) = 0

AppendPage(b) ==                                \* asyncQueueAddEntries (Q)
  LET p == proc[b] IN
  /\ At(b, "AppendPage")
  /\ IF Lag(tail) >= MaxPages
       THEN /\ Becomes(b, IF WhenFull = "advance-tail" /\ ~p.txn.retried
                            THEN [p EXCEPT !.pc = "AdvanceTail", !.txn.retried = TRUE]
                            ELSE [p EXCEPT !.pc = "Abort", !.txn.state = "refused"])
            /\ UNCHANGED <<queue, head>>
       ELSE \E before \in {IF p.txn.before < 0 THEN head ELSE p.txn.before} :
            \E new \in {Fill(b, before, queue, head, p.txn.appended)} :
                /\ queue' = new.queue
                /\ head' = new.head
                /\ Becomes(b, [p EXCEPT
                     !.txn = [@ EXCEPT !.before = before, !.after = new.head,
                                       !.appended = new.done, !.retried = FALSE,
                                       !.unannounced = TRUE],
                     !.tryAdvanceTail = @ \/ CleanupDue(new.head),
                     !.pc = IF new.done < Len(p.txn.notify) THEN "AppendPage"
                            ELSE IF WriterLock = "append" THEN "ReleaseWriterLock"
                            ELSE CommitStep])
  /\ UNCHANGED <<tail, stopPage, slots, output>>

LogPayloads(b) ==                               \* LogAsyncNotifyData
  /\ At(b, "LogPayloads") /\ Becomes(b, Goto(proc[b], CommitStep))
  /\ UNCHANGED <<bounds, slots, output>>

(* The transaction still counts as running, and keeps the writer lock. *)
Abort(b) ==                                     \* AtAbort_Notify
  /\ proc[b].pc \in {"Abort", "StageListen", "TakeWriterLock", "AppendPage",
                     "MarkCommitted", "Commit"}
  /\ proc[b].txn.state # "recorded"
  /\ Took(b, "Abort")
  /\ Becomes(b, [proc[b] EXCEPT
       !.staged = {}, !.txn.state = "aborting",
       !.txn.unannounced = @ /\ OnAbort # "silent",
       !.pc = IF OnAbort = "signal-early" /\ proc[b].txn.before >= 0
                THEN "ChooseTargets" ELSE "MarkAborted"])
  /\ UnregisterIfIdle(b, proc[b].channels)
  /\ UNCHANGED <<bounds, several, helper, output>>

(* The entries stay, and so does tryAdvanceTail. *)
MarkAborted(b) ==                               \* ProcArrayEndTransaction
  LET p == [proc[b] EXCEPT !.txn.state = "aborted"] IN
  /\ At(b, "MarkAborted")
  /\ Becomes(b, IF p.txn.locked THEN Goto(p, "ReleaseWriterLock") ELSE AfterAbort(p))
  /\ UNCHANGED <<bounds, slots, output>>

(* The commit log says committed, while the ProcArray still says running. *)
MarkCommitted(b) ==                             \* RecordTransactionCommit
  /\ At(b, "MarkCommitted")
  /\ Becomes(b, [proc[b] EXCEPT !.pc = "Commit", !.txn.state = "recorded"])
  /\ UNCHANGED <<bounds, slots, output>>

Commit(b) ==                                    \* ProcArrayEndTransaction
  LET notify == proc[b].txn.notify
      logged == InWal /\ notify # <<>>
      n == Len(log)
      p == [proc[b] EXCEPT !.txn.state = "committed", !.txn.lsn = IF logged THEN -n - 1 ELSE 0]
  IN
  /\ At(b, "Commit")
  /\ IF logged
       THEN /\ log' = log \o [i \in 1 .. Len(notify) |-> -n - i]
            /\ queue' = queue @@ [id \in -n - Len(notify) .. -n - 1 |->
                                    [end |-> 0, xid |-> -1, db |-> Database[b],
                                     channel |-> notify[-id - n].channel]]
       ELSE /\ log' = log \o Sorted({pos \in DOMAIN queue : /\ queue[pos].xid = p.txn.before
                                                            /\ queue[pos].db # "" /\ pos >= 0})
            /\ UNCHANGED queue
  /\ Becomes(b, IF HoldsWriterLock(b) THEN Goto(p, "ReleaseWriterLock")
                                      ELSE AtCommit(p))
  /\ UNCHANGED <<head, tail, stopPage, slots, inbox>>

(* Before any signal is sent, so two notifiers can signal in either order. *)
ReleaseWriterLock(b) ==
  LET p == [proc[b] EXCEPT !.txn.locked = FALSE] IN
  /\ At(b, "ReleaseWriterLock")
  /\ Becomes(b, CASE p.txn.state = "committed" -> AtCommit(p)
                  [] p.txn.state = "aborted" -> AfterAbort(p)
                  [] OTHER -> Goto(p, CommitStep))
  /\ UNCHANGED <<bounds, slots, output>>

ChannelsAfter(p) == (p.channels \cup p.txn.listen) \ p.txn.unlisten

ApplyListens(b) ==                              \* AtCommit_Notify
  LET p == proc[b] IN
  /\ At(b, "ApplyListens")
  /\ Becomes(b, AfterListens([p EXCEPT !.channels = ChannelsAfter(p), !.staged = {}]))
  /\ several' = SeveralWith(b, p.txn.listen)
  /\ IF DropsSlot(p) /\ ChannelsAfter(p) # {}
       THEN listeners' = listeners \ {b} /\ UNCHANGED slot
       ELSE UnregisterIfIdle(b, ChannelsAfter(p))
  /\ UNCHANGED <<bounds, helper, output>>

(* One entry of 16 bytes for the whole transaction, however full the queue. *)
AppendCommitted(b) ==                           \* asyncQueueAddCompactEntry (Q)
  LET p == proc[b]
      size == Lesser(16, MinEntry)
      own == p.txn.lsn - Len(p.txn.notify) + 1 .. p.txn.lsn
  IN
  /\ At(b, "AppendCommitted")
  /\ head' = IF head + 2 * size > PageEnd(head) THEN PageEnd(head) ELSE head + size
  /\ queue' = [id \in own |-> [queue[id] EXCEPT !.xid = head]] @@ queue @@
              (head :> [end |-> head', xid |-> head, db |-> Database[b], channel |-> ""])
  /\ Becomes(b, [p EXCEPT
       !.pc = "ChooseTargets", !.tryAdvanceTail = @ \/ CleanupDue(head'),
       !.txn = [@ EXCEPT !.before = head, !.after = head', !.lsn = 0, !.unannounced = TRUE]])
  /\ UNCHANGED <<tail, stopPage, slots, output>>

ChooseTargets(b) ==                             \* SignalBackends (Q)
  /\ At(b, "ChooseTargets")
  /\ \E adopted \in {Adopted(b)} :
     \E procs \in {IF adopted = {} THEN proc
                   ELSE [c \in Backend |->
                           [proc[c] EXCEPT !.txn.unannounced = @ /\ c \notin adopted]]} :
       Choose(b, LAMBDA targets :
         proc' = [procs EXCEPT ![b] = AfterSignals([@ EXCEPT !.targets = targets,
                                                             !.txn.unannounced = FALSE])])
  /\ UNCHANGED <<bounds, listeners, several, output>>

SetLatch(p) == IF HasLatch THEN [p EXCEPT !.latchReset = FALSE] ELSE p

(* In any order: the real one comes from a hash table. *)
SendSignal(b) ==                                \* SignalBackends
  /\ proc[b].pc = "SendSignal"
  /\ \E l \in proc[b].targets :
       /\ last' = [backend |-> b, step |-> "SendSignal", target |-> l]
       /\ proc' = [proc EXCEPT ![l] = SetLatch(Signalled(@)),
                               ![b] = AfterSignals([@ EXCEPT !.targets = @ \ {l}])]
  /\ UNCHANGED <<bounds, slots, output>>

(* Where the newest batch starts, until it has been announced. *)
WriterHold ==
  IF HoldTail = "listeners" THEN {}
  ELSE {proc[b].txn.before :
          b \in {c \in Backend : proc[c].txn.unannounced /\ proc[c].txn.after = head}}

NewTail == Min({head, TailLimit} \cup WriterHold \cup {Hold(slot[l]) : l \in Holders})
FirstKeptPage(pos) == Page(pos) - (Page(pos) % SegmentPages)

(* Until the tail lock goes, `cursor' is the new tail. *)
AdvanceTail(b) ==                               \* asyncQueueAdvanceTail (Q)
  /\ At(b, "AdvanceTail") /\ TailLockFree
  /\ \E p \in {[proc[b] EXCEPT !.cursor = NewTail]} :
       /\ tail' = IF PublishesTailLast THEN tail ELSE p.cursor
       /\ Becomes(b, IF FirstKeptPage(p.cursor) > stopPage THEN Goto(p, "Truncate")
                                                           ELSE AfterTruncate(p))
  /\ UNCHANGED <<queue, head, stopPage, slots, output>>

Truncate(b) ==                                  \* SimpleLruTruncate
  /\ At(b, "Truncate")
  /\ stopPage' = FirstKeptPage(proc[b].cursor)
  /\ Becomes(b, AfterTruncate(proc[b]))
  /\ UNCHANGED <<queue, head, tail, slots, output>>

PublishTail(b) ==                               \* asyncQueueAdvanceTail (Q)
  /\ At(b, "PublishTail")
  /\ tail' = proc[b].cursor
  /\ Becomes(b, AfterTail(proc[b]))
  /\ UNCHANGED <<queue, head, stopPage, slots, output>>
=============================================================================
