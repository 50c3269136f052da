"""Shortening a failing run step by step, past what shrinking its schedule can reach."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from sim.core.trace import Move
from sim.notify import moves
from sim.notify.machine import steps
from sim.notify.situations import Model, World

_CHOSEN = moves.CLIENT_STEPS | {
    steps.ABORT,
    steps.READ_ERROR,
    steps.TIMER_FIRES,
    steps.WAKE_LAGGARD,
}


def attempt(model: Model, wanted: list[Move], name: str) -> list[Move] | None:
    """The moves made up to the violation, if it shows.

    A server step stands for "that backend's next one", and a move that is not enabled is left
    out, so that dropping a transaction's first move drops the rest.
    """
    world = World(model)
    machine = world.machine
    for each in wanted:
        move: Move | None = each
        if not moves.enabled(machine, each):
            backend = machine.backends.get(each["backend"])
            free = backend is not None and each["step"] not in _CHOSEN
            move = moves.next_move(machine, backend) if backend and free else None
        if move:
            world.make(move)
            if name in machine.monitor.violations:
                return world.made
    return None


def shrink(model: Model, made: list[Move], name: str) -> tuple[Model, list[Move]]:
    best = attempt(model, made, name) or made
    while True:
        tries = ((m, attempt(m, each, name)) for m in _casts(model) for each in _smaller(best))
        better = next(((m, each) for m, each in tries if each and _size(each) < _size(best)), None)
        if better is None:
            return model, best
        model, best = better


def _casts(model: Model) -> Iterator[Model]:
    """With as few listeners as possible, then with more."""
    for count in range(model.bounds.listeners + 1):
        yield replace(model, bounds=replace(model.bounds, listeners=count))


def _size(made: list[Move]) -> tuple[int, int]:
    return len(made), sum(len(move.get("notify", ())) for move in made)


def _smaller(made: list[Move]) -> Iterator[list[Move]]:
    yield made
    starts = {steps.PRE_COMMIT, steps.WAKE, steps.BEGIN}
    for i, move in enumerate(made):
        mine = [j for j in range(i, len(made)) if made[j]["backend"] == move["backend"]]
        end = next((j for j in mine[1:] if made[j]["step"] in starts), len(made))
        # The rest of this backend's transaction or read, and everything that it does later.
        for drop in ({j for j in mine if j < end}, set(mine)):
            yield [each for j, each in enumerate(made) if j not in drop]
    for i, move in enumerate(made):
        batch = move.get("notify", ())
        for k in range(len(batch) if len(batch) > 1 else 0):
            yield [*made[:i], move | {"notify": batch[:k] + batch[k + 1 :]}, *made[i + 1 :]]
        yield made[:i] + made[i + 1 :]
