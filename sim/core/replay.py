"""Running a saved trace on the step machine, under its own protocol or another."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, TypedDict

from sim.base.errors import InputError
from sim.core import registry, trace_text
from sim.core.machine import Machine, Move
from sim.core.protocol import BaseProtocol
from sim.core.recorder import SHORT_RUN, Excerpt, Recorder
from sim.core.saved import Saved, open_trace, read
from sim.core.trace import Step, Trace

_LONGEST_WHOLE = 5 * SHORT_RUN
_EARLIER = "the saved trace"


class Departure(TypedDict):
    number: int
    backend: str
    step: str
    original: str
    now: str


@dataclass(frozen=True)
class Replay:
    """What a trace did when run again. `str` gives it as text."""

    trace: Trace
    violations: list[dict[str, str]]
    #: The first step that differs: under another protocol, or in a model corrected since.
    departure: Departure | None = None
    original: str | None = None

    def __str__(self) -> str:
        parts = [trace_text.render(self.trace)]
        more = [each for each in self.violations if each["property"] != self.trace["property"]]
        parts += [
            trace_text.paragraph(f"Also {each['property']}: {each['message']}.") for each in more
        ]
        if departure := self.departure:
            old = self.original or _EARLIER
            new = self.trace["protocol"] if self.original else "The corrected model"
            step = f"step {departure['number']}, {departure['backend']}'s {departure['step']}"
            lines = (
                trace_text.paragraph(f"{new} departs from {old} at {step}."),
                trace_text.paragraph(f"{self.original or 'then'}: {departure['original']}", "  "),
                trace_text.paragraph(
                    f"{new if self.original else 'now'}: {departure['now']}", "  "
                ),
            )
            parts.append("\n".join(lines))
        elif self.original:
            parts.append(trace_text.paragraph(f"It takes every step just as {self.original} does."))
        if not self.violations:
            parts.append("None of the properties is violated on this schedule.")
        return "\n\n".join(parts)


def replay(
    trace: str | PathLike[str] | Mapping[str, Any], *, protocol: str | BaseProtocol | None = None
) -> Replay:
    """Run a trace, given as a file or as a value from a result's `counterexamples`."""
    saved = open_trace(*read(trace))
    own, name = saved.model.protocol, saved.data.get("property")
    other = own if protocol is None else registry.resolve(protocol, of=saved.model.mechanism)
    shown = Recorder(saved.model, _excerpt(saved) if other == own else None)
    made, departure = _repeat(saved, shown.machine)
    if other != own:
        shown, departure = _compare(saved, made, other)
    found = shown.machine.violations
    message = ""
    if name not in found:
        watched = name in saved.model.mechanism.properties or "victim" in saved.data
        if watched or departure or other != own:
            name = next(iter(found), None)
        else:  # a witness, or a temporal property, which the monitor does not watch
            message = saved.data.get("message", "")
    if other == own and not departure and name != saved.data.get("property"):
        departure = _first_difference(saved, shown.steps)
    narrated = shown.trace(name, message)
    if message and "fault" in saved.data:
        narrated["fault"] = saved.data["fault"]
    return Replay(
        narrated,
        [{"property": each.property, "message": each.message} for each in found.values()],
        departure,
        own.name if other != own else None,
    )


def _excerpt(saved: Saved) -> Excerpt | None:
    if len(saved.moves) <= _LONGEST_WHOLE:
        return None
    victim = saved.data.get("victim") or saved.moves[-1].backend
    made, _ = _repeat(saved, saved.model.machine())
    excerpt = Excerpt(saved.model.machine(), victim, len(made))
    for move in made:
        excerpt.machine.make(move)
    return excerpt


def _repeat(saved: Saved, machine: Machine) -> tuple[list[Move], Departure | None]:
    """The moves made, and where the model parts from a trace of an earlier revision."""
    revision = saved.data.get("revision", 1)
    made: list[Move] = []
    for number, move in enumerate(saved.moves, 1):
        if not machine.allows(move):
            if revision < machine.REVISION and made:
                return made, _departure(number, saved.data["steps"][number - 1], None)
            raise InputError(
                f"damaged trace: step {number}, {move.step} by {move.backend}, "
                f"cannot happen at that point under {saved.model.protocol.name}",
                saved.file,
            )
        part: Move | None = move
        while part:
            machine.make(part)
            made.append(part)
            part = machine.split_off(move, revision) if revision < machine.REVISION else None
    return made, None


def _first_difference(saved: Saved, steps: list[Step]) -> Departure | None:
    """Every step was possible, but the violation is gone: which one now does something else?"""
    now = iter(steps)
    for number, old in enumerate(saved.data["steps"], 1):
        new = next(s for s in now if (s["backend"], s["step"]) == (old["backend"], old["step"]))
        if "note" in old and "note" in new and trace_text.effects(old) != trace_text.effects(new):
            return _departure(number, old, new)
    return None


def _compare(
    saved: Saved, made: list[Move], protocol: BaseProtocol
) -> tuple[Recorder, Departure | None]:
    """Keep to the schedule as far as the other protocol can, then let that run to its end."""
    first, second = Recorder(saved.model), Recorder(replace(saved.model, protocol=protocol))
    departure = None
    for number, move in enumerate(made, 1):
        first.machine.make(move)
        old, new = first.steps[-1], second.steps[-1] if follow(second.machine, move) else None
        if departure is None and (
            new is None
            or first.machine.visible(trace_text.effects(old))
            != second.machine.visible(trace_text.effects(new))
        ):
            departure = _departure(len(second.steps) if new else number, old, new)
    while step := second.machine.next_move():
        second.machine.make(step)
    return second, departure


def follow(machine: Machine, move: Move) -> bool:
    """Make the move, after any steps that this protocol puts before it."""
    order = list(machine.SOURCE)
    while not machine.allows(move):
        ahead = machine.next_move(move.backend)
        if ahead is None or (
            move.step in machine.INTERNAL and order.index(ahead.step) > order.index(move.step)
        ):
            return False
        machine.make(ahead)
    machine.make(move)
    return True


def _departure(number: int, old: Step, new: Step | None) -> Departure:
    return {
        "number": number,
        "backend": old["backend"],
        "step": old["step"],
        "original": ("note" in old and trace_text.effects(old)) or "takes the step",
        "now": trace_text.effects(new) or "changes nothing" if new else "has no such step to take",
    }
