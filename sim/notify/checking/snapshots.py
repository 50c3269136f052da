"""Saving, restoring and comparing the step machine's objects, whatever fields they have.

They are restored in place, as rules and the monitor know backends and transactions by identity.
A step changes few fields, so only those are copied, and states share the rest.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache
from itertools import compress, count
from operator import attrgetter, ne
from typing import Any, NamedTuple

from sim.notify.machine.state import Backend, Entry, Transaction

_COPIES: dict[type, Callable[[Any], Any]] = {
    set: set.copy,
    list: lambda items: [_copy(each) for each in items],
    dict: lambda table: {key: _copy(value) for key, value in table.items()},
    Counter: Counter,
}
_NAMES = {Backend: attrgetter("name"), Transaction: attrgetter("before"), Entry: attrgetter("at")}


def _copy(value: Any) -> Any:
    return _COPIES[type(value)](value) if type(value) in _COPIES else value


@cache
def _slots(cls: type) -> tuple[str, ...]:
    return tuple(name for each in cls.__mro__ for name in vars(each).get("__slots__", ()))


class Snapshot(NamedTuple):
    size: int  # of its __dict__
    names: tuple[str, ...]
    read: Callable[[Any], tuple[Any, ...]]
    values: tuple[Any, ...]
    keys: Sequence[Hashable]
    #: Equal for objects that are alike in every field that counts.
    number: int


class Snapshots:
    def __init__(self, fixed: frozenset[str], ignored: frozenset[str], ordered: set[str]) -> None:
        """Fields that never change, that do not count, and dictionaries whose order counts."""
        self._fixed, self._ignored, self._ordered = fixed, ignored, ordered
        self._numbers: dict[Hashable, int] = {}
        self._last: dict[Any, Snapshot] = {}

    def number(self, key: Hashable) -> int:
        """Parts of states recur, so a search keeps each once."""
        return self._numbers.setdefault(key, len(self._numbers))

    def take(self, things: Iterable[Any]) -> dict[Any, Snapshot]:
        self._last = {thing: self._of(thing) for thing in things}
        return self._last

    def restore(self, taken: dict[Any, Snapshot]) -> None:
        for thing, (size, names, read, values, _, _) in taken.items():
            if fields := getattr(thing, "__dict__", None):
                if len(fields) != size:  # a plugin keeps something of its own there
                    for name in fields.keys() - self._fixed - {*names}:
                        del fields[name]
                    fields.update(dict.fromkeys({*names} - fields.keys()))
                for name in self._ordered.intersection(fields):
                    fields[name] = _copy(values[names.index(name)])
            if (now := read(thing)) != values:
                for i in compress(count(), map(ne, now, values)):
                    setattr(thing, names[i], _copy(values[i]))
        self._last = taken

    def _of(self, thing: Any) -> Snapshot:
        last, size = self._last.get(thing), len(getattr(thing, "__dict__", ()))
        if last is None or last.size != size:
            kind: type = type(thing)
            found = _slots(kind) or sorted(vars(thing))
            names = tuple(name for name in found if name not in self._fixed)
            nothing = (object(),) * len(names)
            last = Snapshot(size, names, attrgetter(*names), nothing, nothing, 0)
        if (now := last.read(thing)) == last.values:
            return last
        values, keys = list(last.values), list(last.keys)
        for i in compress(count(), map(ne, now, last.values)):
            name, value = last.names[i], now[i]
            values[i] = _copy(value)
            keys[i] = None if name in self._ignored else _key(value, name in self._ordered)
        return Snapshot(*last[:3], tuple(values), keys, self.number(tuple(keys)))


def _key(value: Any, ordered: bool) -> Any:
    """The value as one that hashes, with the objects that it refers to by name."""
    kind = type(value)
    if kind is int or kind is str or kind is bool:
        return value
    if kind in _NAMES:
        return _NAMES[kind](value)
    if isinstance(value, dict):
        items = [(_key(key, ordered), _key(each, ordered)) for key, each in value.items()]
        return tuple(items) if ordered else frozenset(items)
    if kind is set or kind is frozenset:
        return frozenset([_key(each, ordered) for each in value])
    return tuple([_key(each, ordered) for each in value]) if kind in (list, tuple) else value
