"""One model under Hypothesis: not exhaustive, so it never says that a property holds."""

from __future__ import annotations

import time
from contextlib import suppress
from random import Random
from typing import Any

from sim.notify import record
from sim.notify.machine.monitor import PROPERTIES
from sim.notify.protocols.protocol import Protocol
from sim.notify.schedules import Schedule, play, schedules, small_schedule
from sim.notify.situations import Model, World, situation
from sim.search.shrink import shrink
from sim.search.toolchain import cache_dir

EXAMPLES = 2500
_SHRINK_CALLS = 150
_SMALL_SCHEDULES = 1500
_CANDIDATES = 3
#: Past TLC's reach. The batch stays each situation's own, as it is part of its definition.
_WIDER = {"notifiers": 3, "listeners": 2, "entries": 12}


class _Stop(BaseException):
    """Leaves Hypothesis from inside a call; it would take an Exception for a failure."""


def wide_model(protocol: Protocol, name: str, **changes: int) -> Model:
    wider = _WIDER | {"commands": 3 * situation(name).bounds.commands}
    if name == "joining":
        wider["channels"] = 2
    return Model.of(protocol, name, **wider | changes)


class _Hunt:
    def __init__(self, model: Model, examples: int, time_limit: float | None) -> None:
        self.model = model
        self.examples = examples
        self.deadline = time.monotonic() + time_limit if time_limit else float("inf")
        self.tried = 0
        self.states = 0
        self.timed_out = False
        self.shortest: dict[str, list[World]] = {}
        self.quarry: str | None = None  # the property being shrunk
        self.settled: set[str] = set()
        self.shrink_calls = 0

    def fails(self, schedule: Schedule) -> bool:
        self.timed_out = time.monotonic() > self.deadline
        if self.quarry:
            self.shrink_calls += 1
        if self.timed_out or self.shrink_calls > _SHRINK_CALLS:
            raise _Stop
        self.tried += not self.quarry
        world = play(self.model, schedule)
        self.states += len(world.made)
        found = world.machine.monitor.violations
        for name in found:
            self._keep(name, world)
        self.quarry = self.quarry or next((n for n in found if n not in self.settled), None)
        return self.quarry in found

    def _keep(self, name: str, world: World) -> None:
        kept = [*self.shortest.get(name, ()), world]
        kept.sort(key=lambda each: each.machine.monitor.violations[name].move)
        self.shortest[name] = kept[:_CANDIDATES]

    def look_for_shorter(self, seed: int) -> None:
        """Deleting from a long run seldom gives the shortest, as page numbers then shift."""
        random = Random(seed)
        for _ in range(_SMALL_SCHEDULES if self.shortest else 0):
            if time.monotonic() > self.deadline:
                return
            world = play(self.model, small_schedule(self.model, random))
            for name in world.machine.monitor.violations.keys() & self.shortest.keys():
                self._keep(name, world)

    def run(self, seed: int, until: str | None) -> None:
        from hypothesis import HealthCheck, Phase, find, settings
        from hypothesis.configuration import set_hypothesis_home_dir
        from hypothesis.errors import NoSuchExample

        set_hypothesis_home_dir(cache_dir() / "hypothesis")  # not in the user's directory
        random = Random(seed)
        strategy = schedules(self.model)
        while self.tried < self.examples and not self.timed_out and until not in self.settled:
            options = settings(
                max_examples=self.examples - self.tried,
                database=None,
                deadline=None,
                derandomize=False,
                phases=(Phase.generate, Phase.shrink),
                suppress_health_check=list(HealthCheck),
            )
            with suppress(NoSuchExample, _Stop):
                find(strategy, self.fails, settings=options, random=Random(random.getrandbits(64)))
            if self.quarry is None:
                return
            self.settled.add(self.quarry)
            self.quarry, self.shrink_calls = None, 0


def hunt(
    model: Model,
    *,
    seed: int = 1,
    examples: int = EXAMPLES,
    time_limit: float | None = None,
    until: str | None = None,
) -> dict[str, Any]:
    """One element of a result's `checks`. It stops early once property `until` has failed."""
    search = _Hunt(model, examples, time_limit)
    search.run(seed, until)
    search.look_for_shorter(seed)
    traces = {}
    for name in PROPERTIES:
        if name in search.shortest:
            shrunk = (shrink(world.model, world.made, name) for world in search.shortest[name])
            smallest, made = min(shrunk, key=lambda each: len(each[1]))
            recorder = smallest.recorder()
            record.record(recorder, made)
            traces[name] = recorder.trace(name, **smallest.labels())
    late = f"time limit of {time_limit or 0:g} s reached; raise --time-limit or lower --examples"
    return {
        "protocol": model.protocol.name,
        "spec": model.protocol.spec,
        "evidence": model.protocol.evidence,
        **model.labels(),
        "method": "hypothesis",
        "seed": seed,
        "schedules": search.tried,
        "states": search.states,  # visited, not distinct
        "properties": {n: "violated" if n in traces else "inconclusive" for n in PROPERTIES},
        "counterexamples": traces,
        **({"no_verdict": late} if search.timed_out else {}),
    }
