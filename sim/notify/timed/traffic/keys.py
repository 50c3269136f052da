"""The keys under `traffic`, beside those that any group has. docs/reference/logs.md has each."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PlainValidator, StrictBool, StrictStr, ValidationInfo

from sim.notify.timed.traffic.events import TrafficFile
from sim.scenario.fields import Name, Size, Strict
from sim.sql.statement import MAX_PAYLOAD

#: In a result: the connections that never listen, and those that do.
GROUPS = ("logged_clients", "logged_listeners")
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


class LogKeys(Strict):
    file: Annotated[TrafficFile, PlainValidator(_file)]
    database: StrictStr | None = None
    repeat: StrictBool = False
    assume: Assumptions = Assumptions()
