"""The random search, of a model or of a real build. It never says that a property holds.

A hunt takes tests in turn until its time is up, counts how each fails, and keeps the shortest
failures of each kind for shrinking. A subclass says what a test is, and how it is run.
"""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import inf
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

#: The part of a hunt that every subject has: random schedules.
RANDOM = "schedules"
#: Of each kind. The shortest failure does not always shrink the furthest.
_CANDIDATES = 3


class Item(NamedTuple):
    """One test, by its number within a part of the hunt."""

    part: str
    number: int


class Kind(NamedTuple):
    """A known fault is kept apart, so that it hides no other violation of its property."""

    property: str
    known: str | None = None


class Failure(Protocol):
    @property
    def kind(self) -> Kind: ...

    def order(self) -> tuple[Any, ...]:
        """The best to show comes first."""


F = TypeVar("F", bound=Failure)


@dataclass
class Tally(Generic[F]):
    """What some tests have shown."""

    tried: Counter[str] = field(default_factory=Counter)  # by part
    steps: int = 0
    failures: Counter[tuple[Kind, str]] = field(default_factory=Counter)  # with the part
    #: The number of the first random schedule to fail in each way, from 1.
    first: dict[Kind, int] = field(default_factory=dict)
    #: The best first.
    candidates: dict[Kind, list[F]] = field(default_factory=dict)
    timed_out: bool = False

    @property
    def shortest(self) -> dict[Kind, F]:
        return {kind: each[0] for kind, each in self.candidates.items()}

    def count(self, item: Item, steps: int, failures: Iterable[F]) -> None:
        self.tried[item.part] += 1
        self.steps += steps
        for each in failures:
            self.failures[each.kind, item.part] += 1
            if item.part == RANDOM:
                self.first.setdefault(each.kind, item.number + 1)
            self.keep(each)

    def keep(self, failure: F) -> None:
        kept = [*self.candidates.get(failure.kind, ()), failure]
        self.candidates[failure.kind] = sorted(kept, key=lambda each: each.order())[:_CANDIDATES]

    def failed(self, kind: Kind) -> int:
        return sum(count for (each, _), count in self.failures.items() if each == kind)

    def add(self, later: Self) -> None:
        self.tried.update(later.tried)
        self.failures.update(later.failures)
        self.steps += later.steps
        self.first = later.first | self.first
        self.timed_out |= later.timed_out
        for candidates in later.candidates.values():
            for each in candidates:
                self.keep(each)

    @classmethod
    def of(cls, tallies: Iterable[Self]) -> Self:
        """The sum of batches, which come in their order."""
        whole = cls()
        for each in tallies:
            whole.add(each)
        return whole


def deadline_after(seconds: float | None) -> float:
    """By the wall clock, so that it holds for workers on other machines too."""
    return time.time() + (seconds or inf)


class Hunt(ABC, Generic[F]):
    def __init__(self, tally: Tally[F], deadline: float) -> None:
        self.tally = tally
        self.deadline = deadline

    @property
    def late(self) -> bool:
        return time.time() > self.deadline

    def run(self, items: Iterable[Item], required: Iterable[Item] = ()) -> None:
        """Those `required` are tried however short the time."""
        waiting = set(required)
        for item in items:
            if item in waiting or not self.late:
                waiting.discard(item)
                self.take(item)
                if self.has_enough():
                    return
            else:
                self.tally.timed_out = True
                if not waiting:
                    return

    @abstractmethod
    def take(self, item: Item) -> None:
        """Run that test, and count it in the tally."""

    @abstractmethod
    def has_enough(self) -> bool:
        """Asked after each test: may the hunt end here?"""
