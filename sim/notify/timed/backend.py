"""A backend as a process: it runs the machine's steps when it has a core, and pays for them.

A step takes effect as it starts, and its cost follows. The machine says which step is next,
which locks it needs and which faults can strike it.
"""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING

from sim.engine.kernel import SLEEP, Work
from sim.engine.locks import SpinLock
from sim.notify.machine import locks, steps
from sim.notify.machine.session import Session
from sim.notify.machine.steps import GONE, IDLE, SEND_SIGNAL, WAKE
from sim.notify.timed.sockets import REPLY_BYTES, SEND_BUFFER, Message
from sim.notify.timed.step_costs import SHORT_READ, Tariff
from sim.sql import Statement

if TYPE_CHECKING:
    from sim.notify.timed.client import Client
    from sim.notify.timed.simulation import World

#: With more targets than this, a lone notifier is taken never to wait for one's signal lock.
_MANY_TARGETS = 64
#: Now and then a sender is interrupted in kill(), for so many hand-offs. Senders that the writer
#: lock spaces evenly then pile up behind it, and the pile can sustain itself.
_HICCUP_CHANCE, _HICCUP = 1 / 200, 100
HUNG_UP = "08006"


class _Exit(Exception):
    """proc_exit: the backend leaves whatever it was doing."""


class TimedBackend:
    __slots__ = (
        "alarm", "backend", "blocked", "client", "deadline", "doomed", "ending", "error", "inbox",
        "outbox", "outbox_bytes", "process", "session", "signal_lock", "tariff", "world",
    )  # fmt: skip

    def __init__(self, world: World, client: Client, name: str) -> None:
        self.world: World = world
        self.client = client
        self.backend = world.machine.connect(name, client.database)
        settings = world.scenario.settings
        self.session = Session(
            world.machine,
            self.backend,
            synchronous_commit=settings.synchronous_commit,
            defaults=settings.session_defaults(),
        )
        self.tariff = Tariff(world, self.backend)
        self.inbox: deque[Statement] = deque()
        self.outbox: list[Message] = []  # PqSendBuffer
        self.outbox_bytes = 0
        self.blocked = False  # in a write to the client's socket
        self.error: str | None = None  # for the next reply
        self.doomed = False  # this commit will abort
        self.ending: str | None = None  # the SQLSTATE that ends this session
        self.deadline: tuple[int, str] | None = None  # a timeout, unless a statement comes first
        self.alarm: int | None = None
        self.signal_lock: SpinLock | None = None
        self.process = world.kernel.spawn(self._main(), asleep=True)
        world.backends[self.backend] = self

    def end(self, sqlstate: str) -> None:
        """Exit at the next chance: when idle, asleep in a statement, or about to send."""
        self.ending = self.ending or sqlstate
        self.backend.socket_room = 0
        self.process.wake()

    def watch_timeouts(self) -> None:
        """It has gone idle. One alarm serves all deadlines that come no sooner than its own."""
        if self.session.has_timeouts:
            self.deadline = self.session.deadline(self.world.clock.now)
            self._set_alarm()

    def _set_alarm(self) -> None:
        clock = self.world.clock
        if self.deadline and (self.alarm is None or self.deadline[0] < self.alarm):
            self.alarm = max(clock.now, self.deadline[0])
            clock.call_later(self.alarm - clock.now, self._ring)

    def _ring(self) -> None:
        now = self.world.clock.now
        if self.alarm == now and not self.world.winding_down:
            self.alarm = None
            if self.deadline and self.deadline[0] <= now:
                self.end(self.deadline[1])
            else:
                self._set_alarm()

    def _main(self) -> Work:
        """PostgresMain."""
        world, b, process = self.world, self.backend, self.process
        shortcuts = not self.client.group.stalls
        errand = self._errand if shortcuts else None
        try:
            while not self.ending:
                if b.pc is not IDLE or self.outbox:  # the rest of a short read
                    yield from self._steps()
                    yield from self._flush()
                elif world.machine.next_step(b):
                    if shortcuts and world.calm and not world.writing:
                        yield self.tariff.short_read()
                    else:
                        yield from self._read(world.handler)
                elif self.inbox:
                    yield from self._serve(self.inbox.popleft())
                else:
                    process.errand = errand
                    yield SLEEP
                    process.errand = None
        except _Exit:
            pass
        world.disconnect(self)

    def _errand(self) -> int:
        """A short read that needs no turn on a core of its own. See `Process.errand`."""
        b, world = self.backend, self.world
        if world.writing or self.inbox or self.ending or not world.machine.next_step(b):
            return 0
        cost = self.tariff.short_read()
        if (
            b.pc is IDLE
            and cost - world.needless_read < SHORT_READ
            and not (b.interrupt or self.outbox)
        ):
            return cost
        self.process.rest, self.process.errand = cost, None
        return 0

    def _read(self, handler: int = 0) -> Work:
        """ProcessIncomingNotify, a step at a time. A busy backend has paid for its signals."""
        if self.client.group.stalls:
            yield from self._stall(WAKE)
        yield self._step(WAKE) + handler
        yield from self._steps()
        yield from self._flush()

    def _serve(self, statement: Statement) -> Work:
        """exec_simple_query, then ReadyForQuery."""
        world, b, session, client = self.world, self.backend, self.session, self.client
        m, costs = world.machine, world.costs
        statement = session.admit(statement, world.clock.now)
        self.deadline = None
        if statement.sleep:
            yield from world.sleep(self.process, statement.sleep, self)
            if self.ending:
                raise _Exit
        world.items["statement"] += 1
        world.items["query"] += statement.opaque and statement.work is None
        world.writing += 1
        work = costs.query * statement.opaque if statement.work is None else statement.work
        cost = costs.statement + work
        yield int(cost * client.jitter() + costs.notification * len(statement.notify))
        if statement.terminates:
            world.terminate(session, statement)
        skipped = session.connection.skipping  # after an error in its message
        session.execute(statement if client.withheld is None else statement._replace(notify=()))
        while True:
            if b.txn is not None:
                b.txn.tag = client.tag()
                chance = world.faults.aborts
                self.doomed = bool(chance and b.txn.notify) and client.luck() < chance
            elif session.flush:
                yield world.fixed_cost[steps.COMMIT]
                yield from world.wal.commit(self.process, replicates=session.replicates)
            yield from self._steps()
            if (outcome := session.finish()) is not None:
                break
        world.writing -= 1
        self.error = self.error or outcome.error
        if client.withheld is not None:
            failed = skipped or bool(outcome.error)
            world.batch(client, client.withheld.record(statement, failed, b.in_transaction))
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
        socket = self.client.socket
        while socket.full and not self.ending:
            self.blocked = True
            yield SLEEP
        if self.blocked and self.ending:
            return
        self.blocked = False
        yield round(self.world.costs.socket_write) * -(-self.outbox_bytes // SEND_BUFFER)
        messages, size = self.outbox, self.outbox_bytes
        self.outbox, self.outbox_bytes = [], 0
        if cost := self.client.arrive(self, messages, size):
            yield cost

    def _steps(self) -> Work:
        """Run steps until the backend is idle, waiting for what each needs."""
        world, b, process = self.world, self.backend, self.process
        m, queue_lock, queueing = world.machine, world.queue_lock, world.queueing
        while (step := b.pc) is not IDLE:
            if self.ending and (step is GONE or m.waits_for(b) is locks.SOCKET):
                raise _Exit
            if step is SEND_SIGNAL:
                yield from self._signal()
                continue
            if self.client.group.stalls:
                yield from self._stall(step)
            fault = self._fault() if world.faulty else None
            takes, mode = m.needs(b) if fault is None else locks.Needs()
            if takes:
                yield from world.locks[takes].acquire(process, queueing)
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
            if process is world.writer_lock.holder or process is world.tail_lock.holder:
                yield from self._unlock()
            if cost:
                yield cost
            if self.outbox_bytes >= SEND_BUFFER:
                yield from self._flush()

    def _step(self, step: str) -> int:
        cost = self.tariff.run(step)
        if self.world.flagged:  # a plugin's rule may interrupt others in any step
            self.world.wake_flagged()
        return cost

    def _unlock(self) -> Work:
        """Follow the machine in giving up the locks that span steps."""
        world, m, process = self.world, self.world.machine, self.process
        if process is world.writer_lock.holder and not m.holds(self.backend, locks.WRITER):
            # The grant ends in SetLatch, which is a kill() like any other.
            granting = round(world.costs.signal) + world.crowding()
            yield from world.writer_lock.release(granting, world.costs.waiter_visit)
        if process is world.tail_lock.holder and not m.holds(self.backend, locks.TAIL):
            yield world.tail_lock.release()

    def _before_commit(self) -> Work:
        world, txn = self.world, self.backend.txn
        assert txn
        logged = txn.logged and world.scenario.settings.synchronous_commit
        if self.session.flush or logged:
            began = world.clock.now
            yield from world.wal.commit(self.process, replicates=self.session.replicates or logged)
            if world.writer_lock.holder is self.process:
                world.flush_under_lock += world.clock.now - began
        if world.away:
            world.count_missed(self.backend.database, txn)

    def _signal(self) -> Work:
        """The loop of SignalBackends. It yields whenever anything else is due, and only then."""
        world, b, costs, kernel = self.world, self.backend, self.world.costs, self.world.kernel
        m, backends, flagged, wake = world.machine, world.backends, world.flagged, kernel.wake
        turn, call = world.fixed_cost[SEND_SIGNAL], round(costs.signal)
        handler, targets = world.handler, b.targets
        stalls = SEND_SIGNAL in self.client.group.stalls
        world.writing -= 1
        world.signals_begin(len(targets))
        many = len(targets) > _MANY_TARGETS
        while b.pc is SEND_SIGNAL:
            if stalls:
                yield from self._stall(SEND_SIGNAL)
            core, cost, crowding = kernel.core, 0, world.crowding()
            unobserved = core.unobserved() if not (stalls or kernel.idle) else 0
            alone = many and world.calm
            while True:
                target = backends.get(targets[-1])
                cost += turn
                if m.step(b) and target is not None:
                    process = target.process
                    cost += call + crowding if alone else target.contended_kill(cost, crowding)
                    if not process.asleep:
                        process.debt = process.debt or handler + crowding
                    cost += wake(process, cost)
                    if flagged and flagged[-1] is target.backend:
                        del flagged[-1]
                if flagged:
                    world.wake_flagged()
                if cost >= unobserved or core.turn_ends < 0 or b.pc is not SEND_SIGNAL:
                    break
            world.signal_time += cost
            yield cost
        world.writing += 1

    def contended_kill(self, after: int, crowding: int) -> int:
        """What a kill() aimed at this backend costs while other backends are in kill() too."""
        world, costs = self.world, self.world.costs
        if self.signal_lock is None:
            self.signal_lock = SpinLock()
        now, pace = world.clock.now + after, world.kernel.core.pace
        hold = costs.signal + crowding + costs.signal_handoff * self.signal_lock.waiters(now)
        if world.writer_lock.waiting and world.noise() < _HICCUP_CHANCE:
            hold += _HICCUP * costs.signal_handoff
        # The target needs the same lock to take the signal, unless that merges with another.
        taking = 0 if self.process.debt else world.handler + crowding
        own = self.signal_lock.pass_through(now, int(hold * pace), taking)
        return int(own / pace)

    def _stall(self, step: str) -> Work:
        for stall in self.client.group.stalls.get(step, ()):
            if not self.world.stopped and self.client.luck() < stall.chance:
                self.world.counts["stalls"] += 1
                yield from self.world.kernel.sleep(self.process, stall.length)

    def _fault(self) -> str | None:
        """The error, if any, that strikes in place of the next step."""
        m, b, faults = self.world.machine, self.backend, self.world.faults
        if self.doomed and m.can_abort(b) and (b.pc == faults.abort_at or m.flushes_wal(b)):
            return steps.ABORT
        if faults.read_errors and m.can_fail_read(b) and self.client.luck() < faults.read_errors:
            return steps.READ_ERROR
        return None

    def _strike(self, fault: str) -> int:
        world = self.world
        if fault is steps.ABORT:
            self.doomed = False
            world.machine.abort(self.backend)
        else:
            world.counts["read_errors"] += 1
            world.machine.read_error(self.backend)
        return world.fixed_cost[steps.ABORT]
