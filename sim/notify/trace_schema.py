"""Checking a trace file before any of it runs."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from sim.base.errors import InputError, unknown
from sim.notify.machine.steps import SOURCE

Size = Annotated[int, Field(ge=1, le=2**31)]


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True)


class _Geometry(_Strict):
    model_config = ConfigDict(strict=True, extra="forbid")
    page_size: Size
    min_entry: Size
    segment_pages: Size
    cleanup_delay: Size
    max_pages: Size


class _Backend(_Strict):
    name: str
    database: str
    channels: list[str]


class _Step(_Strict):
    backend: str
    step: str
    target: str = ""
    notify: list[Annotated[tuple[str, Size], Field(strict=False)]] = []
    listen: list[str] = []
    unlisten: list[str] = []
    socket_room: int = 0


class _Trace(_Strict):
    format: Literal[1]
    protocol: str
    property: str | None = None
    message: str = ""
    situation: str = ""
    complete: bool = True
    geometry: _Geometry
    backends: list[_Backend]
    steps: list[_Step] = Field(min_length=1)

    @model_validator(mode="after")
    def _consistent(self) -> _Trace:
        if len({each.name for each in self.backends}) < len(self.backends):
            raise ValueError("two backends have the same name")
        for number, step in enumerate(self.steps, 1):
            if step.step not in SOURCE:
                raise ValueError(f"step {number}: {unknown('step', step.step, SOURCE)}")
            if any(size > self.geometry.page_size for _, size in step.notify):
                raise ValueError(f"step {number}: a notification is larger than a page")
        return self


def validate(data: Any, file: str | None) -> None:
    try:
        trace = _Trace.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        cause = first["msg"].removeprefix("Value error, ")
        raise InputError(f"damaged trace: {where}{': ' if where else ''}{cause}", file) from None
    if not trace.complete:
        raise InputError("this is an excerpt of a long run; run its scenario to repeat it", file)
