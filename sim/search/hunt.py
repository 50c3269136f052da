"""Random runs of one model: not exhaustive, so it never says that a property holds."""

from __future__ import annotations

import time
from random import Random

from sim.base.errors import InputError
from sim.core.check import Check
from sim.core.mechanism import Model
from sim.core.recorder import trace_of
from sim.core.trace import Trace
from sim.search.shrink import Failing, shrink
from sim.search.verdicts import Enough, Shared, too_late, verdicts
from sim.search.walk import Played, Walk

EXAMPLES = 2500
_CANDIDATES = 3  # for shrinking, of each property


class Hunt:
    def __init__(
        self, model: Model, time_limit: float | None, shared: Shared | None = None
    ) -> None:
        self.walk: Walk = (model.mechanism.walk or Walk)(model)
        self.shared = shared
        self.deadline = time.monotonic() + time_limit if time_limit else float("inf")
        self.tried = 0
        self.states = 0
        self.timed_out = False
        #: By property, the shortest runs that break it, each up to the violation.
        self.shortest: dict[str, list[Failing]] = {}

    def run(self, random: Random, examples: int, enough: Enough | None = None) -> None:
        while self.tried < examples:
            if time.monotonic() > self.deadline:
                self.timed_out = True
                return
            played, known = self.walk.play(random), set(self.shortest)
            self.tried += 1
            self.states += len(played.made)
            self._keep(played, list(played.machine.violations))
            if enough and any(enough(name) for name in self.shortest if name not in known):
                return

    def look_for_shorter(self, random: Random) -> None:
        for played in self.walk.short_runs(random) if self.shortest else ():
            if time.monotonic() > self.deadline:
                return
            self._keep(
                played, [each for each in played.machine.violations if each in self.shortest]
            )

    def _keep(self, played: Played, names: list[str]) -> None:
        for name in names:
            made = played.made[: played.machine.violations[name].move]
            if not (self.shared and self.shared(name, played.model, made)):
                kept = [*self.shortest.get(name, ()), (played.model, made)]
                self.shortest[name] = sorted(kept, key=lambda each: len(each[1]))[:_CANDIDATES]

    def trace(self, name: str) -> Trace:
        shrunk = [shrink(*each, name) for each in self.shortest[name]]
        if self.shared:  # shrinking may have led to the baseline's failure
            shrunk = [each for each in shrunk if not self.shared(name, *each)]
        best = min(shrunk or self.shortest[name], key=lambda each: len(each[1]))
        if not (trace := trace_of(*best, name)):
            raise InputError(f"{name} failed once but not again, so a rule keeps hidden state")
        return trace


def hunt(
    model: Model,
    *,
    seed: int = 1,
    examples: int = EXAMPLES,
    time_limit: float | None = None,
    enough: Enough | None = None,
    shared: Shared | None = None,
) -> Check:
    search, random = Hunt(model, time_limit, shared), Random(seed)
    search.run(random, examples, enough)
    search.look_for_shorter(random)
    problem = too_late(time_limit, "--examples") if search.timed_out else ""
    return verdicts(
        model, {name: search.trace(name) for name in search.shortest}, problem=problem
    ) | {
        "method": "random",
        "seed": seed,
        "schedules": search.tried,
        "states": search.states,  # visited, not distinct
    }
