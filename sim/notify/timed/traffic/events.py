"""The traffic file: gzipped JSON lines, a header and then events in order of time.

The first line is a `Header`. Each other is `[microseconds, connection, verb, details]`, and may
leave the `Details` out. It holds names and sizes, and no payload or SQL text.
"""

from __future__ import annotations

import gzip
import hashlib
import io
import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Final, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sim.base.errors import InputError
from sim.base.files import MIB
from sim.sql.statement import MAX_PAYLOAD

FORMAT: Final = 1
CONNECT: Final = "connect"
BEGIN: Final = "begin"  # of a listener, which gets nothing until it ends
COMMIT: Final = "commit"  # ends a block, or is a whole transaction
ROLLBACK: Final = "rollback"
DISCONNECT: Final = "disconnect"
FAIL: Final = "fail"  # an `error` that ends no transaction of the file
_VERBS = (CONNECT, BEGIN, COMMIT, ROLLBACK, DISCONNECT, FAIL)
#: In place of the channels of a listener that only its wakeups show.
UNKNOWN_CHANNEL = ""
MAX_LINE = 64 * MIB
MAX_TIMES = 10**7
#: A file up to this size travels to the workers of a cluster with the scenario.
_CARRIED = 4 * MIB


Bytes = Annotated[int, Field(ge=0, le=MAX_PAYLOAD)]
Few = Annotated[int, Field(ge=0, le=MAX_TIMES)]
Times = Annotated[int, Field(ge=1, le=MAX_TIMES)]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class Header(_Part):
    format: Literal[1]
    microseconds: Annotated[int, Field(ge=1, le=10**18)]
    transactions: Annotated[int, Field(ge=0)]  # that commit or fail
    events: Annotated[int, Field(ge=0)]


class Details(_Part):
    # Of a connection. One that is not new was made before the log began, or before the window.
    database: str | None = None
    user: str | None = None
    pid: int | None = None
    new: bool = False
    lasts: int | None = None  # microseconds, if it is new and ends
    listens: bool = False  # at some time
    listening: tuple[str, ...] = ()
    # Of a commit. None is what the log does not tell. A notification is [channel, bytes, times].
    notify: tuple[tuple[str, Bytes | None, Times], ...] = ()
    maybe: tuple[tuple[str, Bytes | None, Times], ...] = ()  # sent, unless merged or undone
    some: bool = False  # at least one of those was sent
    hidden: Few = 0  # statements that may have notified unseen
    unsynced: bool = False  # it may be one transaction with the next
    actions: tuple[tuple[Literal["LISTEN", "UNLISTEN", "UNLISTEN *"], str], ...] = ()
    flush: bool | None = False
    # Of a rollback too: its earlier messages, and how many statements read or write tables.
    before: Few = 0
    tables: Few = 0
    error: Annotated[str, Field(pattern="^[0-9A-Z]{5}$")] | None = None  # of LISTEN or NOTIFY


class Event(NamedTuple):
    at: int  # microseconds
    connection: int
    verb: str
    details: Details


@lru_cache(maxsize=4096)
def read_details(text: str) -> Details:
    return Details.model_validate_json(text or "{}")


def line_of(at: int, connection: int, verb: str, details: str) -> str:
    """`details` is JSON, or empty."""
    return f'[{at},{connection},"{verb}"{"," if details else ""}{details}]\n'


@dataclass(frozen=True)
class TrafficFile:
    """It is read anew for each replay, so that memory does not grow with its length."""

    path: Path
    digest: str  # so that a saved sweep is not resumed with other traffic
    content: bytes | None = field(repr=False)
    name: str  # for messages

    @classmethod
    def at(cls, path: Path) -> TrafficFile:
        try:
            with open(path, "rb") as file:
                if not path.is_file():
                    raise InputError(f"{str(path)!r} is not a plain file")
                digest = hashlib.file_digest(file, "sha256").hexdigest()
                content = path.read_bytes() if file.tell() <= _CARRIED else None
        except OSError as error:
            raise InputError(f"cannot read {str(path)!r}: {error.strerror}") from None
        traffic = cls(path.absolute(), digest, content, str(path))
        traffic.header()
        return traffic

    def header(self) -> Header:
        line = next(self._lines(), "")
        try:
            return Header.model_validate_json(line)
        except ValidationError as error:
            later = any(each["type"] == "literal_error" for each in error.errors())
            cause = (
                f"its format is not {FORMAT}; a later notifysim may have written it"
                if later
                else "this is no traffic file; `notifysim import` makes one from a log"
            )
            raise InputError(cause, self.name, 1) from None

    def events(self) -> Iterator[Event]:
        header, lines = self.header(), self._lines()
        next(lines)
        last, number, count = 0, 1, 0
        for number, line in enumerate(lines, 2):
            if line.isspace():
                continue
            try:
                event = _event(line)
                if not last <= event.at <= header.microseconds:
                    raise ValueError
            except ValueError:
                cause = "the event is damaged or out of order; import the log again"
                raise InputError(cause, self.name, number) from None
            last, count = event.at, count + 1
            yield event
        if count != header.events:
            cause = f"it has {count:,} events and its header says {header.events:,}"
            raise InputError(f"{cause}; import the log again", self.name, number)

    def other_databases(self, name: str) -> list[str]:
        """Those that the log names, unless this is one of them."""
        others: dict[str, None] = {}
        for event in self.events():
            if event.details.database == name:
                return []
            if event.details.database:
                others[event.details.database] = None
        return list(others)

    def _lines(self) -> Iterator[str]:
        source = self.path if self.content is None else io.BytesIO(self.content)
        try:
            with gzip.open(source, "rt", encoding="utf-8") as file:
                while line := file.readline(MAX_LINE):
                    yield line
        except (OSError, EOFError, ValueError, zlib.error) as error:
            cause = f"cannot read the traffic, which `notifysim import` writes with gzip: {error}"
            raise InputError(cause, self.name, 1) from None


def _event(line: str) -> Event:
    """The details are cut off unread, since most repeat."""
    head, brace, details = line.strip().removesuffix("]").partition("{")
    at, connection, verb = head.removeprefix("[").rstrip(", ").split(",")
    if (verb := verb.strip(' "')) not in _VERBS:
        raise ValueError
    return Event(int(at), int(connection), verb, read_details(brace + details))


def header_line(microseconds: int, transactions: int, events: int) -> str:
    header = Header(
        format=FORMAT, microseconds=microseconds, transactions=transactions, events=events
    )
    return json.dumps(header.model_dump()) + "\n"
