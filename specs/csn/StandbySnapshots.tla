-------------------------- MODULE StandbySnapshots --------------------------
(***************************************************************************)
(* Which transactions a query on a hot standby sees, from a list of known  *)
(* XIDs or from a log of commit LSNs (CSNs).  Until StartReplay the steps  *)
(* are the primary's, and reach the standby only in its copy of the clog.  *)
(* From then on each is the replay of one WAL record.                      *)
(*                                                                         *)
(* One reader is enough, as readers write nothing shared.  Left out:       *)
(* nested and rolled-back subtransactions, wraparound, truncation, and the *)
(* wait for consistency, which only delays the first snapshot.             *)
(***************************************************************************)
EXTENDS Naturals, Sequences, FiniteSets

CONSTANTS
  PageSize,     \* XIDs on a page of the CSN log
  SubxidCache,  \* PGPROC_MAX_CACHED_SUBXIDS
  CacheSize,    \* of each half of the small cache
  Scheme,       \* "known-xids" or "csn"
  Cache,        \* "none", "small" or "radix"
  Advance,      \* latestCommitLSN moves "last", or the fault "first"
  Clog,         \* for XIDs before replay: "at-start", or the faults "never" and "at-check"
  Overflowed    \* after an overflowed running-xacts record: "wait", or the fault "start"

VARIABLES
  top,         \* per XID, from 1: its top-level transaction
  running,     \* the XIDs that have not ended
  clog,        \* the XIDs that committed
  xmax,        \* latestCompletedXid + 1
  firstXid,    \* the checkpoint's nextXid; 0 before replay
  ready,       \* queries may start
  committing,  \* the XIDs of the commit record being replayed
  lsn, latestCommitLsn,
  csnLog,      \* per XID: its commit record's LSN, or 0
  unwritten,   \* those of `committing' that have yet to get their CSN
  oldestXid,   \* csn: the oldest XID that may be running
  known,       \* KnownAssignedXids
  subtrans,    \* the XIDs whose parent is in the standby's pg_subtrans
  pendingXid,  \* nextXid of the first overflowed running-xacts record, or 0
  snapshot,    \* the reader's, with its cache
  history,     \* what the snapshot must and may see, and what it answered
  last         \* the step that led here

wal == <<top, running, clog, xmax, firstXid>>
commit == <<committing, lsn, latestCommitLsn, csnLog, unwritten>>
xids == <<ready, oldestXid, known, subtrans, pendingXid>>
reader == <<snapshot, history>>
view == <<wal, commit, xids, reader>>
vars == <<view, last>>

Range(s) == {s[i] : i \in DOMAIN s}
Least(S) == CHOOSE x \in S : \A y \in S : x <= y
Greatest(S) == CHOOSE x \in S : \A y \in S : x >= y
nextXid == Len(top) + 1
Tree(t) == {x \in DOMAIN top : top[x] = t}
Open == {x \in running : top[x] = x}
Replaying == firstXid > 0
Listing == Replaying /\ Scheme = "known-xids"
Writer == IF Replaying THEN "startup" ELSE "primary"
Did(p, step, arg) == last' = [backend |-> p, step |-> step, arg |-> arg]

TypeOK == /\ running \cup clog \cup known \cup subtrans \subseteq DOMAIN top
          /\ running \cap clog = {} /\ unwritten \subseteq committing /\ committing \subseteq clog
          /\ DOMAIN csnLog = DOMAIN top /\ latestCommitLsn <= lsn /\ xmax <= nextXid

Init ==
  /\ top = <<>> /\ running = {} /\ clog = {} /\ xmax = 1 /\ firstXid = 0
  /\ committing = {} /\ lsn = 1 /\ latestCommitLsn = 1 /\ csnLog = <<>> /\ unwritten = {}
  /\ ready = FALSE /\ oldestXid = 0 /\ known = {} /\ subtrans = {} /\ pendingXid = 0
  /\ snapshot = [xmin |-> 0, xmax |-> 0, csn |-> 0, xip |-> {}, overflowed |-> FALSE,
                 ended |-> <<>>, open |-> <<>>]
  /\ history = [snapshots |-> 0, checks |-> 0, must |-> {}, may |-> {}, seen |-> {}, unseen |-> {}]
  /\ last = [backend |-> "", step |-> "", arg |-> 0]

(* A new transaction if t is 0, or else a subtransaction of t. *)
AssignXid(t) ==
  LET family == Tree(t) \cup {nextXid}
      listed == IF Listing THEN known \cup {nextXid} ELSE known
      moved == IF Cardinality(family) - 1 > SubxidCache THEN (family \ {t}) \cap listed ELSE {}
  IN /\ committing = {} /\ t \in Open \cup {0}
     /\ top' = Append(top, IF t = 0 THEN nextXid ELSE t) /\ csnLog' = Append(csnLog, 0)
     /\ running' = running \cup {nextXid}
     /\ known' = listed \ moved /\ subtrans' = subtrans \cup moved
     /\ UNCHANGED <<clog, xmax, firstXid, committing, lsn, latestCommitLsn, unwritten>>
     /\ UNCHANGED <<ready, oldestXid, pendingXid, reader>> /\ Did(Writer, "AssignXid", t)

(* n transactions that begin and abort.  They spread the others over pages. *)
BurnXids(n) ==
  /\ committing = {}
  /\ top' = top \o [i \in 1..n |-> Len(top) + i] /\ csnLog' = csnLog \o [i \in 1..n |-> 0]
  /\ xmax' = nextXid + n
  /\ UNCHANGED <<running, clog, firstXid, committing, lsn, latestCommitLsn, unwritten>>
  /\ UNCHANGED <<xids, reader>> /\ Did(Writer, "BurnXids", n)

Completes(S) == xmax' = Greatest({xmax} \cup {x + 1 : x \in S}) /\ known' = known \ S

Abort(t) ==
  /\ committing = {} /\ t \in Open
  /\ running' = running \ Tree(t) /\ Completes(Tree(t))
  /\ UNCHANGED <<top, clog, firstXid, commit, ready, oldestXid, subtrans, pendingXid, reader>>
  /\ Did(Writer, "Abort", t)

(* The clog is written first.  In replay, SetCsnPage and AdvanceLatest follow. *)
Commit(t) ==
  /\ committing = {} /\ t \in Open
  /\ running' = running \ Tree(t) /\ clog' = clog \cup Tree(t)
  /\ IF Replaying
     THEN /\ committing' = Tree(t) /\ lsn' = lsn + 1
          /\ unwritten' = IF Scheme = "csn" THEN Tree(t) ELSE {}
          /\ UNCHANGED <<xmax, known, latestCommitLsn, csnLog>>
     ELSE Completes(Tree(t)) /\ UNCHANGED commit
  /\ UNCHANGED <<top, firstXid, ready, oldestXid, subtrans, pendingXid, reader>>
  /\ Did(Writer, "Commit", t)

EndsIfDone == committing' = IF unwritten' = {} /\ latestCommitLsn' = lsn THEN {} ELSE committing

(* The pages may be written in any order. *)
SetCsnPage(page) ==
  LET here == {x \in unwritten : x \div PageSize = page}
  IN /\ here # {} /\ (Advance = "first" => latestCommitLsn = lsn)
     /\ csnLog' = [x \in DOMAIN csnLog |-> IF x \in here THEN lsn ELSE csnLog[x]]
     /\ unwritten' = unwritten \ here
     /\ UNCHANGED <<wal, lsn, latestCommitLsn, xids, reader>> /\ EndsIfDone
     /\ Did("startup", "SetCsnPage", page)

(* One hold of ProcArrayLock, which TakeSnapshot also takes. *)
AdvanceLatest ==
  /\ latestCommitLsn < lsn /\ (Advance = "last" => unwritten = {})
  /\ latestCommitLsn' = lsn /\ Completes(committing)
  /\ UNCHANGED <<top, running, clog, firstXid, lsn, csnLog, unwritten>> /\ EndsIfDone
  /\ UNCHANGED <<ready, oldestXid, subtrans, pendingXid, reader>>
  /\ Did("startup", "AdvanceLatest", 0)

OldestRunning == Least(running \cup {nextXid})

StartReplay ==
  /\ ~Replaying /\ firstXid' = nextXid /\ xmax' = nextXid
  /\ ready' = (Scheme = "csn")
  /\ oldestXid' = IF Scheme = "csn" THEN OldestRunning ELSE 0
  /\ csnLog' = [x \in DOMAIN top |->
       IF Scheme = "csn" /\ Clog = "at-start" /\ x \in clog /\ x >= OldestRunning THEN lsn ELSE 0]
  /\ UNCHANGED <<top, running, clog, committing, lsn, latestCommitLsn, unwritten>>
  /\ UNCHANGED <<known, subtrans, pendingXid, reader>> /\ Did("startup", "StartReplay", 0)

(* A record that overflowed lists no subtransactions. *)
RunningXacts ==
  /\ Replaying /\ committing = {}
  /\ oldestXid' = IF Scheme = "csn" THEN OldestRunning ELSE 0
  /\ IF ready THEN UNCHANGED <<ready, known, pendingXid>>
     ELSE IF \A t \in Open : Cardinality(Tree(t)) - 1 <= SubxidCache
     THEN ready' = TRUE /\ known' = running /\ UNCHANGED pendingXid
     ELSE /\ known' = known \cup Open
          /\ pendingXid' = IF pendingXid = 0 THEN nextXid ELSE pendingXid
          /\ ready' = (Overflowed = "start" \/ OldestRunning >= pendingXid')
  /\ UNCHANGED <<wal, commit, subtrans, reader>> /\ Did("startup", "RunningXacts", 0)

TakeSnapshot ==
  /\ ready
  /\ snapshot' = [xmin |-> IF Listing THEN Least(known \cup {xmax}) ELSE oldestXid,
                  xmax |-> xmax, csn |-> IF Listing THEN 0 ELSE latestCommitLsn,
                  xip |-> known, overflowed |-> \E x \in subtrans : top[x] \in known,
                  ended |-> <<>>, open |-> <<>>]
  /\ history' = [snapshots |-> history.snapshots + 1, checks |-> 0,
                 must |-> clog \ committing, may |-> clog, seen |-> {}, unseen |-> {}]
  /\ UNCHANGED <<wal, commit, xids>> /\ Did("reader", "TakeSnapshot", 0)

LooksRunning(x) ==
  IF Listing THEN (IF snapshot.overflowed /\ x \in subtrans THEN top[x] ELSE x) \in snapshot.xip
  ELSE IF csnLog[x] > 0 THEN csnLog[x] > snapshot.csn
  ELSE ~(Clog = "at-check" /\ x < firstXid /\ x \in clog)

Remember(s, x) == IF Cache = "small" /\ Len(s) = CacheSize THEN Append(Tail(s), x) ELSE Append(s, x)

(* XidInMVCCSnapshot, and then the clog for an XID that is not in the snapshot. *)
Check(x) ==
  LET asks == /\ snapshot.xmin <= x /\ x < snapshot.xmax
              /\ x \notin Range(snapshot.ended) \cup Range(snapshot.open)
      inSnapshot == IF asks THEN LooksRunning(x) ELSE x >= snapshot.xmax \/ x \in Range(snapshot.open)
      answer == IF ~inSnapshot /\ x \in clog THEN "seen" ELSE "unseen"
  IN /\ history.snapshots > 0
     /\ snapshot' = IF ~asks \/ Cache = "none" THEN snapshot
                    ELSE [snapshot EXCEPT ![IF inSnapshot THEN "open" ELSE "ended"] = Remember(@, x)]
     /\ history' = [history EXCEPT !.checks = @ + 1, ![answer] = @ \cup {x}]
     /\ UNCHANGED <<wal, commit, xids>> /\ Did("reader", "Check", x)

ServerStep == AdvanceLatest \/ \E x \in unwritten : SetCsnPage(x \div PageSize)
Next == \/ \E t \in Open \cup {0} : AssignXid(t) \/ Commit(t) \/ Abort(t)
        \/ \E n \in Nat \ {0} : BurnXids(n)
        \/ StartReplay \/ RunningXacts \/ ServerStep
        \/ TakeSnapshot \/ \E x \in DOMAIN top : Check(x)
FreeSpec == Init /\ [][Next]_vars

-----------------------------------------------------------------------------
NoOrphan == \A x \in history.seen : top[x] = x \/ top[x] \notin history.unseen
AllOrNothing == \A x \in history.seen, y \in history.unseen : top[x] # top[y]
SeesCommitted == history.must \cap history.unseen = {}
SeesNoLater == history.seen \subseteq history.may
=============================================================================
