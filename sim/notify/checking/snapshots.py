"""Saving, restoring and comparing the step machine's objects.

They are restored in place, as rules and the monitor know backends and transactions by identity.
A step changes few fields, so only those are copied, and states share the rest.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from itertools import compress, count
from operator import attrgetter, ne
from typing import Any, NamedTuple

from sim.base.errors import InputError
from sim.notify.machine.state import Backend, Entry, Transaction
from sim.sql.statement import Notification

_COPIES: dict[type, Callable[[Any], Any]] = {
    set: set.copy,
    list: lambda items: [_copy(each) for each in items],
    tuple: lambda items: tuple([_copy(each) for each in items]),
    dict: lambda table: {key: _copy(value) for key, value in table.items()},
    Counter: Counter,
}
_NAMES = {Backend: attrgetter("name"), Transaction: attrgetter("before"), Entry: attrgetter("at")}
_PLAIN = frozenset({int, str, bool, float, type(None), Notification})


def _copy(value: Any) -> Any:
    return _COPIES[type(value)](value) if type(value) in _COPIES else value


class Layout:
    """The fields of one class that a step can change."""

    def __init__(
        self, names: Iterable[str], ignored: Collection[str] = (), ordered: Collection[str] = ()
    ) -> None:
        """Those `ignored` do not tell states apart. The order of those `ordered` does."""
        self.names = tuple(sorted(names))
        self.read: Callable[[Any], tuple[Any, ...]] = attrgetter(*self.names)
        self.ignored = [name in ignored for name in self.names]
        self.ordered = [i for i, name in enumerate(self.names) if name in ordered]


class Snapshot(NamedTuple):
    layout: Layout
    values: tuple[Any, ...]
    keys: Sequence[Hashable]
    #: Equal for objects that are alike in every field that counts.
    number: int


class Snapshots:
    def __init__(self, layouts: Mapping[type, Layout]) -> None:
        self._layouts = layouts
        self._numbers: dict[Hashable, int] = {}
        self._last: dict[Any, Snapshot] = {}

    def number(self, key: Hashable) -> int:
        """Parts of states recur, so a search keeps each once."""
        return self._numbers.setdefault(key, len(self._numbers))

    def take(self, things: Iterable[Any]) -> dict[Any, Snapshot]:
        self._last = {thing: self._of(thing) for thing in things}
        return self._last

    def restore(self, taken: dict[Any, Snapshot]) -> None:
        for thing, (layout, values, _, _) in taken.items():
            now = layout.read(thing)
            if now != values or layout.ordered:
                for i in _changed(layout, now, values):
                    setattr(thing, layout.names[i], _copy(values[i]))
        self._last = taken

    def _of(self, thing: Any) -> Snapshot:
        if (last := self._last.get(thing)) is None:
            layout = self._layouts[type(thing)]
            nothing = (object(),) * len(layout.names)
            last = Snapshot(layout, nothing, nothing, 0)
        layout = last.layout
        now = layout.read(thing)
        if now == last.values and not layout.ordered:
            return last
        values, keys = list(last.values), list(last.keys)
        for i in _changed(layout, now, last.values):
            values[i] = _copy(now[i])
            keys[i] = None if layout.ignored[i] else _key(now[i], i in layout.ordered)
        return Snapshot(layout, tuple(values), keys, self.number(tuple(keys)))


def _changed(layout: Layout, now: tuple[Any, ...], then: tuple[Any, ...]) -> Iterable[int]:
    changed = compress(count(), map(ne, now, then))
    # Dictionaries that differ in order alone are equal.
    return [*changed, *(i for i in layout.ordered if now[i])] if layout.ordered else changed


def _key(value: Any, ordered: bool) -> Any:
    """The value as one that hashes, with the objects that it refers to by name."""
    kind = type(value)
    if kind in _PLAIN:
        return value
    if kind in _NAMES:
        return _NAMES[kind](value)
    if kind is dict or kind is Counter:
        items = [(_key(key, ordered), _key(each, ordered)) for key, each in value.items()]
        return tuple(items) if ordered else frozenset(items)
    if kind is set or kind is frozenset:
        return frozenset([_key(each, ordered) for each in value])
    if kind is list or isinstance(value, tuple):
        return tuple([_key(each, ordered) for each in value])
    raise InputError(
        f"a hook has put a {kind.__name__} in one of the machine's fields, where a search cannot "
        "restore it; keep it in slot.extra, or under a name of your own on m"
    )
