"""Events on disk, to be read back in order of time.

A log tells a statement's fate only later, and a logged duration reaches back before its line.
"""

from __future__ import annotations

import json
import sqlite3
from collections import deque
from collections.abc import Iterator
from typing import Any

#: The time of a connection that was listening when the log began.
BEFORE = -1
_BATCH = 2000
Row = tuple[int, int, str, str]  # time, connection, verb, details as JSON
as_json = json.JSONEncoder(separators=(",", ":")).encode


class Spool:
    def __init__(self) -> None:
        self._db = sqlite3.connect("")  # a temporary file, gone when it is closed
        self._db.execute("CREATE TABLE events (at, connection, verb, details, notifications)")
        self._rows: list[tuple[Any, ...]] = []
        self._indexed = False

    def add(self, at: int, connection: int, verb: str, details: str = "", weight: int = 0) -> None:
        """A connection's events have distinct times. `weight` is how many notifications commit."""
        self._rows.append((at, connection, verb, details, weight))
        if len(self._rows) >= _BATCH:
            self._write()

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

    def span(self) -> tuple[int, int]:
        """The times of the first and the last event."""
        first, last = self._select(
            f"SELECT min(at), max(at) FROM events WHERE at > {BEFORE}"
        ).fetchone()
        return first, last

    def busiest(self, length: int, start: int, end: int) -> int:
        """When the stretch of this length begins that commits the most notifications."""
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
