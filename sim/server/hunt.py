"""Searching a build in batches, each with clusters of its own and its share of every part."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from sim.base.errors import InputError
from sim.server import coverage
from sim.server.stepping.points import Reached
from sim.server.template import Server
from sim.server.trials import (
    EVERY_STEP,
    KNOWN,
    RACES,
    RANDOM,
    RESTART,
    Case,
    Item,
    Kind,
    Outcome,
    Search,
    Trials,
)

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
class Tally:
    """What some items have shown of one build."""

    tried: Counter[str] = field(default_factory=Counter)  # by part
    steps: int = 0
    #: Of every step taken, to show that a search has been repeated exactly.
    digest: str = ""
    failures: Counter[tuple[Kind, str]] = field(default_factory=Counter)  # with the part
    #: The number of the first random schedule to fail in each way, from 1.
    first: dict[Kind, int] = field(default_factory=dict)
    shortest: dict[Kind, Case] = field(default_factory=dict)
    reached: Reached = field(default_factory=Counter)
    lines: coverage.Lines = field(default_factory=dict)
    timed_out: bool = False

    def count(self, item: Item, outcome: Outcome) -> None:
        self.reached.update(outcome.reached)
        if item.part == EVERY_STEP:
            return
        self.tried[item.part] += 1
        self.steps += len(outcome.steps)
        self._digest(repr(outcome.steps))
        for kind, case in outcome.cases.items():
            self.failures[kind, item.part] += 1
            if item.part == RANDOM:
                self.first.setdefault(kind, item.number + 1)
            keep(self.shortest, case)

    def failed(self, kind: Kind) -> int:
        return sum(count for (each, _), count in self.failures.items() if each == kind)

    @classmethod
    def of(cls, tallies: Iterable[Tally]) -> Tally:
        """The sum of batches, which come in their order."""
        whole = cls()
        for each in tallies:
            for counter in ("tried", "failures", "reached"):
                getattr(whole, counter).update(getattr(each, counter))
            whole.steps += each.steps
            whole._digest(each.digest)
            whole.first = each.first | whole.first
            whole.lines = coverage.merged(whole.lines, each.lines)
            whole.timed_out |= each.timed_out
            for case in each.shortest.values():
                keep(whole.shortest, case)
        return whole

    def _digest(self, text: str) -> None:
        self.digest = hashlib.sha256((self.digest + text).encode()).hexdigest()[:16]


def keep(best: dict[Kind, Case], case: Case) -> None:
    best[case.kind] = min(best.get(case.kind, case), case, key=Case.order)


def within_limits(items: Sequence[Item], tally: Tally, *trials: Trials) -> Iterator[Item]:
    """However short the time, the first batch tries one of each part, and every known fault."""
    least = {item.part for item in items} if items[0].part == EVERY_STEP else set()
    for item in items:
        if any(each.spent > 2 * len(items) + _RESTARTS * RESTART for each in trials):
            return
        if trials[0].search.late and item.part not in least:
            tally.timed_out = True
            continue
        least -= {item.part} - {KNOWN}
        yield item


def search_batch(server: Server, search: Search, items: Sequence[Item]) -> Tally:
    tally = Tally()
    with Trials(server, search) as trials:
        for item in within_limits(items, tally, trials):
            tally.count(item, trials.run(item))
            if search.fail_fast and any(each.stands for each in tally.shortest.values()):
                break
        tally.lines = trials.lines()
    return tally


def not_repeated(case: Case) -> str:
    """Of a case that does not stand, to follow the build's name."""
    said = f"has violated {case.kind.property} ({case.trace['message']})"
    if not case.trace["steps"]:
        return f"{said}. That was between two tests, so an earlier one may have damaged the server"
    return (
        f"{said}, but not again on a fresh server: it depends on a timer, or on what earlier "
        "schedules left behind"
    )


def shrunk(server: Server, search: Search, case: Case) -> Case:
    """A simpler case of the same kind, as a fresh server has run it, if one will."""
    with Trials(server, search) as trials:
        best = trials.repeated(trials.shrunk(case))
        return best if best.repeats else trials.repeated(case)
