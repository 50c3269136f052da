"""How `hunt` turns random bytes into a run. A mechanism may subclass it to aim better."""

from __future__ import annotations

from collections.abc import Iterable
from random import Random
from typing import TYPE_CHECKING, Any, NamedTuple

from sim.core.machine import Machine, Move
from sim.core.mechanism import Model

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

_CHOICES = 80  # in a schedule, after which the server settles


class Played(NamedTuple):
    model: Model  # a schedule may choose smaller bounds than the hunt's
    machine: Machine
    made: list[Move]


class Walk:
    """Each kind of move is as likely as another, however many arguments it can have."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def schedules(self) -> SearchStrategy[Any]:
        from hypothesis import strategies

        return strategies.binary(min_size=2 * _CHOICES, max_size=2 * _CHOICES)

    def short_schedules(self, random: Random) -> Iterable[Any]:
        """To try once a fault is known, for a shorter way to it than deleting moves can find."""
        return ()

    def play(self, schedule: Any) -> Played:
        machine, made = self.model.machine(), []
        for which, how in zip(schedule[::2], schedule[1::2], strict=True):
            kinds: dict[tuple[str, str], list[Move]] = {}
            for each in machine.enabled():
                kinds.setdefault(each[:2], []).append(each)
            if not kinds:
                break
            alike = list(kinds.values())[which % len(kinds)]
            made.append(alike[how % len(alike)])
            machine.take(made[-1])
        while move := machine.next_move():
            made.append(move)
            machine.take(move)
        return Played(self.model, machine, made)
