------------------------------ MODULE Wakeups -------------------------------
(***************************************************************************)
(* Whom a notifier wakes, and what a signal does: the choices Targets,     *)
(* Laggards and Signals.                                                   *)
(***************************************************************************)
EXTENDS Positions

Threshold == 16             \* of "multicast"
ResetOnRegister == FALSE    \* PostgreSQL 19 clears wakeupPending there

(* The shared map from channels to listeners, which the backends' own sets *)
(* determine: each changes in the same step as the map.                    *)
Mapped(db, channel) ==
  {l \in listeners :
     /\ Database[l] = db
     /\ \/ channel \in proc[l].channels
        \/ Staging = "counted" /\ channel \in proc[l].staged}

(* Two of the maps have room for only so many listeners of a channel. *)
MapIsCapped == Targets \in {"single-listener", "multicast"}
Crowded(backends) == Cardinality(backends) > IF Targets = "multicast" THEN Threshold ELSE 1

(* `several' in the first state, and once b has entered the map on these channels. *)
FirstSeveral ==
  IF ~MapIsCapped THEN {}
  ELSE UNION {{<<Database[b], c>> :
                 c \in {d \in FirstChannels[b] : Crowded(Mapped(Database[b], d))}} :
              b \in Backend}
SeveralWith(b, channels) ==
  IF ~MapIsCapped THEN several
  ELSE several \cup {<<Database[b], c>> :
                       c \in {d \in channels : Crowded(Mapped(Database[b], d) \cup {b})}}

Overflows(db, channel) ==
  IF MapIsCapped THEN <<db, channel>> \in several \/ Mapped(db, channel) = {}
                 ELSE Targets = "broadcast"

Interested(b) ==
  LET db == Database[b]
      channels == {n.channel : n \in Elements(proc[b].txn.notify)}
  IN  IF \E c \in channels : Overflows(db, c)
        THEN {l \in listeners : Database[l] = db}
        ELSE UNION {Mapped(db, c) : c \in channels}

First(S) == {l \in S : \A k \in S : ProcNumber[l] <= ProcNumber[k]}

(* Of the `others', now with slots `passed', whom to wake.  The position *)
(* scheme has found those in `lagging' too far behind.                   *)
LaggardsToWake(others, lagging, passed) ==
  CASE Laggards = "all" -> lagging
    [] Laggards = "helper" -> {}
    [] Laggards = "tail-only" ->
         First({l \in others : /\ passed[l].pos # head
                               /\ Page(passed[l].pos) = Page(tail)})

LaggingReaders(others, passed) ==
  IF LaggingReader = "skip" THEN {}
  ELSE {l \in others : passed[l].isAdvancing /\ FarBehind(passed[l].pos)}

(* The slot of a listener that has been chosen. *)
Pending(s) ==
  IF Signals \in {"wakeup-pending", "latency-target"}
    THEN [s EXCEPT !.wakeupPending = TRUE] ELSE s

(* What ChooseTargets does to shared memory.  Then(targets) says the rest. *)
Choose(b, Then(_)) ==
  LET after == proc[b].txn.after IN
  \E chosen \in {{l \in Interested(b) \cup AlsoInterested(b) :
                    ~slot[l].wakeupPending /\ HasUnread(slot[l], after)}} :
  \E others \in {{l \in Bystanders \ chosen : ~slot[l].wakeupPending}} :
  \E lagging \in {{l \in others : NeedsWaking(slot[l], BatchStart(b, l), after)}} :
  \E passed \in {[l \in Backend |->
                    IF l \in chosen THEN OnChosen(slot[l])
                    ELSE IF l \in others THEN PassOver(slot[l], BatchStart(b, l), after)
                    ELSE slot[l]]} :
  \E targets \in {chosen \cup LaggardsToWake(others, lagging, passed)
                         \cup LaggingReaders(others, passed)} :
    /\ slot' = [l \in Backend |-> IF l \in targets THEN Pending(passed[l])
                                                   ELSE passed[l]]
    /\ helper' = (helper \/ (Laggards = "helper" /\ lagging # {}))
    /\ Then(targets)

(* The slot of b on registering at pos, or on unregistering with pos = 0. *)
ResetSlot(b, pos) ==
  [NewSlot(pos) EXCEPT !.wakeupPending = slot[b].wakeupPending /\ ~ResetOnRegister]

(* Backend p once signalled.  "interrupts" saves system calls, and no state. *)
Signalled(p) ==
  IF p.pc = "Gone" THEN p
  ELSE IF Signals = "state-machine"
    THEN [p EXCEPT !.signalState = "signalled",
                   !.interrupt = @ \/ p.signalState # "signalled"]
  ELSE [p EXCEPT !.interrupt = TRUE]

(* Backend p, having cleared its interrupt flag in ProcessIncomingNotify. *)
Woken(p) ==
  IF p.channels = {}
    THEN IF Signals = "state-machine" THEN [p EXCEPT !.signalState = "idle"] ELSE p
  ELSE IF Signals = "state-machine"
    THEN [p EXCEPT !.pc = "BeginRead", !.signalState = "processing"]
  ELSE IF Signals = "latency-target"
    THEN IF p.signalState = "idle"
           THEN [p EXCEPT !.pc = "BeginRead", !.signalState = "recent"]
           ELSE [p EXCEPT !.signalState = "deferred"]
  ELSE [p EXCEPT !.pc = "BeginRead"]

TimerArmed(b) == proc[b].signalState \in {"recent", "deferred"}
=============================================================================
