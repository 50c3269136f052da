"""The SQL functions that may build a channel or a payload, as PostgreSQL computes them."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Decimal
from typing import Any

from sim.base.files import MIB
from sim.sql.lexer import RESERVED, SqlError

Value = str | int | Decimal | bool | None
MAX_TEXT = 16 * MIB


def fits(length: int) -> None:
    if length > MAX_TEXT:
        raise SqlError(f"a string of {length:,} characters is over the limit of {MAX_TEXT:,}")


def text(value: Value) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    return format(value, "f") if isinstance(value, Decimal) else str(value)


def integer(value: Value) -> int:
    if isinstance(value, Decimal):
        return int(value.to_integral_value(ROUND_HALF_UP))
    if isinstance(value, str) and not re.fullmatch(r"\s*[-+]?[0-9]{1,19}\s*", value):
        raise SqlError(f"{value[:40]!r} is not an integer")
    return int(value or 0)


def _output(value: Value) -> str:
    """What concat and format make of a value."""
    if value is None:
        return ""
    return text(value)[0] if isinstance(value, bool) else text(value)


def _join(parts: list[str], separator: str = "") -> str:
    fits(sum(map(len, parts)) + len(separator) * len(parts))
    return separator.join(parts)


def _repeat(string: str, times: int) -> str:
    fits(len(string) * times)
    return string * times if string and times > 0 else ""


def _padding(string: str, length: int, fill: str) -> str:
    missing = max(length - len(string), 0)
    return _repeat(fill, missing // len(fill) + 1)[:missing] if fill else ""


def _lpad(string: str, length: int, fill: str = " ") -> str:
    return _padding(string, length, fill) + string[: max(length, 0)]


def _rpad(string: str, length: int, fill: str = " ") -> str:
    return string[: max(length, 0)] + _padding(string, length, fill)


def _chr(code: int) -> str:
    if not 0 < code <= 0x10FFFF or 0xD800 <= code <= 0xDFFF:
        raise SqlError(f"chr({code}) is not a character")
    return chr(code)


def _quote_ident(name: str) -> str:
    plain = re.fullmatch(r"[a-z_][a-z0-9_]*", name) and name not in RESERVED
    return name if plain else '"' + name.replace('"', '""') + '"'


def _quote_literal(value: Value) -> str:
    if value is None:
        return "NULL"
    body = _output(value).replace("'", "''")
    return "E'" + body.replace("\\", "\\\\") + "'" if "\\" in body else f"'{body}'"


def _format(pattern: Value, *values: Value) -> str | None:
    if pattern is None:
        return None
    parts = re.split(r"(%.?)", text(pattern))
    left = list(reversed(values))
    for index in range(1, len(parts), 2):
        mark = parts[index]
        if mark == "%%":
            parts[index] = "%"
        elif mark not in ("%s", "%I", "%L") or not left:
            raise SqlError("format takes %s, %I and %L here, each with an argument of its own")
        elif mark == "%L":
            parts[index] = _quote_literal(left.pop())
        else:
            value = _output(left.pop())
            parts[index] = _quote_ident(value) if mark == "%I" else value
    return _join(parts)


def _concat_ws(separator: Value, *values: Value) -> str | None:
    if separator is None:
        return None
    return _join([_output(each) for each in values if each is not None], text(separator))


class _Json(str):
    """JSON text, which a json_build_object around it does not quote again."""


def _json_build_object(*values: Value) -> str:
    def encode(value: Value) -> str:
        if isinstance(value, Decimal | _Json):
            return text(value)
        return json.dumps(value, ensure_ascii=False)

    if len(values) % 2 or None in values[::2]:
        raise SqlError("json_build_object takes pairs of a key and a value")
    pairs = zip(values[::2], values[1::2], strict=True)
    return _Json("{" + _join([f"{encode(text(k))} : {encode(v)}" for k, v in pairs], ", ") + "}")


#: Name: the arguments (t text, i integer, ? the last is optional) and the function.
#: These give NULL for a NULL argument.
STRICT: dict[str, tuple[str, Callable[..., Any]]] = {
    "repeat": ("ti", _repeat),
    "lpad": ("tit?", _lpad),
    "rpad": ("tit?", _rpad),
    "left": ("ti", lambda string, n: string[:n]),
    "right": ("ti", lambda string, n: string[-n:] if n else ""),
    "lower": ("t", str.lower),
    "upper": ("t", str.upper),
    "length": ("t", len),
    "md5": ("t", lambda string: hashlib.md5(string.encode(), usedforsecurity=False).hexdigest()),
    "chr": ("i", _chr),
    "quote_ident": ("t", _quote_ident),
}
#: These take any number of arguments of any type.
VARIADIC: dict[str, Callable[..., Value]] = {
    "concat": lambda *values: _join([_output(each) for each in values]),
    "concat_ws": _concat_ws,
    "format": _format,
    "coalesce": lambda *values: next((each for each in values if each is not None), None),
    "json_build_object": _json_build_object,
}
