"""Refusing hooks that keep state where a search cannot restore it, or that depend on chance.

Everything that their code can reach is compared before and after each call: globals, `self`,
classes, closures and defaults, in the plugin and in whatever it calls.
"""

from __future__ import annotations

import gc
import sys
from array import array
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from copy import copy
from datetime import date
from functools import partial
from io import IOBase
from random import Random
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FrameType,
    FunctionType,
    MappingProxyType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any

from sim.base.errors import InputError
from sim.notify.protocols.plugins import names_in

_ADVICE = "A search goes back to earlier states, so keep state in slot.extra or on m"
#: Modules of the standard library whose objects are made to hold a program's data.
_HOLDERS = frozenset({"types", "collections", "weakref", "argparse", "queue", "_thread"})
#: C functions of these bring in what is no part of the model.
_WORLD = frozenset({"time", "posix", "nt", "io", "_io", "_socket", "_uuid", "_contextvars"})
#: They read the clock or a file for their own ends.
_HARMLESS = ("importlib", "logging", "warnings", "linecache", "_frozen_importlib")


def _is_users(module: str | None) -> bool:
    top = (module or "").partition(".")[0]
    return top == "__main__" or not (top == "sim" or top in sys.stdlib_module_names)


class Outside:
    def __init__(self, parts: Iterable[object]) -> None:
        self._visited: dict[int, object] = {}
        self._codes: set[CodeType] = set()
        #: Containers, each with a name and a copy. One comparison of two lists covers them all.
        self._names: list[str] = []
        self._live: list[Any] = []
        self._copies: list[Any] = []
        #: What is no container, as functions that read it.
        self._readers: list[tuple[str, Callable[[], object]]] = []
        self._values: list[object] = []
        self._chance: tuple[str, FrameType, int] | None = None
        for part in parts:
            for name, value in vars(part).items():
                self._visit(value, f"self.{name}", used=True)
            self._visit(type(part), type(part).__name__, used=True)

    def call(self, hook: str, part_fields: list[dict[str, object]], call: Callable[[], Any]) -> Any:
        """`part_fields` are the `__dict__` of each `self`."""
        if self._changed():  # between two searches of one process
            self._copies = [_shallow(each) for each in self._live]
            self._values = [read() for _, read in self._readers]
        selves, earlier = [each.copy() for each in part_fields], sys.getprofile()
        # A collection runs other code's finalizers and callbacks, which would pass for the hook's.
        collecting = gc.isenabled()
        gc.disable()
        sys.setprofile(self._profile)
        try:
            result = call()
        finally:
            sys.setprofile(earlier if callable(earlier) else None)
            if collecting:
                gc.enable()
        if self._chance:
            (name, frame, line), self._chance = self._chance, None
            cause = f"{hook} calls {name}, whose result a search cannot repeat"
            raise InputError(cause, frame.f_code.co_filename, line)
        pairs = zip(part_fields, selves, strict=True)
        name = self._changed() or next((_which("self.", *p) for p in pairs if _differ(*p)), "")
        if name:
            raise InputError(f"{hook} changes {name}. {_ADVICE}")
        return result

    def _changed(self) -> str:
        if _differ(self._live, self._copies):
            every = zip(self._names, self._live, self._copies, strict=True)
            return next(_which(name, now, then) for name, now, then in every if _differ(now, then))
        for (name, read), value in zip(self._readers, self._values, strict=True):
            if _differ(read(), value):
                return name
        return ""

    def _profile(self, frame: FrameType, event: str, arg: Any) -> None:
        if event == "call" and frame.f_code not in self._codes:
            self._codes.add(frame.f_code)
            if _is_users(frame.f_globals.get("__name__")) and not _user_frame(frame)[1]:
                self._globals(frame.f_globals, frame.f_code)
        elif event == "c_call" and arg.__module__ != "builtins":
            owner = arg.__self__
            clock = isinstance(owner, type) and issubclass(owner, date)
            if arg.__module__ in _WORLD or clock or "Random" in type(owner).__name__:
                user, harmless = _user_frame(frame)
                if user and not harmless:
                    self._chance = arg.__qualname__, user, user.f_lineno

    def _watch(self, container: Any, name: str) -> None:
        self._names.append(name)
        self._live.append(container)
        self._copies.append(_shallow(container))

    def _read(self, name: str, read: Callable[[], object]) -> None:
        self._readers.append((name, read))
        self._values.append(read())

    def _globals(self, space: dict[str, Any], code: CodeType | None) -> None:
        for name in {*names_in(code)} & space.keys() if code else ():
            self._visit(space[name], f"the global {name}", used=True)
        if self._visited.setdefault(id(space), None) is None:
            self._visited[id(space)] = space
            self._watch(space, "the global ")
            # A notebook's or a library's other globals are many, and none of the hook's business.
            if space.get("__name__") != "__main__" and "-packages" not in space.get("__file__", ""):
                for name, value in list(space.items()):
                    if not name.startswith("__"):
                        self._visit(value, f"the global {name}", used=False)

    def _visit(self, value: Any, name: str, *, used: bool) -> None:
        """`used` is false for what the code does not name, but could get at."""
        if isinstance(value, Iterator | Random) and not isinstance(value, IOBase):
            if used:
                raise InputError(f"{name} is a {type(value).__name__}, which has state. {_ADVICE}")
            return
        if isinstance(value, int | str | float | bytes | None) or id(value) in self._visited:
            return
        if not isinstance(value, dict) or "__builtins__" not in value:
            self._visited[id(value)] = value
            for where, each in list(self._inside(value, name)):
                self._visit(each, where, used=used)

    def _inside(self, value: Any, name: str) -> Iterator[tuple[str, Any]]:
        if isinstance(value, dict | list | set | deque | bytearray | array):
            self._watch(value, name)
        if isinstance(value, dict | list | set | deque | tuple | frozenset):
            yield from ((name, each) for each in value)
            yield from (
                (name, each) for each in (value.values() if isinstance(value, dict) else ())
            )
        elif isinstance(value, FunctionType):
            yield from self._function(value)
        elif isinstance(value, ModuleType):
            if _is_users(value.__name__) and "-packages" not in getattr(
                value, "__file__", "-packages"
            ):
                self._globals(vars(value), None)
        elif isinstance(value, type):
            for cls in (each for each in value.__mro__ if _is_users(each.__module__)):
                self._watch(vars(cls), f"{cls.__name__}.")
                members = (e for e in vars(cls).items() if not e[0].startswith("__dataclass"))
                yield from ((f"{cls.__name__}.{key}", each) for key, each in members)
        elif isinstance(value, MethodType | BuiltinMethodType | MethodWrapperType):
            yield from ((name, getattr(value, key, None)) for key in ("__self__", "__func__"))
        elif isinstance(value, partial):
            yield from ((name, each) for each in (value.func, value.args, value.keywords))
        elif isinstance(value, property | staticmethod | classmethod):
            yield name, value.fget if isinstance(value, property) else value.__func__
        else:
            yield from self._instance(value, name)

    def _function(self, function: FunctionType) -> Iterator[tuple[str, Any]]:
        if not _is_users(function.__globals__.get("__name__")):
            yield function.__name__, getattr(function, "__wrapped__", None)
            return
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with suppress(ValueError):  # not yet bound
                yield f"the closure's {name}", cell.cell_contents
                self._watch(cell, f"the closure's {name}")
        yield f"a default argument of {function.__name__}", function.__defaults__
        yield f"a default argument of {function.__name__}", function.__kwdefaults__
        yield f"{function.__name__}.", vars(function)
        self._globals(function.__globals__, None)

    def _instance(self, value: Any, name: str) -> Iterator[tuple[str, Any]]:
        kind = type(value)
        if hasattr(kind, "cache_info"):
            self._read(f"the cache of {name}", lambda: value.cache_info().currsize)
            yield name, value.__wrapped__
        elif kind.__module__ == "numpy" and hasattr(kind, "tobytes"):
            self._read(name, value.tobytes)
        elif _is_users(kind.__module__) or kind.__module__ in _HOLDERS:
            yield name, kind
            yield f"{name}.", _stored(value, "__dict__")
            for slot in (each for cls in kind.__mro__ for each in vars(cls).get("__slots__", ())):
                self._read(f"{name}.{slot}", partial(_stored, value, slot))
                yield f"{name}.{slot}", _stored(value, slot)


_watchers: dict[tuple[int, ...], tuple[Outside, tuple[object, ...]]] = {}


def outside_of(*parts: object) -> Outside:
    """A hunt makes thousands of machines of one protocol, so the last one's is kept."""
    key = tuple(map(id, parts))
    if (known := _watchers.get(key)) is None:
        _watchers.clear()
        known = _watchers[key] = Outside(parts), parts
    return known[0]


def _user_frame(frame: FrameType | None) -> tuple[FrameType | None, bool]:
    """The innermost frame of the user's code, and whether a harmless module is at work."""
    user = None
    while frame and frame.f_globals.get("__name__") != __name__:
        module = frame.f_globals.get("__name__", "")
        if module.startswith(_HARMLESS):
            return user, True
        user = user or (frame if _is_users(module) else None)
        frame = frame.f_back
    return user, False


def _stored(value: object, name: str) -> Any:
    """Past `__getattr__`, with which a library's stand-in objects run code, or raise."""
    try:
        return object.__getattribute__(value, name)
    except AttributeError:
        return None


def _shallow(container: Any) -> Any:
    if isinstance(container, CellType):
        return CellType(container.cell_contents)
    return dict(container) if isinstance(container, MappingProxyType) else copy(container)


def _differ(now: Any, then: Any) -> bool:
    try:
        return bool(now != then)
    except ValueError:  # an array has taken another's place
        return True


def _which(name: str, now: Any, then: Any) -> str:
    """A name that ends in a dot or a space stands for a namespace."""
    if not name.endswith((".", " ")):
        return name
    gone = object()
    keys = (key for key in (*now, *then) if now.get(key, gone) is not then.get(key, gone))
    return f"{name}{next(keys, '')}"
