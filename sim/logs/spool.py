"""Events on disk, to be read back in order of time.

A log tells a statement's fate only later, and a logged duration reaches back before its line.
"""

from __future__ import annotations

import json
import sqlite3
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

#: The time of a connection that was listening when the log began.
BEFORE = -1
#: Rows that are no events, but correct a connection's: its commits up to the time in the details
#: may have been undone; it was traced all along.
DOUBT, TRACED = "doubt", "traced"
_BATCH = 2000
Row = tuple[int, int, str, str]  # time, connection, verb, details as JSON
as_json = json.JSONEncoder(separators=(",", ":")).encode


class Incident(NamedTuple):
    at: int
    kind: str
    pid: int | None
    size: float  # how full the queue was, or how long the wait
    new: bool  # or it says more of the last one


class Spool:
    def __init__(self) -> None:
        self._db = sqlite3.connect("")  # a temporary file, gone when it is closed
        self._db.execute("CREATE TABLE events (at, connection, verb, details, notifications)")
        self._db.execute("CREATE TABLE incidents (at, kind, pid, size, new)")
        self._rows: list[tuple[int, int, str, str, int]] = []
        self._indexed = False

    def add(self, at: int, connection: int, verb: str, details: str = "", weight: int = 0) -> None:
        """A connection's events have distinct times. `weight` is how many notifications it has."""
        self._rows.append((at, connection, verb, details, weight))
        if len(self._rows) >= _BATCH:
            self._write()

    def note(self, incident: Incident) -> None:
        self._db.execute("INSERT INTO incidents VALUES (?, ?, ?, ?, ?)", incident)

    def incidents(self, start: int = 0, end: int = 2**62) -> Iterator[Incident]:
        query = "SELECT * FROM incidents WHERE at >= ? AND at < ? ORDER BY at, rowid"
        return map(Incident._make, self._db.execute(query, (start, end)))

    @property
    def used(self) -> bool:
        return bool(self._rows or self._db.total_changes)

    def _write(self) -> None:
        self._db.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?)", self._rows)
        self._rows.clear()

    def _select(self, query: str) -> sqlite3.Cursor:
        if not self._indexed:
            self._write()
            self._db.execute("CREATE INDEX by_time ON events (at)")
            self._indexed = True
        return self._db.execute(query)

    def __iter__(self) -> Iterator[Row]:
        return self._select("SELECT at, connection, verb, details FROM events ORDER BY at, rowid")

    def span(self, start: int | None = None, end: int | None = None) -> tuple[int, int] | None:
        """The times of the first and the last event of a transaction, between these."""
        first, last = self._select(
            f"SELECT min(at), max(at) FROM events WHERE at BETWEEN {start or 0} AND {end or 2**62} "
            f"AND verb NOT IN ('connect', 'disconnect', '{DOUBT}', '{TRACED}')"
        ).fetchone()
        return None if first is None else (first, last)

    def commits_outside(self, first: int, last: int) -> int:
        query = (
            f"SELECT count(*) FROM events WHERE (at < {first} OR at > {last}) AND verb = 'commit'"
        )
        return int(self._select(query).fetchone()[0])

    def busiest(self, length: int, start: int, end: int) -> int:
        """When the period of this length begins that commits the most notifications."""
        inside: deque[tuple[int, int]] = deque()
        best, most, total = start, 0, 0
        query = "SELECT at, notifications FROM events WHERE notifications ORDER BY at"
        for at, weight in self._select(query):
            if start <= at < end:
                inside.append((at, weight))
                total += weight
                while inside[0][0] + length <= at:
                    total -= inside.popleft()[1]
                if total > most:
                    best, most = inside[0][0], total
        return max(start, min(best, end - length))

    def close(self) -> None:
        self._db.close()
