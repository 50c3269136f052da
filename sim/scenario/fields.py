"""The types of a scenario's values, for pydantic models, and their errors in plain words."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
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
from sim.base.files import read_text
from sim.base.units import parse_duration
from sim.scenario.document import MAX_FILE
from sim.sql import Program, parse
from sim.sql.template import VARIABLE

MAX_SESSIONS = 100_000
MAX_CORES = 4096
MAX_REPLICATIONS = 1000
MAX_REPEAT = 100_000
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


def read_sql(value: Any, context: dict[str, Any]) -> Program:
    """SQL given as text, as {file: PATH}, as {repeat: N, sql: ...} or as a list of these."""
    if isinstance(value, Program):
        return value
    cache: dict[tuple[str, str | None, int | None], Program] = context.setdefault("programs", {})
    pieces = list(_pieces(value, context))
    for piece in pieces:  # each alone, so that an error has its own file and line
        if piece not in cache:
            cache[piece] = _parse(*piece)
    if len(pieces) == 1:
        return cache[pieces[0]]
    whole = ("\n;\n".join(text for text, _, _ in pieces), context.get("file"), None)
    if whole not in cache:
        cache[whole] = _parse(*whole)
    return cache[whole]


def _parse(text: str, file: str | None, line: int | None) -> Program:
    try:
        return parse(text, file, line or 1)
    except InputError as error:
        if getattr(text, "before_comment", False) and "unterminated" in error.cause:
            hint = "; YAML took ' #' for a comment, so put this SQL in a block (`key: |`)"
            raise InputError(error.cause + hint, error.file, error.line) from None
        raise (error if line else InputError(error.cause)) from None


def _pieces(value: Any, context: dict[str, Any]) -> Iterator[tuple[str, str | None, int | None]]:
    if isinstance(value, str):
        yield value, context.get("file"), getattr(value, "line", None)
    elif isinstance(value, list) and value:
        for each in value:
            yield from _pieces(each, context)
    elif isinstance(value, dict) and set(value) == {"file"} and isinstance(value["file"], str):
        files = context.setdefault("files", {})
        name = str(value["file"])
        path = Path(context.get("folder", "."), name.replace("\\", "/"))
        if name not in files:
            if not os.path.isfile(path):
                raise InputError(f"there is no file {str(path)!r}")
            files[name] = read_text(path, limit=MAX_FILE)
        yield files[name], str(path), 1
    elif isinstance(value, dict) and set(value) == {"repeat", "sql"}:
        yield from _repeated(value["repeat"], list(_pieces(value["sql"], context)))
    else:
        keys = ("file", "repeat", "sql")
        if isinstance(value, dict) and (odd := [key for key in value if key not in keys]):
            raise InputError(unknown("key", odd[0], keys) + " (SQL that holds ': ' needs quotes)")
        raise InputError(
            f"expected SQL, {{file: NAME}} or {{repeat: N, sql: ...}}, not {describe(value)}"
        )


def _repeated(
    times: Any, pieces: list[tuple[str, str | None, int | None]]
) -> Iterator[tuple[str, str | None, int | None]]:
    if type(times) is not int or not 0 <= times <= MAX_REPEAT:
        raise InputError(f"repeat takes a whole number up to the limit of {MAX_REPEAT:,}")
    if times * sum(len(text) + 3 for text, _, _ in pieces) > MAX_FILE:
        raise InputError(f"the repeated SQL is over the limit of {MAX_FILE >> 20} MiB")
    for piece in pieces:
        _parse(*piece)

    def fill(text: str, i: int) -> str:
        return VARIABLE.sub(lambda match: str(i) if match[1] == "i" else match[0], text)

    texts = (fill(text, i) for i in range(times) for text, _, _ in pieces)
    yield "\n;\n".join(texts), pieces[0][1], None


def _sql(value: Any, info: ValidationInfo) -> Program:
    return read_sql(value, info.context if info.context is not None else {})


Sql = Annotated[Program, PlainValidator(_sql), PlainSerializer(lambda program: program.text)]
Duration = Annotated[int, BeforeValidator(parse_duration)]
Rate = Annotated[float, BeforeValidator(parse_rate)]
Size = Annotated[int, BeforeValidator(parse_size)]
Name = Annotated[str, BeforeValidator(_name)]
Count = Annotated[int, Field(ge=0), BeforeValidator(_whole)]
Cores = Annotated[Count, Field(ge=1, le=MAX_CORES)]
Span = Annotated[Duration, Field(gt=0)]


def describe(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return "nothing" if value is None else str(value).lower()
    if isinstance(value, dict | list):
        empty = "a" if value else "an empty"
        return f"{empty} {'mapping' if isinstance(value, dict) else 'list'}"
    return repr(value[:40] if isinstance(value, str) else value)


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
