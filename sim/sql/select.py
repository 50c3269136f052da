"""The SELECTs that we evaluate, because they touch the queue, sleep or feed the client."""

from __future__ import annotations

from decimal import Decimal
from difflib import get_close_matches
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from sim.base.errors import unknown
from sim.base.units import parse_duration
from sim.sql.expression import DivisionByZero, Expression, Expressions, as_text
from sim.sql.functions import Value, text
from sim.sql.lexer import RESERVED, Cursor, SqlError, Token
from sim.sql.statement import QUERY, Notification, Statement, is_sendable

MAX_GENERATED = 100_000
_ARGUMENTS = {"pg_notify": 2, "pg_notification_queue_usage": 0, "pg_sleep": 1}
_SHAPE = "write SELECT pg_notify(channel, payload), with no FROM other than generate_series"


class _Call(NamedTuple):
    function: str
    arguments: list[Expression]


def _called(tokens: list[Token]) -> list[Token]:
    return [
        name
        for name, after in pairwise(tokens)
        if name.kind in ("word", "quoted") and (after.kind, after.value) == ("symbol", "(")
    ]


@lru_cache(maxsize=256)
def _misspelt(name: str) -> bool:
    return name not in _ARGUMENTS and bool(get_close_matches(name, _ARGUMENTS, 1, 0.85))


def calls_the_queue(sql: Cursor) -> bool:
    names = _called(sql.tokens)
    for name in names:
        if name.value.startswith("pg") and _misspelt(name.value):
            raise SqlError(unknown("function", name.value, _ARGUMENTS), name.at)
        if name.value in ("pg_sleep_for", "pg_sleep_until"):
            raise SqlError(f"{name.value} is not modelled; write pg_sleep(seconds)", name.at)
    return any(name.value in _ARGUMENTS for name in names)


def read_select(sql: Cursor) -> Statement:
    """Evaluate the calls row by row, from left to right, up to the first that fails."""
    name = next(each for each in _called(sql.tokens) if each.value in _ARGUMENTS)
    try:
        if sql.index or not sql.accept("select"):
            raise SqlError(_SHAPE, name.at)
        expressions = Expressions(sql)
        return _evaluate(sql.text, expressions, _calls(expressions))
    except SqlError as error:
        raise SqlError(f"cannot evaluate {name.value}: {error.cause}", error.at) from None
    except ArithmeticError:
        raise SqlError(f"cannot evaluate {name.value}: a number is out of range") from None


def _split(sql: Cursor, start: int) -> tuple[list[range], int]:
    """The items of the list that begins at a token, and where it ends."""
    items, depth = [], 0
    for index in range(start, len(sql.tokens)):
        kind, value, _, _ = sql.tokens[index]
        if kind == "symbol":
            depth += (value in "([") - (value in ")]")
        clause = kind == "word" and value in ("from", "where", "limit", "union", "into", "order")
        if kind == "end" or (not depth and (clause or (kind, value) == ("symbol", ","))):
            items.append(range(start, index))
            start = index + 1
            if kind != "symbol":
                break
    return items, start - 1


def _from(expressions: Expressions) -> list[_Call]:
    sql = expressions.sql
    calls = []
    if sql.accept("from"):
        sql.accept("pg_catalog", ".")
        if sql.accept("generate_series"):
            expressions.series()
            expressions.columns = {_alias(sql) or "generate_series"}
            if sql.accept("("):
                expressions.columns.add(sql.name("a column name"))
                sql.expect(")")
        elif sql.token.value in _ARGUMENTS:
            calls.append(_call(expressions))
            _alias(sql)
    if sql.token.kind != "end":
        raise SqlError(_SHAPE, sql.token.at)
    return calls


def _alias(sql: Cursor) -> str | None:
    kind, value, _, _ = sql.token
    if sql.accept("as") or kind == "quoted" or (kind == "word" and value not in RESERVED):
        if sql.token.kind not in ("word", "quoted"):
            raise sql.wanted("a name")
        return sql.take().value
    return None


def _call(expressions: Expressions) -> _Call:
    sql = expressions.sql
    sql.accept("pg_catalog", ".")
    kind, name, at, _ = sql.take()
    if name not in _ARGUMENTS or kind == "string":
        raise SqlError(_SHAPE, at)
    arguments = expressions.arguments()
    if len(arguments) != _ARGUMENTS[name]:
        raise SqlError(f"it takes {_ARGUMENTS[name]} arguments, not {len(arguments)}", at)
    return _Call(name, arguments)


def _calls(expressions: Expressions) -> list[_Call]:
    sql = expressions.sql
    items, sql.index = _split(sql, sql.index)
    calls = _from(expressions)
    for item in items:
        if not item:
            sql.index = item.start
            raise sql.wanted("a value")
        tokens = sql.tokens[item.start : item.stop]
        names = {each.value for each in _called(tokens)}
        if "generate_series" in names and not names & {"pg_notify", "pg_sleep"}:
            raise SqlError(_SHAPE, tokens[0].at)
        if not names & _ARGUMENTS.keys():
            continue
        if not names & {"pg_notify", "pg_sleep"}:  # perhaps inside round(100 * ...)
            calls.append(_Call("pg_notification_queue_usage", []))
            continue
        sql.index = item.start
        counted = sql.accept("count", "(")
        calls.append(_call(expressions))
        expressions.casts(lambda _: None)
        if counted:
            sql.expect(")")
        _alias(sql)
        if sql.index != item.stop:
            raise sql.wanted("',', FROM or the end of the statement")
    return calls


def _evaluate(source: str, expressions: Expressions, calls: list[_Call]) -> Statement:
    notify: dict[Notification, None] = {}
    sleep, usage = 0, False
    for row in (0,) if expressions.rows is None else expressions.rows:
        for function, arguments in calls:
            values = [each(row) for each in arguments]
            if function == "pg_notify":
                each = Notification.of(as_text(values[0], "it"), as_text(values[1], "it"))
                if not is_sendable(each):
                    return Statement(QUERY, source, error="22023", sleep=sleep, usage=usage)
                notify[each] = None
            elif function == "pg_sleep":
                sleep += _nanoseconds(values[0])
            else:
                usage = True
    return Statement(QUERY, source, notify=tuple(notify), sleep=sleep, usage=usage)


def _nanoseconds(seconds: Value) -> int:
    if seconds is None or text(seconds).startswith("-"):
        return 0
    try:
        return parse_duration(f"{Decimal(text(seconds)):.9f}s")
    except ValueError:
        raise SqlError(f"{text(seconds)[:40]!r} is not a number of seconds") from None


def values_of(source: str) -> list[Value]:
    """Every cell of a SELECT's result, row by row, for \\gexec."""
    sql = Cursor(source)
    sql.expect("select")
    expressions = Expressions(sql)
    items, sql.index = _split(sql, sql.index)
    _from(expressions)
    cells = [_item(expressions, item) for item in items]
    rows = (0,) if expressions.rows is None else expressions.rows
    if len(rows) * len(cells) > MAX_GENERATED:
        raise SqlError(f"\\gexec is over the limit of {MAX_GENERATED:,} statements")
    return [cell(row) for row in rows for cell in cells]


def divides_by_zero(sql: Cursor) -> bool:
    """In a SELECT of constants."""
    values = {token.value for token in sql.tokens}
    if values.isdisjoint("/%") or "from" in values or "generate_series" in values:
        return False
    try:
        values_of(sql.text)
    except (SqlError, ArithmeticError) as error:
        return isinstance(error, DivisionByZero)
    return False


def _item(expressions: Expressions, item: range) -> Expression:
    sql = expressions.sql
    sql.index = item.start
    value = expressions.read()
    _alias(sql)
    if sql.index != item.stop:
        raise sql.wanted("',', FROM or the end of the statement")
    return value


def columns_of(source: str) -> dict[str, Value]:
    """The columns that \\gset stores, with None for a value that only a database would know."""
    sql = Cursor(source)
    start = depth = 0
    for index, (kind, value, _, _) in enumerate(sql.tokens):
        depth += (kind == "symbol") * ((value == "(") - (value == ")"))
        if kind == "word" and not depth and value in ("select", "returning"):
            start = index + 1
    if not start:
        raise SqlError("\\gset needs a SELECT or a RETURNING")
    columns: dict[str, Value] = {}
    for item in filter(None, _split(sql, start)[0]):
        last = sql.tokens[item[-1]]
        name = (last if last.kind in ("word", "quoted") else sql.tokens[item[0]]).value
        try:
            columns[name] = _item(Expressions(sql), item)(0)
        except (SqlError, ArithmeticError):
            columns[name] = None
    return columns
