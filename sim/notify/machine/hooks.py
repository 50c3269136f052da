"""Calling a user's hooks, and seeing what they read and store.

While one runs, the machine's objects belong to subclasses whose fields report each access. That
holds however the access is spelled and in whichever file it stands.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from contextvars import ContextVar
from copy import copy
from dataclasses import replace
from functools import cache, partial
from types import FrameType
from typing import Any, NamedTuple

from sim.base.errors import InputError
from sim.notify.machine import fields, steps
from sim.notify.machine.queue import Queue
from sim.notify.machine.shared import SharedMemory
from sim.notify.machine.state import Backend, Transaction
from sim.notify.protocols.plugins import own_hooks
from sim.notify.protocols.protocol import Protocol

#: The checks and the traces call these too, at moments that the design does not choose.
QUERIES = frozenset(
    {"resume", "holders", "hold_of", "tail_limit", "fields", "notices", "invariants"}
)
#: In `Hooks.seen`, for whatever no narrower name stands for.
ANYTHING = "anything"

_running: ContextVar[Hooks] = ContextVar("hooks")
_real_dict = vars(SharedMemory)["__dict__"].__get__


class _Store(NamedTuple):
    value: object
    hook: str
    file: str
    line: int


class Hooks:
    """The hooks of one machine."""

    def __init__(self, m: Queue) -> None:
        self.m = m
        #: The fields that they have used, other than those in plain sight, such as "slot.pc".
        self.seen: set[str] = set()
        self.calls = 0
        #: Set by a search: every backend is watched, not only a hook's arguments.
        self.everyone: list[Backend] = []
        #: Those that never listen. Of such a notifier, only the database is in plain sight.
        self.notifiers: frozenset[Backend] = frozenset()
        #: Makes the call, given the hook's name. A search puts its own checks around it.
        self.around: Callable[[str, Callable[[], Any]], Any] = lambda _, call: call()
        self._hook = ""
        self._stored: dict[tuple[object, str], _Store] = {}
        self._refusal: InputError | None = None

    def bind(self, protocol: Protocol) -> Protocol:
        """The protocol with copies of the user's parts, whose hooks are called through here."""
        parts = {}
        for key, hooks in own_hooks(protocol).items():
            part = parts[key] = copy(getattr(protocol, key))
            for name, adds_m in hooks.items():
                vars(part).pop(name, None)  # it may have been bound to another machine
                vars(part)[name] = partial(self._call, name, getattr(part, name), adds_m)
            if "woken" in hooks:
                vars(part)["keeps_state"] = True
        return replace(protocol, **parts)

    def stored(self, thing: object, name: str) -> bool:
        """Has a hook stored this field during the step under way?"""
        return (thing, name) in self._stored

    def step_ended(self, step: str) -> None:
        if not self._stored:
            return
        stored, self._stored = self._stored, {}
        for (thing, name), store in stored.items():
            # ChooseTargets goes on to pass over a slot from wherever a hook has put it.
            built_on = step == steps.CHOOSE_TARGETS and name.endswith("pos")
            gone = isinstance(thing, Backend) and thing.pc is steps.GONE
            if getattr(thing, name, store.value) != store.value and not (built_on or gone):
                raise InputError(
                    f"{store.hook} stores {fields.spelled(thing, name)}, which the rest of {step} "
                    "overwrites; store it in a later hook, or override the rule that follows",
                    store.file,
                    store.line,
                )

    def _call(
        self, name: str, hook: Callable[..., Any], adds_m: bool, *args: Any, **kw: Any
    ) -> Any:
        m = self.m
        if adds_m and not (args and args[0] is m):
            args = (m, *args)
        if self._hook:
            return hook(*args, **kw)
        if name == "jump":  # it takes part in ReadPage, which is otherwise its backend's alone
            self.seen.add("slot.cursor")
        result = self.around(name, partial(self._watched, name, partial(hook, *args, **kw), args))
        if name == "hold_of" and result is not hook and callable(result):
            return partial(self._call, "hold_of", result, False)
        if name == "stops_for" and type(result) not in (set, frozenset, list, tuple):
            return _Lazy(partial(self._call, name, result.__contains__, False))
        return result

    def _watched(self, name: str, call: Callable[[], Any], args: Iterable[Any]) -> Any:
        things = self._within_reach(args)
        self._hook, token = name, _running.set(self)
        self.calls += 1
        for thing, kind in things.items():
            thing.__class__ = _watching(kind, thing in self.notifiers)
        try:
            result = call()
            result = list(result) if isinstance(result, Iterator) else result
        finally:
            for thing, kind in things.items():
                object.__setattr__(thing, "__class__", kind)
            self._hook = ""
            _running.reset(token)
            if self._refusal:  # even if the hook has caught it
                raise self._refusal
        return result

    def _within_reach(self, args: Iterable[Any]) -> dict[Any, type]:
        m = self.m
        found: list[Any] = [m, m.helper, *self.everyone, *m.running, *m.unannounced]
        found += [b.txn for b in self.everyone if b.txn]
        for each in args:
            found += each if type(each) is list else [each]
        return {each: type(each) for each in found if each is m or type(each) in _KINDS}

    def note_read(self, name: str, frame: FrameType) -> None:
        if name == "m.monitor" and not _ours(frame):
            self._refuse("reads m.monitor, which belongs to the checks", frame)
        # What the bundled rules read is part of the argument for the reduction.
        if not frame.f_globals.get("__name__", "").startswith(_BUNDLED):
            self.seen.add(name)

    def note_store(self, thing: Any, name: str, value: object, frame: FrameType) -> None:
        spelled = fields.spelled(thing, name)
        if thing in self.notifiers:
            self.seen.add(ANYTHING)
        if _ours(frame):
            self._stored.pop((thing, name), None)  # the hook itself has called for that
            return
        if self._hook in QUERIES:
            self._refuse(
                f"stores {spelled}, but the checks call it too, so it may only read", frame
            )
        if not fields.may_store(thing, name):
            where = "under another name on m, or in slot.extra"
            self._refuse(f"stores {spelled}, which is the machine's own; keep yours {where}", frame)
        if name == "taken":
            self.seen.add("slot.cursor")
        elif spelled in fields.WATCHED or spelled in ("m.head", "m.tail", "slot.channels"):
            self.seen |= {spelled, ANYTHING}
        if name == "interrupt" and value and isinstance(thing, Backend):
            self.m.interrupt(thing, "channel")  # so that a driver hears of it
        self._stored[thing, name] = _Store(
            value, self._hook, frame.f_code.co_filename, frame.f_lineno
        )

    def _refuse(self, what: str, frame: FrameType) -> None:
        self._refusal = InputError(f"{self._hook} {what}", frame.f_code.co_filename, frame.f_lineno)
        raise self._refusal


class _Lazy(NamedTuple):
    """A container of the user's own, whose test is a hook too."""

    test: Callable[[object], bool]

    def __contains__(self, item: object) -> bool:
        return self.test(item)


_KINDS = (Backend, Transaction)
_BUNDLED = ("sim.notify.protocols.", "sim.notify.machine.shared", __name__)


def _ours(frame: FrameType) -> bool:
    return bool(frame.f_globals.get("__name__", "").startswith("sim."))


@cache
def _watching(kind: type, notifier: bool) -> type:
    def store(self: object, name: str, value: object) -> None:
        _running.get().note_store(self, name, value, sys._getframe(1))
        object.__setattr__(self, name, value)

    prefix = fields.prefix(kind)
    names = fields.HIDDEN[prefix] if not notifier else fields.ALL[prefix] - {"database"}
    members: dict[str, object] = {"__slots__": (), "__setattr__": store}
    for name in names:
        members[name] = _field(kind, name, ANYTHING if notifier else f"{prefix}.{name}")
    if prefix == "m":
        members["__dict__"] = property(_Fields)
    return type(kind.__name__, (kind,), members)


def _field(kind: type, name: str, spelled: str) -> property:
    slot = getattr(kind, name, None)

    def get(self: object) -> Any:
        _running.get().note_read(spelled, sys._getframe(1))
        return slot.__get__(self) if slot else _real_dict(self)[name]

    def put(self: object, value: object) -> None:
        if slot:
            slot.__set__(self, value)
        else:
            _real_dict(self)[name] = value

    return property(get, put)


class _Fields(MutableMapping[str, Any]):
    """`vars(m)`, as another spelling of its attributes."""

    def __init__(self, m: object) -> None:
        self._m = m
        self._real: dict[str, Any] = _real_dict(m)

    def __getitem__(self, name: str) -> Any:
        if name in fields.HIDDEN["m"]:
            _running.get().note_read(f"m.{name}", sys._getframe(1))
        return self._real[name]

    def __setitem__(self, name: str, value: object) -> None:
        _running.get().note_store(self._m, name, value, sys._getframe(1))
        self._real[name] = value

    def __delitem__(self, name: str) -> None:
        delattr(self._m, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._real)

    def __len__(self) -> int:
        return len(self._real)
