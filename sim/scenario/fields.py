"""The types of a scenario's values, for pydantic models, and their errors in plain words."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Annotated, Any, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    ValidationInfo,
)

from sim.base.errors import InputError, unknown
from sim.base.units import parse_duration
from sim.scenario.document import describe as describe
from sim.scenario.programs import Programs
from sim.sql import Program

MAX_SESSIONS = 100_000
MAX_CORES = 4096
MAX_REPLICATIONS = 1000
KeyPath = tuple[str | int, ...]

_NUMBER = r"([0-9]{1,15}(?:\.[0-9]{1,15})?(?:e[0-9])?|\.[0-9]{1,15})"
_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: 1024**power for power, prefix in enumerate("kmgt", 1) for suffix in ("b", "ib")
}


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class At(ValueError):
    """A validator's error, about a key below the model that it checks."""

    def __init__(self, cause: str, *path: str | int) -> None:
        super().__init__(cause)
        self.cause = cause
        self.path = path


def parse_rate(value: object) -> float:
    """Events per second in a text such as `500/s`, `30/min` or `1/10ms`."""
    match = re.fullmatch(rf"{_NUMBER}\s*(k?)\s*(?:/\s*(\S+)|tps|hz)", str(value).strip().lower())
    try:
        if match:
            unit = {"sec": "s", None: "s"}.get(match[3], match[3])
            period = parse_duration(unit if unit[0].isdigit() else f"1{unit}")
            rate = float(match[1]) * (1000 if match[2] else 1) * 1e9 / period
            if 1e-9 <= rate <= 1e9:
                return rate
    except (InputError, ZeroDivisionError):
        pass
    raise InputError(f"cannot read {value!r} as a rate above zero; write it like 500/s or 30/min")


def parse_size(value: object) -> int:
    """Bytes in a text such as `200kB`. As in PostgreSQL, a kB is 1024 bytes."""
    match = re.fullmatch(rf"{_NUMBER}\s*([a-z]*)", str(value).strip().lower())
    if not match or match[2] not in _BYTES:
        raise InputError(f"cannot read {value!r} as a size; write a number and B, kB, MB or GB")
    return round(float(match[1]) * _BYTES[match[2]])


def _name(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise InputError(f"expected a name, not {describe(value)}")
    name = str(value)
    if not 0 < len(name.encode(errors="replace")) <= 63 or not name.isprintable():
        raise InputError("a name has 1 to 63 bytes and no control characters")
    return name


def _whole(value: Any) -> Any:
    if isinstance(value, bool):
        raise InputError(f"expected a whole number, not {describe(value)}")
    return value


def _sql(value: Any, info: ValidationInfo) -> Program:
    if isinstance(value, Program):
        return value
    programs: Programs = (info.context or {}).get("programs") or Programs()
    return programs.read(value)


Sql = Annotated[Program, PlainValidator(_sql), PlainSerializer(lambda program: program.text)]
Duration = Annotated[int, BeforeValidator(parse_duration)]
Rate = Annotated[float, BeforeValidator(parse_rate)]
Size = Annotated[int, BeforeValidator(parse_size)]
Name = Annotated[str, BeforeValidator(_name)]
Count = Annotated[int, Field(ge=0), BeforeValidator(_whole)]
Cores = Annotated[Count, Field(ge=1, le=MAX_CORES)]
Span = Annotated[Duration, Field(gt=0)]


_EXPECTED = {
    "int": "a whole number",
    "float": "a number",
    "finite": "a number",
    "bool": "on or off",
    "string": "text",
    "dict": "a mapping of keys to values",
    "model": "a mapping of keys to values",
    "list": "a list",
    "tuple": "a list",
}
_BOUNDS = {"ge": "at least", "gt": "above", "le": "within the limit of", "lt": "below"}


def explain(
    failure: ValidationError, schema: type[BaseModel], more_keys: tuple[str, ...] = ()
) -> tuple[InputError, KeyPath]:
    """Pydantic's most telling complaint, and the key that it is about."""
    # A misspelt key is also a missing one.
    error = min(failure.errors(), key=lambda each: each["type"] != "extra_forbidden")
    path = tuple(key for key in error["loc"] if key != "[key]")
    kind, details = error["type"], error.get("ctx", {})
    found = describe(error["input"])
    inner = details.get("error")
    if isinstance(inner, InputError) and inner.line is not None:
        return inner, path
    if isinstance(inner, At):
        return InputError(inner.cause), path + inner.path
    if kind == "extra_forbidden":
        keys = [*_keys(schema, path[:-1]), *(() if path[:-1] else more_keys)]
        return InputError(unknown("key", str(path[-1]), keys)), path
    if kind == "missing":
        cause = "is missing"
    elif inner is not None:
        cause = str(inner)
    elif bound := next((key for key in _BOUNDS if key in details), None):
        cause = f"must be {_BOUNDS[bound]} {details[bound]:,}, not {found}"
    elif kind.partition("_")[0] in _EXPECTED:
        cause = f"expected {_EXPECTED[kind.partition('_')[0]]}, not {found}"
    elif kind == "literal_error":
        cause = f"expected {details['expected']}, not {found}"
    else:
        cause = error["msg"][0].lower() + error["msg"][1:]
    return InputError(f"{dotted(path)}: {cause}" if path else cause), path


def dotted(path: KeyPath) -> str:
    return ".".join(map(str, path))


def _keys(schema: type[BaseModel], path: KeyPath) -> list[str]:
    for key in path:
        if field := schema.model_fields.get(str(key)):
            schema = next(_models(field.annotation), schema)
    return [field.alias or name for name, field in schema.model_fields.items()]


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    if get_args(annotation):
        for each in get_args(annotation):
            yield from _models(each)
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
