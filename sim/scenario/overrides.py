"""Replacing values in a document by dotted path, for --set and for sweeps."""

from __future__ import annotations

from typing import Any

from sim.base.errors import InputError, unknown
from sim.scenario.document import MAX_DEPTH, Items, Table, plain, read_yaml, scalar
from sim.scenario.fields import KeyPath, describe


def read_assignment(text: str) -> tuple[str, Any]:
    """`KEY.PATH=VALUE`. The value is YAML if it opens a list, a mapping or a string."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not key or not equals:
        raise InputError(f"cannot read --set {text!r}; write it like sessions.idle.count=100")
    if not value.startswith(("[", "{", "'", '"')):
        return key, plain(scalar(value))
    try:
        return key, plain(read_yaml(value, None))
    except InputError as error:
        raise InputError(error.cause, f"--set {key}") from None


def replaced(data: Any, key: str, value: Any) -> tuple[Any, KeyPath]:
    """A copy of the document with one value replaced, and the path to it."""
    parts = key.split(".")
    if not all(parts) or len(parts) > MAX_DEPTH:
        raise InputError(f"cannot read {key!r} as a path such as sessions.idle.count")
    return _replaced(data, parts, value, ())


def _replaced(data: Any, parts: list[str], value: Any, path: KeyPath) -> tuple[Any, KeyPath]:
    if not parts:
        return value, path
    here = ".".join(map(str, path))
    if isinstance(data, list):
        if parts[0] not in map(str, range(len(data))):
            raise InputError(f"{here} has items 0 to {len(data) - 1}, not {parts[0]!r}")
        index, items = int(parts[0]), Items(data)
        items[index], path = _replaced(data[index], parts[1:], value, (*path, index))
        return items, path
    if data is not None and not isinstance(data, dict):
        raise InputError(f"{here} is {describe(data)}, which has no key {parts[0]!r}")
    table = Table(data or {})
    # Keys may hold dots themselves: a sweep's do.
    taken = next((n for n in range(len(parts), 0, -1) if ".".join(parts[:n]) in table), 0)
    if path == ("sweep",) and not taken:
        taken = len(parts)
    elif path == ("sessions",) and not taken and len(parts) > 1:
        raise InputError(unknown("group", parts[0], table))
    key, rest = ".".join(parts[: taken or 1]), parts[taken or 1 :]
    table[key], path = _replaced(table.get(key), rest, value, (*path, key))
    return table, path
