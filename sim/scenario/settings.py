"""Server settings, under PostgreSQL's names and within its ranges."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from sim.base.errors import InputError, unknown
from sim.scenario.fields import At, Count, Strict, parse_size
from sim.sql.parser import FLUSHES

BLCKSZ = 8192
MAX_NOTIFY_QUEUE_PAGES = 1_048_576
DEFAULT_DATABASE = "postgres"


def _pages(value: Any) -> Any:
    """A number counts pages, as in postgresql.conf."""
    if isinstance(value, str) and not value.strip().isdigit():
        return parse_size(value) // BLCKSZ
    return value


def _flushes(value: Any) -> bool:
    if str(value).lower() not in FLUSHES:
        raise InputError(unknown("value", str(value), FLUSHES))
    return FLUSHES[str(value).lower()]


Pages = Annotated[Count, BeforeValidator(_pages)]


class Settings(Strict):
    max_notify_queue_pages: Annotated[Count, Field(ge=64, le=2**31 - 1)] = MAX_NOTIFY_QUEUE_PAGES
    notify_buffers: Annotated[Pages, Field(ge=16, le=131_072, multiple_of=16)] = 16
    synchronous_commit: Annotated[bool, BeforeValidator(_flushes)] = True
    fsync: bool = True
    #: None stands for as many as the scenario needs.
    max_connections: Annotated[Count, Field(ge=1, le=262_143)] | None = None
    #: Those that mean something to a real server alone.
    others: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _sort_out(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        modelled = [name for name in cls.model_fields if name != "others"]
        own = {key.lower(): value for key, value in data.items() if key.lower() in modelled}
        others: dict[str, str] = {}
        for key in (key for key in data if key.lower() not in modelled):
            from sim.scenario.harmless import HARMLESS, harmless

            if key.lower() not in HARMLESS:
                raise At(unknown("setting", key, [*modelled, *HARMLESS]), key)
            try:
                others |= harmless({key: data[key]})
            except InputError as error:
                raise At(error.cause, key) from None
        return own | {"others": others}

    def not_modelled(self) -> list[str]:
        return list(self.others)

    def for_server(self) -> dict[str, str]:
        """Those that the scenario sets, as postgresql.conf writes them."""
        given = self.model_dump(exclude_unset=True, exclude_none=True, exclude={"others"})
        return self.others | {
            name: ("on" if value else "off") if isinstance(value, bool) else str(value)
            for name, value in given.items()
        }
