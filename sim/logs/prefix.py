"""A value of log_line_prefix as a regular expression for whole lines.

pgtoolkit does the like, but refuses every time zone except UTC, padding, %b, %P and %Q.
"""

from __future__ import annotations

import re
from operator import itemgetter

from sim.base.errors import InputError

#: Tried when no prefix is given. %m and %t stand for each other.
KNOWN = (
    "%m [%p] ",  # PostgreSQL
    "%m [%p] %q%u@%d ",  # Debian and Ubuntu
    "%t [%p-%l] %q%u@%d ",  # the same, before version 10
    "%t:%r:%u@%d:[%p]:",  # RDS and Aurora
    "%m [%p] %q%u@%d %v %x ",  # the one that we recommend
    "%m [%p] %d %v ",
    "%t [%p]: user=%u,db=%d,app=%a,client=%h ",  # pgBadger's
    "%t [%p]: [%l-1] user=%u,db=%d,app=%a,client=%h ",
)
STAMP = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:\.\d{3})? (?:[A-Za-z]{1,6}|[-+]\d\d(?:\d\d)?)"
SEVERITY = (
    "LOG|DEBUG|DETAIL|CONTEXT|STATEMENT|ERROR|WARNING|HINT|FATAL|PANIC|NOTICE|INFO|QUERY|LOCATION"
    "|BACKTRACE"
)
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
        self.match = pattern.match
        groups = pattern.groupindex
        #: From a match's groups() to the values of _FIELDS.
        self.fields = itemgetter(*(groups.get(name, groups["absent"]) - 1 for name in _FIELDS))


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
