"""The SQL types that a channel or a payload may be built from, and the casts between them."""

from __future__ import annotations

import json
import re
from decimal import ROUND_HALF_EVEN, ROUND_HALF_UP, Decimal
from typing import Any

from sim.base.files import MIB
from sim.sql.lexer import OverLimit, SqlError

Value = str | int | Decimal | bool | list[Any] | None
MAX_TEXT = 16 * MIB

#: Each with the least value that it cannot hold.
INTEGERS = {"smallint": 1 << 15, "integer": 1 << 31, "bigint": 1 << 63}
#: From narrow to wide. A float's digits are not modelled, so it never becomes text.
NUMBERS = (*INTEGERS, "numeric", "float")
TYPES = {
    **{name: name for name in (*NUMBERS, "text", "boolean", "json", "jsonb", "void")},
    "int2": "smallint", "int": "integer", "int4": "integer", "int8": "bigint", "bool": "boolean",
    "decimal": "numeric", "float8": "float", "double": "float",
    "varchar": "text", "character": "text", "char": "text", "name": "text",
}  # fmt: skip
BOOLEANS = dict.fromkeys(("on", "true", "t", "yes", "y", "1"), True)
BOOLEANS |= dict.fromkeys(("off", "false", "f", "no", "n", "0"), False)

_ELEMENT = re.compile(r'\s*(?:"((?:[^"\\]|\\.)*+)"|([^\s"\\,{}][^"\\,{}]*+))\s*(?:,(?!$)|$)', re.S)
_NUMERIC = re.compile(
    r"\s*[-+]?(?:[0-9]{1,40}\.?[0-9]{0,40}|\.[0-9]{1,40})(?:[eE][-+]?[0-9]{1,2})?\s*"
)
_SPACE = re.compile(r"[ \t\n\r,]*")


class Failure(Exception):
    """An error that the server raises too, and so an outcome."""

    def __init__(self, sqlstate: str, hint: str = "") -> None:
        super().__init__(sqlstate, hint)
        self.sqlstate = sqlstate
        self.hint = hint


class Json(str):
    """JSON text, which a json_build_object around it does not quote again."""


def fits(length: int) -> None:
    if length > MAX_TEXT:
        raise OverLimit(f"a string of {length:,} characters is over the limit of {MAX_TEXT:,}")


def text(value: Value) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, list):
        raise SqlError("the text of an array is not modelled")
    return format(value, "f") if isinstance(value, Decimal) else str(value)


def in_range(value: int, type_name: str) -> int:
    if not -INTEGERS[type_name] <= value < INTEGERS[type_name]:
        raise Failure("22003")
    return value


def convert(value: Value, to: str) -> Value:
    """A cast, or the type's input function."""
    if value is None or to == "void":
        return value
    if to in ("text", "unknown"):
        return value if type(value) is str else text(value)
    if to.endswith("[]"):
        elements = value if isinstance(value, list) else _array(text(value))
        return [convert(each, to[:-2]) for each in elements]
    if to in NUMBERS:
        if isinstance(value, str | list):
            literal = text(value)
            if not _NUMERIC.fullmatch(literal) or (to in INTEGERS and re.search("[.eE]", literal)):
                raise Failure("22P02")
            value = Decimal(literal)
        if to not in INTEGERS:
            return Decimal(value)
        whole = value.to_integral_value(ROUND_HALF_UP) if isinstance(value, Decimal) else value
        return in_range(int(whole), to)
    if to == "boolean":
        found = bool(value) if isinstance(value, int) else BOOLEANS.get(text(value).strip().lower())
        if found is None:
            raise Failure("22P02")
        return found
    if to == "jsonb":
        return jsonb(text(value))
    _parse_json(text(value))
    return Json(value)


def rounded(value: Decimal, to: str) -> Value:
    """A float as an integer. A quotient rounds a half away from zero, and a float8 to even."""
    if value.to_integral_value(ROUND_HALF_UP) != value.to_integral_value(ROUND_HALF_EVEN):
        raise SqlError(f"the rounding of {value} is not modelled")
    return convert(value, to)


def _array(literal: str) -> list[Value]:
    literal = literal.strip()
    if literal[:1] + literal[-1:] != "{}":
        raise Failure("22P02")
    inner, at = literal[1:-1].strip(), 0
    elements: list[Value] = []
    while at < len(inner):
        if not (match := _ELEMENT.match(inner, at)):
            raise SqlError(f"cannot read the array {literal[:40]!r}")
        quoted, bare, at = match[1], (match[2] or "").rstrip(), match.end()
        if quoted is None:
            elements.append(None if bare.lower() == "null" else bare)
        else:
            elements.append(re.sub(r"(?s)\\(.)", r"\1", quoted))
    return elements


def _refuse_constant(_: str) -> None:
    raise ValueError


_DECODER = json.JSONDecoder(parse_float=Decimal, parse_constant=_refuse_constant)


def _parse_json(source: str) -> Any:
    try:
        return _DECODER.decode(source)
    except ValueError:
        raise Failure("22P02") from None
    except RecursionError:
        raise SqlError("the JSON is nested too deeply") from None


def jsonb(source: str) -> Json:
    """As jsonb prints it: with its own spacing, and shorter keys first."""

    def spell(value: Any) -> str:
        if isinstance(value, dict):
            keys = sorted(value, key=lambda key: (len(key.encode()), key.encode()))
            return "{" + ", ".join(f"{spell(key)}: {spell(value[key])}" for key in keys) + "}"
        if isinstance(value, list):
            return "[" + ", ".join(map(spell, value)) + "]"
        if isinstance(value, Decimal):
            fits(abs(value.adjusted()))
            return text(value)
        return json.dumps(value, ensure_ascii=False)

    return Json(spell(_parse_json(source)))


def json_elements(array: str) -> list[Json]:
    """Those of a valid document, each as it is written."""
    array = array.strip()
    if array[0] != "[":
        raise Failure("22023")
    elements, end = [], 1
    while (gap := _SPACE.match(array, end)) and array[gap.end()] != "]":
        end = _DECODER.raw_decode(array, gap.end())[1]
        elements.append(Json(array[gap.end() : end]))
    return elements
