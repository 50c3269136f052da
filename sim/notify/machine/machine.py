"""Shared memory, and the moves that a driver can make."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from sim.base.errors import InputError
from sim.notify.machine import commit, locks, read, signalling, slots, steps, wal
from sim.notify.machine.monitor import PROPERTIES, Monitor
from sim.notify.machine.state import Backend, Entry, Geometry, Transaction
from sim.notify.machine.steps import GONE, IDLE, WAKE
from sim.scenario.settings import DEFAULT_DATABASE

if TYPE_CHECKING:
    from sim.notify.protocols.protocol import Protocol

_STEPS: dict[str, Callable[[Machine, Backend], int]] = {
    **commit.STEPS,
    **wal.STEPS,
    **signalling.STEPS,
    **read.STEPS,
    IDLE: read.wake,
}
_MAY_WAIT = frozenset({IDLE, GONE, steps.TAKE_WRITER_LOCK, steps.ADVANCE_TAIL})


class NotEnabled(RuntimeError):
    """A driver asked for a move that cannot happen now."""


def _ignore(*_: object) -> None:
    pass


class Machine:
    """One cluster's notify queue under one protocol, updated in place.

    Clients move with begin, end, pre_commit, queue_usage and disconnect, each from pc IDLE.
    The server moves with step and fire. Faults are abort and read_error.
    """

    def __init__(self, protocol: Protocol, geometry: Geometry | None = None) -> None:
        geometry = geometry or Geometry()
        if protocol.cleanup_delay is not None:
            geometry = replace(geometry, cleanup_delay=protocol.cleanup_delay)
        self.protocol = protocol
        self.geometry = geometry
        self.page_size = geometry.page_size
        self.positions = protocol.positions
        self.signals = protocol.signals
        self.internals = protocol.internals
        self.has_latch = protocol.internals.has_latch
        #: The first step of committing, once the notifications are written.
        self.commit_step = steps.MARK_COMMITTED if self.internals.has_commit_log else steps.COMMIT
        self.per_entry = protocol.positions.per_entry  # a property, and asked at every read
        #: A search with no read errors turns this off, and `replying` then adds no states.
        self.reads_fail = True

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
        self.monitor = Monitor(self)
        self.asserts = protocol.asserting()

        # How a driver hears of things that give another backend, or a client, something to do.
        self.on_interrupt: Callable[[Backend], None] = _ignore  # a clear flag was set
        self.on_deliver: Callable[[Backend, Entry], None] = _ignore
        self.on_timer: Callable[[Backend, int], None] = _ignore
        self.on_half_full: Callable[[Backend], None] = _ignore  # asyncQueueFillWarning
        self.on_fatal: Callable[[Backend], None] = _ignore  # a step has closed the connection

    # What a driver can ask.

    def next_step(self, backend: Backend) -> str | None:
        """The step that `step` would run, or None if the backend is asleep or blocked."""
        pc = backend.pc
        if pc is IDLE:
            if not backend.interrupt:
                return None
            if backend.in_transaction:
                return steps.RESET_LATCH if self.has_latch and not backend.latch_reset else None
            return None if self.has_latch and not self.internals.notices(backend) else WAKE
        return None if pc is GONE or self.waits_for(backend) else pc

    def waits_for(self, backend: Backend) -> str | None:
        """What blocks the next step, if anything: WRITER, TAIL or SOCKET of `locks`."""
        if backend.pc is steps.TAKE_WRITER_LOCK:
            return locks.WRITER if self.writer_lock else None
        if backend.pc is steps.ADVANCE_TAIL:
            return locks.TAIL if self.tail_lock else None
        return locks.SOCKET if backend.page_copy is not None and backend.socket_room <= 0 else None

    needs = staticmethod(locks.needs)

    def holds(self, backend: Backend, lock: str) -> bool:
        """Does it hold WRITER or TAIL, the locks that span steps?"""
        return backend is (self.writer_lock if lock == locks.WRITER else self.tail_lock)

    def flushes_wal(self, backend: Backend) -> bool:
        """Is this the step that waits for the commit record's flush, if the transaction wrote?"""
        return backend.pc is steps.MARK_COMMITTED or (
            backend.pc is steps.COMMIT and not (backend.txn and backend.txn.recorded)
        )

    def can_abort(self, backend: Backend) -> bool:
        if backend.txn is None or backend.txn.recorded:
            return False
        return backend.pc in steps.ABORTABLE or backend.pc is steps.MARK_COMMITTED

    def can_fail_read(self, backend: Backend) -> bool:
        """Could an error strike this read, and the session outlive it?

        Only in a first LISTEN or at the end of a command: any error in an idle backend is FATAL.
        """
        return backend.pc is steps.TAKE_SNAPSHOT and (backend.replying or backend.txn is not None)

    def quiet(self) -> bool:
        """No step is enabled or blocked, and no session is in a transaction."""
        if self.open_transactions or self.timers:
            return False
        return all(b.pc is IDLE and not self.next_step(b) for b in self.backends.values())

    def lag(self, pos: int) -> int:
        return self.head // self.page_size - pos // self.page_size

    def horizon(self, pos: int) -> int:
        """Positions below the result are a cleanup delay or more behind `pos`."""
        return (pos // self.page_size - self.geometry.cleanup_delay + 1) * self.page_size

    def usage(self) -> float:
        """asyncQueueUsage."""
        return self.lag(self.tail) / self.geometry.max_pages

    def slowest_listener(self) -> Backend | None:
        """Whom the fill warning names: the last of those with the lowest position."""
        return min(reversed(self.listeners), key=self.positions.hold_of(self), default=None)

    # The server's moves.

    def step(self, backend: Backend) -> int:
        """Run the backend's next step. Raises NotEnabled if it is asleep or blocked.

        Returns the work done, for a driver that charges for it: slots visited, entries
        written or examined, channels changed, segments deleted, or system calls made.
        """
        pc = backend.pc
        if (pc in _MAY_WAIT or backend.page_copy is not None) and not self.next_step(backend):
            raise NotEnabled(f"{backend.name} can take no step at {pc}")
        self.moves += 1
        if not self.asserts:
            return _STEPS[pc](self, backend)
        work = _STEPS[pc](self, backend)
        self.monitor.check_invariants(backend)
        return work

    def fire(self, backend: Backend) -> int:
        """An armed timer expires: WakeLaggard for the helper, TimerFires for a listener."""
        self.moves += 1
        del self.timers[backend]
        if backend is self.helper:
            work = self.protocol.laggards.timer_fires(self)
        else:
            work = 0
            self.signals.timer_fires(self, backend)
        self.monitor.check_invariants(backend)
        return work

    def settle(self) -> None:
        """Run steps, then timers, until nothing is enabled."""
        while True:
            moves = self.moves
            for backend in list(self.backends.values()):  # a step may disconnect one
                while self.next_step(backend):
                    self.step(backend)
            if self.moves == moves:
                if not self.timers:
                    return
                self.fire(next(iter(self.timers)))

    # A client's moves.

    def connect(self, name: str, database: str = DEFAULT_DATABASE) -> Backend:
        """A new backend. A session that reconnects needs a new name, such as `l#2`."""
        backend = self.backends[name] = Backend(name, self.connections, database)
        self.connections += 1
        self.positions.register(backend, 0)
        return backend

    def begin(self, backend: Backend) -> None:
        """A transaction starts. Until it ends, the backend does not read the queue."""
        self.moves += 1
        self._enter_transaction(backend)
        self.monitor.check_invariants(backend)

    def end(self, backend: Backend) -> None:
        """A rollback, or a commit with neither list in use: async.c does nothing."""
        self.moves += 1
        self.leave_transaction(backend)
        self.monitor.check_invariants(backend)

    def pre_commit(self, backend: Backend, txn: Transaction) -> None:
        """Start to commit, beginning the transaction if need be. It ends when pc is IDLE."""
        self.moves += 1
        if not backend.in_transaction:
            self._enter_transaction(backend)
        backend.txn = txn
        commit.start(self, backend, txn)
        self.monitor.check_invariants(backend)

    def queue_usage(self, backend: Backend) -> None:
        """pg_notification_queue_usage(), inside a transaction. Read `usage` when pc is IDLE."""
        self.moves += 1
        backend.pc = steps.ADVANCE_TAIL
        self.monitor.check_invariants(backend)

    def disconnect(self, backend: Backend) -> None:
        """Async_UnlistenOnExit. Also possible while blocked on the client's socket."""
        self.moves += 1
        self.exit(backend)
        self.monitor.check_invariants(backend)

    # Faults.

    def abort(self, backend: Backend, sqlstate: str = "40001") -> None:
        """An error in place of a step in ABORTABLE, such as a serialization failure."""
        if backend.txn is None or not self.can_abort(backend):
            raise NotEnabled(f"{backend.name} cannot abort at {backend.pc}")
        self.moves += 1
        backend.txn.error = sqlstate
        commit.abort(self, backend)
        self.monitor.check_invariants(backend)

    def read_error(self, backend: Backend) -> None:
        """An error in place of TakeSnapshot, such as running out of memory."""
        if not self.can_fail_read(backend):
            raise NotEnabled(f"{backend.name} is in no read whose failure it would outlive")
        self.moves += 1
        read.read_error(self, backend)
        self.monitor.check_invariants(backend)

    # For the steps and the protocol's choices.

    def appended(self, backend: Backend, txn: Transaction) -> None:
        """The head has moved on, at most to the next page."""
        self.unannounced[txn] = backend.database
        if self.head % (self.page_size * self.geometry.cleanup_delay) == 0:
            backend.try_advance_tail = True
        self.peak_pages = max(self.peak_pages, self.lag(self.tail))
        self.monitor.appended(backend)

    def exit(self, backend: Backend) -> None:
        """proc_exit, whether the client has left or an error was FATAL."""
        self.monitor.disconnected(backend)
        if backend.in_transaction:
            self.leave_transaction(backend)
        slots.unmap(self, backend, backend.channels)
        backend.channels = set()
        slots.unregister_if_idle(self, backend)
        read.forget_locals(backend)
        self.timers.pop(backend, None)
        backend.pc = GONE
        backend.interrupt = backend.replying = backend.latch_reset = False
        backend.try_advance_tail = False
        backend.signal_state = "idle"
        del self.backends[backend.name]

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

    def _enter_transaction(self, backend: Backend) -> None:
        self.monitor.begins(backend)
        backend.in_transaction = True
        backend.replying = backend.latch_reset = False
        self.open_transactions += 1

    def leave_transaction(self, backend: Backend) -> None:
        self.monitor.ends(backend)
        backend.in_transaction = False
        backend.replying = backend.interrupt and self.reads_fail and bool(backend.channels)
        self.open_transactions -= 1


def properties(protocol: Protocol) -> dict[str, str]:
    """What the monitor watches under this protocol: the eight, then its own invariants."""
    found = dict(PROPERTIES)
    for part in protocol.asserting():
        owner = type(part).__name__
        for name in part.invariants(Machine(protocol)):
            if name in found or not (str(name).isidentifier() and name.isascii()):
                raise InputError(f"invariant {name!r} of {owner} needs a plain name of its own")
            found[name] = f"An invariant that the plugin's class {owner} states."
    return found
