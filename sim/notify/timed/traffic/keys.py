"""The keys under `traffic`, beside those that any group has. docs/reference/logs.md has each."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, PlainValidator, StrictBool, StrictStr, ValidationInfo, model_validator

from sim.base.errors import unknown
from sim.notify.timed.traffic.events import TrafficFile
from sim.scenario.fields import At, Count, Name, Size, Strict
from sim.sql.statement import MAX_PAYLOAD

#: In a result: the connections that never listen, and those that do.
GROUPS = ("logged_clients", "logged_listeners")
TRAFFIC = "traffic"  # both, where they share a pool
#: Stands for a channel or a database that the log does not name.
NOWHERE = "not in the log"
ASSUMED_PAYLOAD = 32


def _file(value: Any, info: ValidationInfo) -> TrafficFile:
    if isinstance(value, TrafficFile):
        return value
    if not isinstance(value, str) or "\0" in value:
        raise ValueError("expected the name of a file that `notifysim import` wrote")
    return TrafficFile.at(Path((info.context or {}).get("folder", "."), value.replace("\\", "/")))


class Assumptions(Strict):
    """What to take where the log is silent."""

    payload: Annotated[Size, Field(le=MAX_PAYLOAD)] = ASSUMED_PAYLOAD
    flush: StrictBool = True
    listeners: StrictBool = True  # replay those that only their wakeups show
    channels: list[Name] = Field(default_factory=list)  # that they listen on
    doubtful: StrictBool = True  # send the notifications that may have been merged or undone
    hidden: Annotated[Count, Field(le=10_000)] = 0  # for each statement that may notify unseen
    synced: StrictBool = True  # an execute that may share a pipeline commits on its own
    stay: StrictBool = True  # a listener whose exit is not logged
    one_database: StrictBool = True  # connections whose database is not logged share one
    bursts: StrictBool = False  # all of a second's traffic is due at its start


class LogKeys(Strict):
    file: Annotated[TrafficFile, PlainValidator(_file)]
    database: StrictStr | None = None
    repeat: StrictBool = False
    assume: Assumptions = Assumptions()

    @model_validator(mode="after")
    def _database_is_logged(self) -> Self:
        if self.database is not None and (others := self.file.other_databases(self.database)):
            raise At(unknown("database of the log", self.database, others), "database")
        return self
