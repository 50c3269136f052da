"""A script: statements that run one at a time on a fresh server, and its simpler forms."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from sim.search.shrink import without_slices
from sim.server.stepping.schedule import REAL
from sim.sql import parse
from sim.sql import statement as kinds
from sim.sql.statement import Statement

QUIT = "\\q"
USAGE = "SELECT pg_notification_queue_usage()"
CHANNELS = (
    "SELECT '{' || concat(string_agg(c, ',' ORDER BY c)) || '}' FROM pg_listening_channels() c"
)
TAKE_XID = "SELECT pg_current_xact_id() IS NULL"
PREPARE = "PREPARE TRANSACTION 'p'"
#: A superuser runs it in every database, as only then are the queue's XIDs frozen.
FREEZE = "VACUUM FREEZE"
_SERIES = re.compile(r"generate_series\((\d+), (\d+)\)")
_FILLER = re.compile(r" \|\| repeat\('.', \d+\)|repeat\('.', \d+\) \|\| ")


class Line(NamedTuple):
    session: str
    sql: str


@dataclass(frozen=True)
class Script:
    lines: tuple[Line, ...]
    #: The sessions of the second database.
    elsewhere: frozenset[str] = frozenset()
    max_pages: int = REAL.max_pages

    @property
    def sessions(self) -> list[str]:
        return list(dict.fromkeys(line.session for line in self.lines))

    @property
    def max_connections(self) -> int:
        """So few that a session which comes back soon gets a ProcNumber that has been used."""
        return len(self.sessions) + 1

    @property
    def reconnects(self) -> bool:
        """Does some session connect after one has left?"""
        connected, left = set[str](), False
        for name, sql in self.lines:
            if sql == QUIT:
                left |= name in connected
                connected.discard(name)
            elif left and name not in connected:
                return True
            else:
                connected.add(name)
        return False

    @property
    def queue_settings(self) -> dict[str, int]:
        """A small queue also gets two banks of buffers, so that a writer changes its lock."""
        small = {"max_notify_queue_pages": self.max_pages, "notify_buffers": 32}
        return small if self.max_pages != REAL.max_pages else {}

    def database(self, session: str) -> str:
        return "db2" if session in self.elsewhere else "db1"


@lru_cache(maxsize=4096)
def statement_of(sql: str) -> Statement:
    """Raises ValueError unless it is one statement whose effects the reader knows."""
    if sql in (CHANNELS, TAKE_XID, FREEZE):
        return Statement(kinds.QUERY, sql)
    statements = parse(sql).statements
    if len(statements) != 1 or not sql.isprintable() or "\\" in sql:
        raise ValueError("a step of a script is one statement on one line, with no backslash")
    (found,) = statements
    if found.foreign or found.assumed or found.unread or found.estimate or found.sleep:
        raise ValueError(f"cannot tell what {sql[:40]!r} does")
    return found


def size(script: Script) -> tuple[int, ...]:
    notified = (n for _, sql in script.lines if sql != QUIT for n in statement_of(sql).notify)
    sizes = [each.size for each in notified]
    small = script.max_pages != REAL.max_pages
    return len(script.lines), len(script.sessions), len(sizes), sum(sizes), small


def simpler(script: Script) -> Iterator[Script]:
    """The boldest first."""
    lines = script.lines
    for gone in reversed(script.sessions):
        yield replace(script, lines=tuple(each for each in lines if each.session != gone))
    for fewer in without_slices(lines):
        yield replace(script, lines=tuple(fewer))
    for index, (session, sql) in enumerate(lines):
        before, after = lines[:index], lines[index + 1 :]
        for lighter in _lighter(sql):
            yield replace(script, lines=(*before, Line(session, lighter), *after))
        # A savepoint or a block goes only together with its end.
        ends = [i for i, each in enumerate(after) if each.session == session and _is_end(each.sql)]
        for end in ends[:2] if sql.startswith(("BEGIN", "SAVEPOINT")) else ():
            yield replace(script, lines=(*before, *after[:end], *after[end + 1 :]))
    yield replace(script, max_pages=REAL.max_pages)


def _is_end(sql: str) -> bool:
    return sql.startswith(("COMMIT", "RELEASE"))


def _lighter(sql: str) -> Iterator[str]:
    if series := _SERIES.search(sql):
        first, last = int(series[1]), int(series[2])
        for fewer in dict.fromkeys(((first + last) // 2, last - 1) if first < last else ()):
            yield _SERIES.sub(f"generate_series({first}, {fewer})", sql)
    if _FILLER.search(sql):
        yield _FILLER.sub("", sql).replace(", i)", ", i::text)")
