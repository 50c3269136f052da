"""An effect's channel that comes from its statement, as `user_$1` or `user_${recipient}` does."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from postgast import pg_query_pb2 as pg

from sim.sql.expression import Typed
from sim.sql.lexer import SqlError
from sim.sql.statement import Declared, Effect, Notification, is_sendable
from sim.sql.tree import dotted, kind_of, literal, parse, walk
from sim.sql.values import text as as_text

PLACEHOLDER = re.compile(r"(?<![^\W_])\$([1-9][0-9]{0,3})|\$\{(\w+)\}")
#: A constant, the number of a parameter, or None for what only a server could compute.
Given = str | int | None


def resolved(effect: Effect, text: str, parameters: Sequence[object]) -> Effect:
    """With the channels that this run of the statement notifies. Raises SqlError."""
    if not any("$" in each.channel for each in effect.notify):
        return effect
    notify = tuple(n for each in effect.notify for n in _named(each, text, parameters))
    sendable = all(is_sendable(Notification.of(each.channel)) for each in notify)
    return effect._replace(notify=notify, error=effect.error or (None if sendable else "22023"))


def _named(declared: Declared, text: str, parameters: Sequence[object]) -> Iterator[Declared]:
    marks = list(PLACEHOLDER.finditer(declared.channel))
    by_column = any(each[2] for each in marks)
    if not marks:
        yield declared
        return
    arguments, rows = _given(text) if by_column or not parameters else ([], [])

    def value(mark: re.Match[str], row: dict[str, Given]) -> str:
        given: object = row.get(mark[2].lower()) if mark[2] else int(mark[1])
        if isinstance(given, int):
            among = parameters if parameters or mark[2] else arguments
            given = among[given - 1] if 0 < given <= len(among) else None
        if isinstance(given, Typed) and given.value is not None:
            given = as_text(given.value)
        if not isinstance(given, str):
            raise SqlError(f"the statement shows no value for {mark[0]} in {declared.channel!r}")
        return given

    for row in rows if by_column else [{}]:
        channel = PLACEHOLDER.sub(lambda mark: value(mark, row), declared.channel)  # noqa: B023
        yield declared._replace(channel=channel)


@lru_cache(maxsize=64)
def _given(text: str) -> tuple[list[Given], list[dict[str, Given]]]:
    """The arguments of its first call, and the values that each of its rows gives to names."""
    arguments: list[Given] = []
    named: dict[str, Given] = {}
    rows: list[dict[str, Given]] = []
    calls = []
    for each in walk(parse(text)):
        if isinstance(each, pg.InsertStmt):
            names = [column.res_target.name.lower() for column in each.cols]
            for row in each.select_stmt.select_stmt.values_lists:
                rows.append(dict(zip(names, map(_value, row.list.items), strict=False)))
        elif isinstance(each, pg.UpdateStmt):
            named |= {t.res_target.name.lower(): _value(t.res_target.val) for t in each.target_list}
        elif isinstance(each, pg.NamedArgExpr):
            named[each.name.lower()] = _value(each.arg)
        elif isinstance(each, pg.A_Expr) and each.kind == pg.AEXPR_OP and dotted(each.name) == "=":
            column = dotted(each.lexpr.column_ref.fields).rpartition(".")[2]
            named.setdefault(column.lower(), _value(each.rexpr))
        elif isinstance(each, pg.FuncCall):
            calls.append(each)
    if calls:
        arguments = [_value(each) for each in min(calls, key=lambda call: call.location).args]
    return arguments, rows or [named]


def _value(node: pg.Node) -> Given:
    while kind_of(node) == "type_cast":
        node = node.type_cast.arg
    return node.param_ref.number or literal(node)
