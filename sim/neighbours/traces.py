"""Recording a small machine's moves as a trace, and running a saved one again."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sim.api.replaying import Replay
from sim.base.errors import InputError
from sim.core import lanes as text
from sim.core.trace import Trace
from sim.neighbours.machine import Machine, Move, Violation, some
from sim.neighbours.mechanism import Mechanism, Model
from sim.notify.record import LONGEST_COMPLETE, SHORT_RUN
from sim.scenario.fields import explain as complaint

_SHOWN = 20  # of a long run


class _Enough(BaseException):
    """Stops a driver once the violation has been reached."""


class _Excerpt:
    """Picks the steps of a long run to narrate: the last few, and of a streak only its ends."""

    def __init__(self) -> None:
        self.length = 0
        self.shown: deque[int] = deque(maxlen=_SHOWN)
        self._latest: deque[tuple[str, str]] = deque(maxlen=2)

    def add(self, backend: str, step: str) -> None:
        self.length += 1
        if self._latest.count((backend, step)) == 2:
            self.shown.pop()
        self._latest.append((backend, step))
        self.shown.append(self.length)


class Recorder:
    """A fresh machine whose moves are kept. Given an excerpt, it narrates only that."""

    def __init__(self, model: Model, excerpt: _Excerpt | None = None) -> None:
        self.model = model
        self.machine = model.machine()
        self.steps: list[dict[str, Any]] = []
        self.complete = not excerpt or excerpt.length <= LONGEST_COMPLETE
        self._shown = set(excerpt.shown) if excerpt and excerpt.length > SHORT_RUN else None
        self._make = self.machine.make
        self.machine.make = self._record  # type: ignore[method-assign]

    def _record(self, backend: str, step: str, arg: int = 0) -> Any:
        machine = self.machine
        kept: dict[str, Any] = {"backend": backend, "step": step} | ({"arg": arg} if arg else {})
        old = machine.frame() if self._shown is None or machine.moves + 1 in self._shown else None
        outcome = self._make(backend, step, arg)
        if old is not None:
            new = machine.frame()
            kept |= {
                "number": machine.moves,
                "source": machine.SOURCE[step],
                "note": machine.note(Move(backend, step, arg), outcome),
                "changes": [
                    f"{key} {_show(old[key])} -> {_show(value)}"
                    for key, value in new.items()
                    if old.get(key, value) != value
                ],
                "state": new,
            }
        if old is not None or self.complete:
            self.steps.append(kept)
        return outcome

    def follow(self, move: Move) -> bool:
        """Make the move if it is enabled."""
        if allowed := self.machine.allows(move):
            self.machine.make(*move)
        return allowed

    def trace(self, name: str | None) -> Trace:
        violation = self.machine.violations.get(name or "")
        acted = {step["backend"] for step in self.steps}
        return {
            "format": 1,
            "protocol": self.model.protocol.spec,
            **self.model.labels(),
            "property": name,
            "message": violation.message if violation else "",
            "setting": self.machine.setting(),
            "complete": self.complete,
            "backends": [{"name": each} for each in self.machine.processes if each in acted],
            "steps": self.steps,
        }


def _show(value: object) -> str:
    return f"[{some(value)}]" if isinstance(value, list) else str(value)


def trace_of(model: Model, moves: Iterable[Move], name: str) -> Trace | None:
    """The moves as a counterexample, or None if the machine does not agree that they are one."""
    recorder = Recorder(model)
    shows = all(map(recorder.follow, moves)) and name in recorder.machine.violations
    return recorder.trace(name) if shows else None


def _drive_until(
    drive: Callable[[Machine], object], machine: Machine, moves: int, excerpt: _Excerpt
) -> None:
    make = machine.make

    def watched(backend: str, step: str, arg: int = 0) -> Any:
        outcome = make(backend, step, arg)
        excerpt.add(backend, step)
        if machine.moves == moves:
            raise _Enough
        return outcome

    machine.make = watched  # type: ignore[method-assign]
    with suppress(_Enough):
        drive(machine)


def explain(
    model: Model, drive: Callable[[Machine], object], violations: Iterable[Violation]
) -> list[dict[str, Any]]:
    """A run's `violations`. The driver is deterministic, so it runs again for each trace."""
    found = []
    for each in violations:
        _drive_until(drive, model.machine(), each.move, excerpt := _Excerpt())
        recorder = Recorder(model, excerpt)
        _drive_until(drive, recorder.machine, each.move, _Excerpt())
        labels = {"property": each.property, "backend": each.backend, "message": each.message}
        found.append(labels | {"trace": recorder.trace(each.property)})
    return found


class _Step(BaseModel):
    model_config = ConfigDict(strict=True)
    backend: str
    step: str
    arg: int = 0


class _Saved(BaseModel):
    model_config = ConfigDict(strict=True)
    protocol: str
    property: str | None = None
    situation: str = ""
    bounds: dict[str, int]
    complete: bool = True
    steps: list[_Step] = Field(min_length=1)


def _read(mechanism: Mechanism, data: Trace, file: str | None) -> tuple[_Saved, Model]:
    try:
        saved = _Saved.model_validate(data)
        if saved.situation:
            model = mechanism.model(saved.protocol, saved.situation, saved.bounds)
        else:
            model = Model(
                mechanism, mechanism.resolve(saved.protocol), mechanism.checked(saved.bounds)
            )
    except ValidationError as failure:
        raise InputError(f"damaged trace: {complaint(failure, _Saved)[0].cause}", file) from None
    except InputError as error:
        raise InputError(f"damaged trace: {error.cause}", file) from None
    if not saved.complete:
        raise InputError("this is an excerpt of a long run; run its scenario to repeat it", file)
    return saved, model


def replay(mechanism: Mechanism, data: Trace, file: str | None, protocol: object) -> Replay:
    """Under another protocol, moves that it cannot make are left out, and it then settles."""
    saved, model = _read(mechanism, data, file)
    moves = [Move(each.backend, each.step, each.arg) for each in saved.steps]
    other = model.protocol if protocol is None else mechanism.resolve(protocol)
    compared = other != model.protocol
    excerpt = _Excerpt()
    for move in moves:
        excerpt.add(move.backend, move.step)
    first = Recorder(model, None if compared else excerpt)
    for number, move in enumerate(moves, 1):
        if not first.follow(move):
            raise InputError(
                f"damaged trace: step {number}, {move.step} by {move.backend}, "
                f"cannot happen at that point under {model.protocol.name}",
                file,
            )
    shown, departure = first, None
    if compared:
        shown = Recorder(replace(model, protocol=other))
        for move, original in zip(moves, first.steps, strict=True):
            now = text.details(shown.steps[-1]) if shown.follow(move) else None
            if departure is None and now != text.details(original):
                departure = {key: original[key] for key in ("number", "backend", "step")} | {
                    "original": text.details(original) or "takes the step",
                    "now": "cannot take it here" if now is None else now or "changes nothing",
                }
        while step := shown.machine.next_internal():
            shown.follow(step)
    found = shown.machine.violations
    return Replay(
        shown.trace(saved.property if saved.property in found else next(iter(found), None)),
        [{"property": each.property, "message": each.message} for each in found.values()],
        departure,
        model.protocol.name if compared else None,
    )
