"""A backend as a process: it runs the machine's steps when it has a core, and pays for them.

A step takes effect as it starts, and its cost follows. Nothing here decides what a step does.
"""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING

from sim.engine.kernel import SLEEP, Work
from sim.engine.locks import SpinLock
from sim.notify.machine import steps
from sim.notify.machine.session import Session
from sim.notify.machine.steps import IDLE, READ_ENTRY, READ_PAGE, SEND_SIGNAL
from sim.sql import Statement

if TYPE_CHECKING:
    from sim.notify.timed.client import Client, Message
    from sim.notify.timed.world import World

#: A read's steps share one event, while no writer is under way, until they have cost this much.
SHORT_READ = 20_000
_LOCKED = steps.EXCLUSIVE | steps.SHARED
_SCANS = frozenset({steps.REGISTER, steps.CHOOSE_TARGETS, steps.ADVANCE_TAIL})


def _grain(left: int, total: int) -> int:
    """How many more signals, and the reads they cause, may share an event while no core is free.

    At most a thirtieth of the loop, and the last few go singly, as the commit's end waits on them.
    """
    return left // 30 if total < 200 else min(total // 30, left // 2)


class TimedBackend:
    __slots__ = (
        "backend",
        "client",
        "doomed",
        "error",
        "hung_up",
        "inbox",
        "outbox",
        "per_entry",
        "process",
        "sent",
        "sent_bytes",
        "session",
        "signal_lock",
        "world",
    )  # fmt: skip

    def __init__(self, world: World, client: Client, name: str) -> None:
        self.world: World = world
        self.client = client
        self.backend = world.machine.connect(name, client.group.database)
        self.session = Session(world.machine, self.backend, synchronous_commit=world.durable)
        self.inbox: deque[Statement] = deque()
        self.outbox: list[Message] = []  # PqSendBuffer
        self.sent = self.sent_bytes = 0  # by the step now running
        self.per_entry = 0
        self.error: str | None = None  # for the next reply
        self.doomed = False  # this commit will abort
        self.hung_up = False
        self.signal_lock: SpinLock | None = None
        self.process = world.kernel.spawn(self._main(), asleep=True)
        world.backends[self.backend] = self

    def _main(self) -> Work:
        """PostgresMain. Its first branch is the hot path of a run with many idle listeners."""
        world, b = self.world, self.backend
        m, fixed = world.machine, world.fixed_cost
        step, process = m.step, self.process
        waking = fixed[steps.WAKE] + round(world.costs.signal_handler)
        unwatched = not self.client.group.has_read_faults
        while True:
            if b.interrupt and not b.in_transaction and unwatched and not world.writing:
                # Reads commute with each other and with signals, so nobody can tell that
                # these steps came at once.
                step(b)
                cost = waking
                while (pc := b.pc) is not IDLE:
                    if pc is not READ_PAGE:
                        if pc is READ_ENTRY:
                            break
                        step(b)
                        cost += fixed[pc]
                    elif cost > SHORT_READ or b.page_copy is not None:
                        break
                    elif m.head - b.cursor > world.cached_bytes:
                        cost += self._read_page()
                    else:
                        cost += fixed[pc] + step(b) * self.per_entry
                        if self.outbox:
                            cost += self._sending()
                if pc is IDLE and not (self.outbox or b.interrupt or self.inbox or self.hung_up):
                    process.early = True
                    yield ~cost
                    continue
                process.early = False
                yield cost
                yield from self._steps()
                yield from self._flush()
                continue
            process.early = False
            if self.hung_up:
                world.disconnect(self)
                return
            if b.interrupt and not b.in_transaction:
                yield from self._read(round(world.costs.signal_handler))
            elif self.inbox:
                yield from self._serve(self.inbox.popleft())
            else:
                yield SLEEP

    def receive(self, statement: Statement) -> None:
        self.inbox.append(statement)
        self.process.early = False

    def count_channels(self) -> None:
        """The cost of examining an entry grows with our channels, if they are in a list."""
        world = self.world
        self.per_entry = round(world.per_entry + world.per_channel * len(self.backend.channels))

    def _read(self, handler: int = 0) -> Work:
        """ProcessIncomingNotify, a step at a time. A busy backend has paid for its signals."""
        world = self.world
        yield from self._stall(steps.WAKE)
        world.machine.step(self.backend)
        yield world.fixed_cost[steps.WAKE] + handler
        yield from self._steps()
        yield from self._flush()

    def _serve(self, statement: Statement) -> Work:
        """exec_simple_query, then ReadyForQuery."""
        world, b, session, client = self.world, self.backend, self.session, self.client
        costs = world.costs
        session.start()
        if statement.sleep and not session.failed:
            yield from world.sleep(self.process, statement.sleep)
        world.writing += 1
        cost = costs.statement + costs.query * statement.opaque
        yield int(cost * client.jitter() + costs.notification * len(statement.notify))
        session.execute(statement)
        while True:
            if b.txn is not None:
                b.txn.tag = client.tag()
                chance = world.faults.aborts
                self.doomed = bool(chance and b.txn.notify) and client.luck() < chance
            elif session.flush:
                yield world.fixed_cost[steps.COMMIT]
                yield from world.wal.flush(self.process)
            yield from self._steps()
            if (outcome := session.finish()) is not None:
                break
        world.writing -= 1
        self.error = self.error or outcome.error
        if not statement.pipelined:
            while b.interrupt and not b.in_transaction:
                yield from self._read()
            self.outbox.append(None)
            yield from self._flush()

    def _flush(self) -> Work:
        if self.outbox:
            yield round(self.world.costs.socket_write)
            messages, self.outbox = self.outbox, []
            if cost := self.client.arrive(self, messages):
                yield cost

    def _steps(self) -> Work:
        """Run steps until the backend is idle, waiting for what each needs."""
        world, b, process = self.world, self.backend, self.process
        m, queue_lock, costs = world.machine, world.queue_lock, world.costs
        watched = self.client.group.has_faults
        while (pc := b.pc) is not IDLE:
            if pc is SEND_SIGNAL:
                yield from self._signal()
                continue
            if watched:
                yield from self._stall(pc)
                if self._strike(pc):
                    yield from self._unlock()
                    yield world.fixed_cost[steps.ABORT]
                    continue
            if pc is steps.TAKE_WRITER_LOCK:
                yield from world.writer_lock.acquire(process, round(costs.lock_queue))
            elif pc is steps.ADVANCE_TAIL:
                yield from world.tail_lock.acquire(process)
            elif pc is steps.COMMIT:
                yield from self._before_commit()
            elif b.page_copy is not None and m.next_step(b) is None:
                yield from self._flush()
                while m.next_step(b) is None and not self.hung_up:
                    yield SLEEP
                if self.hung_up:
                    world.disconnect(self)
                    while True:
                        yield SLEEP

            shared = pc in steps.SHARED
            locked = pc in _LOCKED or (pc is steps.APPLY_LISTENS and self._unregisters())
            if locked and not queue_lock.try_acquire(process, shared=shared):
                yield from queue_lock.acquire(process, shared=shared)
            cost = self._read_page() if pc is READ_PAGE else self._step(pc)
            if locked:
                yield cost
                cost = queue_lock.release()
            if process is world.writer_lock.holder or process is world.tail_lock.holder:
                yield from self._unlock()
            if cost:
                yield cost
            if len(self.outbox) > 64:
                yield from self._flush()

    def _unlock(self) -> Work:
        """Follow the machine in giving up the locks that span steps."""
        world, m, process = self.world, self.world.machine, self.process
        if process is world.writer_lock.holder and m.writer_lock is not self.backend:
            # The grant ends in SetLatch, which is a kill() like any other.
            yield from world.writer_lock.release(round(world.costs.signal) + world.crowding())
        if process is world.tail_lock.holder and m.tail_lock is not self.backend:
            yield world.tail_lock.release()

    def _unregisters(self) -> bool:
        b = self.backend
        assert b.txn
        return bool(b.txn.unlisten) and b.registered and b.txn.unlisten >= b.channels | b.txn.listen

    def _before_commit(self) -> Work:
        world, txn = self.world, self.backend.txn
        assert txn
        if self.session.flush:
            began = world.clock.now
            yield from world.wal.flush(self.process)
            if world.writer_lock.holder is self.process:
                world.flush_under_lock += world.clock.now - began
        if world.away:
            world.count_missed(self.backend.database, txn)

    def _step(self, pc: str) -> int:
        """Run a step, and return its cost."""
        world, b = self.world, self.backend
        m, costs, txn, head = world.machine, world.costs, b.txn, world.machine.head
        work = m.step(b)
        if world.flagged:  # a plugin's rule may interrupt others in any step
            world.wake_flagged()
        extra = 0.0
        if pc in _SCANS:
            extra = work * costs.slot_visit
            if txn and pc is steps.CHOOSE_TARGETS and b.reason == "channel":
                extra += len(txn.notify) * costs.hash_lookup
        elif pc is steps.APPEND_PAGE:
            extra = work * costs.entry + (m.head - head) * costs.byte
            if work and m.head % m.page_size == 0 and m.lag(m.tail) >= world.slru.buffers:
                extra += costs.slru_miss  # the new page pushes out one that is still needed
        elif pc is READ_ENTRY:
            extra = work * self.per_entry + self._sending()
        elif pc is steps.APPLY_LISTENS or pc is steps.STAGE_LISTEN:
            self.count_channels()
            extra = work * (self.per_entry / 2 + costs.channel_change)
        return world.fixed_cost[pc] + int(extra)

    def _read_page(self) -> int:
        world, b = self.world, self.backend
        m = world.machine
        cost = world.fixed_cost[READ_PAGE]
        if m.head - b.cursor > world.cached_bytes and b.page_copy is None:
            page, head_page = b.cursor // m.page_size, m.head // m.page_size
            if page >= m.stop_page and world.slru.is_miss(page, head_page):
                cost += round(world.costs.slru_miss)
        return cost + m.step(b) * self.per_entry + self._sending()

    def _sending(self) -> int:
        """The cost of what the last step sent. A search that succeeds ends halfway, on average."""
        if not self.sent:
            return 0
        costs = self.world.costs
        saved = self.world.per_channel * len(self.backend.channels) / 2
        cost = self.sent * (costs.delivery - saved) + self.sent_bytes * costs.byte
        self.sent = self.sent_bytes = 0
        return int(cost)

    def _signal(self) -> Work:
        """The loop of SignalBackends."""
        world, b, costs = self.world, self.backend, self.world.costs
        step, backends, idle_cores = world.machine.step, world.backends, world.kernel.idle
        turn, call = world.fixed_cost[SEND_SIGNAL], round(costs.signal)
        handler, targets = round(costs.signal_handler), b.targets
        stalls = SEND_SIGNAL in self.client.group.stalls
        flagged, wake = world.flagged, world.kernel.wake
        total, kernel = len(targets), world.kernel
        world.writing -= 1
        while targets:
            if stalls:
                yield from self._stall(SEND_SIGNAL)
            batch = 0 if stalls else _grain(len(targets), total)
            cost = 0
            crowding = world.crowding()
            alone = batch > 0 and len(world.machine.signalling) == 1
            while True:
                target = backends.get(targets[-1])
                cost += turn
                if step(b) and target is not None:
                    cost += call + crowding if alone else target.contended_kill(cost, crowding)
                    process = target.process
                    if not process.asleep:
                        process.debt = process.debt or handler + crowding
                    cost += wake(process, cost)
                    if flagged and flagged[-1] is target.backend:
                        del flagged[-1]
                if flagged:
                    world.wake_flagged()
                if not batch or idle_cores:
                    break
                batch -= 1
            world.signal_time += cost
            kernel.run_ahead = _grain(len(targets), total)
            yield cost
        world.writing += 1

    def contended_kill(self, after: int, crowding: int) -> int:
        """What a kill() aimed at this backend costs while other backends are in kill() too."""
        world, costs = self.world, self.world.costs
        if self.signal_lock is None:
            self.signal_lock = SpinLock()
        now, pace, process = world.clock.now + after, world.kernel.pace, self.process
        hold = costs.signal + crowding + costs.signal_handoff * self.signal_lock.waiters(now)
        # The target needs the same lock to take the signal, unless that merges with another.
        taking = 0 if process.debt else round(costs.signal_handler) + crowding
        own = self.signal_lock.pass_through(now, int(hold * pace), taking)
        return int(own / pace)

    def _stall(self, pc: str) -> Work:
        for stall in self.client.group.stalls.get(pc, ()):
            if not self.world.stopped and self.client.luck() < stall.chance:
                self.world.counts["stalls"] += 1
                yield from self.world.kernel.sleep(self.process, stall.length)

    def _strike(self, pc: str) -> bool:
        """Perhaps an error in place of the step."""
        world, b = self.world, self.backend
        if self.doomed and (pc == world.faults.abort_at or pc is steps.COMMIT):
            self.doomed = False
            world.machine.abort(b)
            return True
        chance = world.faults.read_errors
        if pc is steps.TAKE_SNAPSHOT and chance and self.client.luck() < chance:
            world.counts["read_errors"] += 1
            world.machine.read_error(b)
            return True
        return False
