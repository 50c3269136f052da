"""The queries that we evaluate: those whose rows come from the statement itself.

A query is a chain of relations, each with one item in FROM. Rows are pulled through it one at a
time, as in the executor, so that a LIMIT stops the calls below it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, zip_longest
from typing import Any

from postgast import pg_query_pb2 as pg

from sim.sql.expression import Expressions, is_plain
from sim.sql.functions import SETS
from sim.sql.lexer import OverLimit, SqlError
from sim.sql.opaque import AGGREGATES, Contents
from sim.sql.operators import common_type
from sim.sql.relations import ONE_ROW, Column, Relation, name_of, refuse_clauses, renamed, scan
from sim.sql.run import VOLATILE, Execution
from sim.sql.statement import Activity, Evaluation
from sim.sql.terms import PER_ROW, PER_RUN, Cell, Expression, doubtful, in_doubt
from sim.sql.tree import dotted, kind_of
from sim.sql.values import NUMBERS, Failure, Value

_NOT_KNOWN = Expression("?", type(None))
_USAGE = "pg_notification_queue_usage"


class Query:
    """Compiled once, and run for each set of parameters.

    Raises SqlError for what is not modelled, and Failure for what the server's parser refuses.
    """

    def __init__(
        self, node: pg.Node, types: Sequence[str] | None = None, *, sampled: bool = False,
        ends_sessions: bool = False, shown: bool = False,
    ) -> None:  # fmt: skip
        self.run = Execution(sampled=sampled)
        self.opaque = False  # some part of it was passed over
        self._shown = shown  # its columns are wanted
        self._expressions = expressions = Expressions(self.run, types)
        expressions.ends_sessions = ends_sessions
        for index, type_name in list(expressions.types.items()):
            expressions.parameter(index, type_name)
        self._named: dict[str, Relation | SqlError] = {}  # by WITH
        self._acting: set[str] = set()  # those of them that do something when they are read
        self._relation = self._query(node, top=True)

    def rows(self, parameters: Sequence[object] = ()) -> Iterator[list[Any]]:
        self.run.start(parameters)
        early = self._early_failure()
        values = [each.value for _, each in self._relation.columns] if self._shown else []
        try:
            for _ in self._relation.rows():
                yield [each() for each in values]
        except Failure as failure:
            if not early or (failure.sqlstate == early.sqlstate and not self.run.sleep):
                raise
        if early:
            raise in_doubt(early)

    def _early_failure(self) -> Failure | None:
        """Raises one that is certain, and returns one that rests on the plan."""
        found: list[tuple[Failure, bool]] = []
        for value, sure in self._expressions.early:
            try:
                value()
            except Failure as failure:
                found.append((failure, sure))
            except SqlError as error:  # a value that is not known matters only where it is used
                if isinstance(error, OverLimit) and sure:
                    raise
        if len({failure.sqlstate for failure, _ in found}) > 1:
            raise in_doubt(found[0][0])
        if any(sure for _, sure in found):
            raise found[0][0]
        operands = self._expressions.operands if self._expressions.may_drop_set else ()
        if any(doubtful(each)() is None for each in operands):
            raise SqlError("the planner decides whether a set beside a NULL gives rows")
        return found[0][0] if found else None

    def evaluate(self, parameters: Sequence[object] = ()) -> Evaluation:
        """Run the calls row by row, from left to right, up to the first that fails."""
        try:
            for _ in self.rows(parameters):
                pass
        except Failure as failure:
            return self.run.result(failure.sqlstate)
        except (ArithmeticError, RecursionError, UnicodeError):
            raise SqlError("a value is out of range") from None
        return self.run.result(None)

    def victims(self, sessions: Sequence[Activity], own: Activity) -> tuple[set[int], str | None]:
        self.run.sessions, self.run.own, error = sessions, own, None
        with suppress(SqlError):
            error = self.evaluate().error
        return self.run.victims, error

    def _acts(self, contents: Contents) -> bool:
        """Could this part do something that we must not pass over?"""
        return bool(contents.calls & VOLATILE.keys() or contents.relations & self._acting)

    def _query(self, node: pg.Node, *, top: bool = False) -> Relation:
        kind = kind_of(node)
        if kind not in ("select_stmt", "insert_stmt"):
            raise SqlError(f"only a server knows the rows of this {kind[:-5].upper()}")
        expressions = self._expressions
        outer = dict(self._named), set(self._acting), expressions.sure
        expressions.sure &= top
        try:
            if kind == "insert_stmt":
                self._with(node.insert_stmt.with_clause)
                return self._insert(node.insert_stmt, top)
            self._with(node.select_stmt.with_clause)
            return self._select(node.select_stmt, top)
        finally:
            self._named, self._acting, expressions.sure = outer

    def _with(self, clause: pg.WithClause) -> None:
        if clause.recursive:
            raise SqlError("WITH RECURSIVE is not modelled")
        for cte in (each.common_table_expr for each in clause.ctes):
            acts = self._acts(Contents.of(cte.ctequery))
            if acts and kind_of(cte.ctequery) != "select_stmt":  # it runs even if nothing reads it
                raise SqlError("move the call out of the write in WITH")
            try:
                relation = renamed(self._query(cte.ctequery), cte.aliascolnames)
                self._named[cte.ctename] = relation._replace(conditions=None)
            except SqlError as error:
                if acts or isinstance(error, OverLimit):
                    raise
                self._named[cte.ctename], self.opaque = error, True
            if acts:
                self._acting.add(cte.ctename)

    def _insert(self, node: pg.InsertStmt, top: bool) -> Relation:
        """Its rows can be counted, but the table decides what is in them."""
        self.opaque = True
        if node.HasField("on_conflict_clause"):
            raise SqlError("only a server knows the rows of ON CONFLICT")
        source, given = ONE_ROW, node.select_stmt.select_stmt
        if given.values_lists and not given.HasField("limit_count"):
            refuse_clauses(given)
            if self._acts(Contents.of(given)) or Contents.of(given).calls & SETS.keys():
                raise SqlError("a call among the values of an INSERT is not modelled")
            source = Relation([], lambda: range(len(given.values_lists)))
        elif node.HasField("select_stmt"):
            source = self._query(node.select_stmt)._replace(columns=[])
        self._enter("", source)
        return self._project(node.returning_clause.exprs, source, top)

    def _select(self, node: pg.SelectStmt, top: bool) -> Relation:
        expressions = self._expressions
        refuse_clauses(node)
        if len(node.from_clause) > 1:
            raise SqlError("a join is not modelled")
        if node.values_lists:
            relation = self._values(node, top)
        else:
            table, source = self._from(node.from_clause[0]) if node.from_clause else ("", ONE_ROW)
            self._enter(table, source)
            conditions: list[Callable[[], Any]] = []
            relation = self._project(node.target_list, source, top, conditions)
            if node.HasField("where_clause"):
                self._where(node.where_clause, source, conditions, top)
                relation = relation._replace(filters=True)
        if not node.HasField("limit_count"):
            return relation
        if expressions.ends_sessions:
            raise SqlError("sessions come in no order, so LIMIT is not modelled")
        self._enter("", ONE_ROW)
        count = expressions.pure(node.limit_count)
        if count.type not in (*NUMBERS, "unknown"):
            raise SqlError(f"a LIMIT of type {count.type} is not modelled")
        limit = expressions.cast(count, "bigint").value

        def limited() -> Iterator[object]:
            if (most := limit()) is not None and most < 0:
                raise Failure("2201W") if top else in_doubt(Failure("2201W"))
            yield from islice(relation.rows(), most)

        return relation._replace(rows=limited, conditions=None)

    def _where(
        self, node: pg.Node, source: Relation, conditions: list[Callable[[], Any]], top: bool
    ) -> None:
        expressions = self._expressions
        expressions.sets = None
        if source.acts:  # a condition on what a call returns would stay above the call
            known = expressions.columns.items()
            expressions.columns = {name: e for name, e in known if not e or e.type != "void"}
        test = expressions.condition(node)
        if test.acts and not (source is ONE_ROW and top):
            raise SqlError("the planner decides when a call in WHERE runs")
        if test.fails and source.filters:
            raise SqlError("the planner decides which of two conditions comes first")
        if source.acts:
            if source.conditions is None:
                raise SqlError("the planner decides which rows reach the call below this WHERE")
            conditions = source.conditions
        conditions.append(test.value if test.acts else doubtful(test.value))

    def _values(self, node: pg.SelectStmt, top: bool) -> Relation:
        expressions = self._expressions
        self._enter("", ONE_ROW)
        read = expressions.read if top else expressions.pure
        table = [[read(each) for each in row.list.items] for row in node.values_lists]
        if len(set(map(len, table))) > 1:
            raise Failure("42601")
        types = [common_type(*(e.type for e in column)) for column in zip(*table, strict=True)]
        table = [list(map(expressions.cast, row, types)) for row in table]
        names = [f"column{number}" for number in range(1, len(types) + 1)]
        if len(table) == 1:  # the planner makes a SELECT of it
            return self._computed(list(zip(names, table[0], strict=True)), ONE_ROW, top, [])
        return scan(names, types, lambda: ([each.value() for each in row] for row in table))

    def _from(self, node: pg.Node) -> tuple[str, Relation]:
        kind = kind_of(node)
        if kind == "range_function":
            alias, (name, relation) = node.range_function.alias, self._function(node.range_function)
        elif kind == "range_subselect":
            alias, name = node.range_subselect.alias, ""
            relation = self._query(node.range_subselect.subquery)
        elif kind == "range_var":
            alias, name = node.range_var.alias, node.range_var.relname
            relation = self._table(node.range_var)
        else:
            raise SqlError("a join is not modelled")
        return alias.aliasname or name, renamed(relation, alias.colnames)

    def _table(self, node: pg.RangeVar) -> Relation:
        found = None if node.schemaname else self._named.get(node.relname)
        if isinstance(found, SqlError):
            raise found
        if found:
            return found
        if not (self._expressions.ends_sessions and node.relname == "pg_stat_activity"):
            raise SqlError(f"only a server knows the rows of {node.relname}")
        run, names = self.run, [*Activity._fields, "backend_type"]
        types = ["pid"] + ["text"] * (len(names) - 1)
        return scan(names, types, lambda: [(*each, "client backend") for each in run.sessions])

    def _function(self, node: pg.RangeFunction) -> tuple[str, Relation]:
        expressions, run = self._expressions, self.run
        if node.ordinality or node.is_rowsfrom or node.coldeflist:
            raise SqlError("this form of a function in FROM is not modelled")
        self._enter("", ONE_ROW)
        call = node.functions[0].list.items[0]
        name = name_of(call)
        if name == "unnest" and len(call.func_call.args) > 1:  # a column for each array
            arrays = [expressions.pure(each) for each in call.func_call.args]
            if not all(each.type.endswith("[]") for each in arrays):
                raise SqlError("unnest takes arrays; add a cast such as ::text[]")

            def zipped() -> Sequence[Any]:
                return run.take_rows(zipped, list(zip_longest(*(e.value() or () for e in arrays))))

            return name, scan([name] * len(arrays), [each.type[:-2] for each in arrays], zipped)
        sets = expressions.sets = []
        with_rows = name in SETS and kind_of(call) == "func_call"
        sure, expressions.sure = expressions.sure, expressions.sure and with_rows
        value, expressions.sure = expressions.read(call), sure
        if len(sets) > with_rows:
            raise SqlError("a set within a function in FROM is not modelled")
        # The planner drops an unused function that is not volatile and gives one row.
        one = value.value if value.acts else doubtful(value.value)
        values = sets[0][1] if with_rows else lambda: [one()]
        column = "value" if with_rows and "json" in name else node.alias.aliasname or name
        type_name = "text" if value.type == "unknown" else value.type
        relation = scan([column], [type_name], lambda: zip(values()))
        return name, relation._replace(acts=value.acts, scalar=True)

    def _enter(self, table: str, source: Relation) -> None:
        """Make the source's columns those that expressions see."""
        columns: dict[str, Expression | None] = {}
        for name, each in source.columns:
            columns[name] = columns[f"{table}.{name}"] = None if name in columns else each
        if source.scalar:
            columns.setdefault(table, source.columns[0][1])
        self._expressions.columns, self._expressions.sets = columns, None

    def _project(
        self, targets: Iterable[pg.Node], source: Relation, top: bool,
        conditions: list[Callable[[], Any]] | None = None,
    ) -> Relation:  # fmt: skip
        sets = self._expressions.sets = []
        items: list[Column] = []
        counted = outermost = 0
        for target in (each.res_target for each in targets):
            call = target.val.func_call
            if dotted(target.val.column_ref.fields).endswith("*"):
                items += source.columns
            elif dotted(call.funcname) == "count" and is_plain(call) and len(call.args) < 2:
                counted += 1
                items.append(("count", self._item(call.args[0]) if call.args else _NOT_KNOWN))
            else:
                outermost += dotted(call.funcname) in SETS
                items.append((target.name or name_of(target.val), self._item(target.val)))
        if counted and (sets or len(items) > counted):
            raise SqlError("count() beside other columns is not modelled")
        tests = [] if conditions is None else conditions
        relation = self._computed(items, source, top, tests, sets, outermost == len(sets))
        if not counted:
            return relation

        def one_row() -> Iterator[object]:
            yield sum(1 for _ in relation.rows())

        return Relation([("count", _NOT_KNOWN)] * counted, one_row, relation.acts, True)

    def _computed(
        self, items: list[Column], source: Relation, top: bool, tests: list[Callable[[], Any]],
        sets: Sequence[tuple[Cell, Callable[[], Sequence[Value]]]] = (), once_more: bool = False,
    ) -> Relation:  # fmt: skip
        """Below the top a column may go unused, so the planner decides whether it can fail."""
        columns: list[Column] = []
        steps: list[tuple[Cell, Callable[[], Any], bool]] = []
        for name, item in items:
            cell = Cell()
            item = self._expressions.cast(item, "text") if item.type == "unknown" else item
            if item.acts or item.fails:
                value = item.value if top or item.acts else doubtful(item.value)
                steps.append((cell, value, item.in_set))
            if item.acts:
                item = cell.column("void") if item.type == "void" else _NOT_KNOWN
            else:
                item = item._replace(stage=max(item.stage, PER_RUN), in_set=False, parameter=0)
            columns.append((name, item))

        def made() -> Iterator[object]:
            for _ in source.rows():
                if not all(test() for test in tests):
                    continue
                for row in zip_longest(*(each() for _, each in sets)) if sets else [()]:
                    for (cell, _), each in zip(sets, row, strict=True):
                        cell.value = each
                    for cell, value, _ in steps:
                        cell.value = value()
                    yield row
                # ProjectSet computes the other columns before it learns that the sets are done.
                for _, value, in_set in steps if sets and once_more else ():
                    if not in_set:
                        value()

        def rows() -> Iterator[object]:
            try:
                yield from made()
            except Failure as failure:
                # A condition may be found false before anything below it runs.
                if tests and not all(doubtful(test)() for test in tests):
                    raise in_doubt(failure) from None
                if sets and not top:
                    raise in_doubt(failure) from None
                raise

        acts = source.acts or any(each.acts for _, each in items)
        pushes = not (sets or source.acts)
        return Relation(
            columns, rows, acts, source.filters or bool(sets), tests if pushes else None
        )

    def _item(self, node: pg.Node) -> Expression:
        """A column. One that we cannot compute is passed over, if it cannot matter."""
        try:
            return self._expressions.read(node)
        except SqlError as error:
            whole, own = Contents.of(node), Contents.of(node, subqueries=False)
            shapes_rows = own.calls & (SETS.keys() | AGGREGATES)
            whole.calls -= own.calls & {_USAGE}
            if self._acts(whole) or shapes_rows or isinstance(error, OverLimit):
                raise
        if _USAGE in own.calls:  # perhaps inside round(100 * ...)
            return Expression("?", self.run.pg_notification_queue_usage, PER_ROW, acts=True)
        self.opaque = True
        return _NOT_KNOWN
