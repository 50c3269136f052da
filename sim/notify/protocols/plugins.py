"""Which of a protocol's rules are a user's, and whether each would take effect as it is written."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from dataclasses import fields
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any

from sim.base.errors import InputError
from sim.notify.protocols.internals import Internals
from sim.notify.protocols.laggards import Laggards
from sim.notify.protocols.positions import Positions
from sim.notify.protocols.protocol import Protocol
from sim.notify.protocols.signals import Signals
from sim.notify.protocols.targets import ByChannel, Targets

_FOLDER = str(Path(__file__).parent)
_BASES = {
    "targets": Targets,
    "positions": Positions,
    "laggards": Laggards,
    "signals": Signals,
    "internals": Internals,
}
#: The operators of the spec that are named unlike their hooks.
_IN_TLA = {
    "start_pos": "start", "new_slot": "register", "has_unread": "choose", "on_chosen": "choose",
    "needs_waking": "pass_over", "hold": "hold_of", "several_with": "joined", "pending": "chosen",
    "signalled": "send", "laggards_to_wake": "choose", "publishes": "per_entry",
}  # fmt: skip


def own_hooks(protocol: Protocol) -> dict[str, dict[str, bool]]:
    """For each part that is a user's: its hooks, and whether each asks for `m` in addition."""
    parts: list[tuple[str, type]] = [(key, type(getattr(protocol, key))) for key in _BASES]
    return {key: _hooks(kind) for key, kind in parts if not _is_bundled(kind)}


def refuse_mistakes(protocol: Protocol) -> None:
    """Raise InputError for whatever a user has written that would silently have no effect."""
    for key, base in _BASES.items():
        part = getattr(protocol, key)
        if not isinstance(part, base):
            given = f"the class {part.__name__}" if isinstance(part, type) else repr(part)
            raise InputError(f"{key} of {protocol.name} takes a sim.{base.__name__}(), not {given}")
        kind: type = type(part)
        for cls in kind.__mro__[:-1]:
            for name, member in vars(cls).items():
                if name.startswith("__"):
                    continue
                if not _is_bundled(cls):
                    _check_member(part, cls, name)
                elif (code := _code(member)) and not code.co_filename.startswith(_FOLDER):
                    cause = f"{cls.__name__}.{name} has been replaced; override it in a subclass"
                    raise InputError(cause, code.co_filename, code.co_firstlineno)
        for name in vars(part).keys() & _signatures(kind).keys():
            raise InputError(f"{name} is set on one {kind.__name__}; define it in a subclass")
        if "notices" in _hooks(kind) and not protocol.internals.has_latch:
            raise _at(kind, "notices", "is asked only if the class sets has_latch = True")


def _is_bundled(cls: type) -> bool:
    return cls.__module__.startswith("sim.")


def _members(cls: type) -> set[str]:
    """Those that the bundled classes above it define."""
    above = (each for each in cls.__mro__ if _is_bundled(each))
    return {name for each in above for name in vars(each) if name[0] != "_"} | {"invariants"}


@cache
def _signatures(kind: type) -> dict[str, list[str]]:
    """Each hook's parameters."""
    base = next(each for each in kind.__mro__ if _is_bundled(each))
    hooks = {name: getattr(base, name, Internals.invariants) for name in _members(base)}
    return {
        name: list(inspect.signature(hook).parameters)[1:]
        for name, hook in hooks.items()
        if inspect.isfunction(hook)
    }


@cache
def _hooks(kind: type) -> dict[str, bool]:
    found = {}
    for name, usual in _signatures(kind).items():
        owner = next((cls for cls in kind.__mro__ if name in vars(cls)), None)
        if owner is None or _is_bundled(owner):
            continue
        hook = getattr(object.__new__(kind), name)
        try:
            signature = inspect.signature(hook)
            adds_m = usual[0] != "m" and [*signature.parameters][:1] == ["m"]
            signature.bind(*["m"] * adds_m, *usual)
        except TypeError:
            wanted = ", ".join(usual)
            also = "" if usual[0] == "m" else f", or (self, m, {wanted})"
            raise _at(owner, name, f"must take (self, {wanted}){also}") from None
        found[name] = adds_m
    return found


def _check_member(part: Any, cls: type, name: str) -> None:
    kind = type(part)
    if name in {each.name for each in fields(part)}:
        declared = "__dataclass_fields__" in vars(cls) and name in vars(cls).get(
            "__annotations__", ()
        )
        if not declared and getattr(kind, name) != getattr(part, name):
            value = getattr(kind, name)
            raise _at(cls, name, f"has no effect; write {kind.__name__}({name}={value!r})")
        return
    known = _members(kind)
    if name in known or _is_used(kind, name):
        return
    if name == "overflows" and not isinstance(part, ByChannel):
        raise _at(cls, name, "is never called: it is a hook of sim.ByChannel")
    for base in _BASES.values():
        if name in _members(base):
            raise _at(cls, name, f"is never called: it is a hook of sim.{base.__name__}")
    spellings = {each: each for each in known} | {k: v for k, v in _IN_TLA.items() if v in known}
    meant = {key.replace("_", ""): hook for key, hook in spellings.items()}
    given = name.lower().replace("_", "")
    close = get_close_matches(given, meant, n=1, cutoff=0.75)
    if _code(vars(cls)[name]):  # such as on_end_read and read_end
        close += [key for key in meant if key in given or sorted(key) == sorted(given)]
    if close:
        raise _at(cls, name, f"is never used; did you mean {meant[close[0]]}?")


def _is_used(kind: type, name: str) -> bool:
    """Is it a helper, which other code of its class or of its file names?"""
    members = [pair for cls in kind.__mro__ if not _is_bundled(cls) for pair in vars(cls).items()]
    files = [each.__globals__ for _, each in members if inspect.isfunction(each)]
    members += [pair for file in files[:1] for pair in file.items()]
    codes = (_code(each) for key, each in members if key != name)
    return any(name in names_in(code) for code in codes if code)


def names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from names_in(each)


def _code(member: object) -> CodeType | None:
    member = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
    return member.__code__ if inspect.isfunction(member) else None


def _at(cls: type, name: str, what: str) -> InputError:
    code = _code(inspect.getattr_static(cls, name))
    place = (code.co_filename, code.co_firstlineno) if code else (None, None)
    return InputError(f"{cls.__name__}.{name} {what}", *place)
