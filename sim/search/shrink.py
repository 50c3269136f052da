"""Shortening a failing run, of a model or of a real server, move by move."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations, product
from operator import attrgetter
from typing import Any, TypeVar

from sim.core.machine import Machine, Move
from sim.core.mechanism import Model

Case = TypeVar("Case")
Change = TypeVar("Change")
Item = TypeVar("Item")
Failing = tuple[Model, list[Move]]


def descend(
    case: Case,
    simpler: Callable[[Case], Iterable[Change]],
    attempt: Callable[[Case, Change], Case | None],
    size: Callable[[Case], tuple[Any, ...]],
) -> Case:
    """Take smaller cases that still fail, until `attempt` finds none.

    What a change comes to is known only once it has been played, so `size` judges the outcome.
    Each round goes on from the last change that helped: those before it have just failed to.
    """
    start = 0
    while True:
        changes = list(simpler(case))
        for turn in range(start, start + len(changes)):
            start = turn % len(changes)
            found = attempt(case, changes[start])
            if found is not None and size(found) < size(case):
                case = found
                break
        else:
            return case


def without_work(
    moves: Sequence[Item], index: int, who: Callable[[Item], str], starts: Callable[[Item], bool]
) -> list[Item]:
    """Without that move, and the rest of the piece of work that its backend is at."""
    own = [i for i in range(index, len(moves)) if who(moves[i]) == who(moves[index])]
    end = next((i for i in own[1:] if starts(moves[i])), len(moves))
    dropped = {i for i in own if i < end}
    return [move for i, move in enumerate(moves) if i not in dropped]


def without_each(items: Sequence[Item]) -> Iterator[list[Item]]:
    return with_lighter(items, lambda _: [None])


def with_lighter(
    items: Sequence[Item], lighter: Callable[[Item], Iterable[Item | None]]
) -> Iterator[list[Item]]:
    """With one item at a time in each of its lighter forms. None leaves it out."""
    for index, item in enumerate(items):
        for form in lighter(item):
            yield [*items[:index], *([] if form is None else [form]), *items[index + 1 :]]


def without_slices(items: Sequence[Item]) -> Iterator[list[Item]]:
    """Without a half, without a quarter, and so on down to single items."""
    length = len(items)
    while length > 1:
        length = (length + 1) // 2
        for start in range(0, len(items), length):
            yield [*items[:start], *items[start + length :]]


def attempt(model: Model, wanted: Iterable[Move], name: str) -> list[Move] | None:
    """The moves made up to the violation, if it shows.

    A server's step stands for "that backend's next one", and a move that is not allowed is left
    out, so that dropping a transaction's first move drops the rest.
    """
    machine, made = model.machine(), []
    for each in wanted:
        move: Move | None = each
        if not machine.allows(each):
            move = machine.next_move(each.backend) if each.step in machine.INTERNAL else None
        if move:
            machine.take(move)
            made.append(move)
            if name in machine.violations:
                return made
    return None


def shrink(model: Model, made: list[Move], name: str) -> Failing:
    machine = model.machine()

    def size(case: Failing) -> tuple[int, int]:
        return len(case[1]), sum(1 for move in case[1] for _ in machine.lighter(move))

    def simpler(case: Failing) -> Iterator[tuple[Model, Sequence[Move]]]:
        current, best = case
        return product(current.mechanism.smaller(current), _shorter(machine, best))

    def fails(_: Failing, change: tuple[Model, Sequence[Move]]) -> Failing | None:
        found = attempt(*change, name)
        return (change[0], found) if found else None

    return descend((model, attempt(model, made, name) or made), simpler, fails, size)


def _shorter(machine: Machine, made: Sequence[Move]) -> Iterator[Sequence[Move]]:
    def starts(move: Move) -> bool:
        return move.step in machine.STARTS

    def without(moves: Sequence[Move], at: int) -> Sequence[Move]:
        return without_work(moves, at, attrgetter("backend"), starts)

    yield made
    for i, move in enumerate(made):
        yield without(made, i)
        yield [*made[:i], *(each for each in made[i:] if each.backend != move.backend)]
    yield from with_lighter(made, lambda move: [*machine.lighter(move), None])
    # Dropping one transaction shifts the later pages, and with them the cleanups. Two may not.
    for first, second in combinations((i for i, each in enumerate(made) if starts(each)), 2):
        if made[first].step == made[second].step:
            yield without(without(made, second), first)
