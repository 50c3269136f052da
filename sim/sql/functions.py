"""The SQL functions that may build a channel or a payload, as PostgreSQL computes them."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from sim.sql.lexer import SqlError
from sim.sql.tree import is_keyword
from sim.sql.values import Failure, Json, Value, fits, json_elements, jsonb, text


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
    plain = re.fullmatch(r"[a-z_][a-z0-9_]*", name) and not is_keyword(name)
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
            value = left.pop()
            if mark == "%I" and value is None:
                raise Failure("22004")
            parts[index] = _quote_ident(_output(value)) if mark == "%I" else _output(value)
    return _join(parts)


def _concat_ws(separator: Value, *values: Value) -> str | None:
    if separator is None:
        return None
    return _join([_output(each) for each in values if each is not None], text(separator))


def _to_json(value: Value) -> Json:
    if isinstance(value, list):
        return Json("[" + _join([_to_json(each) for each in value], ",") + "]")
    if isinstance(value, Decimal | Json):
        return Json(text(value))
    return Json(json.dumps(value, ensure_ascii=False))


def _json_build_object(*values: Value) -> Json:
    if len(values) % 2 or any(key is None or isinstance(key, Json) for key in values[::2]):
        raise SqlError("json_build_object takes pairs of a key and a value")
    pairs = zip(values[::2], values[1::2], strict=True)
    members = [f"{_to_json(text(key))} : {_to_json(value)}" for key, value in pairs]
    return Json("{" + _join(members, ", ") + "}")


def _json_build_array(*values: Value) -> Json:
    return Json("[" + _join([_to_json(each) for each in values], ", ") + "]")


def _json_texts(array: str) -> list[Value]:
    return [
        json.loads(each) if each[0] == '"' or each == "null" else str(each)
        for each in json_elements(array)
    ]


def _series(start: int, stop: int, step: int = 1) -> range:
    if not step:
        raise Failure("22023")
    return range(start, stop + (1 if step > 0 else -1), step)


def _md5(string: str) -> str:
    return hashlib.md5(string.encode(), usedforsecurity=False).hexdigest()


def _ascii_only(change: Callable[[bytes], bytes]) -> Callable[[str], str]:
    """As in the C locale, which the throw-away server has."""
    return lambda string: change(string.encode()).decode()


#: The types of the arguments (the last is optional after "?"), the result's type, and the code.
Function = tuple[str, str, Callable[..., Any]]

#: These give NULL for a NULL argument.
STRICT: dict[str, Function] = {
    "repeat": ("text integer", "text", _repeat),
    "lpad": ("text integer text?", "text", _lpad),
    "rpad": ("text integer text?", "text", _rpad),
    "left": ("text integer", "text", lambda string, n: string[:n]),
    "right": ("text integer", "text", lambda string, n: string[-n:] if n else ""),
    "lower": ("text", "text", _ascii_only(bytes.lower)),
    "upper": ("text", "text", _ascii_only(bytes.upper)),
    "length": ("text", "integer", len),
    "md5": ("text", "text", _md5),
    "chr": ("integer", "text", _chr),
    "quote_ident": ("text", "text", _quote_ident),
    "to_json": ("any", "json", _to_json),
    "to_jsonb": ("any", "jsonb", lambda value: jsonb(_to_json(value))),
}
#: These take any number of arguments of any type.
VARIADIC: dict[str, Function] = {
    "concat": ("", "text", lambda *values: _join([_output(each) for each in values])),
    "concat_ws": ("", "text", _concat_ws),
    "format": ("", "text", _format),
    "json_build_object": ("", "json", _json_build_object),
    "json_build_array": ("", "json", _json_build_array),
    "jsonb_build_object": ("", "jsonb", lambda *values: jsonb(_json_build_object(*values))),
    "jsonb_build_array": ("", "jsonb", lambda *values: jsonb(_json_build_array(*values))),
}
#: These give rows, and none for a NULL argument. No result type means that of the arguments.
SETS: dict[str, Function] = {
    "generate_series": ("bigint bigint bigint?", "", _series),
    "unnest": ("any", "", list),
    "json_array_elements": ("json", "json", json_elements),
    "json_array_elements_text": ("json", "text", _json_texts),
    "jsonb_array_elements": ("jsonb", "jsonb", json_elements),
    "jsonb_array_elements_text": ("jsonb", "text", _json_texts),
}
