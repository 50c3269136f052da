"""Trying schedules and scripts on one build, for `hunt` and `review` alike."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from random import Random
from typing import Self

from sim.core.trace import Step, Trace
from sim.notify.protocols.protocol import Protocol
from sim.search.hunt import RANDOM, Item, Kind
from sim.search.shrink import descend
from sim.server import coverage
from sim.server.properties import NO_HANG
from sim.server.scripts import script as scripts
from sim.server.scripts import traces as script_traces
from sim.server.scripts.generate import generated
from sim.server.scripts.run import PlayedScript, Runner
from sim.server.scripts.script import Script
from sim.server.stepping import follow, reach, shrink, traces
from sim.server.stepping.points import Reached
from sim.server.stepping.races import races
from sim.server.stepping.reference import Lockstep
from sim.server.stepping.run import SteppedRun
from sim.server.stepping.schedule import Schedule, bare
from sim.server.stepping.situations import EVERYTHING, Situation
from sim.server.stepping.stepper import Stepper, stepping
from sim.server.stepping.workload import explore, workload
from sim.server.template import Copy, Server

#: The parts of a hunt, beside RANDOM. Any other names a situation, for random schedules in it.
RACES, SCRIPTS, EVERY_STEP = "races", "scripts", "every step"
KNOWN = "known faults"  # only a review has this one
#: What a try, a restart and the wait for a hang count against a budget.
_TRY, RESTART, _HANG = 1, 12, 80
_SHRINK_BUDGET = 260

Test = Schedule | Script


@dataclass(frozen=True)
class Case:
    test: Test
    trace: Trace
    #: Whether it has failed on a fresh server. None if it has not been tried on one.
    repeats: bool | None = None

    @property
    def kind(self) -> Kind:
        return Kind(self.trace["property"] or "", self.trace.get("fault"))

    @property
    def stands(self) -> bool:
        """A fault needs steps that show it again."""
        return self.repeats is not False and bool(self.trace["steps"])

    def order(self) -> tuple[object, ...]:
        """A script is easier to read and to repeat than a race."""
        if isinstance(self.test, Script):
            return not self.stands, 0, scripts.size(self.test)
        return not self.stands, 1, shrink.size(self.test)


@dataclass
class Outcome:
    cases: dict[Kind, Case]
    steps: list[Step] = field(default_factory=list)
    reached: Reached = field(default_factory=Counter)
    played: PlayedScript | None = None  # of a script


@dataclass(frozen=True)
class HuntOptions:
    seed: int
    situation: Situation = field(default_factory=lambda: Situation(EVERYTHING))
    #: The model to run in lockstep.
    protocol: Protocol | None = None
    #: Whether scripts may make the queue small, as servers allow from 17 on.
    small_queue: bool = False
    deadline: float = float("inf")
    fail_fast: bool = False


class Trials:
    """Starts clusters as they are needed, and again after a failure that may have spoiled one."""

    def __init__(self, server: Server, search: HuntOptions) -> None:
        self.server = server
        self.search = search
        self.spent = 0
        self._fresh = True
        self._clusters: list[Copy] = []
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @cached_property
    def stepper(self) -> Stepper:
        stepper = self._stack.enter_context(stepping(self.server))
        self._clusters.append(stepper.cluster)
        return stepper

    @cached_property
    def runner(self) -> Runner:
        self._clusters.append(self._stack.enter_context(Copy(self.server)))
        return Runner(self._clusters[-1])

    def run(self, item: Item) -> Outcome:
        """The same item is the same test on every build, as far as the builds take equal steps."""
        search, (part, number) = self.search, item
        if part == SCRIPTS:
            return self.attempt(generated(search.seed, number, small_queue=search.small_queue))
        if part == RACES:
            return self.attempt(races()[number])
        if part == EVERY_STEP:
            return self._step(SteppedRun(self.stepper, reach.EVERY_STEP), reach.take_every_step)
        situation = search.situation if part == RANDOM else Situation.of(part, {})
        work = workload(situation, Random(f"{search.seed} {number}"))
        run = SteppedRun(self.stepper, work.schedule, extras=search.protocol is None)
        return self._step(run, partial(explore, work=work), situation.name)

    def attempt(self, test: Test, situation: str = "") -> Outcome:
        if isinstance(test, Schedule):
            return self._step(follow.run_for(self.stepper, test), follow.play, situation)
        played = self.runner.play(test)
        self.spent += _HANG if played.finding and played.finding.property == NO_HANG else _TRY
        cases = [self.case_of(played)] if played.finding else []
        return Outcome({each.kind: each for each in cases}, played=played)

    def case_of(self, played: PlayedScript) -> Case:
        script = replace(played.script, lines=played.script.lines[: len(played.rows)])
        return Case(script, script_traces.trace_of(played, self.runner.cluster))

    def again(self, case: Case, test: Test | None = None) -> Case | None:
        """The case's own test or another, if that fails in the same way."""
        return self.attempt(test or case.test, case.trace["situation"]).cases.get(case.kind)

    def restart(self) -> None:
        if not self._fresh:
            self.stepper.stop()
            self.spent += RESTART
            self._fresh = True

    def start_afresh(self, test: Test) -> None:
        """The next test gets a fresh server, and waits for a timer again, to be sure."""
        self.restart()
        driver = self.runner if isinstance(test, Script) else self.stepper
        driver.has_timers = driver.has_timers or None

    def repeated(self, case: Case) -> Case:
        self.start_afresh(case.test)
        found = self.again(case)
        return replace(found or case, repeats=bool(found))

    def shrunk(self, case: Case, counts: Callable[[Case, Test], Case | None] | None = None) -> Case:
        """A simpler case. `counts` may ask more of a test than that it fails in the same way."""
        budget = self.spent + _SHRINK_BUDGET

        def fails(best: Case, test: Test) -> Case | None:
            if self.spent > budget or time.time() > self.search.deadline:
                return None
            return (counts or self.again)(best, test)

        return descend(case, _simpler, fails, Case.order)

    def lines(self) -> coverage.Lines:
        """Call it last."""
        self.restart()
        return coverage.merged(*(each.lines() for each in self._clusters))

    def _step(
        self, run: SteppedRun, play: Callable[[SteppedRun], SteppedRun], situation: str = ""
    ) -> Outcome:
        fresh, self._fresh = self._fresh, False
        if self.search.protocol:
            Lockstep(self.search.protocol, run)
        self.stepper.reached.clear()
        found = play(run).clients.found
        outcome = Outcome({}, run.steps, self.stepper.reached.copy())
        self.spent += _HANG if any(each.property == NO_HANG for each in found) else _TRY
        for violation in found:
            trace = traces.trace_of(run, violation, situation or self.search.situation.name)
            if self.search.protocol:
                trace["compared_with"] = self.search.protocol.spec
            case = Case(replace(run.schedule, moves=[*map(bare, trace["steps"])]), trace)
            outcome.cases.setdefault(case.kind, case)
        if run.spoiled:
            spent = self.spent
            self.restart()
            # The failure may be the legacy of an earlier schedule.
            for kind, case in outcome.cases.items() if not fresh else ():
                outcome.cases[kind] = self.repeated(case)
            if all(kind.known for kind in outcome.cases):
                self.spent = spent
        return outcome


def _simpler(case: Case) -> Iterable[Test]:
    return (
        scripts.simpler(case.test) if isinstance(case.test, Script) else shrink.simpler(case.test)
    )
