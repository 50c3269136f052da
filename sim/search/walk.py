"""How `hunt` draws a run at random. A mechanism may subclass it to aim better."""

from __future__ import annotations

from collections.abc import Iterable
from random import Random
from typing import NamedTuple

from sim.core.machine import Machine, Move
from sim.core.mechanism import Model

_CHOICES = 80  # in a schedule, after which the server settles


class Played(NamedTuple):
    model: Model  # a schedule may choose smaller bounds than the hunt's
    machine: Machine
    made: list[Move]


class Walk:
    """Each kind of move is as likely as another, however many arguments it can have."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def play(self, random: Random) -> Played:
        machine, made = self.model.machine(), []
        for _ in range(_CHOICES):
            kinds: dict[tuple[str, str], list[Move]] = {}
            for each in machine.enabled():
                kinds.setdefault(each[:2], []).append(each)
            if not kinds:
                break
            made.append(random.choice(random.choice(list(kinds.values()))))
            machine.take(made[-1])
        while move := machine.next_move():
            made.append(move)
            machine.take(move)
        return Played(self.model, machine, made)

    def short_runs(self, random: Random) -> Iterable[Played]:
        """To try once a fault is known, for a shorter way to it than deleting moves can find."""
        return ()
