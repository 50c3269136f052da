"""A scenario that has been read and checked: one point of a sweep."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from sim.base.errors import InputError
from sim.core.run import Values
from sim.scenario.document import line_of
from sim.scenario.fields import KeyPath
from sim.scenario.programs import Piece
from sim.scenario.settings import DEFAULT_DATABASE, Settings
from sim.scenario.unknowns import Unknown
from sim.sql import Program
from sim.sql.statement import Effect


class Step(NamedTuple):
    session: str
    program: Program


@dataclass(frozen=True)
class Source:
    """Where each value of a scenario came from."""

    file: str | None
    data: Any
    #: The keys that an override or the sweep replaced, with the place to blame.
    changed: dict[KeyPath, tuple[str | None, int | None]] = field(default_factory=dict)

    def error(self, cause: str, *path: str | int) -> InputError:
        for prefix, place in reversed(self.changed.items()):
            if path and (path[: len(prefix)] == prefix or (path == prefix[:1] and self._new(path))):
                return InputError(cause, *place)
        return InputError(cause, self.file, line_of(self.data, path) or (1 if self.file else None))

    def _new(self, path: KeyPath) -> bool:
        return line_of(self.data, path) is None


@dataclass(frozen=True, kw_only=True)
class Scenario:
    name: str
    folder: Path  # that relative paths start from
    model: str
    protocols: tuple[Any, ...]
    seed: int
    settings: Settings
    databases: dict[str, str]
    #: Exactly one of these two. The workload is an instance of the model's schema.
    script: tuple[Step, ...] | None
    workload: Any
    parameters: Values  # the sweep's values at this point
    source: Source = field(repr=False)
    #: All its SQL but for the schema, each distinct piece once.
    programs: tuple[Program, ...] = field(default=(), repr=False)
    effects: tuple[Effect, ...] = ()
    #: SQL that only a throw-away server runs. None if there is no such key.
    schema: tuple[Piece, ...] | None = field(default=None, repr=False)
    #: Those that no override has settled.
    unknowns: dict[str, Unknown] = field(default_factory=dict, repr=False)

    @property
    def file(self) -> str | None:
        return self.source.file

    @property
    def fingerprint(self) -> str:
        """Equal for equal inputs, in any process."""
        from sim.base.journal import digest

        return digest(self)

    def database(self, session: str) -> str:
        return self.databases.get(session, DEFAULT_DATABASE)

    def error(self, cause: str, *path: str | int) -> InputError:
        """Bad input, at the line of a key such as "sessions", "writers", "loop"."""
        return self.source.error(cause, *path)
