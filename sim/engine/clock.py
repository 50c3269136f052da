"""Simulated time, and the random streams that a seed decides."""

from __future__ import annotations

from collections.abc import Callable
from random import Random
from typing import Any

import simpy
from simpy.core import Infinity


def stream(seed: int, *names: object) -> Random:
    """A random stream of its own for each name, so that one party's draws move nobody else's."""
    return Random("/".join(map(str, (seed, *names))))


class Clock:
    """A simpy environment in whole nanoseconds, whose ties are broken by the seed.

    `now` is the time. It runs ahead of the environment's while a core has work that ends before
    simpy's next event: nobody could tell, and it saves an event for each piece of that work.
    """

    def __init__(self, seed: int) -> None:
        self.env = simpy.Environment(0)
        self.now = 0
        #: An event's priority. By default simpy breaks ties by age, which hides races.
        self.tie: Callable[[], Any] = stream(seed, "ties").random
        self._spare: list[simpy.Event] = []
        self._mint = simpy.Environment()

    def event(self) -> simpy.Event:
        """One that has succeeded, and so can be given callbacks and scheduled again and again."""
        event = self._mint.event().succeed()
        self._mint.step()
        return event

    def schedule(self, event: simpy.Event, at: int, callback: Callable[[Any], object]) -> None:
        """The callback must first set `now` to `at`."""
        event.callbacks = [callback]  # type: ignore[list-item]
        self.env.schedule(event, self.tie(), at - self.env.now)

    def call_later(self, delay: int, action: Callable[[], object]) -> None:
        at = self.now + delay

        def ring(event: simpy.Event) -> None:
            self.now = at
            self._spare.append(event)
            action()

        self.schedule(self._spare.pop() if self._spare else self.event(), at, ring)

    def run(self, until: int | None = None) -> None:
        """Run up to that time, or until nothing is left to happen."""
        if until is None:
            self.env.run()
        elif until > self.now:
            # Before all that is due at `until`. Unlike run(until), this leaves no event behind.
            stop, reached = self.event(), list[simpy.Event]()
            stop.callbacks = [reached.append]
            self.env.schedule(stop, simpy.events.URGENT, until - self.env.now)
            step = self.env.step
            while not reached:
                step()
            self.now = until

    def idle(self) -> bool:
        """Nothing is left to happen."""
        return self.env.peek() == Infinity
