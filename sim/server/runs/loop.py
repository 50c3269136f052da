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
from sim.server.runs.actor import REPLY, Actor, Batcher, Traffic
from sim.server.runs.client import PATIENCE, ROLLBACK
from sim.server.runs.pools import Pooler
from sim.server.runs.sessions import Sessions

if TYPE_CHECKING:
    from sim.scenario import Scenario

_SECOND = 10**9
_LULL = 10**7  # before looking at every backend, which would slow a ping-pong down


class Loop(Traffic):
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
        self.actors = [
            Actor(self, group, keys, number)
            for group, keys in workload.sessions.items()
            for number in range(keys.count)
        ]
        self.groups: dict[str, Group] = dict(workload.sessions)
        if workload.batcher:
            databases = dict.fromkeys(actor.database for actor in self.actors)
            keys = self.groups[BATCHER] = Group(count=len(databases))
            for number, name in enumerate(databases):
                self.batchers[name] = Batcher(self, BATCHER, keys, number, name)
            self.actors += self.batchers.values()  # last, so that they stop after the others
        self.loops_left = sum(bool(actor.runs_left) for actor in self.actors)

    def begin(self) -> None:
        """Start the clock. What arrived during setup is forgotten."""
        self.began = self.last_activity = monotonic_ns()
        for actor in self.actors:
            actor.taken = actor.client.deliveries if actor.client else 0
            keys = actor.keys
            if keys.start or keys.loop or keys.reconnect.every or actor.setup_due:
                self.rouse(actor, self.began)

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
        for actor in self.actors:
            while not (actor.idle or actor.pooler):
                if actor.client:
                    actor.client.hurry()
                if next(actor.life, None) is None:
                    break

    def _stop_pooled(self, pooler: Pooler) -> None:
        """By turns, as one may be waiting for another's backend. Some may never get one."""
        own = [each for each in self.actors if each.pooler is pooler]
        busy, deadline = {each for each in own if not each.idle}, monotonic() + PATIENCE
        while busy:
            for actor in own:
                if (client := actor.client) and client.under_way:
                    client.cancel_sleep()
                    client.listen()
                elif actor in busy:
                    if next(actor.life, None) is None or actor.idle:
                        busy.remove(actor)
                elif client and client.history.in_transaction:
                    client.execute(ROLLBACK)
            waiting = [each for each in busy if each.client and each.client.under_way]
            if pooler.keys.mode == "session" and len(waiting) == len(busy) and pooler.is_full():
                break
            if monotonic() > deadline:
                raise NoVerdict(f"{own[0].group} got no reply from its pool in {PATIENCE} s")
            sleep(0.0005)
        pooler.left_waiting = len(busy)
        for actor in busy:
            self.disconnect(actor)
            actor.client = None

    def _attend(self, actor: Actor, now: int, *, readable: bool = False) -> None:
        """Do what the actor can do now. A needless call is harmless."""
        keys, client = actor.keys, actor.client
        frozen = max(actor.reading_until, 0 if actor.idle else actor.until)
        if keys.stall:
            frozen = max(frozen, actor.stalled_until(now))
        if now < frozen:
            if readable:
                self._mute(actor)
            self._freeze(actor, frozen)
            return

        if client:
            if actor.muted and not client.ended:
                self._selector.register(client.socket, selectors.EVENT_READ, actor)
                actor.muted = False
            if readable and actor.taken == client.deliveries:
                client.listen()
                self.mute_if_ended(actor)
            if new := client.deliveries - actor.taken:
                new = 1 if keys.read_time else new
                actor.taken += new
                actor.heard += new
                actor.counts["received"] += new
                self.last_activity = now
                if keys.read_time:
                    actor.reading_until = now + keys.read_time
                    self._freeze(actor, actor.reading_until)
                    return
            if client.under_way:
                return
        if not actor.idle:
            self.last_activity = now
        # If it is idle, it looks for work and waits again.
        actor.until = next(actor.life)
        if actor.until != REPLY:
            self._set_alarm(actor, actor.until)

    def _freeze(self, actor: Actor, until: int) -> None:
        self._set_alarm(actor, until)
        if until == NEVER:
            self.busy.discard(actor)
        else:
            self.busy.add(actor)

    def _ran_out(self) -> bool:
        """Nobody is busy, but a notification may still be on its way."""
        if self._selector.select(0):
            return False
        now = monotonic_ns()
        awake = [each for each in self.actors if each.stalled_until(now) != NEVER]
        self.sessions.settle([each.client for each in awake if each.client])
        for actor in awake:
            self.mute_if_ended(actor)
        behind = [each for each in awake if each.client and each.client.deliveries > each.taken]
        for actor in behind:
            self._attend(actor, monotonic_ns())
        return not behind

    def _check_replies(self, now: int) -> None:
        """Give up on a server that hangs."""
        silence = (now - self.last_activity) / _SECOND
        for actor in self.busy:
            client = None if actor.keys.stall else actor.client
            waits = actor.pooler and self.scenario.workload.duration  # perhaps for a backend
            if client and client.under_way and silence > client.patience() and not waits:
                raise NoVerdict(f"{actor.name} got no reply from the server in {silence:.0f} s")
