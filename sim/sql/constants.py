"""Values that a client needs of SQL: for \\gexec, \\gset and the arguments of EXECUTE."""

from __future__ import annotations

from contextlib import suppress
from itertools import islice

from postgast import pg_query_pb2 as pg

from sim.sql.expression import Expressions, Typed, Unknown
from sim.sql.lexer import OverLimit, SqlError
from sim.sql.relations import name_of
from sim.sql.run import Execution
from sim.sql.select import Query
from sim.sql.tree import kind_of, parse
from sim.sql.values import Failure, Value

MAX_GENERATED = 100_000


def values_of(source: str) -> list[Value]:
    """Every cell of a SELECT's result, row by row, for \\gexec."""
    try:
        query = Query(parse(source), shown=True)
        if query.opaque:
            raise SqlError("only a server could compute what \\gexec is to run")
        cells = list(islice((cell for row in query.rows() for cell in row), MAX_GENERATED + 1))
    except Failure as failure:
        raise SqlError(f"the query before \\gexec fails with {failure.sqlstate}") from None
    if len(cells) > MAX_GENERATED:
        raise OverLimit(f"\\gexec is over the limit of {MAX_GENERATED:,} statements")
    return cells


def constant(node: pg.Node) -> Typed | Unknown:
    """An expression on its own. Raises Failure."""
    try:
        expression = Expressions(Execution()).pure(node)
        return Typed(expression.type, expression.value())
    except (SqlError, ArithmeticError) as error:
        return Unknown(getattr(error, "cause", "a number is out of range"))


def columns_of(source: str) -> dict[str, Value]:
    """The columns that \\gset stores, with None for a value that only a database would know."""
    node = parse(source)
    statement = getattr(node, kind_of(node))
    while isinstance(statement, pg.SelectStmt) and statement.HasField("larg"):
        statement = statement.larg
    returning = getattr(statement, "returning_clause", None)
    targets = returning.exprs if returning else getattr(statement, "target_list", ())
    if not targets:
        raise SqlError("\\gset needs a SELECT or a RETURNING")
    columns: dict[str, Value] = {}
    for target in (each.res_target for each in targets):
        value = None
        with suppress(Failure):
            if isinstance(found := constant(target.val), Typed) and "[" not in found.type:
                value = found.value
        columns[target.name or name_of(target.val)] = value
    return columns
