"""A saved trace as a schedule, checked before any of it reaches a server."""

from __future__ import annotations

from pydantic import TypeAdapter, ValidationError

from sim.base.errors import InputError, unknown
from sim.core.trace import Arguments, Trace
from sim.notify.machine import steps
from sim.server.stepping import points
from sim.server.stepping.schedule import PAGE, SEGMENT, SMALLEST_QUEUE, Schedule
from sim.server.stepping.stepper import MOST_SESSIONS
from sim.sql import statement as kinds

_MOST_MOVES = 20_000


def is_from_server(trace: Trace) -> bool:
    return trace.get("source") == "server"


def check_types(trace: Trace, file: str | None) -> None:
    try:
        TypeAdapter(Trace).validate_python(trace, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise InputError(f"damaged trace: {where}: {first['msg']}", file) from None


def schedule_of(trace: Trace, file: str | None) -> Schedule:
    if not isinstance(trace.get("geometry"), dict):
        raise InputError("damaged trace: it has no geometry with max_pages", file)
    check_types(trace, file)
    backends, max_pages = trace.get("backends", []), trace["geometry"]["max_pages"]
    schedule = Schedule(backends, trace.get("start", -1), trace["steps"], max_pages)
    check_fit(schedule, file, "damaged trace")
    names = [each["name"] for each in backends]
    if "symptom" in trace and (victim := trace["symptom"]["victim"]) not in names:
        raise InputError(f"damaged trace: symptom: {unknown('backend', victim, names)}", file)
    return schedule


def check_fit(
    schedule: Schedule, file: str | None, problem: str = "a server cannot take this trace"
) -> None:
    """One that comes from a model's trace may have any names and any length."""
    try:
        _check(schedule)
    except ValueError as error:
        raise InputError(f"{problem}: {error}", file) from None


def _check(schedule: Schedule) -> None:
    names = [each["name"] for each in schedule.backends]
    if schedule.start not in range(0, SEGMENT, 4):
        raise ValueError(f"start must be a multiple of 4, from 0 to below {SEGMENT:,}")
    if not SMALLEST_QUEUE <= schedule.max_pages < 2**31:
        raise ValueError(f"max_pages must be at least {SMALLEST_QUEUE}, and fit an integer")
    if len(names) > MOST_SESSIONS or len(schedule.moves) > _MOST_MOVES:
        raise ValueError(f"it has more than {MOST_SESSIONS} backends or {_MOST_MOVES:,} steps")
    if len(set(names)) < len(names):
        raise ValueError("two backends have the same name")
    for backend in schedule.backends:
        if not backend.keys() >= {"database", "channels"}:
            raise ValueError("a backend has no database or no channels")
        _check_arguments({"listen": backend["channels"]})
    for number, move in enumerate(schedule.moves, 1):
        try:
            if move["step"] not in points.SOURCE:
                raise ValueError(unknown("step", move["step"], points.SOURCE))
            if move["backend"] not in names and move["step"] != steps.WAKE_LAGGARD:
                raise ValueError(unknown("backend", move["backend"], names))
            if "next" not in move or not _is_state(move.get("state", {})):
                raise ValueError("its next step or its state is missing")
            _check_arguments(move)
            _check_arguments(move.get("undone", {}))
        except ValueError as error:
            raise ValueError(f"step {number}: {error}") from None


def _is_state(state: dict[str, object]) -> bool:
    if not isinstance(slots := state.get("slots"), dict):
        return False
    positions = [each.get("pos") if isinstance(each, dict) else None for each in slots.values()]
    return all(type(n) is int for n in (*map(state.get, ("head", "tail", "stopPage")), *positions))


def _check_arguments(move: Arguments) -> None:
    notify, actions = move.get("notify", []), move.get("actions", [])
    if any(type(size) is not int or not 0 < size <= PAGE for _, size in notify):
        raise ValueError(f"notify: a size must be from 1 to {PAGE}")
    if any(verb not in (kinds.LISTEN, kinds.UNLISTEN, kinds.UNLISTEN_ALL) for verb, _ in actions):
        raise ValueError("actions: each is LISTEN, UNLISTEN or UNLISTEN *")
    named = [*(name for name, _ in notify), *(name for _, name in actions if name != "")]
    for name in (*named, *move.get("listen", ()), *move.get("unlisten", ())):
        if not isinstance(name, str) or not 0 < len(name.encode()) < 64 or "\0" in name:
            raise ValueError(f"{name!r} cannot be a channel's name")
