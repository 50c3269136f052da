"""The protocols that come with notifysim, each as a change to an earlier one."""

from __future__ import annotations

from dataclasses import replace

from sim.notify.protocols.laggards import Helper, TailOnly
from sim.notify.protocols.protocol import Protocol
from sim.notify.protocols.schemes import (
    AdvancingPos,
    AdvancingTill,
    AdvisoryPos,
    Direct,
    DonePos,
    Hybrid,
    IsAdvancing,
    PerEntry,
    SkipRanges,
    WakeBehind,
    WakeReaders,
)
from sim.notify.protocols.signals import Interrupts, LatencyTarget, StateMachine, WakeupPending
from sim.notify.protocols.targets import ByChannel, Multicast, SingleListener, StagedFlag
from sim.notify.protocols.wal import WAL
from sim.notify.protocols.watermark import Watermark

_THREAD = "pgsql-hackers, Optimize LISTEN/NOTIFY"

PG18 = Protocol(
    name="pg18",
    rule="Wake every listener of the database, and others once 4 pages behind.",
    source="PostgreSQL 13.5 to 18",
    evidence="matched",
)

# Designs from the thread that move nobody else's position.
_MAILED = replace(PG18, source=_THREAD, evidence="reconstructed")
LAG_ONLY = replace(
    _MAILED,
    name="lag-only",
    rule="Wake the channel's listeners, and others once 4 pages behind.",
    targets=ByChannel(),
    signals=WakeupPending(),
)
TARGETED = replace(
    LAG_ONLY,
    name="targeted",
    rule="Wake the channel's listeners, and one that stands on the tail's page.",
    laggards=TailOnly(),
)
SINGLE_LISTENER = replace(
    _MAILED,
    name="single-listener",
    rule="Wake a channel's only listener; broadcast if it has none or ever had several.",
    evidence="matched",
    targets=SingleListener(),
    laggards=TailOnly(),
)
MULTICAST = replace(
    SINGLE_LISTENER,
    name="multicast",
    rule="Wake a channel's listeners; broadcast if it has none or ever had over 16.",
    targets=Multicast(),
)
BGWORKER = replace(
    MULTICAST,
    name="bgworker",
    rule="multicast, with a helper that wakes one laggard every 100 ms.",
    evidence="reconstructed",
    signals=WakeupPending(),
    laggards=Helper(),
)
STATE_MACHINE = replace(
    _MAILED,
    name="state-machine",
    rule="Broadcast, but not to listeners whose atomic state is SIGNALLED.",
    evidence="matched",
    signals=StateMachine(),
)
INTERRUPTS = replace(
    _MAILED,
    name="interrupts",
    rule="Broadcast by a pending bit; a system call only to wake a sleeper.",
    signals=Interrupts(),
)
LATENCY_TARGET = replace(
    _MAILED,
    name="latency-target",
    rule="Broadcast; a listener reads at most once per target (10 ms).",
    evidence="matched",
    signals=LatencyTarget(),
)
SKIP_RANGES = replace(
    LAG_ONLY,
    name="skip-ranges",
    rule="Notifiers list up to 5 batches that an idle listener may skip.",
    evidence="matched",
    positions=SkipRanges(),
)

# The position alternatives of October 2025.
DIRECT = replace(
    LAG_ONLY,
    name="direct",
    rule="Move an uninterested listener's pos past the batch, even while it reads.",
    source=f"{_THREAD}, patches v16 to v20",
    evidence="matched",
    positions=Direct(),
)
ALT1 = replace(
    DIRECT,
    name="alt1",
    rule="Move advisoryPos instead; wake when pos is 4 pages behind.",
    source=f"{_THREAD}, v20 alt1 as corrected on 2025-10-20",
    positions=AdvisoryPos(),
)
ALT1_V20 = replace(
    ALT1,
    name="alt1-v20",
    rule="alt1 with lag measured from advisoryPos, so idle listeners never wake.",
    source=f"{_THREAD}, v20 alt1",
    positions=AdvisoryPos(wake_by_pos=False),
)
ALT1_V19 = replace(
    ALT1,
    name="alt1-v19",
    rule="Set advisoryPos for the one batch that starts at pos.",
    source=f"{_THREAD}, v19 alt1",
    positions=AdvisoryPos(chained=False, wake_by_pos=False),
)
ALT2 = replace(
    DIRECT,
    name="alt2",
    rule="Move pos; donePos holds the tail; wake when donePos is 4 pages behind.",
    source=f"{_THREAD}, v20 alt2",
    positions=DonePos(),
)
ALT2_V19 = replace(
    ALT2,
    name="alt2-v19",
    rule="alt2 with lag measured from pos, so idle listeners never wake.",
    source=f"{_THREAD}, v19 alt2",
    evidence="reconstructed",
    positions=DonePos(wake_by_done=False),
)
ALT3 = replace(
    DIRECT,
    name="alt3",
    rule="direct, with a reader that publishes pos before each entry.",
    source=f"{_THREAD}, v20 alt3",
    positions=PerEntry(),
)
ALT3_V19 = replace(
    ALT3,
    name="alt3-v19",
    rule="direct, with a reader that publishes pos after each entry.",
    source=f"{_THREAD}, v19 alt3",
    evidence="reconstructed",
    positions=PerEntry(publish="after"),
)
HYBRID = replace(
    DIRECT,
    name="hybrid",
    rule="Move a sleeper's pos or a reader's advisoryPos; wake any behind the batch.",
    source=f"{_THREAD}, patch v21",
    positions=Hybrid(),
)
ADVANCING_TILL = replace(
    HYBRID,
    name="advancing-till",
    rule="hybrid, also moving a reader's advisoryPos from where its read is to end.",
    source=f"{_THREAD}, a question about v21",
    evidence="reconstructed",
    positions=AdvancingTill(),
)

# The patches between those and PostgreSQL 19.
V23 = replace(
    DIRECT,
    name="v23",
    rule="Move a sleeper's pos from the start of the batch; wake any behind it.",
    source=f"{_THREAD}, patch v23",
    positions=WakeBehind(),
    signals=WakeupPending(reset_on_register=True),
    channel_lookup="hash",
)
V25 = replace(
    V23,
    name="v25",
    rule="Move a sleeper's pos past the batch; wake readers, and never a laggard.",
    source=f"{_THREAD}, patch v25",
    positions=WakeReaders(),
)
V31 = replace(
    V23,
    name="v31",
    rule="Move a sleeper's pos past the batch; wake any that would be left behind.",
    source=f"{_THREAD}, patch v31",
    targets=StagedFlag(),
    positions=AdvancingPos(),
    staging="ignored",
)

PG19 = replace(
    DIRECT,
    name="pg19",
    rule="Move pos past the batch unless the listener is reading or signalled.",
    source="PostgreSQL 19 (master at f20c427834)",
    positions=IsAdvancing(),
    signals=WakeupPending(reset_on_register=True),
    staging="counted",
    on_read_error="unmark",
    channel_lookup="hash",
)
PG19_LANDED = replace(
    PG19,
    name="pg19-landed",
    rule="pg19 before two fixes: staged LISTENs ignored, isAdvancing left set on error.",
    source="PostgreSQL commit 282b1cde9d",
    staging="ignored",  # before 0f24332aeb
    on_read_error="ignore",  # before 871dee0ccb
)

# This project's fix for the lost first LISTEN and for the queue that stays full.
PG18_FIXED = replace(
    PG18,
    name="pg18-fixed",
    rule="pg18; the writer holds the tail, a full queue tries the tail, and an abort signals.",
    source="this project",
    evidence="built",
    hold_tail="writer",
    when_full="advance-tail",
    on_abort="signal",
)
PG19_FIXED = replace(
    PG19,
    name="pg19-fixed",
    rule="pg19 with the changes of pg18-fixed, and a reader that is far behind is signalled.",
    source="this project",
    evidence="built",
    hold_tail="writer",
    when_full="advance-tail",
    on_abort="signal",
    lagging_reader="wake",
)

# Designs that weaken the writer lock.
OUT_OF_ORDER = replace(
    _MAILED,
    name="out-of-order",
    rule="pg18 with no writer lock, and readers that do not wait for the commit.",
    source="pgsql-hackers, Out-of-Order NOTIFY via GUC",
    writer_lock="none",
    reader="dirty",
)
PG19_NO_LOCK = replace(
    PG19,
    name="pg19-no-lock",
    rule="pg19 with the writer lock removed.",
    source=_THREAD,
    evidence="reconstructed",
    writer_lock="none",
)
PG19_SHORT_LOCK = replace(
    PG19_NO_LOCK,
    name="pg19-short-lock",
    rule="pg19 holding the writer lock across a batch's appends only.",
    writer_lock="append",
)

WATERMARK = replace(
    PG19,
    name="watermark",
    rule="Idle listeners count as standing at the oldest unannounced batch; none is visited.",
    source="this project",
    evidence="built",
    positions=Watermark(),
    when_full="advance-tail",
    on_read_error="retry",  # with neither flag set, a failed read would jump ahead
)

BUNDLED = (
    PG18, DIRECT, ALT1_V19, ALT1_V20, ALT1, ALT2_V19, ALT2, ALT3_V19, ALT3, HYBRID,
    ADVANCING_TILL, V23, V25, V31, PG19_LANDED, PG19, SINGLE_LISTENER, MULTICAST, BGWORKER,
    TARGETED, LAG_ONLY, STATE_MACHINE, INTERRUPTS, LATENCY_TARGET, SKIP_RANGES, OUT_OF_ORDER,
    PG19_NO_LOCK, PG19_SHORT_LOCK, WAL, WATERMARK, PG18_FIXED, PG19_FIXED,
)  # fmt: skip
