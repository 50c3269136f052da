"""The SQL types that a channel or a payload may be built from, and the casts between them."""

from __future__ import annotations

import json
import re
from decimal import ROUND_HALF_UP, Decimal
from typing import Any

from sim.base.files import MIB
from sim.sql.lexer import OverLimit, SqlError

Value = str | int | Decimal | bool | list[Any] | None
MAX_TEXT = 16 * MIB

#: Each with the least value that it cannot hold.
INTEGERS = {"smallint": 1 << 15, "integer": 1 << 31, "bigint": 1 << 63}
#: From narrow to wide. A float's digits are not modelled, so it never becomes text.
NUMBERS = (*INTEGERS, "numeric", "float")
#: By the names that the parser gives them.
TYPES = {
    **{name: name for name in ("numeric", "text", "json", "jsonb", "bpchar")},
    "int2": "smallint", "int4": "integer", "int8": "bigint", "bool": "boolean", "float8": "float",
    "varchar": "text", "name": "text",
}  # fmt: skip
#: Any start of these words will do, but for "o".
BOOLEANS = {
    word[:length]: value
    for value, words in ((True, ("true", "yes", "on", "1")), (False, ("false", "no", "off", "0")))
    for word in words
    for length in range(1 + (word[0] == "o"), len(word) + 1)
}

_BLANKS = " \t\n\r\v\f"
_ELEMENT = re.compile(
    r'\s*(?:"((?:[^"\\]|\\.)*+)"|([^\s"\\,{}][^"\\,{}]*+))\s*(?:,(?!\Z)|\Z)', re.S | re.A
)
_DIGITS = "[0-9](?:_?[0-9])*+"
_WHOLE = re.compile(
    rf"[-+]?(?:({_DIGITS})|0x(?:_?[0-9a-f])++|0o(?:_?[0-7])++|0b(?:_?[01])++)", re.I | re.A
)
_FRACTION = re.compile(
    rf"[-+]?(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:e[-+]?[0-9]{{1,2}})?", re.I | re.A
)
_ODD_ESCAPE = re.compile(r"\\u(?:0000|d[89a-f])", re.I)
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
    if isinstance(value, Decimal):
        return format(value or value.copy_abs(), "f")  # numeric has no negative zero
    return str(value)


def number(literal: str, type_name: str) -> int | Decimal:
    """The type's input function, which since 16 also takes 1_000 and 0x1F."""
    literal = literal.strip(_BLANKS)
    plain = type_name != "float" or not re.search("[_xXoObB]", literal)
    if len(literal) <= 80 and plain:
        if whole := _WHOLE.fullmatch(literal):
            return int(literal, 10 if whole[1] else 0)
        if type_name not in INTEGERS and _FRACTION.fullmatch(literal):
            return Decimal(format(Decimal(literal), "f"))  # the scale of 1e3 is 0, not -3
    # The server may see an overflow before it sees the junk, and numeric has NaN and Infinity.
    odd = r"[-+]?([\d_]{5}|0[xob])" if type_name in INTEGERS else r"[-+.]*(\d|nan|inf)"
    if re.match(odd, literal, re.I):
        raise SqlError(f"the number {literal[:40]!r} is not modelled")
    raise Failure("22P02")


def in_range(value: int, type_name: str) -> int:
    if not -INTEGERS[type_name] <= value < INTEGERS[type_name]:
        raise Failure("22003")
    return value


def convert(value: Value, to: str) -> Value:
    """A cast, or the type's input function."""
    if value is None:
        return value
    if to in ("text", "unknown"):
        return value if type(value) is str else text(value)
    if to.endswith("[]"):
        elements = value if isinstance(value, list) else _array(text(value))
        return [convert(each, to[:-2]) for each in elements]
    if to in NUMBERS:
        if isinstance(value, str | list):
            value = number(text(value), to)
        if to not in INTEGERS:
            return Decimal(value)
        whole = value.to_integral_value(ROUND_HALF_UP) if isinstance(value, Decimal) else value
        return in_range(int(whole), to)
    if to == "boolean":
        found = BOOLEANS.get(text(value).strip(_BLANKS).lower())
        if found is None:
            raise Failure("22P02")
        return found
    if to == "jsonb":
        return jsonb(text(value))
    _parse_json(text(value))
    return Json(value)


def rounded(value: Decimal, to: str) -> Value:
    """A float as an integer. Near a half, that rests on digits that are not modelled."""
    if abs(value) > 10**9 or abs(abs(value) % 1 - Decimal("0.5")) < Decimal("1e-6"):
        raise SqlError(f"the rounding of {value} is not modelled")
    return convert(value, to)


def _array(literal: str) -> list[Value]:
    literal = literal.strip(_BLANKS)
    if literal[:1] + literal[-1:] != "{}" and not literal.startswith("["):
        raise Failure("22P02")
    inner, at = literal[1:-1].strip(_BLANKS), 0
    elements: list[Value] = []
    while at < len(inner):
        if literal[0] == "[" or not (match := _ELEMENT.match(inner, at)):
            raise SqlError(f"cannot read the array {literal[:40]!r}")
        quoted, bare, at = match[1], (match[2] or "").rstrip(_BLANKS), match.end()
        if quoted is None:
            elements.append(None if bare.lower() == "null" else bare)
        else:
            elements.append(re.sub(r"(?s)\\(.)", r"\1", quoted))
    return elements


def _refuse_constant(_: str) -> None:
    raise ValueError


_DECODER = json.JSONDecoder(parse_float=Decimal, parse_int=Decimal, parse_constant=_refuse_constant)


def _parse_json(source: str) -> Any:
    if _ODD_ESCAPE.search(source):
        raise SqlError("JSON with an escaped zero or surrogate is not modelled")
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
