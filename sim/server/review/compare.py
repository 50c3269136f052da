"""The same tests on two builds, with each failure tried on the other."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import zip_longest

from sim.base.errors import NoVerdict
from sim.core.trace import Step
from sim.search.hunt import Item, Kind
from sim.server.hunt import BatchHunt, BuildTally
from sim.server.properties import SAME_AS_BASE
from sim.server.review import known
from sim.server.review.result import BASE, PATCHED, SIDES, Side, other
from sim.server.scripts import traces as script_traces
from sim.server.scripts.script import Script
from sim.server.scripts.traces import difference
from sim.server.stepping import reach
from sim.server.stepping.reference import positions
from sim.server.stepping.schedule import Schedule
from sim.server.template import Server
from sim.server.trials import EVERY_STEP, KNOWN, SCRIPTS, Case, HuntOptions, Outcome, Test, Trials

Cases = dict[Kind, Case]


def _keep(best: Cases, case: Case) -> None:
    best[case.kind] = min(best.get(case.kind, case), case, key=Case.order)


@dataclass
class Comparison:
    tallies: dict[Side, BuildTally]
    #: They fail on a fresh server of that build, and not on one of the other.
    only: dict[Side, Cases] = field(default_factory=lambda: {s: {} for s in SIDES})
    both: Cases = field(default_factory=dict)
    #: The patched build alone has failed these, but not again on a fresh server, or where
    #: the search is too blind to tell them from a known fault.
    doubtful: Cases = field(default_factory=dict)
    #: Why a build's backends cannot be paused.
    blind: dict[Side, str] = field(default_factory=dict)

    @classmethod
    def of(cls, batches: Sequence[Comparison]) -> Comparison:
        whole = cls({side: BuildTally.of(each.tallies[side] for each in batches) for side in SIDES})
        for each in batches:
            whole.blind |= each.blind
            for ours, theirs in zip(whole._cases(), each._cases(), strict=True):
                for case in theirs.values():
                    _keep(ours, case)
        return whole

    def _cases(self) -> list[Cases]:
        return [*self.only.values(), self.both, self.doubtful]

    def has(self, side: Side, fault: str | None) -> bool:
        """Is this a known fault, which that build has shown?"""
        shown = [*self.tallies[side].shortest, *self.both]
        return any(fault and kind.known == fault for kind in shown)

    def own(self, side: Side) -> list[Case]:
        """The faults that the other build lacks."""
        cases = [*self.only[side].values()]
        if side == BASE:  # one test less that fails is no cure, though one more is a new fault
            still = {*self.both, *self.tallies[PATCHED].shortest}
            cases = [each for each in cases if each.kind not in still]
        return _distinct(each for each in cases if not self.has(other(side), each.kind.known))

    def shared(self) -> list[Case]:
        patched = [*self.only[PATCHED].values(), *self.tallies[PATCHED].shortest.values()]
        named = (each for each in patched if self.has(BASE, each.kind.known))
        return _distinct([*self.both.values(), *named])

    def undecided(self) -> list[Case]:
        cases = (case for kind, case in self.doubtful.items() if kind not in self.only[PATCHED])
        return [each for each in cases if not self.has(BASE, each.kind.known)]


def _distinct(cases: Iterable[Case]) -> list[Case]:
    """A known fault is one, whichever properties it violates."""
    best: dict[object, Case] = {}
    for case in sorted(cases, key=Case.order):
        best.setdefault(case.kind.known or case.kind, case)
    return [*best.values()]


class _Pair(BatchHunt):
    def __init__(self, trials: Mapping[Side, Trials], items: Sequence[Item]) -> None:
        super().__init__(items, trials[PATCHED], trials[BASE])
        self.trials = trials
        self.found = Comparison({BASE: BuildTally(), PATCHED: self.tally})

    def has_fault(self) -> bool:
        return bool(self.found.own(PATCHED))

    def take(self, item: Item) -> None:
        if not (outcomes := self._outcomes(item)):
            return
        if differing := self._difference(outcomes[PATCHED], outcomes[BASE]):
            outcomes[PATCHED].cases[differing.kind] = differing
        for side in SIDES:
            self.found.tallies[side].record(item, outcomes[side])
        for side in SIDES if item.part != EVERY_STEP else ():
            for kind, case in outcomes[side].cases.items():
                theirs = outcomes[other(side)].cases.get(kind)
                if not (theirs and case.stands and (kind.known or theirs.test == case.test)):
                    self._sort(side, case)
                elif side == PATCHED:
                    _keep(self.found.both, case)

    def _outcomes(self, item: Item) -> dict[Side, Outcome] | None:
        test = [*known.TESTS.values()][item.number] if item.part == KNOWN else None
        paused = item.part != SCRIPTS and not isinstance(test, Script)
        if (paused and self.found.blind) or (test and not self._can_take(test)):
            return None
        outcomes = {}
        for side, trials in self.trials.items():
            try:
                outcomes[side] = trials.attempt(test) if test else trials.run(item)
            except NoVerdict as error:
                if not paused:
                    raise
                self.found.blind[side] = str(error)
        return outcomes if len(outcomes) == len(SIDES) else None

    def _can_take(self, test: Test) -> bool:
        return self.trials[BASE].search.small_queue or not isinstance(test, Script)

    def _difference(self, patched: Outcome, base: Outcome) -> Case | None:
        played = patched.played and base.played and difference(patched.played, base.played)
        return self.trials[PATCHED].case_of(played) if played else None

    def _sort(self, side: Side, case: Case) -> None:
        found, kind = self.found, case.kind
        best = found.only[side].get(kind)
        if found.has(other(side), kind.known) or (best and best.order() <= case.order()):
            return
        if kind.property != SAME_AS_BASE and (theirs := self._on(other(side), case)):
            return _keep(found.both, theirs if side == BASE else case)
        unclear = isinstance(case.test, Schedule) and kind.property in known.PROPERTIES
        if not (unclear and self._hides_causes) and (confirmed := self.confirmed(side, case)):
            _keep(found.only[side], confirmed)
        elif side == PATCHED:
            _keep(found.doubtful, case)

    @cached_property
    def _hides_causes(self) -> bool:
        """Without these steps, a race of a known fault would be taken for a new one."""
        tours = (trials.run(Item(EVERY_STEP, 0)).reached for trials in self.trials.values())
        return any({*reach.unreached(each)} & known.STEPS for each in tours)

    def _on(self, side: Side, case: Case) -> Case | None:
        """That build's own case of the same fault."""
        trials, usual = self.trials[side], known.TESTS.get(case.kind.known or "")
        found = trials.again(case)
        if not found and usual and self._can_take(usual):
            found = trials.again(case, usual)
        return found if found and found.stands else None

    def alone(self, side: Side, case: Case, test: Test) -> Case | None:
        """The test's case, if it fails as that one does, and on this build only."""
        ours, theirs = self.trials[side], self.trials[other(side)]
        if case.kind.property == SAME_AS_BASE:
            return self._difference(ours.attempt(test), theirs.attempt(test))
        found = ours.again(case, test)
        return found if found and found.stands and not theirs.again(found) else None

    def confirmed(self, side: Side, case: Case) -> Case | None:
        for each in self.trials.values():
            each.start_afresh(case.test)
        found = self.alone(side, case, case.test)
        return found and replace(found, repeats=True)


@contextmanager
def _pair(
    servers: Mapping[Side, Server], search: HuntOptions, items: Sequence[Item] = ()
) -> Iterator[_Pair]:
    with Trials(servers[BASE], search) as base, Trials(servers[PATCHED], search) as patched:
        yield _Pair({BASE: base, PATCHED: patched}, items)


def with_known_faults(batches: list[list[Item]]) -> list[list[Item]]:
    first, *rest = batches
    return [[first[0], *(Item(KNOWN, n) for n in range(len(known.TESTS))), *first[1:]], *rest]


def compare_batch(
    servers: Mapping[Side, Server], search: HuntOptions, items: Sequence[Item]
) -> Comparison:
    with _pair(servers, search, items) as pair:
        pair.run_batch()
        for side, trials in pair.trials.items():
            pair.found.tallies[side].lines = trials.lines()
    return pair.found


def explained(
    servers: Mapping[Side, Server], search: HuntOptions, side: Side, case: Case
) -> tuple[Case, str]:
    """A simpler case that only this build fails, and what the other does in it."""
    with _pair(servers, search) as pair:
        if side == PATCHED or not case.kind.known:  # a known fault has a short test of its own
            simpler = pair.trials[side].shrunk(case, partial(pair.alone, side))
            case = pair.confirmed(side, simpler) or case
        trials = pair.trials[other(side)]
        trials.start_afresh(case.test)
        outcome, name = trials.attempt(case.test), f"the {other(side)} build"
        if not outcome.played:
            return case, _departure(case.trace["steps"], outcome.steps, name)
        last = script_traces.trace_of(outcome.played, trials.runner.cluster)["steps"][-1]
        end = last["note"] or last["sql"]
        fine = ", with no error" * (end == last["sql"])
        return case, f"On {name} the script ends with {end}{fine}."


def _departure(ours: list[Step], theirs: Sequence[Step], name: str) -> str:
    """It also marks that step, if no other is known to be the cause."""
    for number, (mine, its) in enumerate(zip_longest(ours, theirs[: len(ours)]), 1):
        if said := _differs(mine, its):
            if not any("cause" in each for each in ours):
                mine["cause"] = f"{name} first differs here"
                mine.setdefault("note", "")
            return (
                f"On {name} nothing fails in this way. It first differs at step {number}: {said}."
            )
    return f"On {name} the same steps leave the same positions, and nothing fails in this way."


def _differs(mine: Step, its: Step | None) -> str:
    if its is None:
        return "it has come to rest by then"
    if any(mine.get(key) != its.get(key) for key in ("backend", "step", "target")):
        to = f" to {its['target']}" if "target" in its else ""
        return f"{its['backend']} takes {its['step']}{to} there"
    ours, theirs = positions(mine["state"]), positions(its["state"])
    if name := next((n for n in ours | theirs if ours.get(n) != theirs.get(n)), None):
        return f"{name} is {theirs.get(name, 'not set')} there"
    return f"{its['backend']} goes on to {its['next']} there" if mine["next"] != its["next"] else ""
