"""All that one watch of a server saw, before any of it is interpreted."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from sim.live.result import Source

PAGE = 8192
HEALTHY_PAGES = 8  # twice the lag at which the server wakes a listener to catch up
#: Before 17 the queue's limit is not a setting.
_FIXED_PAGES = 1_048_576


@dataclass(frozen=True)
class ServerFacts:
    version: str
    major: int
    database: str
    standby: bool
    monitor: bool  # our role sees the state of other roles' sessions
    direct: bool  # no pooler stands between
    settings: dict[str, str]

    @property
    def max_pages(self) -> int:
        return int(self.settings.get("max_notify_queue_pages", _FIXED_PAGES))


class Activity(NamedTuple):
    """A client backend's row of pg_stat_activity. `state` is empty if we may not see it."""

    pid: int
    database: str
    role: str
    application: str
    address: str
    port: int
    state: str
    wait: str
    changed: str  # when its state last did
    seconds: float  # in its transaction
    began: str  # that transaction
    listen: str  # a hash of its last statement, if that is a LISTEN
    takes_jobs: bool = False  # its last statement is one of a job queue's workers


class Usage(NamedTuple):
    """Of one process since it started."""

    cpu: float  # seconds
    runs: int  # times that it was given a core


@dataclass
class Interval:
    """The quick samples between two snapshots, counted by process."""

    lock_samples: int = 0
    holds: Counter[int] = field(default_factory=Counter)  # the writer lock
    waits: Counter[int] = field(default_factory=Counter)
    in_transaction: Counter[int] = field(default_factory=Counter)
    activity_samples: int = 0
    reads: Counter[int] = field(default_factory=Counter)  # idle, yet in a transaction
    runs: Counter[int] = field(default_factory=Counter)  # active, and waiting for nothing
    standby_waits: Counter[int] = field(default_factory=Counter)


@dataclass(frozen=True)
class Sample:
    at: float  # seconds
    sessions: dict[int, Activity]
    xid: int  # the next
    transactions: int
    pages: int  # of the queue, ever written
    hits: int  # of those, by writers and readers
    #: On the server's own host: its processes and their clients, and the cores' busy seconds.
    usage: dict[int, Usage]
    busy: float
    own_cpu: float  # of the thread that watches
    before: Interval


class Echo(NamedTuple):
    """What became of a notification of our own."""

    outcome: Literal["heard", "unheard", "standby", "queue-full", "blocked", "refused", "skipped"]
    detail: str = ""
    holder: int | None = None  # whom the server's warning blamed for the queue
    #: On the server's own host, the processes that each of our notifications woke.
    woke: frozenset[int] | None = None


class Wakeups(NamedTuple):
    """How often a listener of ours was woken while so many transaction IDs were used."""

    wakeups: int
    xids: int


@dataclass
class Host:
    """What only the server's own host shows."""

    cores: int
    own_pid: int
    server: set[int] = field(default_factory=set)  # its processes
    clients: dict[int, int] = field(default_factory=dict)  # by backend, the process at the far end
    #: By backend: looks at its client's socket, and those that found data that it had left unread.
    looks: Counter[int] = field(default_factory=Counter)
    unread: Counter[int] = field(default_factory=Counter)


@dataclass(frozen=True)
class Samples:
    server: ServerFacts
    sources: list[Source] | None  # None where we may not look
    echo: Echo
    #: The queue's pages at the start and at the end.
    queue: tuple[int, int] | None
    snapshots: list[Sample]
    wakeups: Wakeups | None
    host: Host | None
    own_backends: frozenset[int]
    #: What the idle backends used during a short burst of our notifications.
    burst: dict[int, Usage] | None = None

    @property
    def seconds(self) -> float:
        return self.snapshots[-1].at - self.snapshots[0].at
