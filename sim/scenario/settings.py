"""Server settings, under PostgreSQL's names and within its ranges."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from sim.base.errors import InputError, unknown
from sim.scenario.fields import At, Count, Strict, parse_size
from sim.sql.lexer import SqlError
from sim.sql.settings import COMMIT_LEVELS, TIMEOUTS, assignment

BLCKSZ = 8192
MAX_NOTIFY_QUEUE_PAGES = 1_048_576
DEFAULT_DATABASE = "postgres"
_OF_A_SESSION = ("synchronous_commit", "default_transaction_read_only", *TIMEOUTS)


def _pages(value: Any) -> Any:
    """A number counts pages, as in postgresql.conf."""
    if isinstance(value, str) and not value.strip().isdigit():
        return parse_size(value) // BLCKSZ
    return value


Pages = Annotated[Count, BeforeValidator(_pages)]


class Settings(Strict):
    max_notify_queue_pages: Annotated[Count, Field(ge=64, le=2**31 - 1)] = MAX_NOTIFY_QUEUE_PAGES
    notify_buffers: Annotated[Pages, Field(ge=16, le=131_072, multiple_of=16)] = 16
    synchronous_commit: bool = True
    fsync: bool = True
    commit_delay: Annotated[Count, Field(le=100_000)] = 0  # microseconds
    commit_siblings: Annotated[Count, Field(le=1000)] = 5
    #: None stands for as many as the scenario needs.
    max_connections: Annotated[Count, Field(ge=1, le=262_143)] | None = None
    #: Those that mean something to a real server alone.
    others: dict[str, str] = Field(default_factory=dict)
    #: Those that a session starts with and may SET, as they were written.
    session: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _sort_out(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        modelled = [name for name in cls.model_fields if name not in ("others", "session")]
        modelled += _OF_A_SESSION
        own = {key.lower(): value for key, value in data.items() if key.lower() in modelled}
        session = {name: str(own.pop(name)).lower() for name in _OF_A_SESSION if name in own}
        for name, value in session.items():
            try:
                assignment(name, value)
            except SqlError as error:
                raise At(error.cause, name) from None
        if level := session.get("synchronous_commit"):
            own["synchronous_commit"] = COMMIT_LEVELS[level] != "off"
        others: dict[str, str] = {}
        for key in (key for key in data if key.lower() not in modelled):
            from sim.scenario.harmless import HARMLESS, harmless

            if key.lower() not in HARMLESS:
                raise At(unknown("setting", key, [*modelled, *HARMLESS]), key)
            try:
                others |= harmless({key: data[key]})
            except InputError as error:
                raise At(error.cause, key) from None
        return own | {"others": others, "session": session}

    def not_modelled(self) -> list[str]:
        return list(self.others)

    def session_defaults(self) -> dict[str, bool | int | str]:
        values = {name: assignment(name, text)[0].value for name, text in self.session.items()}
        return {name: value for name, value in values.items() if value is not None}

    def for_server(self) -> dict[str, str]:
        """Those that the scenario sets for the whole server, as postgresql.conf writes them."""
        given = self.model_dump(
            exclude_unset=True, exclude_none=True, exclude={"others", "session"}
        )
        return self.others | {
            name: ("on" if value else "off") if isinstance(value, bool) else str(value)
            for name, value in given.items()
        }
