"""The event loop that runs every client of a workload in one thread, in real time."""

from __future__ import annotations

import select
import selectors
from concurrent.futures import Executor
from heapq import heappop
from time import monotonic, monotonic_ns, sleep
from typing import TYPE_CHECKING

from sim.base.errors import NoVerdict
from sim.notify.timed.batches import BATCHER
from sim.notify.timed.schema import Group
from sim.server.history import NEVER
from sim.server.runs.client import REPLY, BatcherClient, LoopState, WorkloadClient
from sim.server.runs.connection import PATIENCE, ROLLBACK
from sim.server.runs.pools import Pooler
from sim.server.runs.sessions import Sessions

if TYPE_CHECKING:
    from sim.scenario import Scenario

_SECOND = 10**9
_LULL = 10**7  # before looking at every backend, which would slow a ping-pong down


class Loop(LoopState):
    def __init__(
        self,
        scenario: Scenario,
        sessions: Sessions,
        selector: selectors.DefaultSelector,
        logins: Executor,
    ) -> None:
        """The selector must be older than the connections: select() takes only low numbers."""
        super().__init__(scenario, sessions, selector, logins)
        workload = scenario.workload
        self.clients = [
            WorkloadClient(self, group, keys, number)
            for group, keys in workload.sessions.items()
            for number in range(keys.count)
        ]
        self.groups: dict[str, Group] = dict(workload.sessions)
        if workload.batcher:
            databases = dict.fromkeys(client.database for client in self.clients)
            keys = self.groups[BATCHER] = Group(count=len(databases))
            for number, name in enumerate(databases):
                self.batchers[name] = BatcherClient(self, BATCHER, keys, number, name)
            self.clients += self.batchers.values()  # last, so that they stop after the others
        self.loops_left = sum(bool(client.runs_left) for client in self.clients)

    def begin(self) -> None:
        """Start the clock. What arrived during setup is forgotten."""
        self.began = self.last_activity = monotonic_ns()
        for client in self.clients:
            client.taken = client.connection.deliveries if client.connection else 0
            keys = client.keys
            if keys.start or keys.loop or keys.reconnect.every or client.setup_due:
                self.rouse(client, self.began)

    def run(self, end: int, *, may_run_out: bool) -> bool:
        """Until the time `end`. True if instead the clients ran out of things to do."""
        timers, selector = self._timers, self._selector
        while (now := monotonic_ns()) < end:
            while timers and timers[0][0] <= now:
                self._attend(heappop(timers)[2], now)
            longest = _SECOND
            if may_run_out and not self.busy:
                if now - self.last_activity > _LULL and self._ran_out():
                    return True
                longest = _LULL
            wait = min(timers[0][0] if timers else end, end, now + longest) - monotonic_ns()
            ready = selector.select((wait // 10**6 - 1) / 1000)
            if not ready and 0 < wait < 2 * 10**6:
                # epoll counts in milliseconds, and select in microseconds.
                select.select([selector.fileno()], [], [], wait / _SECOND)
            elif not ready and wait > 0:
                self._check_replies(now)
            for key, _ in ready:
                self._attend(key.data, monotonic_ns(), readable=True)
        return False

    def stop(self) -> None:
        """End the traffic. Programs under way run to their end, without their sleeps."""
        self.stopped = True
        for pooler in self.sessions.poolers.values():
            self._stop_pooled(pooler)
        for client in self.clients:
            while not (client.idle or client.pooler):
                if client.connection:
                    client.connection.hurry()
                if next(client.life, None) is None:
                    break

    def _stop_pooled(self, pooler: Pooler) -> None:
        """By turns, as one may be waiting for another's backend. Some may never get one."""
        own = [each for each in self.clients if each.pooler is pooler]
        busy, deadline = {each for each in own if not each.idle}, monotonic() + PATIENCE
        while busy:
            for client in own:
                if (connection := client.connection) and connection.under_way:
                    connection.cancel_sleep()
                    connection.listen()
                elif client in busy:
                    if next(client.life, None) is None or client.idle:
                        busy.remove(client)
                elif connection and connection.history.in_transaction:
                    connection.execute(ROLLBACK)
            waiting = [each for each in busy if each.connection and each.connection.under_way]
            if pooler.keys.mode == "session" and len(waiting) == len(busy) and pooler.is_full():
                break
            if monotonic() > deadline:
                raise NoVerdict(f"{own[0].group} got no reply from its pool in {PATIENCE} s")
            sleep(0.0005)
        pooler.left_waiting = len(busy)
        for client in busy:
            self.disconnect(client)
            client.connection = None

    def _attend(self, client: WorkloadClient, now: int, *, readable: bool = False) -> None:
        """Do what the client can do now. A needless call is harmless."""
        keys, connection = client.keys, client.connection
        frozen = max(client.reading_until, 0 if client.idle else client.until)
        if keys.stall:
            frozen = max(frozen, client.stalled_until(now))
        if now < frozen:
            if readable:
                self._mute(client)
            self._freeze(client, frozen)
            return

        if connection:
            if client.muted and not connection.ended:
                self._selector.register(connection.socket, selectors.EVENT_READ, client)
                client.muted = False
            if readable and client.taken == connection.deliveries:
                connection.listen()
                self.mute_if_ended(client)
            if new := connection.deliveries - client.taken:
                new = 1 if keys.read_time else new
                client.taken += new
                client.heard += new
                client.counts["received"] += new
                self.last_activity = now
                if keys.read_time:
                    client.reading_until = now + keys.read_time
                    self._freeze(client, client.reading_until)
                    return
            if connection.under_way:
                return
        if not client.idle:
            self.last_activity = now
        # If it is idle, it looks for work and waits again.
        client.until = next(client.life)
        if client.until != REPLY:
            self._set_alarm(client, client.until)

    def _freeze(self, client: WorkloadClient, until: int) -> None:
        self._set_alarm(client, until)
        if until == NEVER:
            self.busy.discard(client)
        else:
            self.busy.add(client)

    def _ran_out(self) -> bool:
        """Nobody is busy, but a notification may still be on its way."""
        if self._selector.select(0):
            return False
        now = monotonic_ns()
        awake = [each for each in self.clients if each.stalled_until(now) != NEVER]
        self.sessions.settle([each.connection for each in awake if each.connection])
        for client in awake:
            self.mute_if_ended(client)
        behind = [
            each for each in awake if each.connection and each.connection.deliveries > each.taken
        ]
        for client in behind:
            self._attend(client, monotonic_ns())
        return not behind

    def _check_replies(self, now: int) -> None:
        """Give up on a server that hangs."""
        silence = (now - self.last_activity) / _SECOND
        for client in self.busy:
            connection = None if client.keys.stall else client.connection
            waits = client.pooler and self.scenario.workload.duration  # perhaps for a backend
            if (
                connection
                and connection.under_way
                and silence > connection.patience()
                and not waits
            ):
                raise NoVerdict(f"{client.name} got no reply from the server in {silence:.0f} s")
