"""A run on a stepped server as a trace, which draws like the model's."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from itertools import groupby
from typing import cast

from sim.base.text import some
from sim.core.trace import Arguments, Frame, Geometry, Step, Symptom, Trace
from sim.notify.machine import steps
from sim.notify.machine.machine import Machine
from sim.notify.protocols.catalog import PG18
from sim.notify.traces import narrate
from sim.server.stepping import points
from sim.server.stepping.causes import cause_of
from sim.server.stepping.clients import SteppedViolation
from sim.server.stepping.run import SteppedRun
from sim.server.stepping.schedule import REAL, UNLISTEN_ALL, place

_LONGEST_REPEAT = 3  # of one step, such as ReadPage, that is shown whole


def trace_of(run: SteppedRun, violation: SteppedViolation | None, situation: str = "") -> Trace:
    """The run up to the violation."""
    made = run.steps[: violation.step] if violation else run.steps
    message = violation.message if violation else ""
    cause = cause_of(run, violation) if violation else None
    named = {int(number) for number in re.findall(r"notification (\d+)", message)}
    trace: Trace = {
        "format": 1,
        "model": "notify",
        "source": "server",
        "protocol": run.stepper.cluster.label,
        "server_version": run.stepper.cluster.build.version,
        "situation": situation,
        "property": violation.property if violation else None,
        "message": message,
        "complete": True,
        "geometry": cast(Geometry, asdict(replace(REAL, max_pages=run.schedule.max_pages))),
        "start": run.schedule.start,
        "backends": [each.copy() for each in run.schedule.backends],
        "steps": _narrated(made, run.first_state, named) if made else [],
    }
    if violation and made:
        trace["symptom"] = _symptom(run, violation)
    if cause:
        trace["steps"][cause.at]["cause"] = cause.said
        if cause.fault:
            trace["fault"] = trace["known"] = cause.fault
    _leave_out_repeats(trace["steps"], named)
    return trace


def _symptom(run: SteppedRun, violation: SteppedViolation) -> Symptom:
    last = run.steps[violation.step - 1]
    slots = last["state"]["slots"]
    victim = violation.backend or last["backend"]
    if violation.property == "NoTailPin" and slots:
        victim = min(slots, key=lambda name: slots[name]["pos"])
    return Symptom(
        property=violation.property,
        victim=victim,
        received=run.clients.received[victim][: violation.received],
        missing=violation.number if violation.property in ("NoLost", "NoStranded") else 0,
        refusals=sum(name == victim for name, _ in run.errors),
        pages=run.pinned_at,
    )


def _narrated(made: Sequence[Step], old: Frame, named: Collection[int]) -> list[Step]:
    """Notifications that are `named` are never among the "more" of a list."""
    told, sizes = [], Machine(PG18)
    for move in made:
        name, new, step = move["backend"], move["state"], move.copy()
        heard = (f"{'its' if who == name else who + chr(39) + 's'} client gets {what}"
                 for who, what in _heard(move, named))  # fmt: skip
        step["source"] = points.SOURCE[move["step"]]
        step["note"] = "; ".join(filter(None, [_note(move, old, named), *heard]))
        step["changes"] = narrate.changes(sizes, name, old, new)
        told.append(step)
        old = new
    return told


def _leave_out_repeats(told: list[Step], named: Collection[int]) -> None:
    for _, group in groupby(told, lambda each: (each["backend"], each["step"])):
        alike = list(group)
        for step in alike[1:-1] if len(alike) > _LONGEST_REPEAT else ():
            said = {what for _, what in step.get("heard", ())}
            wanted = any(f"notification {number}" in said for number in named)
            if not (wanted or "cause" in step or step["step"] == steps.SEND_SIGNAL):
                del step["note"]


def _some(items: Sequence[str], wanted: Collection[str]) -> str:
    hidden = [each for each in items[6:] if each in wanted]
    return some(items) + (f", among them {' and '.join(hidden)}" if hidden else "")


def _heard(move: Step, named: Collection[int]) -> list[tuple[str, str]]:
    by_session: dict[str, list[str]] = {}
    for name, what in move.get("heard", ()):
        by_session.setdefault(name, []).append(what)
    wanted = [f"notification {number}" for number in named]
    return [(name, _some(items, wanted)) for name, items in by_session.items()]


def _note(move: Step, old: Frame, named: Collection[int]) -> str:
    step, new = move["step"], move["state"]
    if step in (steps.PRE_COMMIT, steps.END):
        numbers = move.get("numbers", [])
        undone = _statements(move.get("undone", {}), move.get("undone_numbers", []), named)
        kept = _statements(move, numbers, named)
        return "; ".join(filter(None, [kept, undone and f"rolls back {undone}"]))
    if move.get("injected"):
        return "an error is made to strike here"
    if step == steps.SEND_SIGNAL:
        return f"to {move['target']}"
    if step == steps.ADVANCE_TAIL and new["tail"] == old["tail"]:
        return f"tail stays at {place(new['tail'])}"
    if step == steps.TRUNCATE:
        return f"deletes the pages before {new['stopPage']}"
    if step == steps.CHOOSE_TARGETS and move["next"] != steps.SEND_SIGNAL:
        return "will signal nobody"
    return "waits" if move["next"] == points.BLOCKED else ""


def _statements(move: Arguments, numbers: Sequence[int], named: Collection[int]) -> str:
    notes = {n: f"{c} ({n})" for n, (c, _) in zip(numbers, move.get("notify", ()), strict=True)}
    lists = {
        "LISTEN": move.get("listen"),
        "UNLISTEN": ["*"] if move.get("actions") == UNLISTEN_ALL else move.get("unlisten"),
        "NOTIFY": [*notes.values()],
    }
    wanted = [notes[number] for number in named if number in notes]
    return "; ".join(f"{verb} {_some(names, wanted)}" for verb, names in lists.items() if names)
