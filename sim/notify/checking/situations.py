"""Situations: reading their files, and choosing their bounds. Both engines take them from here."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from sim.base.errors import InputError, unknown
from sim.base.files import bundled, read_text
from sim.core import mechanism as core
from sim.core import trace
from sim.core.mechanism import Pointless
from sim.notify.checking.sessions import (
    COUNTS,
    MOST_CHANNELS,
    MOST_SESSIONS,
    NEEDS,
    BoundedSession,
    Bounds,
    Group,
    Permitted,
    sessions_of,
)
from sim.scenario.document import MAX_FILE, line_of, read_yaml
from sim.scenario.fields import At, Name, Strict, explain

#: Those that catch most wrong rules for their time come first, for --fail-fast.
_ORDER = (
    "joining", "peers", "laggards", "pages", "mid-page", "channels", "aborted-listen",
    "in-transaction", "mixed", "listen-order", "aborts", "crowd", "databases", "first-listen",
    "full-newcomer", "steady", "relisten", "newcomers", "read-error", "after-read-error", "full",
    "anything",
)  # fmt: skip
#: For `hunt`: past an exhaustive search's reach.
_WIDER = {"notifiers": 3, "listeners": 2, "entries": 12, "overlap": MOST_SESSIONS}


@dataclass(frozen=True)
class Situation(core.Situation):
    groups: tuple[Group, ...] = ()
    needs: tuple[str, ...] = ()
    #: Changes to `bounds`: for `hunt`, and for comparing whole state graphs.
    hunt: Mapping[str, int] = field(default_factory=dict)
    tiny: Mapping[str, int] = field(default_factory=dict)
    #: The bounds that `hunt` draws anew for each schedule, from 1 up to their value.
    vary: tuple[str, ...] = ()

    @property
    def counts(self) -> set[str]:
        """The bounds that size a group."""
        return {each.count_ for each in self.groups if isinstance(each.count_, str)}

    def sessions(self, bounds: Bounds) -> tuple[BoundedSession, ...]:
        return sessions_of(self.groups, bounds)

    def within(self, changes: Mapping[str, int], *, wide: bool = False) -> Bounds:
        """Its bounds with these changes. Raises Pointless if they leave it nothing to show."""
        own = Bounds().but(self.bounds)
        if wide and self.exhaustive:
            wider = {name: max(least, getattr(own, name)) for name, least in _WIDER.items()}
            own = own.but({**wider, "commands": min(3 * own.commands, 32), **self.hunt})
        bounds = self.recounted(own.but(changes))
        sessions = self.sessions(bounds)
        if changes and "cleanup_delay" not in changes and "first-listen" in self.needs:
            bounds = _with_moving_tail(bounds, sessions)
        if len({each.name for each in sessions}) < len(sessions):
            raise InputError(f"situation {self.name}: two sessions have the same name")
        if len(sessions) > MOST_SESSIONS:
            raise InputError(f"situation {self.name}: over the limit of {MOST_SESSIONS} sessions")
        for name in COUNTS:
            if changes.get(name, getattr(bounds, name)) != getattr(bounds, name):
                raise Pointless(f"situation {self.name} has no group that --{name} counts")
        given = " ".join(f"--{key.replace('_', '-')} {value}" for key, value in changes.items())
        for possible, lack in map(NEEDS.__getitem__, self.needs):
            if not possible(sessions, bounds):
                raise Pointless(
                    f"situation {self.name} would test nothing with {given or 'its bounds'}: {lack}"
                )
        return bounds

    def recounted(self, bounds: Bounds) -> Bounds:
        """A bound that sizes no group states how many such sessions there are."""
        sessions = self.sessions(bounds)
        found = {
            "notifiers": sum(1 for each in sessions if each.batches),
            "listeners": sum(1 for each in sessions if each.channels),
        }
        return replace(bounds, **{name: found[name] for name in found.keys() - self.counts})


def _with_moving_tail(bounds: Bounds, sessions: tuple[BoundedSession, ...]) -> Bounds:
    """A newcomer with no other listener starts at the tail, which must then be able to move."""
    guarded = {each.database for each in sessions if each.channels}
    if all(each.database in guarded for each in sessions if each.audible):
        return bounds
    pages = max(1, (bounds.entries - 1) // bounds.page_size)
    return replace(bounds, cleanup_delay=min(bounds.cleanup_delay, pages))


def _several(value: Any) -> Any:
    """One value stands for a list of one."""
    return [] if value is None else value if isinstance(value, list) else [value]


def _count(value: Any) -> Any:
    if value in COUNTS or (type(value) is int and 0 <= value <= MOST_SESSIONS):
        return value
    raise InputError(f"expected notifiers, listeners or a number from 0 to {MOST_SESSIONS}")


_Listed = BeforeValidator(_several)
_Channels = Annotated[tuple[Name, ...], _Listed]
_Size = Annotated[int, Field(strict=True, ge=1, le=16)]
_May = Literal["begin", "queue-usage", "disconnect", "abort", "read-error", "mix", "any-order"]


class _Permitted(Strict):
    database: Name = "db1"
    listening: _Channels = ()
    notify: _Channels = ()
    sizes: Annotated[tuple[_Size, ...], _Listed] = (1,)
    listen: _Channels = ()
    unlisten: _Channels = ()
    may: Annotated[tuple[_May, ...], _Listed] = ()

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        for key in ("listening", "notify", "listen", "unlisten"):
            if len(getattr(self, key)) > MOST_CHANNELS:
                raise At(f"{key}: over the limit of {MOST_CHANNELS} channels", key)
            if spaced := next((each for each in getattr(self, key) if ", " in each), None):
                raise At(f"{key}: write several channels as a list: [{spaced}]", key)
        if not 1 <= len(self.sizes) <= 4:
            raise At("sizes: expected one to four numbers", "sizes")
        return self

    def given(self) -> dict[str, Any]:
        values = {
            key: getattr(self, key) for key in Permitted._fields if key in self.model_fields_set
        }
        return {
            k: tuple(dict.fromkeys(v)) if isinstance(v, tuple) else v for k, v in values.items()
        }


class _Group(_Permitted):
    count: Annotated[Any, BeforeValidator(_count)] = None
    each: list[_Permitted] = Field(default_factory=list)

    def sessions(self) -> tuple[Permitted, ...]:
        return tuple(
            Permitted(**self.given() | each.given()) for each in self.each or [_Permitted()]
        )

    @model_validator(mode="after")
    def _can_happen(self) -> Self:
        if self.each and self.count is None:
            raise At("`each` needs `count`, the number of sessions that take turns at it", "each")
        for session in self.sessions():
            heard = {*session.listening, *session.listen}
            if "queue-usage" in session.may and "begin" not in session.may:
                raise At("queue-usage is called inside a transaction: add begin", "may")
            if "abort" in session.may and not (
                session.notify or session.listen or session.unlisten
            ):
                raise At("abort needs a transaction to strike: add notify or listen", "may")
            if "read-error" in session.may and not (
                session.listen or (heard and (session.notify or "begin" in session.may))
            ):
                raise At(
                    "a session outlives a read-error only in a first LISTEN or at the end of a "
                    "command: give it listen, or listening and begin",
                    "may",
                )
            if idle := [each for each in session.unlisten if each not in heard]:
                raise At(f"unlisten: the session is never on channel {idle[0]!r}", "unlisten")
        return self


class _File(Strict):
    format: Literal[1] = 1
    description: str = ""
    sessions: dict[Name, _Group]
    bounds: dict[str, Any] = Field(default_factory=dict)
    needs: Annotated[tuple[str, ...], _Listed] | None = None
    hunt: dict[str, Any] = Field(default_factory=dict)
    tiny: dict[str, Any] = Field(default_factory=dict)
    vary: Annotated[tuple[Literal["page_size", "cleanup_delay"], ...], _Listed] = ()
    exhaustive: bool = True

    @model_validator(mode="after")
    def _known(self) -> Self:
        for key in ("bounds", "hunt", "tiny"):
            for name, value in getattr(self, key).items():
                try:
                    Bounds().but({name: value})
                except InputError as error:
                    raise At(error.cause, key, name) from None
        for name in self.needs or ():
            if name not in NEEDS:
                raise At(unknown("need", name, NEEDS), "needs")
        if "bgworker" in self.sessions:
            raise At("bgworker is the name of the server's helper", "sessions", "bgworker")
        return self


def read_situation(path: str | Path) -> Situation:
    file = str(path)
    data = read_yaml(read_text(path, limit=MAX_FILE), file)
    if not isinstance(data, dict):
        raise InputError("a situation is a mapping with the key `sessions`", file)
    try:
        given = _File.model_validate(data)
    except ValidationError as failure:
        error, keys = explain(failure, _File)
        raise InputError(error.cause, file, line_of(data, keys)) from None
    groups = tuple(
        Group(name, each.count, each.sessions()) for name, each in given.sessions.items()
    )
    sessions = [session for group in groups for session in group.sessions]
    commands = any(p.listen or p.unlisten or {"begin", "disconnect"} & {*p.may} for p in sessions)
    lists = [each for p in sessions for each in (p.notify, p.listen, p.unlisten)]
    # Whatever the file permits can happen, unless it says otherwise.
    bounds = {
        "channels": max([1, *map(len, lists)]),
        "page_size": max([1, *(size for p in sessions for size in p.sizes)]),
        "commands": 2 if commands else int(any("read-error" in p.may for p in sessions)),
    }
    needs = ["delivery", "command"] if commands else ["delivery"]
    return Situation(
        name=Path(path).stem,
        description=" ".join(given.description.split()),
        bounds=bounds | given.bounds,
        exhaustive=given.exhaustive,
        groups=groups,
        needs=tuple(needs if given.needs is None else given.needs),
        hunt=given.hunt,
        tiny=given.tiny,
        vary=tuple(given.vary),
    )


@cache
def _bundled(name: str) -> Situation:
    return read_situation(bundled("models", "situations", f"{name}.yaml"))


class _Bundled(Mapping[str, Situation]):
    """Each file is read when it is first wanted, as most commands want none."""

    def __getitem__(self, name: str) -> Situation:
        if name not in _ORDER:
            raise KeyError(name)
        return _bundled(name)

    def __iter__(self) -> Iterator[str]:
        return iter(_ORDER)

    def __len__(self) -> int:
        return len(_ORDER)


SITUATIONS = _Bundled()


def situation(name: str) -> Situation:
    """A bundled one by its name, or the user's own by its file."""
    if name.lower() in _ORDER:
        return SITUATIONS[name.lower()]
    if Path(name).suffix.lower() in (".yaml", ".yml") or Path(name).is_file():
        return read_situation(name)
    raise InputError(unknown("situation", name, _ORDER) + " (model notify), or a FILE.yaml")


def backends(model: core.Model) -> list[trace.Backend]:
    """The backends, as a trace lists them."""
    sessions = model.situation.sessions(model.bounds)
    return [{"name": r.name, "database": r.database, "channels": [*r.channels]} for r in sessions]
