"""Shortening a failing run move by move, past what shrinking its schedule can reach."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from sim.core.machine import Machine, Move
from sim.core.mechanism import Model

Case = TypeVar("Case")


def descend(case: Case, simpler: Callable[[Case], Iterable[Case | None]]) -> Case:
    """Take the first simpler case that still fails, until there is none."""
    while (better := next((each for each in simpler(case) if each is not None), None)) is not None:
        case = better
    return case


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
            machine.make(move)
            made.append(move)
            if name in machine.violations:
                return made
    return None


def shrink(model: Model, made: list[Move], name: str) -> tuple[Model, list[Move]]:
    machine = model.machine()

    def size(moves: list[Move]) -> tuple[int, int]:
        return len(moves), sum(1 for move in moves for _ in machine.lighter(move))

    def simpler(case: tuple[Model, list[Move]]) -> Iterator[tuple[Model, list[Move]]]:
        current, best = case
        for smaller in current.mechanism.smaller(current):
            for wanted in _shorter(machine, best):
                if (found := attempt(smaller, wanted, name)) and size(found) < size(best):
                    yield smaller, found

    return descend((model, attempt(model, made, name) or made), simpler)


def _shorter(machine: Machine, made: Sequence[Move]) -> Iterator[Sequence[Move]]:
    yield made
    for i, move in enumerate(made):
        mine = [j for j in range(i, len(made)) if made[j].backend == move.backend]
        end = next((j for j in mine[1:] if made[j].step in machine.STARTS), len(made))
        # The rest of this backend's piece of work, and everything that it does later.
        for drop in ({j for j in mine if j < end}, set(mine)):
            yield [each for j, each in enumerate(made) if j not in drop]
    for i, move in enumerate(made):
        for lighter in machine.lighter(move):
            yield [*made[:i], lighter, *made[i + 1 :]]
        yield [*made[:i], *made[i + 1 :]]
