"""What all processes of one run share: the machine, the hardware, the locks and the counters.

Backends and clients are built on this, and `Simulation` puts the three together.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

from sim.engine.clock import Clock, stream
from sim.engine.kernel import SLEEP, Kernel, Process, Work
from sim.engine.locks import HeavyweightLock, LWLock
from sim.notify.machine import steps
from sim.notify.timed.costs import ANY_STEP
from sim.notify.timed.fast_path import MOST_PAGES, FastPath
from sim.notify.timed.storage import Slru, Wal
from sim.notify.timed.symmetry import SymmetricListeners
from sim.notify.unheard.ledger import Ledger

if TYPE_CHECKING:
    from sim.notify.machine.machine import Machine
    from sim.notify.machine.session import Session
    from sim.notify.machine.state import Backend, Transaction
    from sim.notify.timed.schema import Workload
    from sim.scenario import Scenario
    from sim.sql.statement import Notification, Statement

#: A tag is when the commit was sent, then these bits for the handlers that led to it.
DEPTH_BITS = 24
#: With no `duration`: how far a chain of handlers may outrun their number, and their backlog.
SPARE_DEPTH = 100
MAX_BACKLOG = 100_000
#: Shortcuts are taken once so many notifiers in a row have had the server to themselves.
_UNCONTENDED_AFTER = 3
#: Among more listeners than this, the course of one needless read hardly matters.
_MANY_LISTENERS = 32


class BackendProcess(Protocol):
    process: Process
    ending: str | None

    def is_sibling(self) -> bool: ...


B = TypeVar("B", bound=BackendProcess)
C = TypeVar("C")


class Server(ABC, Generic[B, C]):
    """`B` is the type of its backends, and `C` that of its clients."""

    def __init__(self, scenario: Scenario, machine: Machine, seed: int) -> None:
        assert scenario.workload
        self.scenario = scenario
        workload: Workload = scenario.workload
        self.workload = workload
        self.machine = machine
        self.seed = seed
        self.ledger = Ledger(machine)
        self.faults = workload.faults
        self.profile = workload.machine()
        self.costs = costs = self.profile.costs
        self.faulty = bool(self.faults.aborts or self.faults.read_errors)
        self.fixed_cost = fixed = {s: round(costs.step.get(s, ANY_STEP)) for s in steps.SOURCE}
        self.handler = round(costs.signal_handler)
        empty = self.handler + fixed[steps.WAKE] + fixed[steps.BEGIN_READ]
        whole = empty + fixed[steps.TAKE_SNAPSHOT] + fixed[steps.END_READ]
        #: The fixed costs of a whole read of so many pages.
        self.read_by_pages = [empty]
        self.read_by_pages += (whole + n * fixed[steps.READ_PAGE] for n in range(1, MOST_PAGES + 1))
        fast_path = FastPath(machine)
        self.fast_read = fast_path.read if fast_path.applies else None
        self.send_signal = fast_path.signal if fast_path.applies else machine.step
        self.symmetric = SymmetricListeners()
        self.queueing = round(costs.lock_queue)
        hashed = machine.protocol.channel_lookup == "hash"
        self.per_entry = costs.entry + (costs.hash_lookup if hashed else 0)
        self.per_channel = 0 if hashed else costs.list_compare

        self.clock = clock = Clock(seed)
        self.kernel = Kernel(clock, self.profile.hardware())
        self.queue_lock = LWLock(clock)
        self.tail_lock = LWLock(clock)
        self.writer_lock = HeavyweightLock(clock)
        fsync, standby = scenario.settings.fsync, workload.synchronous_standby
        self.wal = Wal(
            costs, stream(seed, "wal"), fsync=fsync, standby=standby, delay=self._commit_delay
        )
        self.noise = stream(seed, "signals").random
        self.slru = Slru(scenario.settings.notify_buffers)
        self.cached_bytes = self.slru.buffers // 2 * machine.page_size

        self.stopped = False  # no more traffic
        self.winding_down = False  # no more stalls or reconnects
        self.writing = 0  # backends under way to a step that does not commute with reads
        self.uncontended = False  # notifiers come one at a time, so that shortcuts change nothing
        self.broadcasts = (
            workload.shortcuts
            and fast_path.applies
            and machine.protocol.targets.kind == "broadcast"
            and not costs.switch_lock  # whose pile-ups hang on the time of each wakeup
        )
        self._lone = 0
        self.flagged: list[Backend] = []  # got an interrupt, and have yet to be woken for it
        self.backends: dict[Backend, B] = {}
        self.away: dict[tuple[str, str], dict[C, None]] = {}  # listened, then disconnected
        self.counts: Counter[str] = Counter()
        self.errors: Counter[str] = Counter()
        #: How often some costs were paid, by their names, and the time spent examining entries.
        self.items: Counter[str] = Counter()
        self.examining = self.setup_moves = 0
        self.readers: dict[C, None] = {}  # have been sent something, and may not have read it
        self.signal_time = self.flush_under_lock = self.loop_runs = self.backlog = 0
        self.last_activity = 0
        self.overlapped = False  # notifiers have, so the order of their signals was up to chance
        #: The databases in which a session became the only listener, and in which one notified.
        self.lone_listens: set[str] = set()
        self.notified: set[str] = set()
        self.on_loops_end: Callable[[], None] = lambda: None
        self.clients: list[C] = []
        self.loops_left = self.starts_left = 0
        handlers = sum(keys.count for keys in workload.sessions.values() if keys.on_notify)
        self._max_depth = handlers + SPARE_DEPTH

    def sleep(self, process: Process, duration: int, owner: B | None = None) -> Work:
        """A sleep that the end of traffic cuts short, as does that of the owner's session."""
        end = self.clock.now + duration
        if duration and not self.stopped:
            self.clock.call_later(duration, process.wake)
        while self.clock.now < end and not self.stopped and not (owner and owner.ending):
            yield SLEEP

    def _commit_delay(self) -> int:
        settings = self.scenario.settings
        delay = settings.commit_delay * 1000
        if not delay or self.workload.flush_includes_delay:
            return 0
        others = sum(each.is_sibling() for each in self.backends.values()) - 1
        return delay if others >= settings.commit_siblings else 0

    def signals_begin(self) -> None:
        """A notifier has chosen its targets. Where notifiers overlap, small shifts would add up."""
        alone = not self.writing and len(self.machine.signalling) == 1
        self._lone = self._lone + 1 if alone else 0
        self.uncontended = self.workload.shortcuts and self._lone >= _UNCONTENDED_AFTER

    def reads_at_once(self, backend: Backend) -> bool:
        """May the first steps of its next read share one event?"""
        if self.uncontended and not self.writing:
            return True
        lock, many = self.queue_lock, len(self.machine.listeners) > _MANY_LISTENERS
        return self.broadcasts and many and not (backend.owed or lock.holder or lock.waiting)

    def crowding(self) -> int:
        """What the other busy cores add to sending or taking a signal."""
        others = self.profile.cores - len(self.kernel.idle) - 1
        return int(others * self.costs.signal_crowding)

    def loop_ended(self) -> None:
        self.loops_left -= 1
        if not self.loops_left:
            self.on_loops_end()

    def handler_triggered(self, group: str, tag: int) -> int:
        """How many handlers in a row have led to this one. With no `duration`, that must end."""
        self.backlog += 1
        if self.workload.duration:
            return 0
        depth = tag % (1 << DEPTH_BITS) + 1
        if depth > self._max_depth or (depth > 2 and self.backlog > MAX_BACKLOG):
            cause = "the workload never ends: on_notify keeps setting itself off; give a `duration`"
            raise self.scenario.error(cause, "sessions", group, "on_notify")
        return depth

    def wake_flagged(self) -> None:
        for backend in self.flagged:
            self.backends[backend].process.wake()
        self.flagged.clear()

    @abstractmethod
    def batch(self, client: C, committed: list[Notification]) -> None:
        """Hand what a client has kept back to the batcher of its database."""

    @abstractmethod
    def terminate(self, session: Session, statement: Statement) -> None:
        """pg_terminate_backend."""

    @abstractmethod
    def disconnect(self, timed: B) -> None:
        """The backend exits."""

    @abstractmethod
    def leaves(self, client: C, backend: Backend) -> None:
        """It is `away` from that backend's channels until it has `returned`."""

    @abstractmethod
    def count_missed(self, database: str, txn: Transaction) -> None:
        """It commits while some clients are `away`."""

    @abstractmethod
    def returned(self, client: C) -> None:
        """It has reconnected and run its `setup` again."""
