"""The moves that a driver can make."""

from __future__ import annotations

from collections.abc import Callable

from sim.base.errors import InputError
from sim.notify.machine import commit, locks, read, signalling, steps, wal
from sim.notify.machine.monitor import PROPERTIES
from sim.notify.machine.monitored import MonitoredQueue
from sim.notify.machine.state import Backend, Transaction
from sim.notify.machine.steps import GONE, IDLE, WAKE
from sim.notify.protocols.protocol import Protocol
from sim.scenario.settings import DEFAULT_DATABASE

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


class Machine(MonitoredQueue):
    """One cluster's notify queue under one protocol, updated in place.

    Clients move with begin, end, pre_commit, queue_usage and disconnect, each from pc IDLE.
    The server moves with step and fire. Faults are abort and read_error.
    """

    # What a driver can ask.

    needs = staticmethod(locks.needs)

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
        if not self.own_hooks:
            return _STEPS[pc](self, backend)
        work = _STEPS[pc](self, backend)
        self._moved(backend, WAKE if pc is IDLE else pc)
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
        self._moved(backend, steps.TIMER_FIRES)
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
        self.enter_transaction(backend)
        self._moved(backend, steps.BEGIN)

    def end(self, backend: Backend) -> None:
        """A rollback, or a commit with neither list in use: async.c does nothing."""
        self.moves += 1
        self.leave_transaction(backend)
        self._moved(backend, steps.END)

    def pre_commit(self, backend: Backend, txn: Transaction) -> None:
        """Start to commit, beginning the transaction if need be. It ends when pc is IDLE."""
        self.moves += 1
        if not backend.in_transaction:
            self.enter_transaction(backend)
        backend.txn = txn
        commit.start(self, backend, txn)
        self._moved(backend, steps.PRE_COMMIT)

    def queue_usage(self, backend: Backend) -> None:
        """pg_notification_queue_usage(), inside a transaction. Read `usage` when pc is IDLE."""
        self.moves += 1
        backend.pc = steps.ADVANCE_TAIL
        self._moved(backend, steps.QUEUE_USAGE)

    def disconnect(self, backend: Backend) -> None:
        """Async_UnlistenOnExit. Also possible while blocked on the client's socket."""
        self.moves += 1
        read.proc_exit(self, backend)
        self._moved(backend, steps.DISCONNECT)

    # Faults.

    def abort(self, backend: Backend, sqlstate: str = "40001") -> None:
        """An error in place of a step in ABORTABLE, such as a serialization failure."""
        if backend.txn is None or not self.can_abort(backend):
            raise NotEnabled(f"{backend.name} cannot abort at {backend.pc}")
        self.moves += 1
        backend.txn.error = sqlstate
        commit.abort(self, backend)
        self._moved(backend, steps.ABORT)

    def read_error(self, backend: Backend) -> None:
        """An error in place of TakeSnapshot, such as running out of memory."""
        if not self.can_fail_read(backend):
            raise NotEnabled(f"{backend.name} is in no read whose failure it would outlive")
        self.moves += 1
        read.read_error(self, backend)
        self._moved(backend, steps.READ_ERROR)

    def _moved(self, backend: Backend, step: str) -> None:
        if self.own_hooks:
            self.own_hooks.step_ended(step)
            self.monitor.check_invariants(backend)


def properties(protocol: Protocol) -> dict[str, str]:
    """What the monitor watches under this protocol: the eight, then its own invariants."""
    found = dict(PROPERTIES)
    m = Machine(protocol)
    for part in m.protocol.asserting():
        owner = type(part).__name__
        for name in part.invariants(m):
            if name in found or not (str(name).isidentifier() and name.isascii()):
                raise InputError(f"invariant {name!r} of {owner} needs a plain name of its own")
            found[name] = f"An invariant that the plugin's class {owner} states."
    return found
