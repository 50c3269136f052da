"""Searching schedules on a server, in batches that each have a cluster of their own."""

from __future__ import annotations

import hashlib
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from random import Random
from typing import NamedTuple

from sim.core.trace import Trace
from sim.notify.protocols.protocol import Protocol
from sim.search.shrink import descend
from sim.server.connection import NO_HANG
from sim.server.stepping import follow, shrink, traces
from sim.server.stepping.clients import Violation
from sim.server.stepping.races import races
from sim.server.stepping.reference import Lockstep
from sim.server.stepping.run import Run
from sim.server.stepping.schedule import Schedule, bare
from sim.server.stepping.situations import Situation
from sim.server.stepping.stepper import Stepper, stepping
from sim.server.stepping.workload import explore, workload
from sim.server.template import Server

#: Schedules in a batch. It is fixed, so that the number of workers changes no result.
BATCH = 200
#: What a schedule, a restart and the wait for a hang count against the two budgets below.
_SCHEDULE, _RESTART, _HANG = 1, 12, 80
#: A build that fails all the time need not fail all the way through every batch.
_BATCH_BUDGET = BATCH + 8 * _RESTART
_SHRINK_BUDGET = 260
#: A schedule's number, its run, and what takes its steps.
_Turn = tuple[int, Run, Callable[[Run], Run]]


class Kind(NamedTuple):
    """A known fault is kept apart, so that it hides no other violation of its property."""

    property: str
    known: str | None


@dataclass(frozen=True)
class Search:
    server: Server
    situation: Situation
    seed: int
    #: The model to run in lockstep.
    protocol: Protocol | None = None
    #: By the wall clock, as it holds for workers on other machines too.
    deadline: float = float("inf")
    fail_fast: bool = False


@dataclass(frozen=True)
class Case:
    kind: Kind
    schedule: Schedule
    trace: Trace
    #: Whether it has failed on a fresh server. None if it has not been tried on one.
    repeats: bool | None = None

    def order(self) -> tuple[object, ...]:
        return self.repeats is False, shrink.size(self.schedule)


@dataclass
class Tally:
    schedules: int = 0
    steps: int = 0
    #: Of every step taken, to show that a search has been repeated exactly.
    digest: str = ""
    failures: Counter[Kind] = field(default_factory=Counter)
    #: The number of the first schedule to fail in each way, from 1.
    first: dict[Kind, int] = field(default_factory=dict)
    shortest: dict[Kind, Case] = field(default_factory=dict)
    timed_out: bool = False


class _Bench:
    """Runs schedules, and starts the server again after one that may have spoiled it."""

    def __init__(self, search: Search, stepper: Stepper) -> None:
        self.search = search
        self.stepper = stepper
        self.spent = 0
        self.fresh = True

    def restart(self) -> None:
        if not self.fresh:
            self.stepper.stop()
            self.spent += _RESTART
            self.fresh = True

    def run(self, run: Run, play: Callable[[Run], Run]) -> dict[Kind, Case]:
        fresh, self.fresh = self.fresh, False
        if self.search.protocol:
            Lockstep(self.search.protocol, run)
        violations = play(run).clients.violations
        self.spent += _HANG if NO_HANG in violations else _SCHEDULE
        cases = [self._case(run, each, fresh or None) for each in violations.values()]
        if not run.spoiled:
            return {each.kind: each for each in cases}
        self.restart()
        # The failure may be the legacy of an earlier schedule.
        return {each.kind: each if fresh else self.repeated(each) for each in cases}

    def attempt(self, schedule: Schedule, kind: Kind) -> Case | None:
        return self.run(follow.run_for(self.stepper, schedule), follow.play).get(kind)

    def repeated(self, case: Case) -> Case:
        self.restart()
        return self.attempt(case.schedule, case.kind) or replace(case, repeats=False)

    def _case(self, run: Run, violation: Violation, repeats: bool | None) -> Case:
        labels = {"situation": self.search.situation.name}
        if self.search.protocol:
            labels["compared_with"] = self.search.protocol.spec
        trace = traces.trace_of(run, violation, **labels)
        schedule = replace(run.schedule, moves=[bare(each) for each in trace["steps"]])  # type: ignore[arg-type]
        return Case(Kind(violation.property, trace.get("known")), schedule, trace, repeats)  # type: ignore[arg-type]


def search_batch(search: Search, numbers: range) -> Tally:
    def runs(stepper: Stepper) -> Iterator[_Turn]:
        for number in numbers:
            work = workload(search.situation, Random(f"{search.seed} {number}"))
            run = Run(stepper, work.schedule, extras=search.protocol is None)
            yield number + 1, run, partial(explore, work=work)

    return _tally(search, runs)


def try_races(search: Search) -> Tally:
    def runs(stepper: Stepper) -> Iterator[_Turn]:
        for number, schedule in enumerate(races(), 1):
            yield number, follow.run_for(stepper, schedule), follow.play

    return _tally(search, runs)


def _tally(search: Search, runs: Callable[[Stepper], Iterator[_Turn]]) -> Tally:
    tally, digest = Tally(timed_out=time.time() > search.deadline), hashlib.sha256()
    if tally.timed_out:
        return tally
    with stepping(search.server) as stepper:
        bench = _Bench(search, stepper)
        for number, run, play in runs(stepper):
            if tally.schedules and time.time() > search.deadline:
                tally.timed_out = True
                break
            for kind, case in bench.run(run, play).items():
                tally.failures[kind] += 1
                tally.first.setdefault(kind, number)
                tally.shortest[kind] = min(tally.shortest.get(kind, case), case, key=Case.order)
            tally.schedules += 1
            tally.steps += len(run.steps)
            digest.update(repr(run.steps).encode())
            if bench.spent > _BATCH_BUDGET or (search.fail_fast and tally.failures):
                break
    tally.digest = digest.hexdigest()
    return tally


def shrunk(search: Search, case: Case) -> Case:
    """A simpler case of the same kind, as a fresh server has run it, if one will."""
    with stepping(search.server) as stepper:
        bench = _Bench(search, stepper)

        def fails(best: Case, schedule: Schedule) -> Case | None:
            if bench.spent > _SHRINK_BUDGET or time.time() > search.deadline:
                return None
            found = bench.attempt(schedule, case.kind)
            return found if found and found.order() < best.order() else None

        best = descend(case, lambda best: shrink.simpler(best.schedule), fails)
        stepper.has_timers = stepper.has_timers or None  # wait for one again, to be sure
        best = bench.repeated(best)
        return best if best.repeats else bench.repeated(case)
