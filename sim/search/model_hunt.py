"""The hunt of a model, whose tests are the schedules that its mechanism's `Walk` draws."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from random import Random
from typing import NamedTuple

from sim.base.errors import InputError
from sim.core.check import Check
from sim.core.machine import Move
from sim.core.mechanism import Model
from sim.core.recorder import trace_of
from sim.core.trace import Trace
from sim.search.hunt import RANDOM, Hunt, Item, Kind, Tally, deadline_after
from sim.search.shrink import shrink
from sim.search.verdicts import Enough, Shared, too_late, verdicts
from sim.search.walk import Played, Walk

EXAMPLES = 2500


class FailingSchedule(NamedTuple):
    kind: Kind
    model: Model
    moves: list[Move]  # up to the violation

    def order(self) -> tuple[int]:
        return (len(self.moves),)

    def shrunk(self) -> FailingSchedule:
        return FailingSchedule(self.kind, *shrink(self.model, self.moves, self.kind.property))

    def trace(self) -> Trace:
        name = self.kind.property
        if not (trace := trace_of(self.model, self.moves, name)):
            raise InputError(f"{name} failed once but not again, so a rule keeps hidden state")
        return trace


class ModelHunt(Hunt[FailingSchedule]):
    def __init__(
        self,
        model: Model,
        seed: int,
        time_limit: float | None = None,
        enough: Enough | None = None,
        shared: Shared | None = None,
    ) -> None:
        super().__init__(Tally(), deadline_after(time_limit))
        self._walk: Walk = (model.mechanism.walk or Walk)(model)
        self._random = Random(seed)
        self._enough, self._shared = enough, shared
        self._new: list[str] = []  # the properties that the last schedule was the first to break

    def try_schedules(self, count: int) -> None:
        self.run(Item(RANDOM, number) for number in range(count))

    def take(self, item: Item) -> None:
        played = self._walk.play(self._random)
        found = list(self._failures(played, played.machine.violations))
        self._new = [each.kind.property for each in found if each.kind not in self.tally.candidates]
        self.tally.count(item, len(played.made), found)

    def has_enough(self) -> bool:
        return self._enough is not None and any(map(self._enough, self._new))

    def look_for_shorter(self) -> None:
        known = {kind.property for kind in self.tally.candidates}
        for played in self._walk.short_runs(self._random) if known else ():
            if self.late:
                return
            for each in self._failures(played, known):
                self.tally.keep(each)

    def shrunk(self, kind: Kind) -> FailingSchedule:
        candidates = self.tally.candidates[kind]
        # Shrinking may lead to the baseline's failure.
        own = [each for each in map(FailingSchedule.shrunk, candidates) if self._is_own(each)]
        return min(own or candidates, key=FailingSchedule.order)

    def _failures(self, played: Played, among: Collection[str]) -> Iterator[FailingSchedule]:
        for name, violation in played.machine.violations.items():
            failure = FailingSchedule(Kind(name), played.model, played.made[: violation.move])
            if name in among and self._is_own(failure):
                yield failure

    def _is_own(self, failure: FailingSchedule) -> bool:
        name, model, moves = failure.kind.property, failure.model, failure.moves
        return not (self._shared and self._shared(name, model, moves))


def hunt(
    model: Model,
    *,
    seed: int = 1,
    examples: int = EXAMPLES,
    time_limit: float | None = None,
    enough: Enough | None = None,
    shared: Shared | None = None,
) -> Check:
    search = ModelHunt(model, seed, time_limit, enough, shared)
    search.try_schedules(examples)
    search.look_for_shorter()
    tally = search.tally
    traces = {kind.property: search.shrunk(kind).trace() for kind in tally.candidates}
    problem = too_late(time_limit, "--examples") if tally.timed_out else ""
    return verdicts(model, traces, problem=problem) | {
        "method": "random",
        "seed": seed,
        "schedules": tally.tried[RANDOM],
        "states": tally.steps,  # visited, not distinct
    }
