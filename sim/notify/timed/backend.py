"""A backend as a process: it runs the machine's steps when it has a core, and pays for them.

A step takes effect as it starts, and its cost follows. The machine says which step is next,
which locks it needs and which faults can strike it.
"""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Generator
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from sim.engine.kernel import SLEEP, Work
from sim.engine.locks import SpinLock
from sim.notify.machine import locks, steps
from sim.notify.machine.session import Session
from sim.notify.machine.steps import GONE, IDLE, SEND_SIGNAL, WAKE
from sim.notify.timed.signalling import MANY_TARGETS, send_signals
from sim.notify.timed.sockets import REPLY_BYTES, SEND_BUFFER, Message, Socket
from sim.notify.timed.step_costs import StepCosts
from sim.sql import Statement
from sim.sql.connection import FATAL

if TYPE_CHECKING:
    from sim.notify.timed.batches import Withheld
    from sim.notify.timed.schema import BackendStall
    from sim.notify.timed.server import Server
    from sim.notify.unheard.ledger import Caller

HUNG_UP = "08006"


class _Exit(Exception):
    """proc_exit: the backend leaves whatever it was doing."""


class Frontend(Protocol):
    """What a backend needs of its client."""

    caller: Caller
    counts: Counter[str]
    server: TimedBackend[Any] | None
    database: str
    socket: Socket
    withheld: Withheld | None
    stalls: dict[str, list[BackendStall]]

    def luck(self) -> float: ...
    def jitter(self) -> float: ...
    def tag(self) -> int: ...
    def arrive(self, sender: TimedBackend[Any], messages: list[Message], size: int) -> int: ...


C = TypeVar("C", bound=Frontend)


class TimedBackend(Generic[C]):
    __slots__ = (
        "alarm",
        "backend",
        "blocked",
        "client",
        "deadline",
        "doomed",
        "ending",
        "error",
        "in_statement",
        "inbox",
        "outbox",
        "outbox_bytes",
        "process",
        "session",
        "signal_lock",
        "simulation",
        "step_costs",
    )  # fmt: skip

    def __init__(self, simulation: Server[TimedBackend[C], C], client: C, name: str) -> None:
        self.simulation: Server[TimedBackend[C], C] = simulation
        self.client = client
        self.backend = simulation.machine.connect(name, client.database)
        settings = simulation.scenario.settings
        self.session = Session(
            simulation.machine,
            self.backend,
            synchronous_commit=settings.synchronous_commit,
            defaults=settings.session_defaults(),
        )
        self.step_costs = StepCosts(simulation, self.backend)
        self.inbox: deque[Statement] = deque()
        self.outbox: list[Message] = []  # PqSendBuffer
        self.outbox_bytes = 0
        self.in_statement = False
        self.blocked = False  # in a write to the client's socket
        self.error: str | None = None  # for the next reply
        self.doomed = False  # this commit will abort
        self.ending: str | None = None  # the SQLSTATE that ends this session
        #: When a timeout ends the session, and how; or, with no SQLSTATE, only a wait for a lock.
        self.deadline: tuple[int, str | None] | None = None
        self.alarm: int | None = None
        self.signal_lock = SpinLock()
        self.process = simulation.kernel.spawn(self._main(), asleep=True)
        simulation.backends[self.backend] = self
        simulation.ledger.watch(self.session, client.caller)

    def counts(self) -> Counter[str]:
        """What it adds to its client's group."""
        b = self.backend
        return Counter(
            wakeups=b.wakeups, useful_wakeups=b.useful_wakeups, deliveries=b.deliveries,
            cpu=self.process.used,
        )  # fmt: skip

    def is_sibling(self) -> bool:
        """MinimumActiveBackends: it has an XID, and is not blocked on a lock."""
        b = self.backend
        if b.txn and b.txn.notify:
            return b.pc is not steps.TAKE_WRITER_LOCK
        return self.session.connection.wrote or (self.session.flush and self.in_statement)

    def end(self, sqlstate: str) -> None:
        """Exit at the next chance: when idle, asleep in a statement, or about to send."""
        self.ending = self.ending or sqlstate
        self.backend.socket_room = 0
        self.process.wake()

    def watch_timeouts(self) -> None:
        """It has gone idle. One alarm serves all deadlines that come no sooner than its own."""
        if self.session.has_timeouts:
            self.deadline = self.session.deadline(self.simulation.clock.now)
            self._set_alarm()

    def _set_alarm(self) -> None:
        clock = self.simulation.clock
        if self.deadline and (self.alarm is None or self.deadline[0] < self.alarm):
            self.alarm = max(clock.now, self.deadline[0])
            clock.call_later(self.alarm - clock.now, self._ring)

    def _ring(self) -> None:
        now = self.simulation.clock.now
        if self.alarm != now:
            return
        self.alarm = None
        if not self.deadline or self.deadline[0] > now:
            self._set_alarm()
        elif self.deadline[1] is None:
            self.process.wake()
        elif not self.simulation.winding_down:
            self.end(self.deadline[1])

    def _main(self) -> Work:
        """PostgresMain."""
        simulation, b, process = self.simulation, self.backend, self.process
        shortcuts = not self.client.stalls
        fast_path = self._fast_path if shortcuts and simulation.fast_read else None
        try:
            while not self.ending:
                if b.pc is not IDLE or self.outbox:  # the rest of a short read
                    yield from self._steps()
                    yield from self._flush()
                elif simulation.machine.next_step(b):
                    if shortcuts and simulation.reads_at_once(b):
                        yield self.step_costs.short_read()
                    else:
                        yield from self._read(simulation.handler)
                elif self.inbox:
                    yield from self._serve(self.inbox.popleft())
                else:
                    process.fast_path = fast_path
                    yield SLEEP
                    process.fast_path = None
        except _Exit:
            pass
        simulation.disconnect(self)

    def _fast_path(self) -> int:
        """A needless read, after which it sleeps again. See `Process.fast_path`."""
        b, simulation = self.backend, self.simulation
        if not b.interrupt or b.in_transaction or self.inbox or self.ending:
            return 0
        return self.step_costs.needless_read() if simulation.reads_at_once(b) else 0

    def _read(self, handler: int = 0) -> Work:
        """ProcessIncomingNotify, a step at a time. A busy backend has paid for its signals."""
        if self.client.stalls:
            yield from self._stall(WAKE)
        yield self._step(WAKE) + handler
        yield from self._steps()
        yield from self._flush()

    def _serve(self, statement: Statement) -> Work:
        """exec_simple_query, then ReadyForQuery."""
        simulation, b, session, client = self.simulation, self.backend, self.session, self.client
        m, costs = simulation.machine, simulation.costs
        statement = session.admit(statement, simulation.clock.now)
        self.deadline = None
        if statement.sleep:
            yield from simulation.sleep(self.process, statement.sleep, self)
            if self.ending:
                raise _Exit
        simulation.items["statement"] += 1
        simulation.items["query"] += statement.opaque and statement.work is None
        simulation.writing += 1
        work = costs.query * statement.opaque if statement.work is None else statement.work
        cost = costs.statement + work
        yield int(cost * client.jitter() + costs.notification * len(statement.notify))
        if statement.terminates:
            simulation.terminate(session, statement)
        skipped = session.connection.skipping  # after an error in its message
        session.execute(statement if client.withheld is None else statement._replace(notify=()))
        self.in_statement = True
        while True:
            if b.txn is not None:
                b.txn.tag = client.tag()
                chance = simulation.faults.aborts
                self.doomed = bool(chance and b.txn.notify) and client.luck() < chance
            elif session.flush:
                yield simulation.fixed_cost[steps.COMMIT]
                yield from simulation.wal.commit(self.process, replicates=session.replicates)
            yield from self._steps()
            if (outcome := session.finish()) is not None:
                break
        self.in_statement = False
        simulation.writing -= 1
        self.error = self.error or outcome.error
        if client.withheld is not None:
            failed = skipped or bool(outcome.error)
            simulation.batch(client, client.withheld.record(statement, failed, b.in_transaction))
        if outcome.fatal and outcome.error:
            self.end(outcome.error)
            return
        if not statement.pipelined:
            while m.next_step(b):
                yield from self._read()
            self.outbox.append(None)
            self.outbox_bytes += REPLY_BYTES
            self.watch_timeouts()
            yield from self._flush()

    def _flush(self) -> Work:
        """pq_flush. It blocks while the socket is full."""
        if not self.outbox:
            return
        while self.client.socket.full and self.client.server is self and not self.ending:
            self.blocked = True
            yield SLEEP
        if self.blocked and self.ending:
            return
        self.blocked = False
        yield round(self.simulation.costs.socket_write) * -(-self.outbox_bytes // SEND_BUFFER)
        messages, size = self.outbox, self.outbox_bytes
        self.outbox, self.outbox_bytes = [], 0
        if cost := self.client.arrive(self, messages, size):
            yield cost

    def _steps(self) -> Work:
        """Run steps until the backend is idle, waiting for what each needs."""
        simulation, b, process = self.simulation, self.backend, self.process
        m, queue_lock, queueing = simulation.machine, simulation.queue_lock, simulation.queueing
        while (step := b.pc) is not IDLE:
            if self.ending and (step is GONE or m.waits_for(b) is locks.SOCKET):
                raise _Exit
            if step is SEND_SIGNAL:
                yield from self._signal()
                continue
            if self.client.stalls:
                yield from self._stall(step)
            fault = self._fault() if simulation.faulty else None
            takes, mode = m.needs(b) if fault is None else locks.Needs()
            if takes is locks.WRITER:
                if error := (yield from self._take_writer_lock()):
                    self.doomed = False
                    m.abort(b, error)
                    yield simulation.fixed_cost[steps.ABORT]
                    continue
            elif takes:
                yield from simulation.tail_lock.acquire(process, queueing)
            if fault is None and m.flushes_wal(b):
                yield from self._before_commit()
            shared = mode is locks.SHARED
            if mode and not queue_lock.try_acquire(process, shared=shared):
                yield from queue_lock.acquire(process, queueing, shared=shared)
            if self.ending and m.waits_for(b) is locks.SOCKET:
                cost = 0
            else:
                cost = self._step(step) if fault is None else self._strike(fault)
            if mode:
                yield cost
                cost = queue_lock.release()
            if process is simulation.writer_lock.holder or process is simulation.tail_lock.holder:
                yield from self._unlock()
            if cost:
                yield cost
            if self.outbox_bytes >= SEND_BUFFER:
                yield from self._flush()

    def _take_writer_lock(self) -> Generator[int, None, str | None]:
        """ProcSleep. Returns the SQLSTATE if a timeout or pg_terminate_backend ends the wait."""
        simulation, process = self.simulation, self.process
        lock, clock = simulation.writer_lock, simulation.clock
        deadline = self.session.connection.lock_deadline(clock.now) if lock.holder else None

        def error() -> str | None:
            if self.ending in FATAL:
                return self.ending
            return deadline[1] if deadline and deadline[0] <= clock.now else None

        if deadline:
            self.deadline = deadline[0], None
            self._set_alarm()
        yield from lock.acquire(process, simulation.queueing, error)
        self.deadline = None
        return None if lock.holder is process else error()

    def _step(self, step: str) -> int:
        cost = self.step_costs.run(step)
        if self.simulation.flagged:  # a plugin's rule may interrupt others in any step
            self.simulation.wake_flagged()
        return cost

    def _unlock(self) -> Work:
        """Follow the machine in giving up the locks that span steps."""
        simulation, m, process = self.simulation, self.simulation.machine, self.process
        if process is simulation.writer_lock.holder and not m.holds(self.backend, locks.WRITER):
            # The grant ends in SetLatch, which is a kill() like any other.
            granting = round(simulation.costs.signal) + simulation.crowding()
            yield from simulation.writer_lock.release(granting, simulation.costs.waiter_visit)
        if process is simulation.tail_lock.holder and not m.holds(self.backend, locks.TAIL):
            yield simulation.tail_lock.release()

    def _before_commit(self) -> Work:
        simulation, txn = self.simulation, self.backend.txn
        assert txn
        logged = txn.logged and simulation.scenario.settings.synchronous_commit
        if self.session.flush or logged:
            began = simulation.clock.now
            yield from simulation.wal.commit(
                self.process, replicates=self.session.replicates or logged
            )
            if simulation.writer_lock.holder is self.process:
                simulation.flush_under_lock += simulation.clock.now - began
        if simulation.away:
            simulation.count_missed(self.backend.database, txn)

    def _signal(self) -> Work:
        """The loop of SignalBackends."""
        simulation, b = self.simulation, self.backend
        simulation.writing -= 1
        simulation.signals_begin()
        many = len(b.targets) + len(simulation.symmetric.absent) > MANY_TARGETS
        stalls = SEND_SIGNAL in self.client.stalls
        while b.pc is SEND_SIGNAL:
            if stalls:
                yield from self._stall(SEND_SIGNAL)
            cost = send_signals(simulation, b, many=many, singly=stalls)
            simulation.signal_time += cost
            yield cost
        simulation.writing += 1

    def _stall(self, step: str) -> Work:
        for stall in self.client.stalls.get(step, ()):
            if not self.simulation.stopped and self.client.luck() < stall.chance:
                self.simulation.counts["stalls"] += 1
                yield from self.simulation.kernel.sleep(self.process, stall.length)

    def _fault(self) -> str | None:
        """The error, if any, that strikes in place of the next step."""
        m, b, faults = self.simulation.machine, self.backend, self.simulation.faults
        if self.doomed and m.can_abort(b) and (b.pc == faults.abort_at or m.flushes_wal(b)):
            return steps.ABORT
        if faults.read_errors and m.can_fail_read(b) and self.client.luck() < faults.read_errors:
            return steps.READ_ERROR
        return None

    def _strike(self, fault: str) -> int:
        simulation = self.simulation
        if fault is steps.ABORT:
            self.doomed = False
            simulation.machine.abort(self.backend)
        else:
            simulation.counts["read_errors"] += 1
            simulation.machine.read_error(self.backend)
        return simulation.fixed_cost[steps.ABORT]
