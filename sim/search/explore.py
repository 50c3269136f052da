"""Every state of a step machine, breadth first: `check` where there is no TLA+."""

from __future__ import annotations

import gc
import time
from array import array
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from sim.base.errors import InputError
from sim.core.check import Check
from sim.core.machine import Machine, Misjudged, Move
from sim.core.mechanism import Model
from sim.core.recorder import trace_of
from sim.search.verdicts import Enough, Shared, too_late, verdicts

MOST_STATES = 10_000_000
#: One move in so many is made twice, to catch a rule that depends on more than the state.
_REPEATED = 61
T = TypeVar("T")


class Exploration:
    """States are numbered as they are found, and compared whole, so no two are ever confused."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.numbers: dict[Hashable, int] = {machine.fingerprint(): 0}
        self._into: list[tuple[int, Move] | None] = [None]

    def transitions(self) -> Iterator[tuple[int, Move, int]]:
        """Each while the machine is in its last state, with only that move's violations."""
        machine, numbers = self.machine, self.numbers
        frontier: deque[tuple[int, Any, list[Move]]] = deque()
        frontier.append((0, machine.save(), list(machine.choices())))
        first, made = frontier[0][1], 0
        while frontier:
            source, saved, moves = frontier.popleft()
            for move in moves:
                after, made = self._after(saved, move), made + 1
                if made % _REPEATED == 0 and self._after(saved, move) != after:
                    raise InputError(
                        f"{move.step} gave two results from one state: a rule depends on chance, "
                        "or on state that a search cannot restore"
                    )
                target = numbers.setdefault(after, len(numbers))
                if target == len(self._into):
                    self._into.append((source, move))
                    frontier.append((target, machine.save(), list(machine.choices())))
                yield source, move, target
        machine.load(first)  # its last chance to object to what the search has assumed

    def _after(self, saved: Any, move: Move) -> Hashable:
        self.machine.load(saved)
        self.machine.violations.clear()
        self.machine.take(move)
        return self.machine.fingerprint()

    def path(self, state: int) -> list[Move]:
        """A shortest one."""
        moves = []
        while into := self._into[state]:
            state, move = into
            moves.append(move)
        return moves[::-1]


def until_unsurprised(search: Callable[[Model], T], model: Model) -> T:
    """Search again whenever a user's rule turns out to use more of the state."""
    while True:
        try:
            return search(model)
        except Misjudged as error:
            model = replace(model, seen=error.seen)


def explore(
    model: Model,
    *,
    time_limit: float | None = None,
    enough: Enough | None = None,
    shared: Shared | None = None,
    most_states: int = MOST_STATES,
) -> Check:
    deadline = time.monotonic() + (time_limit or float("inf"))
    limits = time_limit, deadline, most_states
    return until_unsurprised(lambda each: _explore(each, enough, shared, *limits), model)


def _explore(
    model: Model,
    enough: Enough | None,
    shared: Shared | None,
    time_limit: float | None,
    deadline: float,
    most_states: int,
) -> Check:
    machine, mechanism = model.machine(), model.mechanism
    search = Exploration(machine)
    #: By state, the shared failures on the way to it. Only a run's first is asked about.
    passed: list[frozenset[str]] = [frozenset()]
    found: dict[str, list[Move]] = {}
    reached: set[str] = set()
    sources, targets = array("l"), array("l")
    problem, stopped = "", False
    with _no_collection():
        for source, move, target in search.transitions():
            if target != source or move.step in machine.INTERNAL:  # a client may repeat itself
                sources.append(source)
                targets.append(target)
            reached.update(machine.events(move))
            over = passed[source]
            for name in (*machine.violations, *machine.broken(move)):
                if name not in found and name not in over:
                    moves = [*search.path(source), move]
                    if shared and shared(name, model, moves):
                        over |= {name}
                    else:
                        found[name] = moves
                        stopped = stopped or bool(enough and enough(name))
            if target == len(passed):
                passed.append(over)
            if time.monotonic() > deadline:
                problem = too_late(time_limit)
            elif target >= most_states:
                problem = f"over the limit of {most_states:,} states; lower the bounds"
            if stopped or problem:
                break
    if not (stopped or problem) and _has_cycle(len(search.numbers), sources, targets):
        problem = "the server can take steps for ever, so liveness is undecided; check the scheme"

    traces = {}
    for name, moves in found.items():
        if trace := trace_of(model, moves, name, mechanism.failures.get(name, "")):
            traces[name] = trace
        else:
            raise InputError(f"{name} failed once but not again, so a rule keeps hidden state")
    decided = () if stopped else [*mechanism.names(model.protocol), *mechanism.temporal]
    check = verdicts(model, traces, decided=decided, reached=reached, problem=problem)
    check |= {"method": "machine", "engine": "machine", "states": len(search.numbers)}
    if model.seen:
        check["hooks_use"] = sorted(model.seen)
    return check


def _has_cycle(states: int, sources: array[int], targets: array[int]) -> bool:
    """Kahn's algorithm. Breadth first, the transitions come sorted by their source."""
    entering, first = [0] * states, [0] * (states + 1)
    for source, target in zip(sources, targets, strict=True):
        entering[target] += 1
        first[source + 1] += 1
    for state in range(states):
        first[state + 1] += first[state]
    free = [] if entering[0] else [0]
    for state in free:
        for target in targets[first[state] : first[state + 1]]:
            entering[target] -= 1
            if not entering[target]:
                free.append(target)
    return len(free) < states


@contextmanager
def _no_collection() -> Iterator[None]:
    """Young garbage is still collected; the millions of states kept need not be traversed."""
    thresholds = gc.get_threshold()
    gc.set_threshold(20_000, 1_000_000, 1_000_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
