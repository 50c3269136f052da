"""Slips of the pen that would otherwise pass for opaque work."""

from __future__ import annotations

from itertools import pairwise

from sim.sql.lexer import Cursor, SqlError

_STARTS = ("notify", "listen", "unlisten", "begin", "commit", "rollback", "savepoint")
_BODIES = ("rule", "function", "procedure")
_UNFINISHED = (",", "=", "+", "-", "/", "||", "::", "from", "where", "into", "and", "or")
_ALONE = ("select", "analyze", "analyse", "vacuum", "checkpoint", "cluster")


def check_shape(sql: Cursor, verb: str) -> None:
    _check_brackets(sql)
    holds_statements = verb == "create" and any(t.value in _BODIES for t in sql.tokens[:4])
    if verb not in _STARTS and not holds_statements:
        _refuse_hidden_statement(sql)


def check_ends(sql: Cursor) -> None:
    start = sql.index
    verb = sql.take().value
    if second := {"insert": "into", "delete": "from", "merge": "into"}.get(verb):
        sql.expect(second)
    if sql.token.kind == "end" and verb not in _ALONE:
        raise sql.wanted("more")
    last = sql.tokens[-2]
    if last.kind in ("word", "symbol") and last.value in _UNFINISHED:
        sql.index = len(sql.tokens) - 1
        raise sql.wanted(f"more after {last.value.upper()!r}")
    sql.index = start


def _check_brackets(sql: Cursor) -> None:
    opened = []
    for token, following in pairwise(sql.tokens):
        if token.kind != "symbol":
            continue
        if token.value in "([":
            opened.append(token)
        elif token.value in ")]":
            if not opened or opened.pop().value + token.value not in ("()", "[]"):
                raise SqlError(f"syntax error at {token.value!r}: nothing to close", token.at)
        elif token.value == ":" and following.kind == "word" and following.at == token.end:
            sliced = any(each.value == "[" for each in opened)
            if not sliced:
                raise SqlError(f"unknown variable :{following.value}", token.at)
    if opened:
        raise SqlError(f"{opened[-1].value!r} is never closed", opened[-1].at)


def _refuse_hidden_statement(sql: Cursor) -> None:
    """With a semicolon forgotten, an opaque statement would swallow the NOTIFY after it."""
    for before, token, after in zip(sql.tokens, sql.tokens[1:], sql.tokens[2:], strict=False):
        if token.kind != "word" or token.value not in _STARTS:
            continue
        continues = before.kind == "symbol" and before.value != ")"
        column = continues or (after.kind == "symbol" and after.value != "*")
        new_line = "\n" in sql.text[before.end : token.at]
        if not column and (new_line or before.kind != "word") and after.value != "from":
            raise SqlError(f"missing ';' before {token.value.upper()}", token.at)
