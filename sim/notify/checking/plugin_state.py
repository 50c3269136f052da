"""What a user's hooks keep on `m` and in `slot.extra`, as a part of a search's state."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from copy import deepcopy
from enum import Enum
from random import Random
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, NamedTuple

from sim.base.errors import InputError
from sim.notify.machine import fields
from sim.notify.machine.shared import SharedMemory
from sim.notify.machine.state import Backend, Entry, Transaction

_ATOMS = frozenset({int, str, bytes, type(None), range})
_CONSTANTS = (type, ModuleType, BuiltinFunctionType, Enum)
_CONTAINERS = (list, dict, set)


class Frozen(NamedTuple):
    #: Equal only for values that no hook could tell apart.
    key: Hashable
    #: The backends, transactions and entries that the values refer to.
    refers: list[Any]


class PluginState:
    def __init__(self, m: SharedMemory, backends: Sequence[Backend]) -> None:
        self._m = m
        self._backends = [*backends, m.helper]

    def _own(self) -> dict[str, object]:
        held = vars(self._m)
        return {name: held[name] for name in sorted(held.keys() - fields.ALL["m"])}

    def frozen(self) -> Frozen:
        freezer = _Freezer(self._m, self._backends)
        own = [(name, freezer.key(value, f"m.{name}")) for name, value in self._own().items()]
        extra = [freezer.key(b.extra, "slot.extra") for b in self._backends]
        return Frozen((*own, *extra), freezer.refers)

    def copy(self, frozen: Frozen) -> Any:
        return self._copied((self._own(), [b.extra for b in self._backends]), frozen)

    def restore(self, saved: Any, frozen: Frozen) -> None:
        own, extras = self._copied(saved, frozen)
        for name in self._own():
            delattr(self._m, name)
        vars(self._m).update(own)
        for b, extra in zip(self._backends, extras, strict=True):
            b.extra = extra

    def _copied(self, values: Any, frozen: Frozen) -> Any:
        """All in one go, so that a list which two slots share is still shared."""
        return deepcopy(values, {id(each): each for each in (self._m, *frozen.refers)})


class _Freezer:
    def __init__(self, m: SharedMemory, backends: Sequence[Backend]) -> None:
        self._m, self._backends = m, backends
        self.refers: list[Any] = []
        self._met: dict[int, tuple[int, Any]] = {}

    def key(self, value: Any, where: str) -> Any:
        kind = type(value)
        if kind in _ATOMS:
            return value
        if kind is bool or kind is float:
            return kind, value
        if kind is tuple:
            return kind, *[self.key(each, where) for each in value]
        if kind is frozenset:
            return kind, frozenset([self.key(each, where) for each in value])
        if value is self._m:
            return "m", None
        if kind in (Backend, Transaction, Entry):
            return self._reference(value)
        if id(value) in self._met:
            return "again", self._met[id(value)][0]
        self._met[id(value)] = len(self._met), value
        if kind in _CONTAINERS and (where != "slot.extra" or len(self._met) > 1):
            self._refuse_the_machines(value, where)
        if kind is dict:
            return kind, *[(self.key(k, where), self.key(v, where)) for k, v in value.items()]
        if kind is list:
            return kind, *[self.key(each, where) for each in value]
        if isinstance(value, set):
            return kind, frozenset([self.key(each, where) for each in value])
        return self._object(value, where)

    def _reference(self, value: Any) -> Any:
        if value not in self.refers:
            self.refers.append(value)
        if type(value) is Backend:
            return Backend, value.name
        owner = next((b.name for b in self._backends if b.txn is value), None)
        place = value.at if type(value) is Entry else value.before
        return type(value), owner, place, self.refers.index(value)

    def _refuse_the_machines(self, value: object, where: str) -> None:
        """A restored state has new containers, which the hook's name would no longer follow."""
        m = self._m
        held = [m.listeners, m.channel_map, m.unannounced, m.flagged, m.several, m.timers]
        held += [m.entries, m.backends, m.signalling, *m.channel_map.values()]
        for b in self._backends:
            held += b.channels, b.targets
        if id(value) in map(id, held):
            raise InputError(f"{where} holds one of the machine's own containers; store a copy")

    def _object(self, value: Any, where: str) -> Any:
        """By what pickle would save of it."""
        if isinstance(value, _CONSTANTS):
            return value
        if isinstance(value, FunctionType) and not value.__closure__:
            return value.__code__, self.key(value.__defaults__, where)
        try:
            if isinstance(value, Random | FunctionType | Iterator):
                raise TypeError
            parts = value.__reduce_ex__(4)
        except TypeError:
            cause = f"{where} holds a {type(value).__name__}, which a search cannot restore"
            raise InputError(f"{cause}; keep plain data there") from None
        whole = (list(each) if isinstance(each, Iterator) else each for each in parts)
        return tuple(self.key(each, where) for each in whole)
