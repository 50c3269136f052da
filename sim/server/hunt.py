"""The hunt of a build, in batches, each with clusters of its own and its share of every part."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from sim.base.errors import InputError
from sim.search.hunt import RANDOM, Hunt, Item, Tally
from sim.server import coverage
from sim.server.stepping.points import Reached
from sim.server.template import Server
from sim.server.trials import EVERY_STEP, KNOWN, RACES, RESTART, Case, HuntOptions, Outcome, Trials

#: Random schedules in a batch. It is fixed, so that the number of workers changes no result.
BATCH = 200
#: A build that fails all the time need not fail all the way through every batch.
_RESTARTS = 8
_MOST_EXAMPLES = 1_000_000
#: These need a server with other settings, so they come several at a time.
_TOGETHER = {"full": 10}


def check_size(examples: int) -> None:
    if examples > _MOST_EXAMPLES:
        raise InputError(f"a server takes at most {_MOST_EXAMPLES:,} examples; use more seeds")


def batches(counts: Mapping[str, int]) -> list[list[Item]]:
    """So many of each part, mixed evenly: a search that stops early has done as much of each."""
    total = -(-counts[RANDOM] // BATCH)
    made = []
    for index in range(total):
        placed = []
        for part, count in counts.items():
            numbers = range(count * index // total, count * (index + 1) // total)
            if part == RANDOM:
                numbers = range(index * BATCH, min(count, (index + 1) * BATCH))
            elif part == RACES:  # like ones lie side by side
                numbers = range(index, count, total)
            together = _TOGETHER.get(part, 1)
            placed += [
                (place // together * together / len(numbers), Item(part, number))
                for place, number in enumerate(numbers)
            ]
        made.append([item for _, item in sorted(placed, key=lambda each: each[0])])
    made[0].insert(0, Item(EVERY_STEP, 0))
    return made


@dataclass
class BuildTally(Tally[Case]):
    #: Of every step taken, to show that a search has been repeated exactly.
    digest: str = ""
    reached: Reached = field(default_factory=Counter)
    lines: coverage.Lines = field(default_factory=dict)

    def record(self, item: Item, outcome: Outcome) -> None:
        self.reached.update(outcome.reached)
        if item.part != EVERY_STEP:
            self.count(item, len(outcome.steps), outcome.cases.values())
            self._digest(repr(outcome.steps))

    def add(self, later: Self) -> None:
        super().add(later)
        self._digest(later.digest)
        self.reached.update(later.reached)
        self.lines = coverage.merged(self.lines, later.lines)

    def _digest(self, text: str) -> None:
        self.digest = hashlib.sha256((self.digest + text).encode()).hexdigest()[:16]


class BatchHunt(Hunt[Case]):
    """The hunt of one batch. The tally is of the first of the builds."""

    tally: BuildTally

    def __init__(self, items: Sequence[Item], *builds: Trials) -> None:
        self._items, self._builds, self._search = items, builds, builds[0].search
        super().__init__(BuildTally(), self._search.deadline)

    def run_batch(self) -> None:
        """However short the time, the first batch tries one of each part, and every known fault."""
        items = self._items
        firsts = {item.part: item for item in reversed(items)}
        known = (item for item in items if item.part == KNOWN)
        self.run(items, [*firsts.values(), *known] if EVERY_STEP in firsts else ())

    def take(self, item: Item) -> None:
        self.tally.record(item, self._builds[0].run(item))

    def has_enough(self) -> bool:
        budget = 2 * len(self._items) + _RESTARTS * RESTART
        spent = any(each.spent > budget for each in self._builds)
        return spent or (self._search.fail_fast and self.has_fault())

    def has_fault(self) -> bool:
        return any(each.stands for each in self.tally.shortest.values())


def search_batch(server: Server, search: HuntOptions, items: Sequence[Item]) -> BuildTally:
    with Trials(server, search) as trials:
        hunt = BatchHunt(items, trials)
        hunt.run_batch()
        hunt.tally.lines = trials.lines()
    return hunt.tally


def not_repeated(case: Case) -> str:
    """Of a case that does not stand, to follow the build's name."""
    said = f"has violated {case.kind.property} ({case.trace['message']})"
    if not case.trace["steps"]:
        return f"{said}. That was between two tests, so an earlier one may have damaged the server"
    return (
        f"{said}, but not again on a fresh server: it depends on a timer, or on what earlier "
        "schedules left behind"
    )


def shrunk(server: Server, search: HuntOptions, case: Case) -> Case:
    """A simpler case of the same kind, as a fresh server has run it, if one will."""
    with Trials(server, search) as trials:
        best = trials.repeated(trials.shrunk(case))
        return best if best.repeats else trials.repeated(case)
