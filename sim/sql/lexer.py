"""PostgreSQL's lexical rules (scan.l), as far as they decide names, strings and statement ends."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from sim.sql.statement import MAX_CHANNEL

_LETTER = r"A-Za-z_\x80-\U0010ffff"
_GAP = r"[ \t\f]*(?:--[^\n]*)?\n(?:[ \t\n\f]|--[^\n]*\n)*+"  # joins two halves of a string
_PLAIN = r"'(?:[^']++|'')*+'"
_ESCAPED = r"'(?:[^'\\]++|''|\\.)*+'"
_TOKEN = re.compile(
    rf"""(?P<space>[ \t\n\r\f\v]+|--[^\n]*)
    |(?P<escaped>[eE]{_ESCAPED}(?:{_GAP}{_ESCAPED})*)
    |(?P<unicode>[uU]&(?:{_PLAIN}|"(?:[^"]++|"")*+"))
    |(?P<string>[nN]?{_PLAIN}(?:{_GAP}{_PLAIN})*)
    |(?P<open>[eE]?')
    |(?P<word>[{_LETTER}][{_LETTER}0-9$]*)
    |(?P<number>(?:[0-9]+(?:_[0-9]+)*(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    |(?P<quoted>"(?:[^"]++|"")*+")
    |(?P<parameter>\$[0-9]{{1,5}})
    |(?P<dollar>\$(?:[{_LETTER}][{_LETTER}0-9]*)?\$)
    |(?P<comment>/\*)
    |(?P<meta>\\(?:;|(?:\\\n|[^\n])*))
    |(?P<symbol>::|\|\||<=|>=|<>|!=|!?~~?\*?|.)""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")
_PLAIN_PART = re.compile(rf"({_PLAIN})(?:{_GAP})?")
_ESCAPED_PART = re.compile(rf"({_ESCAPED})(?:{_GAP})?", re.DOTALL)
_ESCAPE = re.compile(
    rb"''|\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|(.))", re.DOTALL
)
_CONTROLS = {b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t", b"v": b"\v"}
_QUOTES = "\u2018\u2019\u201a\u201c\u201d\u201e"
_LOOKALIKE = re.compile(f"[{_QUOTES}\xa0\u2000-\u200b\u202f\u205f\u2060\u3000\ufeff]")
_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}

#: Key words that cannot be a ColId, from pg_get_keywords() of PostgreSQL 18.
RESERVED = frozenset(
    re.findall(
        r"\w+",
        """all analyse analyze and any array as asc asymmetric authorization binary both case cast
        check collate collation column concurrently constraint create cross current_catalog
        current_date current_role current_schema current_time current_timestamp current_user
        default deferrable desc distinct do else end except false fetch for foreign freeze from
        full grant group having ilike in initially inner intersect into is isnull join lateral
        leading left like limit localtime localtimestamp natural not notnull null offset on only
        or order outer overlaps placing primary references returning right select session_user
        similar some symmetric system_user table tablesample then to trailing true union unique
        user using variadic verbose when where window with""",
    )
)


class SqlError(Exception):
    """Text that we cannot read, at an offset. The program adds the file and the line."""

    def __init__(self, cause: str, at: int = 0) -> None:
        super().__init__(cause, at)
        self.cause = cause
        self.at = at


class OverLimit(SqlError):
    """Too much to evaluate, whatever the user declares."""


class Token(NamedTuple):
    kind: str  # word, quoted, string, number, parameter, symbol, meta or end
    value: str  # folded, unquoted and cut as the server would
    at: int
    end: int


def scan(text: str) -> Iterator[Token]:
    at = 0
    while match := _TOKEN.match(text, at):
        kind, value, end = str(match.lastgroup), match[0], match.end()
        if kind == "word":
            value = _cut(value.lower() if value.isascii() else value.translate(_LOWER))
        elif kind == "string":
            parts = _PLAIN_PART.findall(value)
            value = "".join(part[1:-1].replace("''", "'") for part in parts)
        elif kind == "quoted":
            value = _cut(value[1:-1].replace('""', '"'))
        elif kind == "escaped":
            kind, value = "string", _unescape(value, at)
        elif kind == "unicode":
            kind, value = _unicode(value, at)
        elif kind == "dollar":
            close = text.find(value, end)
            if close < 0:
                raise SqlError("unterminated dollar-quoted string", at)
            kind, value, end = "string", text[end:close], close + len(value)
        elif kind == "comment":
            kind, end = "space", _comment_end(text, at)
        elif kind == "open":
            raise SqlError("unterminated quoted string", at)
        elif value == '"':
            raise SqlError("unterminated quoted identifier", at)
        if kind != "space":
            yield Token(kind, value, at, end)
        at = end


def pieces(text: str) -> Iterator[tuple[int, str, int, str]]:
    """Each statement and the backslash command that ends it, with offsets. Either may be empty."""
    start = end = depth = atomic = 0
    previous = ""
    for kind, value, at, stop in scan(text):
        if kind == "meta" or (value == ";" and kind == "symbol" and depth <= 0 and not atomic):
            yield start if end else at, text[start:end], at, value if kind == "meta" else ""
            start = end = depth = atomic = 0
        else:
            start, end = start if end else at, stop
            if kind == "symbol":
                depth += (value == "(") - (value == ")")
            elif kind == "word" and (atomic or (previous, value) == ("begin", "atomic")):
                atomic += (not atomic or value == "case") - (value == "end")  # a function's body
        previous = value
    yield start, text[start:end], end, ""


def lookalike(text: str) -> tuple[str, int] | None:
    """A hint about the first character that a word processor has put in, and its offset."""
    if text.isascii():
        return None
    with suppress(SqlError):
        for kind, _, at, end in scan(text):
            if kind == "word" and (found := _LOOKALIKE.search(text, at, end)):
                character = found[0]
                plain = "straight quotes" if character in _QUOTES else "plain spaces"
                called = "a curly quote" if character in _QUOTES else "a no-break space"
                if character not in _QUOTES + "\xa0":
                    called = f"a {unicodedata.name(character).lower()}"
                hint = f"PostgreSQL takes {called} (U+{ord(character):04X}) for a letter"
                return f"{hint}; use {plain}", found.start()
    return None


def _cut(name: str) -> str:
    if len(name) <= MAX_CHANNEL // 4:
        return name
    return name.encode()[:MAX_CHANNEL].decode(errors="ignore")


def _comment_end(text: str, start: int) -> int:
    depth = 0
    for mark in _COMMENT_MARK.finditer(text, start):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    raise SqlError("unterminated /* comment", start)


def _unescape(literal: str, at: int) -> str:
    def byte(match: re.Match[bytes]) -> bytes:
        octal, hexadecimal, short, long, other = match.groups()
        if octal or hexadecimal:
            return bytes([(int(octal, 8) if octal else int(hexadecimal, 16)) & 255])
        if short or long:
            return chr(int(short or long, 16)).encode(errors="surrogatepass")
        if other in (b"u", b"U"):
            raise ValueError
        return _CONTROLS.get(other, other) if other else b"'"

    try:
        parts = _ESCAPED_PART.findall(literal)
        data = b"".join(_ESCAPE.sub(byte, part[1:-1].encode()) for part in parts)
        return _valid(data.decode(errors="surrogatepass"))
    except (ValueError, OverflowError):
        raise SqlError("an escape in this string is not a valid UTF-8 character", at) from None


def _unicode(literal: str, at: int) -> tuple[str, str]:
    def character(match: re.Match[str]) -> str:
        return "\\" if match[1] == "\\" else chr(int(match[1], 16))

    quote = literal[-1]
    body = literal[3:-1].replace(quote * 2, quote)
    try:
        value = _valid(re.sub(r"\\(\\|[0-9a-fA-F]{4}|\+[0-9a-fA-F]{6}|)", character, body))
    except ValueError:
        raise SqlError("invalid Unicode escape", at) from None
    return ("string", value) if quote == "'" else ("quoted", _cut(value))


def _valid(text: str) -> str:
    """Join surrogate pairs. ValueError for a lone one or a zero byte."""
    if "\0" in text:
        raise ValueError
    return text.encode("utf-16", "surrogatepass").decode("utf-16")


class Cursor:
    """The tokens of one statement, read from left to right."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = [*scan(text), Token("end", "", len(text), len(text))]
        self.index = 0

    @property
    def token(self) -> Token:
        return self.tokens[self.index]

    def take(self) -> Token:
        token = self.token
        self.index += token.kind != "end"
        return token

    def sees(self, *values: str) -> bool:
        """Are the next tokens these key words or symbols?"""
        for index, value in enumerate(values, self.index):
            token = self.tokens[index]
            if token.value != value or token.kind not in ("word", "symbol"):
                return False
        return True

    def sees_call(self) -> bool:
        """A name, then "("."""
        if self.token.kind not in ("word", "quoted"):
            return False
        return self.tokens[self.index + 1][:2] == ("symbol", "(")

    def skip_to(self, *values: str) -> None:
        """Up to one of these outside brackets, a closing bracket, or the end."""
        depth = 0
        while (token := self.token).kind != "end":
            if token.kind in ("word", "symbol"):
                if not depth and (token.value in values or token.value in (")", "]")):
                    return
                depth += (token.value in ("(", "[")) - (token.value in (")", "]"))
            self.index += 1

    def accept(self, *values: str) -> bool:
        found = self.sees(*values)
        if found:
            self.index += len(values)
        return found

    def expect(self, value: str) -> None:
        if not self.accept(value):
            raise self.wanted(value.upper() if value.isalpha() else repr(value))

    def name(self, what: str) -> str:
        """A ColId."""
        kind, value, at, _ = self.token
        if kind == "word" and value in RESERVED:
            raise SqlError(f'{value} is a reserved word; as {what}, write "{value}"', at)
        if kind not in ("word", "quoted"):
            raise self.wanted(what)
        return self.take().value

    def finish(self) -> None:
        if self.token.kind != "end":
            raise self.wanted("';' or the end of the statement")

    def wanted(self, what: str) -> SqlError:
        kind, _, at, end = self.token
        found = self.text[at : min(end, at + 40)]
        place = "the end of the statement" if kind == "end" else repr(found)
        return SqlError(f"syntax error at {place}: expected {what}", at)
