"""A run on a server as a trace, which draws like the model's, and such a trace as a schedule."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ConfigDict, Field, ValidationError, model_validator

from sim.base.errors import InputError, unknown
from sim.base.text import some
from sim.core.saved import Exact
from sim.core.trace import Trace
from sim.notify.machine import steps
from sim.notify.machine.machine import Machine
from sim.notify.protocols.catalog import PG18
from sim.notify.traces import narrate
from sim.server.stepping import points
from sim.server.stepping.clients import Violation
from sim.server.stepping.run import Run
from sim.server.stepping.schedule import (
    PAGE,
    REAL,
    SEGMENT,
    SMALLEST_QUEUE,
    UNLISTEN_ALL,
    Move,
    Schedule,
    Symptom,
    place,
)
from sim.server.stepping.stepper import MOST_SESSIONS

FIRST_LISTEN = "first-listen"
KNOWN = {
    FIRST_LISTEN: "This is the first-LISTEN loss, which all releases have: the tail passed an "
    "uncommitted entry while its database had no listener (docs/findings/first-listen.md)"
}
_SOURCE = {**steps.SOURCE, points.EXTRA: "LWLockAcquire"}
_MOST_MOVES = 20_000


def is_from_server(trace: Trace) -> bool:
    return trace.get("source") == "server"


def trace_of(run: Run, violation: Violation | None, **labels: Any) -> Trace:
    """The run up to the violation."""
    made = run.steps[: violation.step] if violation else run.steps
    known = known_fault(run, violation) if violation else None
    message = violation.message if violation else ""
    version = run.stepper.cluster.build.version
    return {
        "format": 1,
        "model": "notify",
        "source": "server",
        "protocol": f"server {version}",
        "server_version": version,
        **labels,  # type: ignore[typeddict-item]
        "property": violation.property if violation else None,
        "message": f"{message}. {KNOWN[known]}" if known else message,
        **({"symptom": _symptom(run, violation)._asdict()} if violation and made else {}),
        **({"known": known} if known else {}),
        "complete": True,
        "geometry": asdict(replace(REAL, max_pages=run.schedule.max_pages)),
        "start": run.schedule.start,
        "backends": [dict(each) for each in run.schedule.backends],
        "steps": _narrated(made, run.first_state) if made else [],
    }


def _symptom(run: Run, violation: Violation) -> Symptom:
    last = run.steps[violation.step - 1]
    slots = last["state"]["slots"]
    victim = violation.backend or last["backend"]
    if violation.property == "NoTailPin" and slots:
        victim = min(slots, key=lambda name: slots[name]["pos"])
    received = run.clients.received[victim]
    return Symptom(
        violation.property,
        victim,
        received[: violation.received],
        violation.number if violation.property in ("NoLost", "NoStranded") else 0,
        sum(name == victim for name, _ in run.errors),
        run.pinned_at,
    )


def _narrated(made: Sequence[Move], old: Move) -> list[Move]:
    told, sizes = [], Machine(PG18)
    for move in made:
        name, new = move["backend"], move["state"]
        heard = (f"{'its' if who == name else who + chr(39) + 's'} client gets {what}"
                 for who, what in _heard(move))  # fmt: skip
        note = "; ".join(filter(None, [_note(move, old), *heard]))
        changes = narrate.changes(sizes, name, old, new)
        told.append(move | {"source": _SOURCE[move["step"]], "note": note, "changes": changes})
        old = new
    return told


def _heard(move: Move) -> list[tuple[str, str]]:
    by_session: dict[str, list[str]] = {}
    for name, what in move.get("heard", ()):
        by_session.setdefault(name, []).append(what)
    return [(name, some(items)) for name, items in by_session.items()]


def _note(move: Move, old: Move) -> str:
    step, new = move["step"], move["state"]
    if step in (steps.PRE_COMMIT, steps.END):
        undone = _statements(move.get("undone", {}))
        return "; ".join(filter(None, [_statements(move), undone and f"rolls back {undone}"]))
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


def _statements(move: Move) -> str:
    numbers = [f" ({number})" for number in move.get("numbers", ())]
    notes = [c + "".join(numbers[i : i + 1]) for i, (c, _) in enumerate(move.get("notify", ()))]
    lists = {"LISTEN": move.get("listen"), "UNLISTEN": move.get("unlisten"), "NOTIFY": notes}
    if move.get("actions") == UNLISTEN_ALL:
        lists["UNLISTEN"] = ["*"]
    return "; ".join(f"{verb} {some(names)}" for verb, names in lists.items() if names)


def known_fault(run: Run, violation: Violation) -> str | None:
    """The key in KNOWN of the fault behind a violation. Unlike the oracle, this reads positions."""
    if violation.property != "NoLost":
        return None
    made = run.steps
    first = next(i for i, move in enumerate(made) if violation.number in move.get("numbers", ()))
    sender, entry = made[first]["backend"], None
    database = run.clients.sessions[sender].database
    passed = False
    for before, move in zip(made[first:], made[first + 1 :], strict=False):
        name, state = move["backend"], move["state"]
        if name == sender and move["step"] == steps.COMMIT:
            break
        if entry is None and name == sender and move["step"] == steps.APPEND_PAGE:
            entry = _position(made[first], violation.number, before["state"]["head"])
        if entry is not None and before["state"]["tail"] <= entry < state["tail"]:
            passed = all(run.clients.sessions[each].database != database for each in state["slots"])
        if passed and name == violation.backend and move["step"] == steps.REGISTER:
            return FIRST_LISTEN
    return None


def _position(statement: Move, number: int, head: int) -> int:
    """Where a notification's entry is, if its batch starts at `head`."""
    for each, (_, size) in zip(statement["numbers"], statement["notify"], strict=True):
        if head % PAGE + size > PAGE:
            head += -head % PAGE
        if each == number:
            break
        head += size
    return head


def _channel(name: str) -> str:
    if not 0 < len(name.encode()) < 64 or "\0" in name:
        raise ValueError(f"{name!r} cannot be a channel's name")
    return name


_Channel = Annotated[str, AfterValidator(_channel)]
_Action = tuple[Literal["LISTEN", "UNLISTEN", "UNLISTEN *"], _Channel | Literal[""]]
_Notification = Annotated[
    tuple[_Channel, Annotated[int, Field(ge=1, le=PAGE)]], Field(strict=False)
]


class _Lists(Exact):
    notify: list[_Notification] = Field(default_factory=list)
    listen: list[_Channel] = Field(default_factory=list)
    unlisten: list[_Channel] = Field(default_factory=list)
    actions: list[Annotated[_Action, Field(strict=False)]] = Field(default_factory=list)


class _Slot(Exact):
    pos: int


class _State(Exact):
    head: int
    tail: int
    stopPage: int
    slots: dict[str, _Slot]


class _Move(_Lists):
    backend: str
    step: str
    target: str = ""
    undone: _Lists | None = None
    note: str = ""
    changes: list[str] = Field(default_factory=list)
    next: str
    state: _State


class _Backend(Exact):
    name: str
    database: str
    channels: list[_Channel]


class _Symptom(Exact):
    model_config = ConfigDict(strict=True, extra="forbid")
    property: str
    victim: str
    received: list[int]
    missing: int
    refusals: int
    pages: int


class _Schedule(Exact):
    start: int = Field(ge=0, lt=SEGMENT, multiple_of=4)
    max_pages: int = Field(ge=SMALLEST_QUEUE, lt=2**31)
    backends: list[_Backend] = Field(max_length=MOST_SESSIONS)
    steps: list[_Move] = Field(max_length=_MOST_MOVES)
    protocol: str = ""
    property: str | None = None
    message: str = ""
    situation: str = ""
    compared_with: str = ""
    symptom: _Symptom | None = None

    @model_validator(mode="after")
    def _consistent(self) -> _Schedule:
        names = [each.name for each in self.backends]
        if len(set(names)) < len(names):
            raise ValueError("two backends have the same name")
        if self.symptom and self.symptom.victim not in names:
            raise ValueError(f"symptom: {unknown('backend', self.symptom.victim, names)}")
        for number, move in enumerate(self.steps, 1):
            if move.step not in _SOURCE:
                raise ValueError(f"step {number}: {unknown('step', move.step, _SOURCE)}")
            if move.backend not in names and move.step != steps.WAKE_LAGGARD:
                raise ValueError(f"step {number}: {unknown('backend', move.backend, names)}")
        return self


def schedule_of(trace: Trace, file: str | None) -> Schedule:
    geometry = trace.get("geometry")
    max_pages: Any = geometry.get("max_pages") if isinstance(geometry, dict) else None
    _validate({"protocol": None, **trace, "max_pages": max_pages}, "damaged trace", file)  # type: ignore[typeddict-item, typeddict-unknown-key]
    return Schedule(trace["backends"], trace["start"], trace["steps"], max_pages)  # type: ignore[arg-type]


def check_fit(schedule: Schedule, file: str | None) -> None:
    """For one that comes from a model's trace, which may have any names and any length."""
    _validate(vars(schedule) | {"steps": schedule.moves}, "a server cannot take this trace", file)  # type: ignore[arg-type]


def _validate(data: Trace, problem: str, file: str | None) -> None:
    try:
        _Schedule.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        parts = (
            problem,
            ".".join(map(str, first["loc"])),
            first["msg"].removeprefix("Value error, "),
        )
        raise InputError(": ".join(filter(None, parts)), file) from None
