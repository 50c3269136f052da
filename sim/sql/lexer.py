"""What psql does before a server sees anything: find the quotes, and cut text into statements.

The server's own scanner cannot do this, as backslash commands and :variables are no SQL.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress

_IN_WORD = r"(?<![\w$])"
_GAP = r"[ \t\f]*(?:--[^\n]*)?\n(?:[ \t\n\f]|--[^\n]*\n)*+"  # joins two halves of a string
_ESCAPED = r"(?:[^'\\]++|''|\\.)*+'"
_QUOTED = re.compile(
    rf"""'(?:(?<={_IN_WORD}[eE]'){_ESCAPED}(?:{_GAP}'{_ESCAPED})*
            |(?<!{_IN_WORD}[eE]')(?:[^']++|'')*+'|(?P<open>))
    |"(?:(?:[^"]++|"")*+"|(?P<open_name>))
    |--[^\n]*
    |/\*(?P<comment>)
    |\$(?<={_IN_WORD}\$)(?:[^\W\d]\w*)?\$(?P<dollar>)
    |\\(?:;|(?:\\\n|[^\n])*)""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")
_ENDING = re.compile(r"[;\\]")
_ATOMIC = re.compile(r"\bbegin\s+atomic\b", re.IGNORECASE)
_BLOCK_WORD = re.compile(r"\b(?:(atomic|case)|end)\b", re.IGNORECASE)
_SPACE = " \t\n\r\f\v"
_QUOTES = "\u2018\u2019\u201a\u201c\u201d\u201e"
_LOOKALIKE = re.compile(f"[{_QUOTES}\xa0\u2000-\u200b\u202f\u205f\u2060\u3000\ufeff]")


class SqlError(Exception):
    """Text that we cannot read, at an offset. The program adds the file and the line."""

    def __init__(self, cause: str, at: int = 0) -> None:
        super().__init__(cause, at)
        self.cause = cause
        self.at = at


class BadSyntax(SqlError):
    """No server would take it. The offset is exact."""


class OverLimit(SqlError):
    """Too much to evaluate, whatever the user declares."""


def quoted(text: str) -> Iterator[tuple[int, int]]:
    """The spans of strings, quoted names, comments and backslash commands."""
    end = 0
    while match := _QUOTED.search(text, end):
        at, end = match.span()
        if (kind := match.lastgroup) == "comment":
            end = _comment_end(text, at)
        elif kind == "dollar":
            if (close := text.find(match[0], end)) < 0:
                raise BadSyntax("unterminated dollar-quoted string", at)
            end = close + len(match[0])
        elif kind:
            raise BadSyntax(f"unterminated quoted {'string' if kind == 'open' else 'name'}", at)
        yield at, end


def masked(text: str) -> str:
    """Of the same length, with a comment blank, a string all ' and a quoted name all ".

    Of a backslash command only the backslash stays, and underscores follow it.
    """
    chunks: list[str] = []
    parts: list[str] = []
    last = 0
    for at, end in quoted(text):
        first = text[at]
        fill = {"-": " ", "/": " ", "$": "'", "\\": "_"}.get(first, first)
        parts += text[last:at], "\\" if first == "\\" else fill, fill * (end - at - 1)
        last = end
        if len(parts) > 10_000:  # millions of short strings would take many times the text
            chunks.append("".join(parts))
            parts.clear()
    return "".join([*chunks, *parts, text[last:]])


def pieces(text: str) -> Iterator[tuple[int, str, int, str]]:
    """Each statement and the backslash command that ends it, with offsets. Either may be empty."""
    bare = masked(text)
    start = counted = depth = blocks = 0

    def statement(stop: int) -> tuple[int, str]:
        part = bare[start:stop]
        first = stop - len(part.lstrip(_SPACE))
        return first, text[first : start + len(part.rstrip(_SPACE))]

    for mark in _ENDING.finditer(bare):
        at = mark.start()
        if mark[0] == "\\":
            command = _QUOTED.match(text, at)
            assert command
            yield *statement(at), at, command[0]
            start = counted = command.end()
            depth = blocks = 0
            continue
        depth += bare.count("(", counted, at) - bare.count(")", counted, at)
        if blocks or _ATOMIC.search(bare, counted, at):  # a function's body
            blocks += sum(1 if each[1] else -1 for each in _BLOCK_WORD.finditer(bare, counted, at))
        counted = at
        if depth <= 0 and blocks <= 0:
            yield *statement(at), at, ""
            start, depth, blocks = at + 1, 0, 0
    yield *statement(len(text)), len(text), ""


def lookalike(text: str) -> tuple[str, int] | None:
    """A hint about the first character that a word processor has put in, and its offset."""
    if text.isascii():
        return None
    last, found = 0, None
    with suppress(SqlError):
        for at, end in quoted(text):
            if found := _LOOKALIKE.search(text, last, at):
                break
            last = end
    if not (found := found or _LOOKALIKE.search(text, last)):
        return None
    character = found[0]
    plain = "straight quotes" if character in _QUOTES else "plain spaces"
    called = "curly quote" if character in _QUOTES else unicodedata.name(character).lower()
    hint = f"PostgreSQL takes a {called} (U+{ord(character):04X}) for a letter"
    return f"{hint}; use {plain}", found.start()


def _comment_end(text: str, start: int) -> int:
    depth = 0
    for mark in _COMMENT_MARK.finditer(text, start):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    raise BadSyntax("unterminated /* comment", start)
