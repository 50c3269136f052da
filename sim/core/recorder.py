"""Turning a run into a trace.

A first run is not recorded, which keeps it fast. Drivers are deterministic, so a violation is
explained by running again: once to pick the steps worth showing, and once to narrate them.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import Any, cast

from sim.core.machine import Machine, Move, Violation
from sim.core.mechanism import Model
from sim.core.run import Violated
from sim.core.trace import Step, Trace

#: Longer runs keep only the steps that are shown, and repeat by their seed instead.
LONGEST_COMPLETE = 20_000
#: Runs up to this length are shown whole.
SHORT_RUN = 60
_SHOWN = {"victim": 20, "all": 14}


class _Enough(BaseException):
    """Stops a driver once the violation has been reached."""


class Excerpt:
    """Picks the steps of a long run to show: the last that matter, and a streak's two ends."""

    def __init__(self, machine: Machine, victim: str, length: int) -> None:
        self.machine = machine
        self.victim = victim
        self.length = length
        self.seen = 0
        self._lanes: dict[str, deque[tuple[int, tuple[str, str]]]] = {
            name: deque(maxlen=most) for name, most in _SHOWN.items()
        }
        machine.watch(self._consider)

    def _consider(self, move: Move, make: Callable[[], Any]) -> Any:
        machine = self.machine
        concern, before = machine.concerns(move, self.victim), machine.glimpse(self.victim)
        outcome = make()
        self.seen += 1
        if self.seen == self.length or machine.glimpse(self.victim) != before:
            concern = "victim"
        if concern:
            lane, kind = self._lanes[concern], (move.backend, move.step)
            if len(lane) > 1 and lane[-1][1] == lane[-2][1] == kind:
                lane.pop()
            lane.append((self.seen, kind))
        return outcome

    def shown(self) -> set[int]:
        return {number for lane in self._lanes.values() for number, _ in lane}


class Recorder:
    """A fresh machine whose moves are kept. Given an excerpt, it narrates only that."""

    def __init__(self, model: Model, excerpt: Excerpt | None = None) -> None:
        self.model = model
        self.machine = model.machine()
        self.steps: list[Step] = []
        self.seen = 0
        self.complete = not excerpt or excerpt.length <= LONGEST_COMPLETE
        self._shown = excerpt.shown() if excerpt else None
        self._watched: Collection[str] | None = {excerpt.victim} if excerpt else None
        self.machine.watch(self._record)

    def _record(self, move: Move, make: Callable[[], Any]) -> Any:
        machine = self.machine
        self.seen += 1
        step = machine.as_step(move)
        if self._shown is None or self.seen in self._shown:
            outcome, told = machine.narrate(move, make, self._watched)
            if not self.complete:
                step["number"] = self.seen
            step["source"] = machine.SOURCE[move.step]
            self.steps.append(cast(Step, {**step, **told}))
            return outcome
        if self.complete:
            self.steps.append(step)
        return make()

    def follow(self, move: Move) -> bool:
        """Make the move if it is allowed."""
        if allowed := self.machine.allows(move):
            self.machine.make(move)
        return allowed

    def trace(self, name: str | None = None, message: str = "") -> Trace:
        """The moves so far, as the counterexample to a property if one is named."""
        violation = self.machine.violations.get(name or "")
        acted = list(dict.fromkeys(step["backend"] for step in self.steps))
        trace: Trace = {
            "format": 1,
            "revision": self.machine.REVISION,
            "protocol": self.model.protocol.spec,
            "model": self.model.mechanism.name,
            "situation": self.model.situation_name,
            "bounds": self.model.bounds.stated(),
            "property": name,
            "message": violation.message if violation else message,
            "complete": self.complete,
            "steps": self.steps,
        }
        trace |= cast(Trace, self.machine.header(acted, self.complete))
        if violation:
            trace["victim"] = violation.backend
            if cause := self.machine.cause(violation):
                trace["steps"] = [
                    step | {"cause": cause[1]} if step.get("number", number) == cause[0] else step
                    for number, step in enumerate(self.steps, 1)
                ]
        if fault := self.machine.fault(name or ""):
            trace["fault"] = fault
        if self.model.excused:
            trace["excused"] = sorted(self.model.excused)
        return trace


def trace_of(model: Model, moves: Iterable[Move], name: str, message: str = "") -> Trace | None:
    """The moves as a counterexample, or None if the machine does not agree that they are one.

    A `message` stands for the monitor's, where the name is none that the monitor watches.
    """
    recorder = Recorder(model)
    if all(map(recorder.follow, moves)) and (message or name in recorder.machine.violations):
        return recorder.trace(name, message)
    return None


def _drive_until(drive: Callable[[Any], object], counter: Excerpt | Recorder, moves: int) -> None:
    watcher = counter.machine.watcher
    assert watcher is not None

    def until(move: Move, make: Callable[[], Any]) -> Any:
        # Not sooner: a driver tells the monitor that all is quiet only after the move.
        if counter.seen >= moves:
            raise _Enough
        return watcher(move, make)

    counter.machine.watcher = until
    with suppress(_Enough):
        drive(counter.machine)


def explain(
    model: Model, drive: Callable[[Any], object], violations: Iterable[Violation]
) -> list[Violated]:
    """A run's `violations`, each with the steps by which `drive(machine)` came to it."""
    found: list[Violated] = []
    for each in violations:
        excerpt = None
        if each.move > SHORT_RUN:
            excerpt = Excerpt(model.machine(), each.backend, each.move)
            _drive_until(drive, excerpt, each.move)
        recorder = Recorder(model, excerpt)
        _drive_until(drive, recorder, each.move)
        labels: Violated = {
            "property": each.property,
            "backend": each.backend,
            "message": each.message,
        }
        found.append(labels | {"trace": recorder.trace(each.property, each.message)})
    return found
