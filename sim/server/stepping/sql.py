"""A client's moves as SQL. Each notification's payload starts with a number that is its own."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import count, groupby
from typing import NamedTuple

from sim.core.trace import Arguments, Step
from sim.notify.machine import steps
from sim.server.stepping.schedule import PAGE, REAL, SEGMENT

#: Sizes of an entry: one with room for any number, and the largest on every channel.
SMALL, LARGEST = 24, 8016
USAGE = "SELECT pg_notification_queue_usage()"
_HEADER, _LONGEST_PAYLOAD = 18, 7999


class Note(NamedTuple):
    """One notification: its number, then `filler` times x."""

    number: int
    channel: str
    filler: int

    @classmethod
    def of(cls, number: int, channel: str, size: int) -> Note:
        """One whose entry takes `size` bytes, or the nearest that there is."""
        length = min(size - _HEADER - len(channel.encode()), _LONGEST_PAYLOAD)
        return cls(number, channel, max(0, length - len(str(number))))

    @property
    def payload(self) -> str:
        return f"{self.number}{'x' * self.filler}"

    @property
    def size(self) -> int:
        return -(-(_HEADER + len(self.channel.encode()) + len(self.payload)) // 4) * 4

    @property
    def sql(self) -> str:
        if not self.filler:
            return f"NOTIFY {identifier(self.channel)}, '{self.number}'"
        return self._call(f"'{self.number}' || repeat('x', {self.filler})")

    def series(self, last: int) -> str:
        """This one and those like it, up to the number `last`."""
        payload = f"i || repeat('x', {len(self.payload)} - length(i::text))"
        return f"{self._call(payload)} FROM generate_series({self.number}, {last}) i"

    def _call(self, payload: str) -> str:
        channel = self.channel.replace("'", "''")
        return f"SELECT pg_notify('{channel}', {payload})"


class Statement(NamedTuple):
    """What a client sends in one message."""

    parts: list[str]
    notes: list[Note]
    #: Notifications that the statement itself rolls back.
    undone: list[Note]

    @property
    def sql(self) -> str:
        return "; ".join(self.parts)


def identifier(name: str) -> str:
    if re.fullmatch(r"[a-z][0-9]*", name):  # no keyword is like that
        return name
    return '"' + name.replace('"', '""') + '"'


def statement(move: Step, numbers: Iterator[int], in_block: bool, write: str = "") -> Statement:
    """`write` is a statement to add to a transaction that is to commit."""
    if move["step"] in (steps.BEGIN, steps.QUEUE_USAGE):
        return Statement(["BEGIN" if move["step"] == steps.BEGIN else USAGE], [], [])
    parts, notes = _actions(move, numbers)
    dropped, undone = _actions(move.get("undone", {}), numbers)
    if move["step"] == steps.END:
        return Statement([*dropped, "ROLLBACK" if dropped else "COMMIT"], [], undone)
    if dropped:
        # Partly before the savepoint and partly inside another, so that the lists are merged.
        parts[1:1] = ["SAVEPOINT s", *dropped, "ROLLBACK TO s"]
    parts = [write, *parts] if write else parts
    if in_block or len(parts) != 1:
        parts = [*parts, "COMMIT"] if in_block else ["BEGIN", *parts, "COMMIT"]
    return Statement(parts, notes, undone)


def _actions(move: Arguments, numbers: Iterator[int]) -> tuple[list[str], list[Note]]:
    notes = [Note.of(next(numbers), channel, size) for channel, size in move.get("notify", ())]
    parts = listens(move)
    for _, group in groupby(notes, key=lambda note: (note.channel, len(note.payload))):
        first, *rest = group
        parts += (
            [first.series(rest[-1].number)]
            if rest and first.filler
            else [n.sql for n in (first, *rest)]
        )
    return parts, notes


def listens(move: Arguments) -> list[str]:
    plain = [["LISTEN", channel] for channel in move.get("listen", ())]
    plain += [["UNLISTEN", channel] for channel in move.get("unlisten", ())]
    actions = move.get("actions") or plain
    return [f"{verb} {identifier(channel)}" if channel else verb for verb, channel in actions]


def padding(head: int, start: int) -> list[int]:
    """Sizes of the entries that take the head to `start` bytes into a segment."""
    if head % SEGMENT == start:
        return []
    pages = (start // PAGE - head // PAGE - 1) % REAL.segment_pages
    # No page holds two entries of over half a page, and fillers cost nothing to make.
    over_half = PAGE // 2 + 4
    whole = [*[over_half] * pages, PAGE - over_half] if pages else []
    return [*_split(PAGE - head % PAGE), *whole, *_split(start % PAGE)]


def _split(size: int) -> list[int]:
    return [PAGE // 2, size - PAGE // 2] if size > LARGEST else [size] if size else []


def pad(sizes: Iterable[int], channel: str = "p") -> str:
    """One statement that appends entries of these sizes."""
    notes = [Note.of(number, channel, size) for number, size in zip(count(1), sizes)]
    fillers = ",".join(str(note.filler) for note in notes)
    return (
        f"SELECT count(pg_notify('{channel}', i || repeat('x', n))) "
        f"FROM unnest('{{{fillers}}}'::int[]) WITH ORDINALITY AS entries (n, i)"
    )
