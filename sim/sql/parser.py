"""One statement's text, with its variables filled in, to a Statement."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from functools import lru_cache

from sim.base.errors import unknown
from sim.sql import opaque, settings
from sim.sql import statement as kinds
from sim.sql.expression import Expressions
from sim.sql.functions import SETS
from sim.sql.lexer import Cursor, OverLimit, SqlError, pieces, scan
from sim.sql.run import VOLATILE, Run
from sim.sql.select import Query, constant
from sim.sql.statement import Assignment, Evaluation, Notification, Statement, is_sendable
from sim.sql.syntax import check_ends, check_shape
from sim.sql.values import Failure
from sim.sql.values import text as as_text

HIDDEN = re.compile(r"\b(pg_notify|notify|listen|unlisten)\b", re.IGNORECASE)
_SLEEPS = ("pg_sleep", "pg_sleep_for", "pg_sleep_until")
#: If we cannot evaluate a call of these, the statement is refused. The others are ignored.
_NEEDED = ("pg_notify", "pg_notification_queue_usage", *_SLEEPS)
_MAY_FAIL = frozenset(("+", "-", "*", "/", "%", "::", "cast"))
_RUNS_ITS_QUERY = re.compile(r"create (\w+ ){0,2}(table|materialized view) .*\bas (select|with|\()")
_TWO_PHASE = "Two-phase commit fails, as on a server with max_prepared_transactions = 0."


def read_statement(text: str, *, sampled: bool = False) -> Statement:
    """Raises SqlError. With `sampled`, a query of many rows only gets an `estimate`."""
    sql = Cursor(text)
    if '""' in text and any(t.kind == "quoted" and not t.value for t in sql.tokens):
        return Statement(kinds.SYNTAX_ERROR, text, error="42601")
    first = next(each for each in sql.tokens if each[:2] != ("symbol", "("))
    if first.kind != "word":
        sql.index = sql.tokens.index(first)
        raise sql.wanted("an SQL command")
    check_shape(sql, first.value)
    if sql.accept("prepare"):
        return _prepare(sql, sampled)
    if first.value in _COMMANDS and first is sql.token:
        statement = _COMMANDS[sql.take().value](sql)
        sql.finish()
        return statement
    if first.value in opaque.VERBS:
        return _query(sql, sampled=sampled)
    known = [each.upper() for each in (*_COMMANDS, "prepare", *opaque.VERBS)]
    raise SqlError(unknown("SQL command", text[first.at : first.end][:40], known))


def depends_on_values(text: str) -> bool:
    """Could other numbers or strings in their places make another Statement of a query?"""
    sql = Cursor(text)
    return sql.token.value in ("do", "explain") or _is_evaluated(sql, opaque.classify(sql))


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


def _begin(sql: Cursor) -> Statement:
    _noise(sql)
    return Statement(kinds.BEGIN, sql.text, sets=settings.read_modes(sql))


def _start(sql: Cursor) -> Statement:
    sql.expect("transaction")
    return Statement(kinds.BEGIN, sql.text, sets=settings.read_modes(sql))


def _end(sql: Cursor) -> Statement:
    verb = sql.tokens[0].value
    if sql.accept("prepared"):
        sql.take()
        return Statement(kinds.QUERY, sql.text, error="42704", in_block=False, note=_TWO_PHASE)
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
        return Statement(
            kinds.DISCARD_ALL, sql.text, sets=(Assignment("all", None),), in_block=False
        )
    if not any(sql.accept(each) for each in ("plans", "sequences", "temp", "temporary")):
        raise sql.wanted("ALL, PLANS, SEQUENCES or TEMP")
    return Statement(kinds.QUERY, sql.text, "discard")


def _prepare(sql: Cursor, sampled: bool) -> Statement:
    if sql.sees("transaction") and sql.tokens[sql.index + 1].kind in ("string", "parameter"):
        sql.index += 2
        sql.finish()
        return Statement(kinds.PREPARE_TRANSACTION, sql.text, note=_TWO_PHASE)
    name = sql.name("a name for the statement")
    types: list[str] = []
    if sql.accept("("):
        while not types or sql.accept(","):
            types.append(_parameter_type(sql))
        sql.expect(")")
    sql.expect("as")
    if sql.token.value not in ("(", *opaque.QUERIES):
        raise sql.wanted("SELECT, VALUES, INSERT, UPDATE, DELETE or MERGE (use pg_notify here)")
    numbers = [int(each.value[1:]) for each in sql.tokens if each.kind == "parameter"]
    types += ["unknown"] * (max(numbers, default=0) - len(types))
    body = _query(sql, types, sampled=sampled, prepared=True)
    return Statement(
        kinds.PREPARE, sql.text, name, error=None if body.bind else body.error, body=body,
        foreign=body.foreign, assumed=body.assumed, unread=body.unread, note=body.note,
        arguments=tuple(types),
    )  # fmt: skip


def _parameter_type(sql: Cursor) -> str:
    start = sql.index
    sql.skip_to(",")
    stop, sql.index = sql.index, start
    try:
        name, _ = Expressions(sql, Run(0, sampled=False)).type_name()
    except (SqlError, Failure):
        name = "?"
    name, sql.index = name if sql.index == stop else "?", stop
    return name


def _execute(sql: Cursor) -> Statement:
    name, error = sql.name("a prepared statement's name"), None
    called = opaque.calls(sql.tokens[sql.index :])
    arguments: list[object] = []
    if sql.accept("("):
        while not arguments or sql.accept(","):
            try:
                arguments.append(_as_parameter(constant(sql)))
            except Failure as failure:
                arguments.append(None)
                error = error or failure.sqlstate
        sql.expect(")")
    foreign = not called <= opaque.BUILT_IN - VOLATILE.keys()
    return Statement(
        kinds.EXECUTE, sql.text, name, error=error, arguments=tuple(arguments), foreign=foreign,
        assumed=sql.text if foreign else "",
    )  # fmt: skip


def _as_parameter(value: object) -> object:
    """An array travels as its literal, as it does from a driver."""
    if not isinstance(value, list):
        return value
    quoted = (re.sub(r'["\\]', r"\\\g<0>", as_text(each)) for each in value)
    return (
        "{"
        + ",".join("NULL" if v is None else f'"{q}"' for v, q in zip(value, quoted, strict=True))
        + "}"
    )


def _deallocate(sql: Cursor) -> Statement:
    if sql.tokens[sql.index + (sql.token.kind != "end")].kind != "end":
        sql.accept("prepare")
    name = "" if sql.accept("all") else sql.name("a prepared statement's name, or ALL")
    return Statement(kinds.DEALLOCATE, sql.text, name)


def _query(
    sql: Cursor, types: Sequence[str] = (), *, sampled: bool = False, prepared: bool = False
) -> Statement:
    check_ends(sql)
    if sql.sees("explain") and _skip_explain_analyze(sql):
        return _execute(sql) if sql.accept("execute") else _query(sql, sampled=sampled)
    statement = opaque.classify(sql)
    if statement.name == "do":
        return _do(sql, statement, sampled)
    called = opaque.calls(sql.tokens)
    for name in sorted(called - opaque.BUILT_IN):
        if name.startswith("pg") and _misspelt(name):
            raise SqlError(unknown("function", name, _NEEDED), sql.text.lower().find(name))
    if prepared:  # its parameters get values, and so are no reason for a stand-in
        statement = statement._replace(foreign=bool(statement.assumed))
    if not _is_evaluated(sql, statement):
        return statement
    try:
        if statement.name not in opaque.QUERIES:
            raise SqlError(f"it is inside {statement.name.upper()}")
        return _evaluated(Query(sql, types, sampled=sampled), statement, prepared)
    except Failure as failure:
        note = failure.hint and f"A statement fails with {failure.sqlstate}: {failure.hint}."
        return statement._replace(error=failure.sqlstate, note=note, assumed="")
    except SqlError as error:
        if isinstance(error, OverLimit) and not called.isdisjoint(_NEEDED):
            raise
        return unevaluated(statement, error.cause)


def unevaluated(statement: Statement, cause: str) -> Statement:
    """A query as opaque work after all: `unread` if it matters, and else perhaps with a note."""
    called = opaque.calls(list(scan(statement.text)))
    statement = statement._replace(bind=None, opaque=True)
    if needed := [each for each in _NEEDED if each in called]:
        cause = f"cannot evaluate {needed[0]}: {cause}"
        return statement._replace(unread=cause, assumed=statement.text, foreign=True)
    if others := sorted(called & VOLATILE.keys()):
        return statement._replace(note=f"The model ignores a call of {others[0]}: {cause}.")
    return statement


def _is_evaluated(sql: Cursor, statement: Statement) -> bool:
    called = opaque.calls(sql.tokens)
    if called.isdisjoint(VOLATILE) and called.isdisjoint(_SLEEPS):
        arithmetic = not _MAY_FAIL.isdisjoint(each.value for each in sql.tokens)
        one_row = statement.name in opaque.QUERIES and called.isdisjoint(SETS)
        return arithmetic and one_row and not statement.foreign
    if statement.name == "create":
        return bool(_RUNS_ITS_QUERY.match(" ".join(each.value for each in sql.tokens)))
    return statement.name in (*opaque.QUERIES, "declare", "copy", "call")


def _evaluated(query: Query, statement: Statement, prepared: bool) -> Statement:
    called = opaque.calls(query.sql.tokens)
    waits = any(each.kind == "parameter" for each in query.sql.tokens)
    seen = not (query.opaque or statement.assumed or called.isdisjoint(_NEEDED))
    statement = statement._replace(opaque=not seen, bind=query.evaluate)
    if "pg_terminate_backend" in called:
        if waits or not called.isdisjoint(_NEEDED):
            raise SqlError("pg_terminate_backend needs a statement of its own, with no parameters")
        return statement._replace(bind=None, terminates=query.victims)
    if waits or prepared:
        return statement
    statement, run = statement.bound(()), query.run
    return statement._replace(
        note=statement.note or run.note,
        foreign=statement.foreign or run.foreign,
    )


def _skip_explain_analyze(sql: Cursor) -> bool:
    """Move on to the statement, if EXPLAIN runs it."""
    start = sql.index
    sql.take()
    if sql.sees("(") and sql.tokens[sql.index + 1].value not in opaque.QUERIES:
        sql.take()
        sql.skip_to()
        sql.take()
    while any(map(sql.accept, ("analyze", "analyse", "verbose"))):
        pass
    options = " ".join(each.value.lower() for each in sql.tokens[start : sql.index])
    runs = re.search(r"analy[sz]e(?! (false|off|0))", options) and sql.token.kind != "end"
    if not runs:
        sql.index = start
    return bool(runs)


def _do(sql: Cursor, block: Statement, sampled: bool) -> Statement:
    """A block with no variables and no branches is its statements. Drivers LISTEN that way."""
    body = max((each.value for each in sql.tokens if each.kind == "string"), key=len, default="")
    parts = _straight_line(body, sampled)
    if parts is None:
        if hidden := HIDDEN.search(body):
            return block._replace(unread=f"cannot follow the {hidden[0]} inside DO")
        if called := re.search("|".join(VOLATILE), body.lower()):
            return block._replace(note=f"The model ignores a call of {called[0]} inside DO.")
        return block
    parts = parts[: next((i + 1 for i, each in enumerate(parts) if each.error), None)]
    estimates = [each.estimate for each in parts if each.estimate]
    whole = Evaluation(
        tuple(n for each in parts for n in each.notify),
        parts[-1].error if parts else None,
        sum(each.sleep for each in parts),
        any(each.usage for each in parts),
        tuple(assignment for each in parts for assignment in each.sets),
        (sum(e[0] for e in estimates), sum(e[1] for e in estimates)) if estimates else None,
    )
    return block._replace(
        **whole._asdict(),
        actions=tuple((each.kind, each.name) for each in parts if "LISTEN" in each.kind),
        opaque=any(each.opaque for each in parts),
        writes=any(each.writes for each in parts),
        foreign=any(each.foreign for each in parts),
        assumed=sql.text if any(each.assumed for each in parts) else "",
        note=next((each.note for each in parts if each.note), ""),
    )


def _straight_line(body: str, sampled: bool) -> list[Statement] | None:
    try:
        texts = [text for _, text, _, _ in pieces(body) if text]
        if not texts or texts.pop().lower() != "end" or not texts:
            return None
        texts[0], begins = re.subn(r"(?i)^begin\s+", "", texts[0])
        verbs = {Cursor(each).token.value for each in texts}
        texts = [re.sub(r"(?i)^perform\b", "SELECT", each) for each in texts]
        if not begins or not verbs <= {"notify", "listen", "unlisten", "perform", *opaque.WRITES}:
            return None
        parts = [read_statement(each, sampled=sampled) for each in texts]
    except OverLimit as error:
        raise OverLimit(error.cause) from None
    except SqlError:
        return None
    return None if any(each.unread or each.terminates or each.bind for each in parts) else parts


@lru_cache(maxsize=256)
def _misspelt(name: str) -> bool:
    return "." not in name and bool(get_close_matches(name, _NEEDED[:3], 1, 0.88))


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
    "set": settings.read_set,
    "reset": settings.read_reset,
    "execute": _execute,
    "deallocate": _deallocate,
}
