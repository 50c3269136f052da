"""Fitting a few factors so that simulated figures meet measured ones.

Levenberg-Marquardt on logarithms. A weak pull toward the starting values decides what the
measurements leave open. Slopes are taken over wide steps, as a simulation is not smooth.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from math import exp

from sim.notify.machine import steps
from sim.notify.timed.profile import Profile

#: Costs that move together, by one factor.
Knob = tuple[str, ...]
#: For each of several candidates' factors, the logarithms of simulated over measured.
Errors = Callable[[list[list[float]]], list[list[float]]]

STATEMENT: Knob = ("statement", "socket_write")
SWITCH: Knob = ("context_switch", "wake_call", "idle_exit")
WAKEUP: Knob = ("signal_handler", steps.WAKE, steps.TAKE_SNAPSHOT, steps.READ_PAGE)
COMMIT: Knob = (steps.TAKE_WRITER_LOCK, steps.APPEND_PAGE, steps.COMMIT, steps.RELEASE_WRITER_LOCK)
LISTENS: Knob = (steps.REGISTER, steps.STAGE_LISTEN, steps.APPLY_LISTENS, "channel_change")
ENTRIES: Knob = ("entry", "delivery", "hash_lookup", "client_entry")

_STEP = 0.3
_PULL = 0.03  # a factor of e weighs as much as an error of 3%
_LARGEST_MOVE = 1.0


def scaled(profile: Profile, knobs: Sequence[Knob], factors: Sequence[float]) -> Profile:
    costs = profile.costs.flat()
    changes = {
        name: costs[name] * factor
        for knob, factor in zip(knobs, factors, strict=True)
        for name in knob
    }
    return with_costs(profile, changes)


def with_costs(profile: Profile, changes: Mapping[str, float]) -> Profile:
    fitted = tuple(dict.fromkeys((*profile.fitted, *changes)))
    return replace(profile, costs=profile.costs.changed(dict(changes)), fitted=fitted)


def fit(errors: Errors, size: int, *, rounds: int) -> tuple[list[float], list[float]]:
    """The best factors found, from all ones, and their errors. A round tries size + 3 of them."""
    import numpy as np

    def at(points: Sequence[np.ndarray]) -> np.ndarray:
        return np.array(errors([[exp(each) for each in point] for point in points]))

    def loss(point: np.ndarray, found: np.ndarray) -> float:
        return float(found @ found + _PULL**2 * point @ point)

    best = np.zeros(size)
    found = at([best])[0]
    for turn in range(rounds):
        step = _STEP if turn % 2 else -_STEP
        slopes = (at([best + step * unit for unit in np.eye(size)]) - found).T / step
        tries = []
        for damping in (0.0, 0.01, 0.1):
            normal = slopes.T @ slopes + (_PULL**2 + damping) * np.eye(size)
            move = np.linalg.solve(normal, -slopes.T @ found - _PULL**2 * best)
            tries.append(best + move / max(1.0, np.abs(move).max() / _LARGEST_MOVE))
        best, found = min(
            [(best, found), *zip(tries, at(tries), strict=True)], key=lambda x: loss(*x)
        )
    return [exp(each) for each in best], found.tolist()
