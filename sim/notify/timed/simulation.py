"""One run of a workload: the machine, its clients and backends, and the hardware under them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, repeat
from typing import TYPE_CHECKING

from sim.core.run import QueueFigures
from sim.engine.kernel import Kernel
from sim.notify.machine.state import PAGE_MISSING, Backend, Entry, Transaction, message_size
from sim.notify.machine.steps import GONE, IDLE
from sim.notify.timed.backend import TimedBackend
from sim.notify.timed.batcher import Batcher
from sim.notify.timed.batches import BATCHER
from sim.notify.timed.client import Client, ClientGroup, tag_of
from sim.notify.timed.replay import TrafficReplay
from sim.notify.timed.schema import Group
from sim.notify.timed.server import Server
from sim.notify.timed.sockets import entries_of
from sim.notify.timed.symmetry import NotSymmetric
from sim.notify.timed.thread import Thread
from sim.sql.connection import TERMINATED
from sim.sql.statement import Notification, Statement

if TYPE_CHECKING:
    from sim.notify.machine.machine import Machine
    from sim.notify.machine.session import Session
    from sim.scenario import Scenario

_WARNING_INTERVAL = 5 * 10**9  # QUEUE_FULL_WARN_INTERVAL


class Simulation(Server[TimedBackend[Client], Client]):
    def __init__(self, scenario: Scenario, machine: Machine, seed: int) -> None:
        super().__init__(scenario, machine, seed)
        workload, clock, hardware = self.workload, self.clock, self.kernel.hardware
        self._left: dict[Client, list[tuple[str, str]]] = {}
        self.batchers: dict[str, Batcher] = {}  # by database
        self._armed: dict[Backend, object] = {}
        self.first_warning: int | None = None
        self.blamed: QueueFigures = {}  # by the last fill warning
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
        self.replay = TrafficReplay(self, workload.traffic) if workload.traffic else None
        if self.replay:
            self.groups += self.replay.groups
            self.loops_left += 1
        self.starts_left = sum(group.keys.count for group in self.groups if group.keys.start)

    def set_up(self, *, symmetry: bool = False) -> None:
        """Run every `setup`, outside time, and only then start to listen to the machine."""
        m = self.machine
        made = self._merge_listeners() if symmetry and self.broadcasts else {}
        for client in self.clients:
            if client.server and client.server.process in self.symmetric.absent:
                continue
            for item in made.get(client) or client.set_up():
                if not isinstance(item, Statement):
                    continue
                assert client.server
                session, backend = client.server.session, client.server.backend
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

    def _merge_listeners(self) -> dict[Client, list[Statement]]:
        """Returns the setups that it had to evaluate."""
        made: dict[Client, list[Statement]] = {}
        for group in filter(ClientGroup.only_waits, self.groups):
            for client in group.clients:
                made[client] = [each for each in client.setup() if isinstance(each, Statement)]
            setups = {each.server.process: made[each] for each in group.clients if each.server}
            self.symmetric.merge(setups, self.profile.cores)
        return made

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

    def batch(self, client: Client, committed: list[Notification]) -> None:
        if not committed:
            return
        if client.database not in self.batchers:
            batcher = self.batchers[client.database] = Batcher(
                self, self._batching, client.database
            )
            self._batching.clients.append(batcher)
            self.clients.append(batcher)
        self.batchers[client.database].take(committed, client.tag())

    def terminate(self, session: Session, statement: Statement) -> None:
        if self.symmetric.absent:
            raise NotSymmetric
        live = [timed.session for timed in self.backends.values()]
        for victim in session.victims(statement, live):
            self.backends[victim.backend].end(TERMINATED)

    # The machine's hooks.

    def _deliver(self, backend: Backend, entry: Entry) -> None:
        timed, size = self.backends[backend], message_size(entry)
        timed.outbox.append((tag_of(entry), size, entry))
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

    def tail_holder(self) -> QueueFigures:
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

    def disconnect(self, timed: TimedBackend[Client]) -> None:
        backend, client = timed.backend, timed.client
        counts = client.group.counts
        counts["missed"] += len(backend.owed) + sum(each is not None for each in timed.outbox)
        counts.update(timed.counts())
        self.ledger.exits(backend, entries_of(timed.outbox))
        self.leaves(client, backend)
        self.flagged[:] = [each for each in self.flagged if each is not backend]
        if backend.pc is not GONE:
            timed.session.disconnect()
        del self.backends[backend]
        timed.outbox.clear()
        if client.pool:
            client.pool.gone(timed)
        if client.server is timed:  # it was the server's doing
            client.reconnect_due = True
            client.process.wake()

    def leaves(self, client: Client, backend: Backend) -> None:
        for channel in backend.channels if client.comes_back else ():
            key = backend.database, channel
            self._left.setdefault(client, []).append(key)
            self.away.setdefault(key, {})[client] = None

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
