"""One statement's text, with its variables filled in, to a Statement."""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import pairwise

from sim.base.errors import unknown
from sim.sql import select
from sim.sql import statement as kinds
from sim.sql.lexer import Cursor, SqlError
from sim.sql.statement import Notification, Statement, is_sendable

_DDL = ("create", "alter", "drop", "truncate", "do", "call")
_WRITES = ("insert", "update", "delete", "merge")
_READS = ("select", "with", "values", "table", "show", "lock", "analyze", "vacuum", "checkpoint")
_STARTS = ("notify", "listen", "unlisten", "begin", "commit", "rollback", "savepoint")
_UNFINISHED = (",", "=", "+", "-", "/", "||", "::", "from", "where", "into", "and", "or")
_HIDDEN = re.compile(r"\b(pg_notify|notify|listen|unlisten)\b", re.IGNORECASE)
_LEVELS = ("serializable", "repeatable read", "read committed", "read uncommitted")
_MODES = ("deferrable", "not deferrable", *(f"isolation level {each}" for each in _LEVELS))
#: The values of synchronous_commit, by whether a commit waits for the local flush.
FLUSHES = dict.fromkeys(("on", "true", "yes", "1", "local", "remote_write", "remote_apply"), True)
FLUSHES |= dict.fromkeys(("off", "false", "no", "0"), False)


def read_statement(text: str) -> Statement:
    sql = Cursor(text)
    if '""' in text and any(t.kind == "quoted" and not t.value for t in sql.tokens):
        return Statement(kinds.SYNTAX_ERROR, text, error="42601")
    while sql.accept("("):
        pass
    first = sql.token
    if first.kind != "word":
        raise sql.wanted("an SQL command")
    if first.value in _COMMANDS and not sql.index:
        statement = _COMMANDS[sql.take().value](sql)
        sql.finish()
        return statement
    if first.value in (*_WRITES, *_READS, *_DDL):
        return _query(sql)
    if first.value in ("prepare", "execute", "copy"):
        raise SqlError(f"{first.value.upper()} is not modelled")
    if "\xa0" in first.value:
        raise SqlError("PostgreSQL takes a no-break space (U+00A0) for a letter; use plain spaces")
    known = [each.upper() for each in (*_COMMANDS, *_WRITES, *_READS, *_DDL)]
    raise SqlError(unknown("SQL command", text[first.at : first.end][:40], known))


def _listen(sql: Cursor) -> Statement:
    return Statement(kinds.LISTEN, sql.text, sql.name("a channel name"))


def _unlisten(sql: Cursor) -> Statement:
    if sql.accept("*"):
        return Statement(kinds.UNLISTEN_ALL, sql.text)
    return Statement(kinds.UNLISTEN, sql.text, sql.name("a channel name"))


def _notify(sql: Cursor) -> Statement:
    channel, payload = sql.name("a channel name"), ""
    if sql.accept(","):
        if sql.token.kind != "string":
            raise sql.wanted("a payload in single quotes (pg_notify takes expressions)")
        payload = sql.take().value
    notification = Notification.of(channel, payload)
    if not is_sendable(notification):
        return Statement(kinds.QUERY, sql.text, error="22023")
    return Statement(kinds.QUERY, sql.text, notify=(notification,))


def _noise(sql: Cursor) -> None:
    if not sql.accept("work"):
        sql.accept("transaction")


def _modes(sql: Cursor) -> bool | None:
    """Transaction modes. Only READ ONLY matters: the queue is read with the latest snapshot."""
    read_only = None
    while sql.token.kind != "end":
        if sql.accept("read", "only") or sql.accept("read", "write"):
            read_only = sql.tokens[sql.index - 1].value == "only"
        elif not any(sql.accept(*mode.split()) for mode in _MODES):
            raise sql.wanted("a transaction mode, ';' or the end of the statement")
        sql.accept(",")
    return read_only


def _begin(sql: Cursor) -> Statement:
    _noise(sql)
    return Statement(kinds.BEGIN, sql.text, read_only=_modes(sql))


def _start(sql: Cursor) -> Statement:
    sql.expect("transaction")
    return Statement(kinds.BEGIN, sql.text, read_only=_modes(sql))


def _end(sql: Cursor) -> Statement:
    verb = sql.tokens[0].value
    if sql.sees("prepared"):
        raise SqlError("two-phase commit is not modelled")
    _noise(sql)
    if verb == "rollback" and sql.accept("to"):
        return Statement(kinds.ROLLBACK_TO, sql.text, _savepoint_name(sql))
    chain = not sql.accept("and", "no", "chain") and sql.accept("and", "chain")
    kind = kinds.COMMIT if verb in ("commit", "end") else kinds.ROLLBACK
    return Statement(kind, sql.text, chain=chain)


def _savepoint_name(sql: Cursor) -> str:
    if sql.accept("savepoint") and sql.token.kind == "end":
        return "savepoint"
    return sql.name("a savepoint name")


def _savepoint(sql: Cursor) -> Statement:
    return Statement(kinds.SAVEPOINT, sql.text, sql.name("a savepoint name"))


def _release(sql: Cursor) -> Statement:
    return Statement(kinds.RELEASE, sql.text, _savepoint_name(sql))


def _discard(sql: Cursor) -> Statement:
    if sql.accept("all"):
        return Statement(kinds.DISCARD_ALL, sql.text)
    if not any(sql.accept(each) for each in ("plans", "sequences", "temp", "temporary")):
        raise sql.wanted("ALL, PLANS, SEQUENCES or TEMP")
    return Statement(kinds.QUERY, sql.text)


def _set(sql: Cursor) -> Statement:
    local = sql.accept("local")
    sql.accept("session")
    if sql.accept("transaction"):
        return Statement(kinds.SET, sql.text, "transaction", read_only=_modes(sql))
    if sql.token.kind not in ("word", "quoted"):
        raise sql.wanted("a setting's name")
    name = sql.take().value.lower()
    if sql.token.kind == "end":
        raise sql.wanted("= or TO, and a value")
    if name != "synchronous_commit":
        _refuse_hidden_statement(sql)
        sql.index = len(sql.tokens) - 1
        return Statement(kinds.SET, sql.text, name, local=local)
    if not sql.accept("to"):
        sql.expect("=")
    value = sql.take().value.lower()
    if value not in (*FLUSHES, "default"):
        raise SqlError(unknown("value of synchronous_commit", value, FLUSHES))
    return Statement(kinds.SET, sql.text, name, value=FLUSHES.get(value), local=local)


def _reset(sql: Cursor) -> Statement:
    if sql.token.kind == "end":
        raise sql.wanted("a setting's name")
    name = "synchronous_commit" if sql.sees("all") else sql.token.value
    _refuse_hidden_statement(sql)
    sql.index = len(sql.tokens) - 1
    return Statement(kinds.SET, sql.text, name)


def _query(sql: Cursor) -> Statement:
    verb = sql.token.value
    _check_brackets(sql)
    _refuse_hidden_statement(sql)
    if verb in _DDL and (hidden := _HIDDEN.search(sql.text)):
        raise SqlError(
            f"cannot follow the {hidden[0]} inside {verb.upper()}; "
            "write it as a statement of its own where it would run",
            hidden.start(),
        )
    if select.calls_the_queue(sql):
        return select.read_select(sql)
    if verb == "select" and select.divides_by_zero(sql):
        return Statement(kinds.QUERY, sql.text, error="22012")
    second = {"insert": "into", "delete": "from", "merge": "into"}.get(verb)
    sql.take()
    if second:
        sql.expect(second)
    if sql.token.kind == "end" and verb not in ("select", "analyze", "vacuum", "checkpoint"):
        raise sql.wanted("more")
    last = sql.tokens[-2]
    if last.kind in ("word", "symbol") and last.value in _UNFINISHED:
        sql.index = len(sql.tokens) - 1
        raise sql.wanted(f"more after {last.value.upper()!r}")
    # SELECT ... FOR UPDATE and FOR SHARE write WAL too.
    words = {token.value for token in sql.tokens if token.kind == "word"}
    writes = verb in _DDL or bool(words.intersection(_WRITES)) or {"for", "share"} <= words
    return Statement(kinds.QUERY, sql.text, opaque=True, writes=writes)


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
        elif token.value == ":" and not any(each.value == "[" for each in opened):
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


_COMMANDS: dict[str, Callable[[Cursor], Statement]] = {
    "listen": _listen,
    "unlisten": _unlisten,
    "notify": _notify,
    "begin": _begin,
    "start": _start,
    "commit": _end,
    "end": _end,
    "rollback": _end,
    "abort": _end,
    "savepoint": _savepoint,
    "release": _release,
    "discard": _discard,
    "set": _set,
    "reset": _reset,
}
