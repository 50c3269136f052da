"""One run of a workload: the machine, its clients and backends, and the hardware under them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import cycle, repeat
from typing import TYPE_CHECKING

from sim.core.run import Queue
from sim.engine.clock import Clock, stream
from sim.engine.kernel import SLEEP, Kernel, Process, Work
from sim.engine.locks import HeavyweightLock, LWLock
from sim.notify.machine import locks, steps
from sim.notify.machine.state import PAGE_MISSING, Backend, Entry, Transaction, message_size
from sim.notify.machine.steps import GONE, IDLE
from sim.notify.timed.batcher import Batcher
from sim.notify.timed.batches import BATCHER
from sim.notify.timed.client import DEPTH_BITS, Client, ClientGroup, tag_of
from sim.notify.timed.costs import ANY_STEP
from sim.notify.timed.fast_path import FastPath
from sim.notify.timed.replay import Replay
from sim.notify.timed.schema import Group
from sim.notify.timed.storage import Slru, Wal
from sim.notify.timed.thread import Thread
from sim.sql.connection import TERMINATED
from sim.sql.statement import Notification, Statement

if TYPE_CHECKING:
    from sim.notify.machine.machine import Machine
    from sim.notify.machine.session import Session
    from sim.notify.timed.backend import TimedBackend
    from sim.notify.timed.schema import Workload
    from sim.scenario import Scenario

#: With no `duration`: how far a chain of handlers may outrun their number, and their backlog.
SPARE_DEPTH = 100
MAX_BACKLOG = 100_000
#: Shortcuts are taken once so many notifiers in a row have had the server to themselves.
_UNCONTENDED_AFTER = 3
#: Cores run fast paths ahead of their time for at most one in so many of a notifier's targets.
_FEW_FAST_PATHS = 50
_WARNING_INTERVAL = 5 * 10**9  # QUEUE_FULL_WARN_INTERVAL


class Simulation:
    def __init__(self, scenario: Scenario, machine: Machine, seed: int) -> None:
        assert scenario.workload
        self.scenario = scenario
        workload: Workload = scenario.workload
        self.workload = workload
        self.machine = machine
        self.seed = seed
        self.faults = workload.faults
        self.profile = workload.machine()
        self.costs = costs = self.profile.costs
        self.faulty = bool(self.faults.aborts or self.faults.read_errors)
        self.fixed_cost = fixed = {s: round(costs.step.get(s, ANY_STEP)) for s in steps.SOURCE}
        self.handler = round(costs.signal_handler)
        self.empty_read = self.handler + fixed[steps.WAKE] + fixed[steps.BEGIN_READ]
        rest = (steps.TAKE_SNAPSHOT, steps.READ_PAGE, steps.END_READ)
        self.needless_read = self.empty_read + sum(fixed[step] for step in rest)
        fast_path = FastPath(machine)
        self.fast_read = fast_path.read if fast_path.applies else None
        self.queueing = round(costs.lock_queue)
        hashed = machine.protocol.channel_lookup == "hash"
        self.per_entry = costs.entry + (costs.hash_lookup if hashed else 0)
        self.per_channel = 0 if hashed else costs.list_compare

        self.clock = clock = Clock(seed)
        hardware = self.profile.hardware()
        self.kernel = Kernel(clock, hardware)
        self.queue_lock = LWLock(clock)
        self.tail_lock = LWLock(clock)
        self.writer_lock = HeavyweightLock(clock)
        self.locks: dict[str, HeavyweightLock | LWLock] = {
            locks.WRITER: self.writer_lock,
            locks.TAIL: self.tail_lock,
        }
        fsync, standby = scenario.settings.fsync, workload.synchronous_standby
        self.wal = Wal(costs, stream(seed, "wal"), fsync=fsync, standby=standby)
        self.noise = stream(seed, "signals").random
        self.slru = Slru(scenario.settings.notify_buffers)
        self.cached_bytes = self.slru.buffers // 2 * machine.page_size

        self.stopped = False  # no more traffic
        self.winding_down = False  # no more stalls or reconnects
        self.writing = 0  # backends under way to a step that does not commute with reads
        self.uncontended = False  # notifiers come one at a time, so that shortcuts change nothing
        self._lone = 0
        self.flagged: list[Backend] = []  # got an interrupt, and have yet to be woken for it
        self.backends: dict[Backend, TimedBackend] = {}
        self.away: dict[tuple[str, str], dict[Client, None]] = {}  # listened, then disconnected
        self._left: dict[Client, list[tuple[str, str]]] = {}
        self.counts: Counter[str] = Counter()
        self.errors: Counter[str] = Counter()
        #: How often some costs were paid, by their names, and the time spent examining entries.
        self.items: Counter[str] = Counter()
        self.examining = self.setup_moves = 0
        self.readers: dict[Client, None] = {}  # have been sent something, and may not have read it
        self.batchers: dict[str, Batcher] = {}  # by database
        self._armed: dict[Backend, object] = {}
        self.signal_time = self.flush_under_lock = self.loop_runs = self.backlog = 0
        self.last_activity = 0
        self.on_loops_end: Callable[[], None] = lambda: None
        self.first_warning: int | None = None
        self.blamed: Queue = {}  # by the last fill warning
        self._warned_at = -_WARNING_INTERVAL

        self.groups = [ClientGroup(self, name, keys) for name, keys in workload.sessions.items()]
        self.threads = [Thread(self.kernel) for _ in range(workload.threads())]
        hosts: Iterator[Kernel | Thread] = cycle(self.threads or [self.kernel])
        for group in self.groups:
            own = hosts
            if (
                group.keys.round_trip and group.keys.count
            ):  # clients across a network have cores of their own
                own = repeat(Kernel(clock, replace(hardware, cores=group.keys.count, slow_cores=0)))
            group.clients = [Client(self, group, n, next(own)) for n in range(group.keys.count)]
        self.clients = [client for group in self.groups for client in group.clients]
        if workload.batcher:
            self._batching = ClientGroup(self, BATCHER, Group(count=0))
            self.groups.append(self._batching)
        self.loops_left = sum(client.runs_left != 0 for client in self.clients)
        self.replay = Replay(self, workload.traffic) if workload.traffic else None
        if self.replay:
            self.groups += self.replay.groups
            self.loops_left += 1
        self.starts_left = sum(group.keys.count for group in self.groups if group.keys.start)
        handlers = sum(group.keys.count for group in self.groups if group.keys.on_notify)
        self._max_depth = handlers + SPARE_DEPTH

    def set_up(self) -> None:
        """Run every `setup`, outside time, and only then start to listen to the machine."""
        m = self.machine
        for client in self.clients:
            assert client.server
            session, backend = client.server.session, client.server.backend
            for item in client.setup():
                if not isinstance(item, Statement):
                    continue
                session.execute(item)
                outcome = None
                while outcome is None:
                    while backend.pc is not IDLE:
                        m.step(backend)
                    outcome = session.finish()
                if outcome.error:
                    cause = f"`setup` fails with SQLSTATE {outcome.error} in: {item.text[:60]}"
                    raise self.scenario.error(cause, "sessions", client.group.name, "setup")
        m.settle()
        self.setup_moves = m.moves
        m.on_interrupt = self.flagged.append
        m.on_deliver = self._deliver
        m.on_timer = self._arm
        m.on_half_full = self._warn
        m.on_fatal = lambda backend: self.backends[backend].end(PAGE_MISSING)
        for timed in self.backends.values():
            timed.step_costs.count_channels()
            timed.watch_timeouts()

    def stop(self) -> None:
        """End the traffic. Stalled clients resume, sleeps are cut short, transactions end."""
        self.stopped = self.winding_down = True
        self.wake_flagged()
        for client in self.clients:
            client.stalled = False
            client.process.wake()
        for timed in self.backends.values():
            if timed.backend.in_transaction:
                timed.process.wake()

    def sleep(self, process: Process, duration: int, owner: TimedBackend | None = None) -> Work:
        """A sleep that the end of traffic cuts short, as does that of the owner's session."""
        end = self.clock.now + duration
        if duration and not self.stopped:
            self.clock.call_later(duration, process.wake)
        while self.clock.now < end and not self.stopped and not (owner and owner.ending):
            yield SLEEP

    def batch(self, client: Client, committed: list[Notification]) -> None:
        """Hand what a client has kept back to the batcher of its database."""
        if not committed:
            return
        if client.database not in self.batchers:
            batcher = self.batchers[client.database] = Batcher(
                self, self._batching, client.database
            )
            self._batching.clients.append(batcher)
            self.clients.append(batcher)
        self.batchers[client.database].take(committed, client.tag())

    def signals_begin(self, targets: int) -> None:
        """A notifier has chosen its targets. Where notifiers overlap, small shifts would add up."""
        alone = not self.writing and len(self.machine.signalling) == 1
        self._lone = self._lone + 1 if alone else 0
        self.uncontended = self.workload.shortcuts and self._lone >= _UNCONTENDED_AFTER
        self.kernel.fast_paths = (
            self.uncontended * targets // (_FEW_FAST_PATHS * self.profile.cores)
        )

    def terminate(self, session: Session, statement: Statement) -> None:
        """pg_terminate_backend."""
        live = [timed.session for timed in self.backends.values()]
        for victim in session.victims(statement, live):
            self.backends[victim.backend].end(TERMINATED)

    def crowding(self) -> int:
        """What the other busy cores add to sending or taking a signal."""
        others = self.profile.cores - len(self.kernel.idle) - 1
        return int(others * self.costs.signal_crowding)

    def loop_ended(self) -> None:
        self.loops_left -= 1
        if not self.loops_left:
            self.on_loops_end()

    def handler_triggered(self, group: ClientGroup, tag: int) -> int:
        """How many handlers in a row have led to this one. With no `duration`, that must end."""
        self.backlog += 1
        if self.workload.duration:
            return 0
        depth = tag % (1 << DEPTH_BITS) + 1
        if depth > self._max_depth or (depth > 2 and self.backlog > MAX_BACKLOG):
            cause = "the workload never ends: on_notify keeps setting itself off; give a `duration`"
            raise self.scenario.error(cause, "sessions", group.name, "on_notify")
        return depth

    # The machine's hooks.

    def wake_flagged(self) -> None:
        for backend in self.flagged:
            self.backends[backend].process.wake()
        self.flagged.clear()

    def _deliver(self, backend: Backend, entry: Entry) -> None:
        timed, size = self.backends[backend], message_size(entry)
        timed.outbox.append((tag_of(entry), size))
        timed.outbox_bytes += size
        timed.step_costs.sent += 1
        timed.step_costs.sent_bytes += size
        self.readers[timed.client] = None

    def _arm(self, backend: Backend, delay: int) -> None:
        def fire() -> None:
            if self._armed.get(backend) is fire:  # or it has been set again since
                del self._armed[backend]
                if backend in self.machine.timers:
                    self.machine.fire(backend)
                    self.wake_flagged()

        self._armed[backend] = fire
        self.clock.call_later(max(1, delay), fire)

    def _warn(self, _: Backend) -> None:
        if self.clock.now - self._warned_at >= _WARNING_INTERVAL:
            self._warned_at = self.clock.now
            self.counts["fill_warnings"] += 1
            self.first_warning = self.first_warning or self.clock.now
            self.blamed = self.tail_holder()

    def tail_holder(self) -> Queue:
        """The slowest listener, if it accounts for most of the queue, and why it is slow."""
        m = self.machine
        hold = m.positions.hold_of(m)
        slowest = min(m.positions.holders(m), key=hold, default=None)
        if not slowest or m.lag(hold(slowest)) < m.lag(m.tail) // 2:
            return {}
        if self.backends[slowest].blocked:
            why = "blocked"
        elif slowest.pc is IDLE:
            why = "in a transaction" if slowest.in_transaction else "asleep"
        else:
            why = "behind"
        return {"holder": slowest.name, "holder_is": why}

    # What a client misses while it reconnects. PostgreSQL allows it, so it is no violation.

    def disconnect(self, timed: TimedBackend) -> None:
        backend, client = timed.backend, timed.client
        counts = client.group.counts
        counts["missed"] += len(backend.owed) + sum(each is not None for each in timed.outbox)
        counts["wakeups"] += backend.wakeups
        counts["useful_wakeups"] += backend.useful_wakeups
        counts["deliveries"] += backend.deliveries
        counts["cpu"] += timed.process.used
        for channel in backend.channels if client.comes_back else ():
            key = backend.database, channel
            self._left.setdefault(client, []).append(key)
            self.away.setdefault(key, {})[client] = None
        self.flagged[:] = [each for each in self.flagged if each is not backend]
        if backend.pc is not GONE:
            timed.session.disconnect()
        del self.backends[backend]
        timed.outbox.clear()
        if client.server is timed:  # it was the server's doing
            client.reconnect_due = True
            client.process.wake()

    def count_missed(self, database: str, txn: Transaction) -> None:
        for notification in txn.notify:
            key = database, notification.channel
            for client in self.away.get(key, ()):
                back = self.machine.monitor.audience.get(key, ())
                if not (client.server and client.server.backend in back):
                    client.group.counts["missed"] += 1

    def returned(self, client: Client) -> None:
        for key in self._left.pop(client, ()):
            self.away.get(key, {}).pop(client, None)
            if not self.away.get(key, True):
                del self.away[key]
