"""TLA+ values, to and from Python.

Sets are frozensets, sequences are tuples, and records and other functions are Records.
All three hash, so states can be compared as sets.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|-?\d+|\w+|<<|>>|\|->|:>|@@|\.\.|\S')
_CLOSE = {"{": "}", "<<": ">>", "[": "]", "(": ")"}
_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\t": "\\t", "\r": "\\r", "\f": "\\f"}


class Record(dict[Any, Any]):
    """Never changed once built."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


def literal(value: object) -> str:
    """A Python value as a TLA+ expression."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int):
        return str(value)
    if isinstance(value, str):
        return '"' + "".join(_ESCAPES.get(c, c) for c in value) + '"'
    if isinstance(value, set | frozenset):
        return "{" + ", ".join(sorted(map(literal, value))) + "}"
    if isinstance(value, Mapping) and value:
        if all(isinstance(key, str) and re.fullmatch(r"[a-z][A-Za-z0-9]*", key) for key in value):
            return "[" + ", ".join(f"{key} |-> {literal(v)}" for key, v in value.items()) + "]"
        return "(" + " @@ ".join(f"{literal(k)} :> {literal(v)}" for k, v in value.items()) + ")"
    if isinstance(value, list | tuple | Mapping):
        return "<<" + ", ".join(map(literal, value)) + ">>"
    raise TypeError(f"no TLA+ form for {value!r}")


@lru_cache(maxsize=1 << 14)
def parse(text: str) -> Any:
    """A value as TLC prints it."""
    tokens = iter([*_TOKEN.findall(text), ""])
    return _value(next(tokens), tokens)[0]


def parse_state(text: str) -> dict[str, Any]:
    """A state as TLC prints it: a conjunction of `variable = value`."""
    parts = re.split(r"^(?:/\\ )?(\w+) = ", text, flags=re.MULTILINE)
    return {name: parse(value) for name, value in zip(parts[1::2], parts[2::2], strict=True)}


def _value(token: str, tokens: Iterator[str]) -> tuple[Any, str]:
    """The value that starts at the token, and the token that follows it."""
    close = _CLOSE.get(token)
    if close is None:
        after = next(tokens)
        if token[0] == '"':
            return re.sub(r"\\(.)", r"\1", token[1:-1]), after
        if after == "..":
            return frozenset(range(int(token), int(next(tokens)) + 1)), next(tokens)
        number = token.lstrip("-").isdigit()
        return int(token) if number else {"TRUE": True, "FALSE": False}.get(token, token), after
    items = []
    after = next(tokens)
    while after != close:
        item, after = _value(after, tokens)
        items.append(item)
        if after != close:
            after = next(tokens)  # a comma, |->, :> or @@
    if token == "{":
        return frozenset(items), next(tokens)
    if token == "<<":
        return tuple(items), next(tokens)
    return Record(zip(items[::2], items[1::2], strict=True)), next(tokens)


def camel(name: str) -> str:
    return name.title().replace("_", "")


def constants(values: Mapping[str, object]) -> list[str]:
    """Lines of a configuration, with Python's names as TLA+ writes them."""
    return [f"{camel(name)} = {literal(value)}" for name, value in values.items()]
