"""One model under Hypothesis: not exhaustive, so it never says that a property holds."""

from __future__ import annotations

import time
from contextlib import suppress
from random import Random
from typing import Any

from sim.core.check import Check
from sim.core.mechanism import Model
from sim.core.recorder import trace_of
from sim.search.shrink import shrink
from sim.search.toolchain import cache_dir
from sim.search.verdicts import Enough, too_late, verdicts
from sim.search.walk import Played, Walk

EXAMPLES = 2500
_SHRINK_CALLS = 150
_CANDIDATES = 3


class _Stop(BaseException):
    """Leaves Hypothesis from inside a call; it would take an Exception for a failure."""


class Hunt:
    def __init__(self, model: Model, examples: int, time_limit: float | None) -> None:
        self.walk: Walk = (model.mechanism.walk or Walk)(model)
        self.examples = examples
        self.deadline = time.monotonic() + time_limit if time_limit else float("inf")
        self.tried = 0
        self.states = 0
        self.timed_out = False
        self.shortest: dict[str, list[Played]] = {}
        self.quarry: str | None = None  # the property being shrunk
        self.settled: set[str] = set()
        self.shrink_calls = 0

    def fails(self, schedule: Any) -> bool:
        self.timed_out = time.monotonic() > self.deadline
        if self.quarry:
            self.shrink_calls += 1
        if self.timed_out or self.shrink_calls > _SHRINK_CALLS:
            raise _Stop
        self.tried += not self.quarry
        played = self.walk.play(schedule)
        self.states += len(played.made)
        found = played.machine.violations
        for name in found:
            self._keep(name, played)
        self.quarry = self.quarry or next((n for n in found if n not in self.settled), None)
        return self.quarry in found

    def _keep(self, name: str, played: Played) -> None:
        kept = [*self.shortest.get(name, ()), played]
        kept.sort(key=lambda each: each.machine.violations[name].move)
        self.shortest[name] = kept[:_CANDIDATES]

    def look_for_shorter(self, seed: int) -> None:
        for schedule in self.walk.short_schedules(Random(seed)) if self.shortest else ():
            if time.monotonic() > self.deadline:
                return
            played = self.walk.play(schedule)
            for name in played.machine.violations.keys() & self.shortest.keys():
                self._keep(name, played)

    def run(self, seed: int, enough: Enough | None) -> None:
        from hypothesis import HealthCheck, Phase, find, settings
        from hypothesis.configuration import set_hypothesis_home_dir
        from hypothesis.errors import NoSuchExample

        set_hypothesis_home_dir(cache_dir() / "hypothesis")  # not in the user's directory
        random = Random(seed)
        strategy = self.walk.schedules()
        while self.tried < self.examples and not self.timed_out:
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
            if self.quarry is None or (enough and enough(self.quarry)):
                return
            self.settled.add(self.quarry)
            self.quarry, self.shrink_calls = None, 0


def hunt(
    model: Model,
    *,
    seed: int = 1,
    examples: int = EXAMPLES,
    time_limit: float | None = None,
    enough: Enough | None = None,
) -> Check:
    search = Hunt(model, examples, time_limit)
    search.run(seed, enough)
    search.look_for_shorter(seed)
    traces = {}
    for name, candidates in search.shortest.items():
        shrunk = (shrink(each.model, each.made, name) for each in candidates)
        trace = trace_of(*min(shrunk, key=lambda each: len(each[1])), name)
        assert trace, "the same moves must do the same again; a rule may keep no state of its own"
        traces[name] = trace
    problem = too_late(time_limit, "--examples") if search.timed_out else ""
    return verdicts(model, traces, problem=problem) | {
        "method": "hypothesis",
        "seed": seed,
        "schedules": search.tried,
        "states": search.states,  # visited, not distinct
    }
