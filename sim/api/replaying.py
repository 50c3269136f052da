"""Running a saved trace on the step machine, under its own protocol or another."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

from sim import neighbours
from sim.base.errors import InputError, unknown
from sim.base.files import read_json
from sim.core import lanes as text
from sim.core.trace import Move, Trace
from sim.notify import moves, record
from sim.notify.machine import steps
from sim.notify.machine.machine import Machine
from sim.notify.machine.monitor import PROPERTIES
from sim.notify.machine.state import Geometry
from sim.notify.protocols.protocol import Protocol
from sim.notify.protocols.registry import resolve

_ORDER = {step: i for i, step in enumerate(steps.SOURCE)}


@dataclass(frozen=True)
class Replay:
    """What a trace did when run again. `str` gives it as text."""

    trace: Trace
    violations: list[dict[str, str]]
    #: Under another protocol: the first step that differs, or None if none does.
    departure: dict[str, Any] | None = None
    original: str | None = None

    def __str__(self) -> str:
        parts = [text.render(self.trace)]
        more = [each for each in self.violations if each["property"] != self.trace["property"]]
        parts += [text.paragraph(f"Also {each['property']}: {each['message']}.") for each in more]
        if self.departure:
            at, ours, theirs = (self.departure[key] for key in ("number", "original", "now"))
            parts.append(
                text.paragraph(
                    f"{self.trace['protocol']} departs from {self.original} at step {at}, "
                    f"{self.departure['backend']}'s {self.departure['step']}."
                )
                + "\n"
                + text.paragraph(f"{self.original}: {ours}", "  ")
                + "\n"
                + text.paragraph(f"{self.trace['protocol']}: {theirs}", "  ")
            )
        elif self.original:
            parts.append(text.paragraph(f"It takes every step just as {self.original} does."))
        if not self.violations:
            parts.append("None of the properties is violated on this schedule.")
        return "\n\n".join(parts)


def replay(
    trace: str | PathLike[str] | Mapping[str, Any], *, protocol: str | Protocol | None = None
) -> Replay:
    """Run a trace, given as a file or as a value from a result's `counterexamples`."""
    file = None if isinstance(trace, Mapping) else str(trace)
    data: Any = dict(trace) if isinstance(trace, Mapping) else read_json(str(trace))
    if not isinstance(data, dict) or "steps" not in data:
        raise InputError("not a trace: it has no `steps`. --out DIR saves some in DIR/traces", file)
    if data.get("format") != 1:
        raise InputError(f"this version reads traces of format 1, not {data.get('format')!r}", file)
    model = data.get("model", "notify")
    if model == "notify":
        return _replay_notify(data, file, protocol)
    if model not in neighbours.NAMES:
        raise InputError(unknown("model", str(model), ("notify", *neighbours.NAMES)), file)
    from sim.neighbours import traces

    return traces.replay(neighbours.mechanisms()[model], data, file, protocol)


def _replay_notify(data: Trace, file: str | None, protocol: str | Protocol | None) -> Replay:
    from sim.notify.trace_schema import validate

    validate(data, file)
    try:
        own = resolve(data["protocol"])
    except InputError as error:
        raise InputError(f"{error.cause} (a plugin's protocol needs --plugin)", file) from None
    made = [moves.bare(step) for step in data["steps"]]
    geometry = Geometry(**data["geometry"])
    labels: dict[str, Any] = {key: data[key] for key in ("situation", "bounds") if key in data}

    first = record.start(own, geometry, data["backends"])
    other = None if protocol is None or resolve(protocol) == own else resolve(protocol)
    second = record.start(other, geometry, data["backends"]) if other else None
    departure = None
    for number, move in enumerate(made, 1):
        if not record.record(first, [move]):
            raise InputError(
                f"damaged trace: step {number}, {move['step']} by {move['backend']}, "
                f"cannot happen at that point under {own.name}",
                file,
            )
        if second is not None:
            followed = _follow(second, move)
            if departure is None and (not followed or _visible(first) != _visible(second)):
                departure = _departure(number, move, first, second, followed)
    if second is not None:
        _drain(second)

    machine = second or first
    found = machine.monitor.violations
    name = data.get("property")
    if name not in found and (name in PROPERTIES or second is not None):
        name = next(iter(found), None)
    elif name not in found:  # a witness, or a claim that the monitor does not watch
        labels["message"] = data.get("message", "")
    return Replay(
        machine.trace(name, **labels),
        [{"property": each.property, "message": each.message} for each in found.values()],
        departure,
        own.name if other else None,
    )


def _follow(machine: Machine, move: Move) -> bool:
    """Keep to the schedule as far as this protocol can. True if it made this very move.

    A backend first takes any steps that this protocol puts before the one asked for.
    """
    backend = moves.backend_of(machine, move)
    client = move["step"] in moves.CLIENT_STEPS
    while backend and not moves.enabled(machine, move):
        ahead = moves.next_move(machine, backend)
        if ahead is None or not (client or _ORDER[ahead["step"]] <= _ORDER[move["step"]]):
            return False
        moves.make(machine, ahead)
    if backend:
        moves.make(machine, move)
    return backend is not None


def _visible(m: Machine) -> object:
    """What every protocol has, and what decides safety."""
    backends = [
        (b.pos, b.deliveries, b.interrupt, b.cursor, sorted(each.name for each in b.targets))
        for b in m.backends.values()
    ]
    return m.head, m.tail, m.stop_page, backends


def _departure(
    number: int, move: Move, first: record.Recorder, second: record.Recorder, followed: bool
) -> dict[str, Any]:
    now = text.details(second.kept[-1]) if followed else "has no such step to take"
    return {
        "number": len(second.kept) if followed else number,
        "backend": move["backend"],
        "step": move["step"],
        "original": text.details(first.kept[-1]) or "takes the step",
        "now": now or "changes nothing",
    }


def _drain(machine: Machine) -> None:
    machine.settle()
    for backend in list(machine.backends.values()):
        if backend.in_transaction and backend.pc is steps.IDLE:
            machine.end(backend)
    machine.settle()
    machine.monitor.check_quiet()
