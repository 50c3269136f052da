"""The `effects` key: what statements do that the reader cannot see into."""

from __future__ import annotations

import re
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StrictBool, ValidationError, model_validator

from sim.base.errors import InputError
from sim.base.files import read_text
from sim.scenario.document import MAX_FILE, describe, line_of, read_yaml
from sim.scenario.fields import At, Count, Duration, Name, Size, Strict, explain
from sim.sql import statement as kinds
from sim.sql.reader import normal
from sim.sql.run import MAX_ROWS
from sim.sql.statement import MAX_PAYLOAD, Declared, Effect

MAX_EFFECTS = 1000


def _listed(value: Any) -> Any:
    return [] if value is None else value if isinstance(value, list) else [value]


def _text(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _sqlstate(value: Any) -> str:
    if not re.fullmatch("(?!00)[0-9A-Z]{5}", str(value)):
        raise InputError(f"expected an SQLSTATE in quotes, such as '23505', not {describe(value)}")
    return str(value)


class _Notify(Strict):
    channel: Name
    bytes: Annotated[Size, Field(le=MAX_PAYLOAD)] | None = None
    payload: Annotated[str, BeforeValidator(_text)] | None = None
    count: Annotated[float, Field(ge=0, le=MAX_ROWS, strict=True)] = 1

    @model_validator(mode="before")
    @classmethod
    def _by_name(cls, data: Any) -> Any:
        return {"channel": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _check(self) -> Self:
        size = len((self.payload or "").encode())
        if size > MAX_PAYLOAD:
            raise At(f"a payload has at most {MAX_PAYLOAD:,} bytes", "payload")
        if self.payload is not None and self.bytes not in (None, size):
            raise At(f"this payload has {size} bytes, not {self.bytes}", "bytes")
        return self

    def declared(self) -> Declared:
        size = len(self.payload.encode()) if self.payload else self.bytes or 0
        return Declared(self.channel, size, self.payload, self.count)


#: Of a list each session takes one, and '' stands for none.
_Channel = Name | Annotated[list[Literal[""] | Name], Field(min_length=1)]


def _joined(channel: str | list[str]) -> str:
    return channel if isinstance(channel, str) else kinds.OR.join(channel)


class EffectKeys(Strict):
    match: str
    writes: StrictBool | Annotated[float, Field(ge=0, le=1, strict=True)] | None = None
    notify: Annotated[list[_Notify], BeforeValidator(_listed)] = Field(default_factory=list)
    listen: Annotated[list[_Channel], BeforeValidator(_listed)] = Field(default_factory=list)
    unlisten: Annotated[list[_Channel], BeforeValidator(_listed)] = Field(default_factory=list)
    time: Duration | None = None
    wait: Duration = 0
    error: Annotated[str, BeforeValidator(_sqlstate)] | None = None
    steps: Annotated[list[Count], BeforeValidator(_listed)] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not normal(self.match).rstrip("; "):
            raise At("`match` is empty; give a part of the statement", "match")
        return self

    def effect(self) -> Effect:
        actions = [
            (kinds.UNLISTEN_ALL, "") if each == "*" else (kinds.UNLISTEN, _joined(each))
            for each in self.unlisten
        ]
        return Effect(
            match=normal(self.match).rstrip("; "),
            writes=self.writes,
            notify=tuple(each.declared() for each in self.notify),
            actions=(*actions, *((kinds.LISTEN, _joined(each)) for each in self.listen)),
            work=self.time,
            sleep=self.wait,
            error=self.error,
            steps=None if self.steps is None else frozenset(self.steps),
        )


Effects = Annotated[list[EffectKeys], BeforeValidator(_listed), Field(max_length=MAX_EFFECTS)]


class _File(Strict):
    effects: Effects


def load_effects(path: str | PathLike[str]) -> tuple[Effect, ...]:
    """From a scenario, or any YAML file that has the key or is such a list."""
    data = read_yaml(read_text(Path(path), limit=MAX_FILE), str(path))
    if isinstance(data, dict) and "effects" in data:
        listed = data["effects"]
    elif not isinstance(listed := data, list):
        raise InputError("expected the key `effects`", str(path), 1)
    try:
        return tuple(each.effect() for each in _File(effects=listed).effects)
    except ValidationError as failure:
        error, keys = explain(failure, _File)
        raise InputError(error.cause, str(path), line_of(listed, keys[1:]) or 1) from None
