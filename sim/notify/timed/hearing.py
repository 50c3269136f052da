"""What a workload's run says of who heard what: `unheard`, `cut_names` and `pools`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sim.core.run import CutName, PoolFigures, Run
from sim.notify.timed.schema import WAITS_FOR_EVER
from sim.notify.timed.traffic.keys import GROUPS, NOWHERE, TRAFFIC
from sim.notify.unheard import causes
from sim.notify.unheard.causes import CauseCount, Tallies

if TYPE_CHECKING:
    from sim.notify.timed.client import Client
    from sim.notify.timed.pool import Pool
    from sim.notify.timed.simulation import Simulation


def _pools(simulation: Simulation) -> Iterator[Pool[Client]]:
    yield from {pool: None for group in simulation.groups for pool in group.pools.values()}


def begin(simulation: Simulation) -> None:
    """The warm-up is over."""
    simulation.ledger.forget()
    for pool in _pools(simulation):
        pool.counts.clear()


def refuse_endless_wait(simulation: Simulation) -> None:
    for pool in _pools(simulation):
        if pool.waiting and simulation.loops_left and simulation.clock.idle():
            path = (TRAFFIC,) if pool.logged else ("sessions", pool.name)
            raise simulation.scenario.error(WAITS_FOR_EVER, *path, "pool")


class Summary:
    """The mean over replications."""

    def __init__(self) -> None:
        self._runs = 0
        self._tallies: Tallies = {}
        self._cut: dict[str, CutName] = {}

    def add(self, simulation: Simulation, numbers: Run) -> None:
        """After the drain. What is averaged with the other figures goes into `numbers`."""
        self._runs += 1
        away = 0.0
        for key, (count, cause) in simulation.ledger.tallies().items():
            if key[1] != NOWHERE:
                before = self._tallies.get(key, CauseCount(0, cause))
                self._tallies[key] = CauseCount(before.total + count, before.first)
            if cause.reason == causes.DISCONNECTED and cause.said:
                away += count * cause.said.session.startswith(f"{GROUPS[True]}[")
        self._cut |= {each["channel"]: each for each in simulation.ledger.cut_names()}
        # A log does not show which connection is whose return, so only these are surely missed.
        if simulation.replay and away > (listeners := numbers["sessions"][GROUPS[True]])["missed"]:
            numbers["totals"]["missed"] += int(away - listeners["missed"])
            listeners["missed"] = int(away)
        for pool in _pools(simulation):
            pools, figures = numbers.setdefault("pools", {}), pool.figures()
            pools[pool.name] = _sum(pools[pool.name], figures) if pool.name in pools else figures

    def fields(self) -> Run:
        mean = {}
        for key, (total, first) in self._tallies.items():
            whole, rest = divmod(total, self._runs)
            mean[key] = CauseCount(round(total / self._runs, 6) if rest else whole, first)
        return {"unheard": list(causes.entries(mean)), "cut_names": list(self._cut.values())}


def _sum(one: PoolFigures, other: PoolFigures) -> PoolFigures:
    """A log has a pool in each database."""
    for key in ("dropped", "misdelivered", "backends", "listening", "waiting"):
        one[key] += other[key]
    return one
