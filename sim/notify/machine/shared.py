"""The queue's data, which every protocol's rules are handed as `m`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from sim.notify.machine.state import Backend, Entry, Geometry, Transaction


def _ignore(*_: object) -> None:
    pass


class SharedMemory:
    """AsyncQueueControl, the pages, the locks that span steps, and the backends."""

    def __init__(self, geometry: Geometry) -> None:
        self.geometry = geometry
        self.page_size = geometry.page_size
        self.entries: dict[int, Entry] = {}  # by position, on pages that still exist
        self.head = 0
        self.tail = 0
        self.stop_page = 0  # pages below it are deleted
        self.backends: dict[str, Backend] = {}  # the connected ones
        self.listeners: list[Backend] = []  # in ProcNumber order
        self.channel_map: dict[tuple[str, str], dict[Backend, None]] = {}
        self.several: set[tuple[str, str]] = set()  # channels marked as shared for good
        self.flagged: dict[Backend, None] = {}  # for a scheme that lists its flagged slots
        self.writer_lock: Backend | None = None
        self.tail_lock: Backend | None = None
        self.running: frozenset[Transaction] = frozenset()  # have entries, not yet ended
        #: Have entries but no ChooseTargets yet, oldest first; each with its database.
        self.unannounced: dict[Transaction, str] = {}
        self.signalling: set[Backend] = set()  # between ChooseTargets and the last signal
        self.helper = Backend("bgworker", -1, "")
        self.choosing = self.helper  # the notifier, during ChooseTargets
        self.timers: dict[Backend, int] = {}  # armed, with the delay in ns

        self.moves = 0
        self.connections = 0
        self.commits = 0
        self.open_transactions = 0
        self.notifications = 0  # committed
        self.logged = 0  # those of them that are in the WAL
        self.wal_reads = 0
        self.signals_sent = 0  # system calls
        self.wakeups_by_cause: Counter[str] = Counter()
        self.peak_pages = 0

        # How a driver hears of things that give another backend, or a client, something to do.
        self.on_interrupt: Callable[[Backend], None] = _ignore  # a clear flag was set
        self.on_deliver: Callable[[Backend, Entry], None] = _ignore
        self.on_timer: Callable[[Backend, int], None] = _ignore
        self.on_half_full: Callable[[Backend], None] = _ignore  # asyncQueueFillWarning
        self.on_commit: Callable[[Backend, Transaction], None] = _ignore  # nothing is owed yet
        self.on_fatal: Callable[[Backend], None] = _ignore  # a step has closed the connection

    def lag(self, pos: int) -> int:
        return self.head // self.page_size - pos // self.page_size

    def horizon(self, pos: int) -> int:
        """Positions below the result are a cleanup delay or more behind `pos`."""
        return (pos // self.page_size - self.geometry.cleanup_delay + 1) * self.page_size

    def usage(self) -> float:
        """asyncQueueUsage."""
        return self.lag(self.tail) / self.geometry.max_pages

    def interrupt(self, backend: Backend, cause: str) -> None:
        """HandleNotifyInterrupt."""
        backend.latch_reset = False
        if not backend.interrupt:
            backend.interrupt = True
            backend.cause = cause
            self.on_interrupt(backend)

    def arm(self, backend: Backend, delay: int) -> None:
        if backend not in self.timers:
            self.timers[backend] = delay
            self.on_timer(backend, delay)
