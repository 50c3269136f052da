"""PostgreSQL's own scanner and parser, through libpg_query, and ways to look at their output."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import lru_cache
from typing import NamedTuple

import postgast
from google.protobuf.message import DecodeError, Message
from postgast import pg_query_pb2 as pg

from sim.sql.lexer import BadSyntax, OverLimit, SqlError, masked, quoted

#: libpg_query writes its tree out recursively, and overflows the C stack on a very deep one.
_MOST_NESTED = 1000
_NESTS = re.compile(
    r"[()\[\],]|[-+*/<>=~!@#%^&|`?:]+|\b(?:not|is|isnull|notnull|collate|at)\b"
    r"|\b(union|intersect|except|join)\b",
    re.IGNORECASE,
)
_TOO_DEEP = "the statement is nested over the limit of about 45 levels"
_STEERING = ("notify", "listen", "unlisten", "begin", "commit", "rollback", "savepoint")
_COMMON = (*_STEERING, "select", "insert", "update", "delete", "prepare", "execute", "set", "with")


class Token(NamedTuple):
    kind: str  # word, quoted, string, number, parameter or symbol
    value: str  # folded, unquoted and cut as the server would
    at: int
    end: int


def parse(text: str) -> pg.Node:
    """One statement. Raises BadSyntax, or OverLimit for a valid one that is nested too deeply."""
    if len(text) > _MOST_NESTED and _may_overflow(text):
        check_syntax(text)
        raise OverLimit(_TOO_DEEP)
    try:
        statements = postgast.parse(_uncommented(text)).stmts
    except (postgast.PgQueryError, UnicodeError) as error:
        raise _refusal(text, error) from None
    except DecodeError:
        raise OverLimit(_TOO_DEEP) from None
    if len(statements) != 1:
        raise SqlError("expected one statement")
    return statements[0].stmt


def check_syntax(text: str) -> None:
    """Without the cost of a tree."""
    try:
        postgast.split(_uncommented(text))
    except (postgast.PgQueryError, UnicodeError) as error:
        raise _refusal(text, error) from None


def _uncommented(text: str) -> str:
    """Unlike the server, libpg_query does not join the halves of a string across a -- comment."""
    parts: list[str] = []
    last = 0
    for at, end in quoted(text) if "--" in text else ():
        if text[at] == "-":
            parts += text[last:at], " " * (end - at)
            last = end
    return "".join([*parts, text[last:]])


def _may_overflow(text: str) -> bool:
    """Counts what can add a level: brackets, the operators since a comma, UNION and JOIN."""
    levels, depth = [0], 0
    for mark in _NESTS.finditer(masked(text)):
        if mark[0] in ",)]":
            depth -= levels.pop()
            if mark[0] == "," or not levels:
                levels.append(0)
        elif mark[0] in "([":
            levels.append(0)
        else:
            depth += 1
            levels[-1] += not mark[1]
        if depth + len(levels) > _MOST_NESTED:
            return True
    return False


def _refusal(text: str, error: Exception) -> SqlError:
    if not isinstance(error, postgast.PgQueryError):
        return BadSyntax("an escape in this string is not a valid UTF-8 character")
    cause, at = error.message[:120], max(error.cursorpos - 1, 0)
    if cause.startswith("memory exhausted"):
        return OverLimit(_TOO_DEEP, at)
    before, rest = text[:at].lower().split(), text[at:]
    word = re.split(r"\W", rest, maxsplit=1)[0][:40]
    if variable := re.match(r":\w+", rest):
        cause = f"unknown variable {variable[0]}"
    elif not cause.startswith("syntax error"):
        pass
    elif not before and (close := get_close_matches(word.lower(), _COMMON, 1)):
        cause += f"; did you mean {close[0].upper()!r}?"
    elif before and word.lower() in _STEERING:
        cause += f"; missing ';' before {word.upper()}?"
    elif len(before) == 1 and before[0] in _STEERING[:3] and word and is_keyword(word):
        cause += f'; it is a reserved word, so write "{word.lower()}"'
    elif before and before[0] == "notify" and before[-1].endswith(","):
        cause += "; a payload is in single quotes, and pg_notify takes expressions"
    return BadSyntax(cause, at)


@lru_cache(maxsize=1024)
def is_keyword(word: str) -> bool:
    """Would quote_ident quote it?"""
    try:
        kind = postgast.scan(word).tokens[0].keyword_kind
    except postgast.PgQueryError:
        return False
    return kind not in (pg.NO_KEYWORD, pg.UNRESERVED_KEYWORD)


def scan(text: str) -> Iterator[Token]:
    """Without the comments."""
    try:
        tokens = postgast.scan(text := _uncommented(text)).tokens
    except (postgast.PgQueryError, UnicodeError) as error:
        raise _refusal(text, error) from None
    data, byte, end = text.encode(), 0, 0
    for token in tokens:
        at = end + len(data[byte : token.start].decode())
        value = data[token.start : token.end].decode()
        byte, end = token.end, at + len(value)
        if token.token in (pg.SCONST, pg.USCONST):
            kind, value = "string", parse(f"NOTIFY c, {value}").notify_stmt.payload
        elif value.endswith('"') and token.token in (pg.IDENT, pg.UIDENT):
            kind, value = "quoted", parse(f"LISTEN {value}").listen_stmt.conditionname
        elif token.token == pg.IDENT or token.keyword_kind:
            kind, value = "word", value.encode().lower()[:63].decode(errors="ignore")
        else:
            kind = _KINDS.get(token.token, "symbol")
        if kind:
            yield Token(kind, value, at, end)


_KINDS = {pg.ICONST: "number", pg.FCONST: "number", pg.PARAM: "parameter", pg.C_COMMENT: ""}


def kind_of(node: pg.Node) -> str:
    return node.WhichOneof("node") or ""


def walk(root: Message, *, subqueries: bool = True) -> Iterator[Message]:
    """Parents first. Unlike postgast's, it does not look into the leaves, which are most nodes."""
    stack = [root]
    while stack:
        message = stack.pop()
        if type(message) is not pg.Node:
            yield message
        if type(message) in _LEAVES or (type(message) is pg.SubLink and not subqueries):
            continue
        for field, value in message.ListFields():
            if isinstance(value, Message):
                stack.append(value)
            elif field.message_type:
                stack.extend(value)


_LEAVES = frozenset((pg.A_Const, pg.ColumnRef, pg.ParamRef, pg.String, pg.TypeName, pg.RangeVar))


def dotted(names: Iterable[pg.Node]) -> str:
    """With its schema, unless that is pg_catalog."""
    return ".".join(each.string.sval or "*" for each in names).removeprefix("pg_catalog.")


def literal(node: pg.Node) -> str | None:
    """A constant as it would be quoted, or None for anything else."""
    kind = kind_of(node)
    if kind == "type_cast":
        return literal(node.type_cast.arg)
    holder: pg.Node | pg.A_Const = node
    if kind == "a_const":
        holder, kind = node.a_const, node.a_const.WhichOneof("val") or ""
    if kind not in ("string", "integer", "float", "boolean", "sval", "ival", "fval", "boolval"):
        return None
    leaf = getattr(holder, kind)
    value = getattr(leaf, leaf.DESCRIPTOR.fields[0].name)
    return str(value).lower() if isinstance(value, bool) else str(value)


def is_on(options: Iterable[pg.Node], name: str) -> bool:
    """An option in brackets, as of EXPLAIN. The last one counts."""
    given = [each.def_elem.arg for each in options if each.def_elem.defname == name]
    return bool(given) and (literal(given[-1]) or "on").lower() not in ("off", "false", "0")
