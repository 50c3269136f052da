"""The machine's data. A position is one integer: page * page_size + offset."""

from __future__ import annotations

from collections.abc import Iterable, Sequence, Set
from dataclasses import asdict, dataclass
from operator import attrgetter
from typing import NamedTuple, cast

from sim.core import trace
from sim.notify.machine.steps import IDLE
from sim.scenario.settings import BLCKSZ, MAX_NOTIFY_QUEUE_PAGES, Settings
from sim.sql.statement import LISTEN, UNLISTEN, Notification

QUEUE_FULL = "54000"
OUT_OF_MEMORY = "53200"
PAGE_MISSING = "58P01"


@dataclass(frozen=True)
class Geometry:
    """The queue's constants: PostgreSQL's by default, and tiny ones for model checking."""

    page_size: int = BLCKSZ
    min_entry: int = 20
    segment_pages: int = 32
    cleanup_delay: int = 4
    max_pages: int = MAX_NOTIFY_QUEUE_PAGES

    @classmethod
    def of(cls, settings: Settings) -> Geometry:
        return cls(max_pages=settings.max_notify_queue_pages)

    def as_json(self) -> trace.Geometry:
        return cast(trace.Geometry, asdict(self))


class Transaction:
    """What a transaction brings to its commit, and how far that commit has got.

    The session ends up on (its channels + listen) - unlisten. `listen` has every channel
    that was LISTENed, even if UNLISTENed later on: it still registers and stages.
    """

    __slots__ = (
        "aborted", "aborting", "actions", "after", "appended", "before", "entries", "error",
        "listen", "logged", "notify", "rank", "recorded", "retried", "tag", "unlisten",
    )  # fmt: skip

    def __init__(
        self,
        notify: Sequence[Notification] = (),
        listen: Iterable[str] = (),
        unlisten: Iterable[str] = (),
        actions: Sequence[tuple[str, str]] = (),
    ) -> None:
        #: pendingActions as (verb, channel), if UNLISTEN * is among them: two maps mishandle it.
        self.actions = actions
        self.notify = notify
        self.listen = frozenset(listen)
        self.unlisten = frozenset(unlisten)
        self.appended = 0
        self.entries: list[Entry] = []  # emptied at the end, so that truncation frees them
        self.before = -1  # the head around the whole batch; -1 until the first AppendPage
        self.after = -1
        self.retried = False  # the tail was advanced for the page now being appended
        self.logged = False  # its payloads are in the WAL, so its commit is flushed
        self.recorded = False  # committed by the commit log, perhaps not yet by the ProcArray
        self.rank = 0  # place in commit order, from 1; 0 unless committed
        self.aborting = False  # between Abort and MarkAborted, when others see it as running
        self.aborted = False
        self.error: str | None = None  # SQLSTATE
        self.tag = 0  # the driver's own, such as the time of the commit

    def in_order(self) -> Sequence[tuple[str, str]]:
        """Its LISTENs and UNLISTENs as (verb, channel). With no order given, UNLISTENs go first."""
        return self.actions or [
            *((UNLISTEN, channel) for channel in sorted(self.unlisten - self.listen)),
            *((LISTEN, channel) for channel in sorted(self.listen)),
            *((UNLISTEN, channel) for channel in sorted(self.unlisten & self.listen)),
        ]


def net_effect(actions: Iterable[tuple[str, str]], channels: Set[str]) -> tuple[set[str], set[str]]:
    """A transaction's `listen` and `unlisten`, from its statements and the session's channels."""
    listen: set[str] = set()
    unlisten: set[str] = set()
    for verb, channel in actions:
        if verb == LISTEN:
            listen.add(channel)
            unlisten.discard(channel)
        elif verb == UNLISTEN:
            unlisten.add(channel)
        else:
            unlisten |= listen | channels
    return listen, unlisten


class Entry:
    """AsyncQueueEntry. A filler has no database."""

    __slots__ = ("at", "carries", "channel", "database", "end", "payload", "sent_to", "txn")

    def __init__(
        self, at: int, end: int, database: str | None, channel: str, payload: str, txn: Transaction
    ) -> None:
        self.at = at
        self.end = end
        self.database = database
        self.channel = channel
        self.payload = payload
        self.txn = txn
        self.carries: Sequence[Entry] = ()  # the notifications in the WAL that it points to
        self.sent_to: set[int] | None = None  # the monitor's


class Slot:
    """QueueBackendStatus, with the fields of every position scheme.

    A scheme of the user's own keeps further fields in `extra`.
    """

    __slots__ = (
        "advancing_pos", "advisory_pos", "done_pos", "extra", "is_advancing", "pos", "ranges",
        "taken", "wakeup_pending",
    )  # fmt: skip

    def __init__(self) -> None:
        self.pos = 0
        self.wakeup_pending = False
        self.is_advancing = False
        self.advancing_pos = 0
        self.advisory_pos = 0
        self.done_pos = 0
        self.ranges: tuple[tuple[int, int], ...] = ()
        self.taken: tuple[tuple[int, int], ...] = ()
        self.extra: dict[str, int] = {}


class Backend(Slot):
    """One server process: its slot and its local variables."""

    __slots__ = (
        "announced",
        "cause",
        "channels",
        "cursor",
        "database",
        "deliveries",
        "ever_registered",
        "in_transaction",
        "interrupt",
        "laggards",
        "latch_reset",
        "limit",
        "name",
        "number",
        "owed",
        "owed_floor",
        "page_copy",
        "pc",
        "read_failed",
        "reason",
        "registered",
        "replying",
        "signal_state",
        "snapshot",
        "socket_room",
        "staged",
        "stale",
        "targets",
        "try_advance_tail",
        "txn",
        "useful_wakeups",
        "wakeups",
        "wakeups_at_delivery",
    )  # fmt: skip

    def __init__(self, name: str, number: int, database: str) -> None:
        super().__init__()
        self.name = name
        self.number = number  # ProcNumber; never reused
        self.database = database
        self.pc: str = IDLE  # the next step
        self.in_transaction = False
        self.interrupt = False  # notifyInterruptPending
        self.latch_reset = False  # since the interrupt flag was last set
        self.replying = False  # a command has ended, and the backend reads before it replies
        self.signal_state = "idle"  # for the Signals choices that keep one
        self.registered = False  # amRegisteredListener
        self.ever_registered = False  # unlistenExitRegistered
        self.channels: set[str] = set()
        self.staged: frozenset[str] = frozenset()
        self.stale: frozenset[str] = frozenset()  # UNLISTENed, but left in the map
        self.txn: Transaction | None = None  # while committing
        self.targets: list[Backend] = []  # still to signal, the next one last
        self.try_advance_tail = False
        # The reader's locals.
        self.cursor = 0  # also the new tail, between AdvanceTail and Truncate or PublishTail
        self.limit = 0
        self.snapshot: frozenset[Transaction] = frozenset()
        self.page_copy: dict[int, Entry] | None = None
        #: Bytes that the client's socket still takes. The driver adds what the client reads.
        self.socket_room: float = float("inf")
        # Counters, and what they need.
        self.wakeups = 0
        self.useful_wakeups = 0
        self.wakeups_at_delivery = 0
        self.deliveries = 0
        self.cause = "channel"  # of the pending interrupt
        self.reason = "channel"  # why this notifier chose its targets, other than laggards
        self.laggards: frozenset[Backend] = frozenset()
        # The monitor's: undelivered entries by position, and a bound below their positions.
        self.owed: dict[int, Entry] = {}
        self.owed_floor = 0
        # Since its last read began: that failed; a notifier of what it is owed chose targets.
        self.read_failed = False
        self.announced = False

    def __repr__(self) -> str:
        return f"<{self.name} at {self.pc}>"


number = attrgetter("number")


class Batch(NamedTuple):
    """What ChooseTargets knows: the head around its own entries, and now."""

    before: int
    after: int
    head: int
    horizon: int

    def far_behind(self, pos: int) -> bool:
        """Is the position a cleanup delay or more behind the head?"""
        return pos < self.horizon


def message_size(entry: Entry) -> int:
    """Bytes of the NotificationResponse on the client's socket."""
    return 11 + len(entry.channel.encode()) + len(entry.payload.encode())
