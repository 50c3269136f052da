"""Opening a saved trace, and checking it before any of it runs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple, cast

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from sim.base.errors import InputError, unknown
from sim.base.files import read_json
from sim.core import registry
from sim.core.machine import Move
from sim.core.mechanism import Model, named
from sim.core.protocol import BaseProtocol
from sim.core.trace import Trace


class Exact(BaseModel):
    """For files that we wrote, in which no value needs converting."""

    model_config = ConfigDict(strict=True)


_TRACE = TypeAdapter(Trace)


class Saved(NamedTuple):
    data: Trace
    file: str | None
    model: Model
    moves: list[Move]


def read(trace: str | PathLike[str] | Mapping[str, Any]) -> tuple[Trace, str | None]:
    """A trace's JSON and its file, from the file or from a result's `counterexamples`."""
    file = None if isinstance(trace, Mapping) else str(trace)
    data: Any = dict(trace) if isinstance(trace, Mapping) else read_json(str(trace))
    if not isinstance(data, dict) or "steps" not in data:
        raise InputError("not a trace: it has no `steps`. --out DIR saves some in DIR/traces", file)
    if data.get("format") != 1:
        raise InputError(f"this version reads traces of format 1, not {data.get('format')!r}", file)
    return cast(Trace, data), file


def open_trace(data: Trace, file: str | None = None, protocol: BaseProtocol | None = None) -> Saved:
    """Under its own protocol, unless one is given."""
    try:
        mechanism = named(data.get("model"))
        _TRACE.validate_python(data, strict=True)
        if not data["steps"]:
            raise ValueError("steps: there is none")
        try:
            protocol = protocol or registry.resolve(data["protocol"], of=mechanism)
        except InputError as error:
            raise InputError(f"{error.cause}; a plugin's protocol needs --plugin") from None
        if not data.get("complete", True):
            raise InputError("this is an excerpt of a long run; run its scenario to repeat it")
        excused = frozenset(data.get("excused", ()))
        model = replace(mechanism.saved(protocol, data), excused=excused)
        machine = model.machine()
        if data.get("revision", 1) > machine.REVISION:
            raise InputError("a later notifysim wrote this trace; upgrade this one")
    except InputError as error:
        raise InputError(error.cause, file) from None
    except ValueError as error:
        raise InputError(f"damaged trace: {_cause(error)}", file) from None
    moves = []
    for number, step in enumerate(data["steps"], 1):
        try:
            if step["step"] not in machine.SOURCE:
                raise ValueError(unknown("step", step["step"], machine.SOURCE))
            moves.append(machine.decode(step))
        except ValueError as error:
            raise InputError(f"damaged trace: step {number}: {_cause(error)}", file) from None
    return Saved(data, file, model, moves)


def _cause(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    where = ".".join(map(str, first["loc"]))
    if first["loc"][0] == "steps" and len(first["loc"]) > 2:
        where = f"step {int(first['loc'][1]) + 1}: {first['loc'][2]}"
    return f"{where}: {first['msg']}"
