"""All that the commands know of a mechanism, and a model: one protocol of it, within bounds."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from sim.base import plugins
from sim.base.errors import InputError, unknown
from sim.core.bounds import Bounds
from sim.core.machine import Machine, Move
from sim.core.protocol import BaseProtocol
from sim.core.providers import providers
from sim.core.run import Run
from sim.core.trace import Trace

if TYPE_CHECKING:
    from pydantic import BaseModel


class Pointless(InputError):
    """Bounds under which a situation's own event cannot happen."""


class Column(NamedTuple):
    """One column of the comparison table. It is left out if no run has the value."""

    heading: str  # a newline breaks it in two
    path: str  # into a run, such as totals.wakeups
    unit: str = ""  # "s", "ms", "us" or "ns" for a time, "share" for a part of 1, or "bytes"
    hide_zeros: bool = False  # also leave it out if it is zero in every run
    note: str = ""  # said under the table if the column shows


@dataclass(frozen=True)
class Situation:
    """What clients may do. A mechanism may add fields that say more than bounds can."""

    name: str
    description: str = ""
    bounds: Mapping[str, int] = field(default_factory=dict)
    #: False for one that only `hunt` takes by default, as it is too large to exhaust.
    exhaustive: bool = True


def by_name(*situations: Situation) -> dict[str, Situation]:
    return {each.name: each for each in situations}


@dataclass(frozen=True, kw_only=True)
class Spec:
    """A model in TLA+. Its modules define Spec, view, WatchStates, WatchSteps and Terminates."""

    extends: Sequence[str]
    constants: Sequence[str]  # lines of TLC's configuration
    definitions: str = ""
    library: Sequence[Path] = ()
    #: The move that led to a state, which the variable `last` names.
    move: Callable[[dict[str, Any]], Move] = lambda state: Move(**state["last"])
    #: For plain TLC: what replaces the first of `extends`, and the configuration's last lines.
    plain: tuple[str, Sequence[str]] = ("", ())
    #: The operators that a plugin's modules replace.
    overrides: Sequence[str] = ()

    def root(self, *more: str) -> str:
        extends = ", ".join([*self.extends, *more])
        return f"---- MODULE Run ----\nEXTENDS {extends}\n{self.definitions}====\n"

    def config(self, *lines: str) -> str:
        return "\n".join(["CONSTANTS", *(f"  {each}" for each in self.constants), *lines, ""])


@dataclass(frozen=True, kw_only=True, eq=False)
class Mechanism:
    """A part of PostgreSQL that a scenario's `model` can name. Subclass it to change a method."""

    name: str
    protocols: Sequence[BaseProtocol]
    #: What a scenario compares if it names none. The first is the one in use today.
    default_protocols: tuple[str, ...]
    #: Each in a sentence. The monitor watches these.
    properties: Mapping[str, str]
    #: The liveness and refinement properties, which only `check` decides. JSON calls them `claims`.
    temporal: Mapping[str, str] = field(default_factory=dict)
    #: For each of those, how a counterexample to it ends; and which are about liveness.
    failures: Mapping[str, str] = field(default_factory=dict)
    liveness: tuple[str, ...] = ()
    #: The known faults, each as the rest of the sentence "This is NAME, ...".
    faults: Mapping[str, str] = field(default_factory=dict)
    #: By property, the event that a search must have reached for it to have been tested.
    tested_by: Mapping[str, str] = field(default_factory=dict)
    situations: Mapping[str, Situation]
    bounds: Bounds
    #: For `hunt`: past an exhaustive search's reach.
    wider: Mapping[str, int] = field(default_factory=dict)
    machine: Callable[[Model], Machine]
    #: None where there is no TLA+ for a model, so that `check` searches the machine itself.
    spec: Callable[[Model], Spec | None] = lambda _: None
    #: How `hunt` drives the machine, if not by a sim.search.walk.Walk as it is.
    walk: Callable[[Model], Any] | None = None
    #: What to tell of a protocol that has failed in some of these models.
    advise: Callable[[Sequence[Model]], list[str]] | None = None
    #: Checks a scenario's keys, but for those that all mechanisms have.
    schema: type[BaseModel]
    #: Whether a scenario may have SQL: a `script`, `settings`, and a real server beside it.
    speaks_sql: bool = False
    simulate: Callable[[Any, Any], Run]  # a scenario, under a protocol
    #: One table each, with the verdict in the first.
    tables: tuple[tuple[Column, ...], ...]
    #: For charts: what a scenario's key or a run's measure is called on an axis.
    labels: Mapping[str, str] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        """It travels to a worker by name."""
        return named, (self.name,)

    def own(self, noun: str) -> str:
        """For a message: the noun, with this mechanism's name unless that goes without saying."""
        return noun if self is named() else f"{self.name} {noun}"

    def names(self, protocol: BaseProtocol) -> Mapping[str, str]:
        """The properties that the monitor watches under this protocol, which may add its own."""
        return self.properties

    def refuse_mistakes(self, protocol: Any) -> None:
        """Raise InputError if a rule of a user's own would not take effect as it is written."""

    def situation(self, name: str) -> Situation:
        if name.lower() not in self.situations:
            raise InputError(unknown(self.own("situation"), name, self.situations))
        return self.situations[name.lower()]

    def model(
        self,
        protocol: BaseProtocol,
        situation: str,
        changes: Mapping[str, int],
        *,
        wide: bool = False,
    ) -> Model:
        found = self.situation(situation)
        bounds = self.bounds.but(
            {**found.bounds, **(self.wider if wide else {}), **changes}, self.own("bound")
        )
        return Model(self, protocol, bounds, found)

    def tiny(self, model: Model) -> Model:
        """The model at bounds at which its whole state graph can be compared."""
        return model

    def smaller(self, model: Model) -> Iterable[Model]:
        """The models in which the shrinker tries a failing run, the smallest first."""
        return (model,)

    def saved(self, protocol: BaseProtocol, trace: Trace) -> Model:
        """The model of a saved trace. Raises ValueError if that is damaged."""
        if not isinstance(bounds := trace.get("bounds"), dict):
            raise ValueError("bounds: expected a mapping of names to numbers")
        situation = self.situation(trace["situation"]) if trace.get("situation") else None
        return Model(self, protocol, self.bounds.but(bounds), situation)


def mechanisms() -> dict[str, Mechanism]:
    """By name. The first is what a scenario or a trace with no `model` means."""
    found = [each for provide in providers for each in provide()]
    for module in plugins.loaded.values():
        found += [each for each in vars(module).values() if isinstance(each, Mechanism)]
    return {each.name: each for each in found}


def named(name: str | None = None) -> Mechanism:
    known = mechanisms()
    if name is not None and str(name).lower() not in known:
        raise InputError(unknown("model", str(name), known))
    return next(iter(known.values())) if name is None else known[name.lower()]


@dataclass(frozen=True)
class Model:
    """One protocol within bounds. With no situation, as in a timed run, clients are free."""

    mechanism: Mechanism
    protocol: Any
    bounds: Any
    situation: Any = None
    #: An exhaustive search may leave out interleavings that cannot matter.
    reduced: bool = True
    #: The known faults that do not count as violations.
    excused: frozenset[str] = frozenset()
    #: The fields that a user's hooks are known to use. None until a search has found out.
    seen: frozenset[str] | None = None

    def machine(self) -> Machine:
        return self.mechanism.machine(self)

    @property
    def situation_name(self) -> str:
        return str(self.situation.name) if self.situation else ""
