"""A value of log_line_prefix as a regular expression for whole lines.

pgtoolkit does the like, but refuses every time zone except UTC, padding, %b, %P and %Q.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import permutations
from operator import itemgetter

from sim.base.errors import InputError

#: Tried first when no prefix is given, as they are read fastest. %m and %t stand for each other.
KNOWN = (
    "%m [%p] ",  # PostgreSQL
    "%m [%p] %q%u@%d ",  # Debian and Ubuntu
    "%t [%p-%l] %q%u@%d ",  # the same, before version 10
    "%t:%r:%u@%d:[%p]:",  # RDS and Aurora
    "%m [%p] %q%u@%d %v %x ",  # the one that we recommend
    "%m [%p] %d %v ",
    "%m [%p]: [%l-1] db=%d,user=%u ",  # Cloud SQL
    "%t [%p]: user=%u,db=%d,app=%a,client=%h ",  # pgBadger's
    "%t [%p]: [%l-1] user=%u,db=%d,app=%a,client=%h ",
)
STAMP = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:\.\d{3})? (?:[A-Za-z]{1,6}|[-+]\d\d(?:\d\d)?)"
SEVERITY = (
    "LOG|DEBUG|DETAIL|CONTEXT|STATEMENT|ERROR|WARNING|HINT|FATAL|PANIC|NOTICE|INFO|QUERY|LOCATION"
    "|BACKTRACE"
)
ANY_STDERR = re.compile(rf"(?:{SEVERITY}):  ")
TRAFFIC = re.compile(
    r'(?:(?:LOG|DEBUG):  (?:\w{5}: )?|")(?:statement: |execute |duration: |Async_)'
)
#: The values of _FIELDS, and where the message starts.
Fields = tuple[Sequence[str], int]
_FIELDS = ("stamp", "pid", "session", "user", "database", "vxid", "xid", "severity")
_TEXT = ".{0,255}?"
#: The field that an escape gives, if we use it, and what it looks like.
_ESCAPES = {
    "m": ("stamp", STAMP),
    "n": ("stamp", r"\d{9,11}\.\d{3}"),
    "t": ("stamp", STAMP),
    "p": ("pid", r"\d{1,10}"),
    "c": ("session", r"[0-9a-f]{1,16}\.[0-9a-f]{1,8}"),
    "s": ("session", STAMP),
    "u": ("user", ".{0,63}?"),
    "d": ("database", r"(?:(?! \d+/\d).){0,63}?"),  # and not a %v that the prefix lacks
    "v": ("vxid", r"(?:-?\d{1,10}/\d{1,10})?"),
    "x": ("xid", r"\d{1,20}"),
    "r": ("", r"(?:\[local\]|\S{0,255}?\(\d+\))?"),
    "h": ("", r"\S{0,255}?"),
    "L": ("", r"\S{0,255}?"),
    "l": ("", r"\d+"),
    "P": ("", r"\d*"),
    "Q": ("", r"-?\d+"),
    "e": ("", "[0-9A-Z]{5}"),
    "a": ("", _TEXT),
    "b": ("", _TEXT),
    "i": ("", _TEXT),
}
#: A guess must not take a longer prefix's other fields for part of a name.
_GUESSED = _ESCAPES | {
    "u": ("user", r"[\w.$@\[\]-]{0,63}"),
    "d": ("database", r"(?:[\w.$-]{0,63}|\[unknown\])"),
}
_PIECE = re.compile(r"%(-?\d+)?(.?)|[^%]+", re.DOTALL)
MAX_PREFIX = 400


class Prefix:
    def __init__(self, text: str, *, guessed: bool = False) -> None:
        self.text = text
        # log_error_verbosity = verbose puts the SQLSTATE before the message.
        end = f"(?P<severity>{SEVERITY}):  (?:[0-9A-Z]{{5}}: )?(?P<absent>)"
        pattern = re.compile(_translate(text, _GUESSED if guessed else _ESCAPES) + end)
        self.name = f"the prefix {text!r}"
        self._match = pattern.match
        groups = pattern.groupindex
        self._fields = itemgetter(*(groups.get(name, groups["absent"]) - 1 for name in _FIELDS))

    def read(self, line: str) -> Fields | None:
        match = self._match(line)
        return (self._fields(match.groups("")), match.end()) if match else None


class AnyPrefix:
    """Picks the fields out of whatever stands before the severity, by their looks and labels."""

    name = "a prefix of its own"
    _HEAD = re.compile(rf"(?!\t|\{{\s*\")(.{{0,600}}?)({SEVERITY}):  (?:[0-9A-Z]{{5}}: )?")
    _STAMP = re.compile(rf"{STAMP}|(?<![\d.])\d{{10}}\.\d{{3}}(?![\d.])")
    _PID = re.compile(r"(?i)\b(?:pid|proc|process)[=:] ?(\d{1,10})\b")
    _BRACKETED = re.compile(r"\[ *(\d{1,10}) *(?:-\d+)?\]")
    _SESSION = re.compile(r"(?<![\w.])[0-9a-f]{8}\.[0-9a-f]{1,8}(?![\w.])")
    _NUMBER = re.compile(r"(?<![\w./])(?<!\w\()(?<![a-z]-)(?!00)\d{1,10}(?![\w./])")
    _USER = re.compile(r"(?i)\b(?:user|usr|u)[=:]([\w.$@-]*)")
    _DATABASE = re.compile(r"(?i)\b(?:db|database|dbname|d)[=:]([\w.$-]*)")
    _AT = re.compile(r"([\w.$-]+)@([A-Za-z_][\w$-]*)(?![\w.(])")
    _VXID = re.compile(r"(?<![\w/.])(\d{1,10}/\d{1,10})(?![\w/])(?: (\d+) *$)?")
    _XID = re.compile(r"(?i)\b(?:t?xid|tx|x)[=:](\d+)(?![\d/])")

    def __init__(self) -> None:
        self._column: int | None = None  # of the process, among the bare numbers

    def learn(self, lines: Sequence[str]) -> None:
        """A process is never 0, and %l counts its lines. If two numbers could be it, none is."""
        heads = (self._STAMP.sub(" ", m[1]) for m in map(self._HEAD.match, lines) if m)
        rows = [row for head in heads if (row := [*map(int, self._NUMBER.findall(head))])]
        columns = {n: each for n, each in enumerate(zip(*rows, strict=False)) if all(each)}
        counters = {b for a, b in permutations(columns, 2) if _counts(columns[a], columns[b])}
        if len(left := columns.keys() - counters) == 1:
            self._column = left.pop()

    def read(self, line: str) -> Fields | None:
        if not (head := self._HEAD.match(line)) or not (stamps := self._STAMP.findall(head[1])):
            return None
        # Beside %m or %t there may be %s, when the session began.
        stamp = max(stamps, key=lambda each: ("." in each, each))
        before, _, after = head[1].partition(stamp)
        text = self._STAMP.sub(" ", f"{before} {after}")
        session = self._SESSION.search(text)
        found = self._PID.search(text) or self._BRACKETED.search(after)
        pid = found[1] if (found := found or self._BRACKETED.search(before)) else ""
        if session:  # it ends in the process, in hexadecimal
            pid = str(int(session[0].partition(".")[2], 16))
        elif not pid and self._column is not None:
            pid = "".join(self._NUMBER.findall(text)[self._column : self._column + 1])
        if not pid:
            return None
        user, database, both = (e.search(text) for e in (self._USER, self._DATABASE, self._AT))
        vxid, xid = self._VXID.search(text), self._XID.search(text)
        return (
            stamp, pid, session[0] if session else "",
            user[1] if user else both[1] if both else "",
            database[1] if database else both[2] if both else "",
            vxid[1] if vxid else "", xid[1] if xid else (vxid and vxid[2]) or "", head[2],
        ), head.end()  # fmt: skip


def _counts(processes: Sequence[int], numbers: Sequence[int]) -> bool:
    """Do the numbers go up by one from each line of a process to its next?"""
    last: dict[int, int] = {}
    steps = []
    for process, number in zip(processes, numbers, strict=True):
        if process in last:
            steps.append(number - last[process])
        last[process] = number
    return bool(steps) and steps.count(1) > 0.9 * len(steps)


def _translate(text: str, escapes: dict[str, tuple[str, str]]) -> str:
    if len(text) > MAX_PREFIX:
        raise InputError(f"--prefix is over the limit of {MAX_PREFIX} characters")
    pieces = list(_PIECE.finditer(text.rstrip(" ")))
    letters = [piece[2] for piece in pieces]
    if not {"m", "n", "t"} & {*letters} or not {"p", "c"} & {*letters}:
        raise InputError(
            f"the prefix {text!r} needs a time (%m, %n or %t) and a process (%p or %c): "
            "without them a log does not say when and by whom a statement was sent"
        )
    # Of the escapes that give one field, the first in the table is the most exact.
    best = {field: letter for letter, (field, _) in reversed(escapes.items()) if letter in letters}
    pattern, closing = "", ""
    for piece in pieces:
        padding, letter = piece.groups()
        if letter is None or letter == "%":
            pattern += re.escape(letter or piece[0])
        elif letter == "q":
            pattern, closing = pattern + "(?:", closing + ")??"
        elif letter in escapes:  # the server ignores any other
            field, looks = escapes[letter]
            named = field and best.get(field) == letter and best.pop(field)
            looks = f"(?P<{field}>{looks})" if named else f"(?:{looks})"
            pattern += f" *+{looks} *" if padding else looks
    # A shell or a copy from postgresql.conf easily loses the space at the end.
    return pattern + closing + " *"
