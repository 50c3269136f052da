"""What a part of a query gives: columns, and rows to pull."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from postgast import pg_query_pb2 as pg

from sim.sql.lexer import SqlError
from sim.sql.terms import Cell, Expression
from sim.sql.tree import kind_of

_CLAUSES = {
    "distinct_clause": "DISTINCT", "into_clause": "INTO", "group_clause": "GROUP BY",
    "having_clause": "HAVING", "window_clause": "WINDOW", "sort_clause": "ORDER BY",
    "limit_offset": "OFFSET", "locking_clause": "FOR UPDATE", "larg": "a set operation",
}  # fmt: skip
Column = tuple[str, Expression]


class Relation(NamedTuple):
    columns: list[Column]
    rows: Callable[[], Iterable[object]]  # at each, the columns have that row's values
    acts: bool = False
    filters: bool = False  # it may drop rows that a condition from above could still meet
    #: Where the planner puts a condition from above, if that comes before the calls.
    conditions: list[Callable[[], Any]] | None = None
    scalar: bool = False  # a function, whose alias stands for its value


ONE_ROW = Relation([], lambda: [()])


def refuse_clauses(node: pg.SelectStmt) -> None:
    for field, _ in node.ListFields():
        if field.name in _CLAUSES:
            raise SqlError(f"{_CLAUSES[field.name]} is not modelled")


def scan(
    names: list[str], types: list[str], table: Callable[[], Iterable[Sequence[Any]]]
) -> Relation:
    cells = [Cell() for _ in names]

    def rows() -> Iterator[object]:
        for row in table():
            for cell, value in zip(cells, row, strict=True):
                cell.value = value
            yield row

    return Relation(list(zip(names, map(Cell.column, cells, types), strict=True)), rows)


def renamed(relation: Relation, names: Sequence[pg.Node]) -> Relation:
    if len(names) > len(relation.columns):
        raise SqlError("an alias names more columns than are known")
    first = [(name.string.sval, e) for name, (_, e) in zip(names, relation.columns, strict=False)]
    return relation._replace(columns=first + relation.columns[len(first) :])


def name_of(node: pg.Node) -> str:
    """As FigureColname names a column."""
    kind = kind_of(node)
    weak = node.type_cast.type_name.names[-1].string.sval if kind == "type_cast" else "?column?"
    return _own_name(node) or ("case" if kind == "case_expr" else weak)


def _own_name(node: pg.Node) -> str | None:
    """One that shows through a cast, and through the ELSE of a CASE."""
    kind = kind_of(node)
    if kind == "type_cast":
        return _own_name(node.type_cast.arg)
    if kind == "case_expr":
        return _own_name(node.case_expr.defresult) if node.case_expr.HasField("defresult") else None
    if names := node.column_ref.fields or node.func_call.funcname:
        return str(names[-1].string.sval)
    if kind == "a_expr" and node.a_expr.kind == pg.AEXPR_NULLIF:
        return "nullif"
    return {"coalesce_expr": "coalesce", "a_array_expr": "array", "row_expr": "row"}.get(kind)
