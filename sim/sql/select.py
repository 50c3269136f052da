"""The queries that we evaluate: those whose rows come from the statement itself."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, pairwise, zip_longest
from typing import Any, NamedTuple

from sim.sql.expression import Cell, Expression, Expressions, Unknown
from sim.sql.functions import SETS
from sim.sql.lexer import RESERVED, Cursor, OverLimit, SqlError, Token
from sim.sql.opaque import calls, is_aggregate
from sim.sql.operators import common_type
from sim.sql.run import VOLATILE, Run
from sim.sql.statement import Activity, Evaluation
from sim.sql.values import Failure, Value

MAX_GENERATED = 100_000
_CLAUSES = (
    "from", "into", "where", "group", "having", "window", "union", "intersect", "except", "order",
    "limit", "offset", "fetch", "for",
)  # fmt: skip
_NOT_KNOWN = Expression("?", type(None))


class Relation(NamedTuple):
    columns: list[tuple[str, str]]  # name and type
    rows: Callable[[], Iterable[Sequence[Any]]]


_ONE_ROW = Relation([], lambda: [()])


class Query:
    """Compiled once, and run for each set of parameters.

    Raises SqlError for what is not modelled, and Failure for what the server's parser refuses.
    """

    def __init__(self, sql: Cursor, types: Sequence[str] = (), *, sampled: bool = False) -> None:
        self.sql = sql
        self.run = Run(len(sql.tokens), sampled=sampled)
        self.opaque = False  # some part of it was passed over
        self._expressions = Expressions(sql, self.run, types)
        self._expressions.ends_sessions = "pg_terminate_backend" in calls(sql.tokens)
        self._named: dict[str, Relation | SqlError] = {}  # by WITH
        self._volatile: set[str] = set()  # those of them that do something when they are read
        self._relation = self._query()
        self._finish()

    def rows(self, parameters: Sequence[Any] = ()) -> Iterable[Sequence[Any]]:
        self.run.start(parameters)
        for each in self._expressions.constants:
            each.value()
        return self._relation.rows()

    def evaluate(self, parameters: Sequence[Any] = ()) -> Evaluation:
        """Run the calls row by row, from left to right, up to the first that fails."""
        try:
            for _ in self.rows(parameters):
                pass
        except Failure as failure:
            return self.run.result(failure.sqlstate)
        except (ArithmeticError, RecursionError, UnicodeError):
            raise SqlError("a value is out of range") from None
        return self.run.result(None)

    def victims(self, sessions: Sequence[Activity], own: Activity) -> set[int]:
        self.run.sessions, self.run.own = sessions, own
        self.evaluate()
        return self.run.victims

    def _finish(self, *ends: str) -> None:
        kind, value, at, _ = self.sql.token
        if kind != "end" and not any(map(self.sql.sees, ends)):
            if (kind == "word" and value in RESERVED) or value == ",":
                raise SqlError(f"{'a join' if value == ',' else value.upper()} is not modelled", at)
            raise self.sql.wanted("',', FROM or the end of the statement")

    def _acts(self, start: int, stop: int) -> bool:
        """Could these tokens do something that we must not pass over?"""
        tokens = self.sql.tokens[start:stop]
        named = any(each.value in self._volatile and each.kind != "string" for each in tokens)
        return named or not VOLATILE.keys().isdisjoint(calls(tokens))

    def _query(self) -> Relation:
        sql = self.sql
        self._expressions.deeper()
        if sql.accept("with"):
            self._with()
            while sql.accept(","):
                self._with()
        if sql.accept("("):
            inner = self._query()
            self._finish(")")
            sql.expect(")")
            return inner
        if sql.accept("values"):
            return self._values()
        if sql.accept("insert", "into"):
            return self._insert()
        if sql.accept("select"):
            return self._select()
        raise SqlError(f"only a server knows the rows of this {sql.token.value.upper()}")

    def _with(self) -> None:
        sql, expressions = self.sql, self._expressions
        name, names = sql.name("a name"), self._names()
        sql.expect("as")
        sql.accept("not")
        sql.accept("materialized")
        sql.expect("(")
        start = sql.index
        sql.skip_to()
        stop, sql.index = sql.index, start
        if volatile := self._acts(start, stop):
            self._volatile.add(name)
        if volatile and sql.sees("insert"):  # it would run whether or not anything reads it
            raise SqlError("move the call out of the INSERT in WITH", sql.token.at)
        kept, depth = len(expressions.constants), expressions.depth
        try:
            relation = self._query()
            self._finish(")")
            self._named[name] = _renamed(relation, names)
        except SqlError as error:
            if volatile or isinstance(error, OverLimit):
                raise
            self._named[name], self.opaque = error, True
        del expressions.constants[kept:]
        sql.index, expressions.depth = stop + 1, depth

    def _names(self) -> list[str]:
        names: list[str] = []
        if self.sql.accept("("):
            while not names or self.sql.accept(","):
                names.append(self.sql.name("a column name"))
            self.sql.expect(")")
        return names

    def _alias(self) -> str | None:
        sql = self.sql
        kind, value, _, _ = sql.token
        if sql.accept("as") or kind == "quoted" or (kind == "word" and value not in RESERVED):
            if sql.token.kind not in ("word", "quoted"):
                raise sql.wanted("a name")
            return sql.take().value
        return None

    def _values(self) -> Relation:
        sql, expressions = self.sql, self._expressions
        expressions.columns, expressions.sets = {}, None
        table: list[list[Expression]] = []
        while not table or sql.accept(","):
            sql.expect("(")
            table.append(expressions.listed())
        if len(set(map(len, table))) > 1:
            raise SqlError("the rows of VALUES differ in length")
        types = [
            common_type(*(each.type for each in column)) for column in zip(*table, strict=True)
        ]
        rows = [[each.value for each in map(expressions.cast, row, types)] for row in table]
        columns = [(f"column{number}", each) for number, each in enumerate(types, 1)]
        return Relation(columns, lambda: ([each() for each in row] for row in rows))

    def _insert(self) -> Relation:
        """Its rows can be counted, but the table decides what is in them."""
        sql, self.opaque = self.sql, True
        sql.skip_to("values", "select", "with")
        start = sql.index
        if sql.accept("values"):
            sql.skip_to(",", "on", "returning")
            count = 1
            while sql.accept(","):
                sql.skip_to(",", "on", "returning")
                count += 1
            if self._acts(start, sql.index):
                raise SqlError("a call among the values of an INSERT is not modelled")
            source = Relation([], lambda: [()] * count)
        else:
            source = self._query()
        if sql.sees("on"):
            raise SqlError("only a server knows the rows of ON CONFLICT", sql.token.at)
        if not sql.accept("returning"):
            return Relation([], source.rows)
        source = Relation([], source.rows)
        return self._project(self._enter("", source), source)

    def _select(self) -> Relation:
        sql, expressions = self.sql, self._expressions
        if sql.sees("distinct"):
            raise SqlError("DISTINCT is not modelled", sql.token.at)
        start = sql.index
        sql.skip_to(*_CLAUSES, "returning")
        table, source = self._from() if sql.accept("from") else ("", _ONE_ROW)
        cells = self._enter(table, source)
        test = limit = None
        if sql.accept("where"):
            first = sql.index
            test = expressions.cast(expressions.read(), "boolean").value
            if source is not _ONE_ROW and {"pg_notify", "pg_sleep"} & calls(
                sql.tokens[first : sql.index]
            ):
                raise SqlError("the planner decides when a call in WHERE runs")
        if not expressions.ends_sessions and sql.accept("limit"):  # sessions come in no order
            limit = expressions.cast(expressions.read(), "bigint").value
        self._finish(")", "on", "returning")
        stop, sql.index = sql.index, start
        relation = self._project(cells, source, test)
        sql.index = stop
        if limit is None:
            return relation

        def limited() -> Iterable[Sequence[Any]]:
            if (most := limit()) is not None and most < 0:
                raise Failure("2201W")
            return islice(relation.rows(), most)

        return Relation(relation.columns, limited)

    def _from(self) -> tuple[str, Relation]:
        sql, expressions = self.sql, self._expressions
        sql.accept("pg_catalog", ".")
        _, name, at, _ = sql.token
        if sql.accept("unnest", "("):
            return self._unnest()
        if sql.sees_call():
            expressions.columns, expressions.sets = {}, []
            value = expressions.read(above=99)
            rows = expressions.sets[0][1] if name in SETS else lambda: [value.value()]
            if len(expressions.sets) > (name in SETS):
                raise SqlError("a set within a function in FROM is not modelled", at)
            alias = self._alias() or name
            # A function's one column goes by the alias, and json_array_elements' also by `value`.
            columns = [(alias, value.type)] + [("value", value.type)] * name.startswith("json")
            relation = Relation(columns, lambda: ((each, each)[: len(columns)] for each in rows()))
            return alias, _renamed(relation, self._names())
        if sql.sees("("):
            relation = self._query()
        elif name in self._named:
            sql.take()
            found, self._named[name] = self._named[name], SqlError(f"{name} is read twice", at)
            if isinstance(found, SqlError):
                raise found
            relation = found
        elif expressions.ends_sessions and sql.accept("pg_stat_activity"):
            run, names = self.run, [*Activity._fields[1:], "backend_type"]
            relation = Relation(
                [("pid", "pid"), *((each, "text") for each in names)],
                lambda: [(*each, "client backend") for each in run.sessions],
            )
        else:
            raise SqlError(f"only a server knows the rows of {name[:40]}", at)
        return self._alias() or name, _renamed(relation, self._names())

    def _unnest(self) -> tuple[str, Relation]:
        """In FROM it takes several arrays, and gives a column for each."""
        self._expressions.columns, self._expressions.sets = {}, None
        arrays, run = self._expressions.listed(), self.run
        if not arrays or not all(each.type.endswith("[]") for each in arrays):
            raise SqlError("unnest takes arrays; add a cast such as ::text[]")
        alias = self._alias() or "unnest"
        columns = [("unnest" if arrays[1:] else alias, each.type[:-2]) for each in arrays]

        def rows() -> Sequence[Any]:
            return run.take_rows(rows, list(zip_longest(*(each.value() or () for each in arrays))))

        return alias, _renamed(Relation(columns, rows), self._names())

    def _enter(self, table: str, source: Relation) -> list[Cell]:
        """Make the source's columns those that expressions see."""
        cells = [Cell() for _ in source.columns]
        pairs = zip(source.columns, cells, strict=True)
        self._expressions.table, self._expressions.sets = table, None
        self._expressions.columns = {name: cell.column(kind) for (name, kind), cell in pairs}
        return cells

    def _project(
        self, cells: list[Cell], source: Relation, test: Callable[[], Any] | None = None
    ) -> Relation:
        sql, expressions = self.sql, self._expressions
        sets = expressions.sets = []
        items: list[tuple[str, Expression]] = []
        first, counted = not sql.sees("from"), 0
        while first or sql.accept(","):
            first = False
            counted += sql.sees("count", "(")
            items += expressions.columns.items() if sql.accept("*") else [self._item()]
        if counted and (sets or len(items) > counted):
            raise SqlError("count() beside other columns is not modelled")
        values = [each.value for _, each in items]

        def rows() -> Iterator[Sequence[Any]]:
            for row in source.rows():
                for cell, value in zip(cells, row, strict=False):
                    cell.value = value
                if test and not test():
                    continue
                if not sets:
                    yield [each() for each in values]
                for made in zip_longest(*(each() for _, each in sets)):
                    for (cell, _), value in zip(sets, made, strict=True):
                        cell.value = value
                    yield [each() for each in values]

        if counted:
            return Relation(
                [("count", "?")] * counted, lambda: [[sum(1 for _ in rows())] * counted]
            )
        types = [(name, "text" if each.type == "unknown" else each.type) for name, each in items]
        return Relation(types, rows)

    def _item(self) -> tuple[str, Expression]:
        """A column. One that we cannot compute is passed over, if it cannot matter."""
        sql, expressions = self.sql, self._expressions
        start = sql.index
        sql.skip_to(",", *_CLAUSES, "returning")
        stop, sql.index = sql.index, start
        if start == stop:
            raise sql.wanted("a value")
        tokens = sql.tokens[start:stop]
        kept, depth, called = len(expressions.constants), expressions.depth, calls(tokens)
        try:
            counted = sql.accept("count", "(")
            value = _NOT_KNOWN if counted and sql.accept("*") else expressions.read()
            if counted:
                sql.expect(")")
            alias = self._alias()
            if sql.index != stop:
                raise sql.wanted("',', FROM or the end of the statement")
        except SqlError as error:
            shapes_rows = any(each in SETS or is_aggregate(each) for each in _own_calls(tokens))
            does = called & VOLATILE.keys() - {"pg_notification_queue_usage"}
            reads = not self._volatile.isdisjoint(each.value for each in tokens)
            if does or reads or shapes_rows or isinstance(error, OverLimit):
                raise
            del expressions.constants[kept:]
            sql.index, expressions.depth = stop, depth
            if "pg_notification_queue_usage" in called:  # perhaps inside round(100 * ...)
                return "", Expression("?", self.run.pg_notification_queue_usage)
            self.opaque = True
            return tokens[-1].value, _NOT_KNOWN
        return alias or tokens[2 if tokens[1:2] and tokens[1].value == "." else 0].value, value


def _own_calls(tokens: list[Token]) -> set[str]:
    """Those outside subqueries."""
    own, depth = [], 0
    for token, following in pairwise([*tokens, tokens[-1]]):
        if depth or (token.value, following.value) == ("(", "select"):
            depth += (token[:2] == ("symbol", "(")) - (token[:2] == ("symbol", ")"))
        else:
            own.append(token)
    return calls(own)


def _renamed(relation: Relation, names: list[str]) -> Relation:
    renamed = [(name, kind) for name, (_, kind) in zip(names, relation.columns, strict=False)]
    return Relation(renamed + relation.columns[len(renamed) :], relation.rows)


def values_of(source: str) -> list[Value]:
    """Every cell of a SELECT's result, row by row, for \\gexec."""
    try:
        query = Query(Cursor(source))
        if query.opaque:
            raise SqlError("only a server could compute what \\gexec is to run")
        cells = list(islice((cell for row in query.rows() for cell in row), MAX_GENERATED + 1))
    except Failure as failure:
        raise SqlError(f"the query before \\gexec fails with {failure.sqlstate}") from None
    if len(cells) > MAX_GENERATED:
        raise OverLimit(f"\\gexec is over the limit of {MAX_GENERATED:,} statements")
    return cells


def constant(sql: Cursor, *ends: str) -> Value | Unknown:
    """The expression up to a comma or one of `ends`. Raises Failure."""
    start = sql.index
    sql.skip_to(",", *ends)
    stop, sql.index = sql.index, start
    try:
        if not VOLATILE.keys().isdisjoint(calls(sql.tokens[start:stop])):
            raise SqlError("a call is not modelled in this place")
        expression = Expressions(sql, Run(0, sampled=False)).read()
        rest = sql.tokens[sql.index : stop]
        if len(rest) > 2 or any(each.kind not in ("word", "quoted") for each in rest):
            raise sql.wanted("','")
        value: Value = expression.value()
    except (SqlError, ArithmeticError) as error:
        return Unknown(getattr(error, "cause", "a number is out of range"))
    finally:
        sql.index = stop
    return value


def columns_of(source: str) -> dict[str, Value]:
    """The columns that \\gset stores, with None for a value that only a database would know."""
    sql = Cursor(source)
    start = 0
    while True:
        sql.skip_to("select", "returning")
        if sql.take().kind == "end":
            break
        start = sql.index
    if not start:
        raise SqlError("\\gset needs a SELECT or a RETURNING")
    sql.index = start
    columns: dict[str, Value] = {}
    while sql.index == start or sql.accept(","):
        first = sql.token
        try:
            value = constant(sql, *_CLAUSES)
        except Failure:
            value = None
        last = sql.tokens[sql.index - 1]
        name = (last if last.kind in ("word", "quoted") else first).value
        columns[name] = None if isinstance(value, Unknown | list) else value
        start = -1
    return columns
