"""When each run of a loop is due: the one schedule of the simulator and of a real server."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sim.engine.clock import stream

if TYPE_CHECKING:
    from sim.notify.timed.schema import Workload

_FAR_OFF = 2**62


class Arrivals:
    """An open loop's schedules, in nanoseconds since the clock started.

    Each client has its own, unless `client_threads` is given. Then, as in pgbench, the clients
    of a thread share one, and whichever is free takes the next time from it. A schedule is kept
    however late its clients are.
    """

    def __init__(self, workload: Workload, group: str, seed: int) -> None:
        self._keys = keys = workload.sessions[group]
        self._group = group
        self._seed = seed
        self._lanes = min(keys.count, workload.client_threads or keys.count)
        self._made: dict[int, Iterator[int]] = {}
        #: Runs a second, for the whole group.
        self.rate = (keys.rate or 0) * (1 if keys.background == "steady" else workload.speed)

    def of(self, client: int) -> Iterator[int]:
        lane = client % self._lanes
        if lane not in self._made:
            self._made[lane] = self._times(lane)
        return self._made[lane]

    def _times(self, lane: int) -> Iterator[int]:
        keys = self._keys
        sharers = len(range(lane, keys.count, self._lanes))
        gap = 1e9 * keys.count * keys.burst / (self.rate * sharers)
        rng = stream(self._seed, keys.client_name(self._group, lane), "arrivals")
        even = keys.arrivals == "even"
        after = gap * (lane / self._lanes - 1) if even else 0.0
        while True:
            after += gap if even else gap * rng.expovariate(1)
            for _ in range(keys.burst):
                yield min(keys.begin_at + round(after), _FAR_OFF)
