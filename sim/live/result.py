"""The result of `diagnose`. Saved ones are checked against these definitions."""

from __future__ import annotations

from typing import NotRequired

from typing_extensions import TypedDict

from sim.core.result import Header
from sim.core.run import Stated


class Source(TypedDict):
    """A function whose body notifies, and the tables whose triggers call it."""

    function: str
    tables: list[str]


class Alert(TypedDict):
    name: str
    query: str
    threshold: str


class WriterLock(TypedDict):
    held: float  # the share of the time
    waiters: float  # on average
    waiting: list[str]  # applications and roles


class QueueState(TypedDict):
    bytes: int
    usage: float
    growth_bytes_per_s: float
    holder: int | None


class Cores(TypedDict):
    """How many there are, and how many each kind of work keeps busy."""

    count: int | None
    notifying: float
    wakeups: float | None
    set_off: float
    other: float


class Diagnosis(Header):
    server_version: str
    database: str
    seconds: float
    samples: int
    settings: dict[str, str]
    #: What became of our own notification.
    delivery: str
    notifying_commits_per_s: float
    bytes_per_commit: float | None
    transactions_per_s: float
    listeners: int
    writer_lock: WriterLock
    queue: QueueState | None
    cores: Cores
    sources: list[Source]
    #: From a log: the notifications of the busiest channels.
    channels: NotRequired[dict[str, int]]
    unseen: list[str]
    alerts: list[Alert]
    unknowns: list[Stated]
    scenario: str  # the text of scenario.yaml
