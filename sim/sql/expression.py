"""Parse trees of expressions, typed as the server types them and compiled to functions.

What is not listed here raises SqlError, and so is unknown. So is any outcome that rests on the
planner, which computes some parts early, drops others, and reorders conditions.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any, NamedTuple

from postgast import pg_query_pb2 as pg

from sim.sql.functions import SETS, STRICT, VARIADIC
from sim.sql.lexer import SqlError
from sim.sql.operators import ARITHMETIC, common_type, resolve
from sim.sql.run import ABOUT_SESSION, VOLATILE, Execution
from sim.sql.terms import CONSTANT, PER_ROW, PER_RUN, Cell, Expression, derived, doubtful, fixed
from sim.sql.tree import dotted, kind_of, literal
from sim.sql.values import INTEGERS, NUMBERS, TYPES, Failure, Value, convert, fits, number, rounded

_OPERATORS = (pg.AEXPR_OP, pg.AEXPR_LIKE, pg.AEXPR_ILIKE)
_STABLE = ("to_json", "to_jsonb")  # the planner computes only immutable functions


_NOT_FOLDED = object()


class Unknown(NamedTuple):
    """An argument that we could not compute. It matters only if it is used."""

    cause: str


class Typed(NamedTuple):
    """An argument of EXECUTE that has a type of its own."""

    type: str
    value: Value


class Expressions:
    """Compiles the expressions of one statement."""

    def __init__(self, run: Execution, types: Sequence[str] | None = None) -> None:
        self.run = run
        self.prepared = types is not None
        #: Of $1, $2 ...: as PREPARE gives them, or else as their first use does.
        self.types = {n: each for n, each in enumerate(types or (), 1) if each != "unknown"}
        self.ends_sessions = False
        self.columns: dict[str, Expression | None] = {}  # None is ambiguous
        #: The functions in the list at hand that give rows; None where there may be none.
        self.sets: list[tuple[Cell, Callable[[], Sequence[Value]]]] | None = None
        #: What the planner may compute, and fail at, before any row; and whether it surely does.
        self.early: list[tuple[Callable[[], Any], bool]] = []
        #: Operands that it may find to be NULL, and whether it could then drop a set with them.
        self.operands: list[Callable[[], Any]] = []
        self.may_drop_set = False
        self.sure = True

    def read(self, node: pg.Node) -> Expression:
        self.run.nodes += 1
        kind = kind_of(node)
        if not (method := getattr(self, f"_read_{kind}", None)):
            what = "a subquery" if kind == "sub_link" else f"an expression of the kind {kind}"
            raise SqlError(f"{what} is not modelled")
        compiled: Expression = method(getattr(node, kind))
        return compiled

    def pure(self, node: pg.Node) -> Expression:
        if (found := self.read(node)).acts:
            raise SqlError("the planner decides whether a call in this place runs")
        return found

    def condition(self, node: pg.Node) -> Expression:
        if (found := self.read(node)).type not in ("boolean", "unknown"):
            raise SqlError(f"a condition of type {found.type} is not modelled")
        return self.cast(found, "boolean")

    @contextmanager
    def maybe_skipped(self) -> Iterator[None]:
        outer, self.sure, self.sets = (self.sure, self.sets), False, None
        try:
            yield
        finally:
            self.sure, self.sets = outer

    def cast(self, inner: Expression, to: str) -> Expression:
        if inner.type == to:
            return inner
        if inner.type == "unknown" and to not in ("pid", "?", "void", "bpchar"):
            if inner.parameter:
                self.types.setdefault(inner.parameter, to)
                return self.parameter(inner.parameter, to)
            return fixed(to, convert(inner.value(), to))  # in parse analysis, so always
        source, target = inner.type.removesuffix("[]"), to.removesuffix("[]")
        if inner.type == "float" and to in INTEGERS:
            return self._strict(to, partial(rounded, to=to), [inner], fails=True)
        kin = any({source, target} <= set(each) for each in (NUMBERS, ("json", "jsonb")))
        alike = inner.type.endswith("[]") == to.endswith("[]") or inner.type == "text"
        lossy = source in ("?", "pid", "float") or target in ("?", "pid", "void", "bpchar")
        if lossy or not (alike and (kin or "text" in (source, target))):
            raise SqlError(f"a cast from {_describe(inner.type)} to {to} is not modelled")
        cast = self._strict(to, partial(convert, to=to), [inner], fails=target != "text")
        return cast._replace(stage=max(cast.stage, PER_RUN)) if to.endswith("[]") else cast

    def coerce(self, given: Expression, wanted: str, function: str) -> Expression:
        """An argument, under the casts that the server makes unasked."""
        untyped = given.type == "unknown" and given.parameter and self.prepared
        if given.type == "?" or (wanted == "any" and given.type in ("pid", "float", "bpchar")):
            raise SqlError(f"{function} is given {_describe(given.type)}")
        if wanted == "any":
            if untyped:
                raise SqlError(f"${given.parameter} has no type; add a cast")
            return given
        numbers = given.type in NUMBERS and wanted in NUMBERS
        widens = numbers and NUMBERS.index(given.type) < NUMBERS.index(wanted)
        if given.type in (wanted, "unknown") or widens or given.type + wanted == "bpchartext":
            return self.cast(given, wanted)
        if wanted in ("bigint", "pid") or given.type == "pid":  # other forms exist
            raise SqlError(f"{function} of {given.type} is not modelled")
        if (wanted, given.type, given.stage) == ("integer", "bigint", CONSTANT):
            fits(given.value() or 0)  # a length, and a cast would not help
        raise Failure("42883", f"{function} takes {wanted}, not {given.type}; add ::{wanted}")

    def parameter(self, index: int, type_name: str) -> Expression:
        run = self.run

        def value() -> Value:
            if not 0 < index <= len(run.parameters):
                raise SqlError(f"${index} has no value")
            given: Any = run.parameters[index - 1]
            if isinstance(given, Unknown):
                raise SqlError(given.cause)
            if isinstance(given, Typed):
                kin = given.type in NUMBERS[:-1] and type_name in NUMBERS
                if not (kin or type_name in (given.type, "text")) or given.type == "float":
                    raise SqlError(f"{given.type} as ${index} of {type_name} is not modelled")
                given = given.value
            return convert(given, type_name)

        fails = type_name not in ("text", "unknown", "?")
        if fails:  # the server converts every parameter before it plans
            self.early.append((value, True))
        return Expression(type_name, value, PER_RUN, parameter=index)

    def _made(self, made: Expression, *, fails: bool = False) -> Expression:
        if made.stage == CONSTANT:
            made = made._replace(value=cache(made.value))
        if fails and made.stage < PER_ROW:
            self.early.append((made.value, self.sure and made.stage == CONSTANT))
        return made._replace(fails=made.fails or fails)

    def _strict(
        self, result: str, code: Callable[..., Any], parts: list[Expression], *, fails: bool = False
    ) -> Expression:
        getters, spend = [each.value for each in parts], self.run.spend
        self.may_drop_set |= len(parts) > 1 and any(each.in_set for each in parts)
        self.operands += [each.value for each in parts if each.stage < PER_ROW]

        def value() -> Any:
            values, failure = [], None
            for each in getters:
                try:
                    values.append(each())
                except Failure as error:
                    failure = failure or error
            if failure and None in values:
                raise SqlError("the planner decides whether an operand beside a NULL fails")
            if failure:
                raise failure
            return None if None in values else spend(code(*values))

        return self._made(derived(result, value, parts), fails=fails)

    def _read_a_const(self, node: pg.A_Const) -> Expression:
        kind = node.WhichOneof("val")
        if node.isnull or kind == "sval":
            return fixed("unknown", None if node.isnull else node.sval.sval)
        if kind == "boolval":
            return fixed("boolean", node.boolval.boolval)
        if kind == "bsval":
            raise SqlError("a bit string is not modelled")
        value = node.ival.ival if kind == "ival" else number(node.fval.fval, "numeric")
        for type_name in ("integer", "bigint"):
            if isinstance(value, int) and -INTEGERS[type_name] <= value < INTEGERS[type_name]:
                return fixed(type_name, value)
        return fixed("numeric", convert(value, "numeric"))

    def _read_param_ref(self, node: pg.ParamRef) -> Expression:
        return self.parameter(node.number, self.types.get(node.number, "unknown"))

    def _read_column_ref(self, node: pg.ColumnRef) -> Expression:
        name = dotted(node.fields)
        column = self.columns.get(name)
        if column is None and name in self.columns:
            raise Failure("42702", f"the column {name!r} is ambiguous")
        if column is None or column.type == "?":
            hint = "" if self.columns else "; strings take single quotes"
            raise SqlError(f"the value of column {name!r} is not known{hint}")
        return column

    def _read_sqlvalue_function(self, node: pg.SQLValueFunction) -> Expression:
        if node.op != pg.SVFOP_CURRENT_SCHEMA:
            name = pg.SQLValueFunctionOp.Name(node.op).removeprefix("SVFOP_").lower()
            raise SqlError(f"the value of {name} is not known")
        return _SCHEMA

    def _read_type_cast(self, node: pg.TypeCast) -> Expression:
        to, cut = type_of(node.type_name)
        if kind_of(node.arg) == "a_array_expr" and to.endswith("[]"):
            return self._array([self.pure(each) for each in node.arg.a_array_expr.elements], to)
        value = self.cast(self.read(node.arg), "text" if cut else to)
        return self._strict(to, cut, [value]) if cut else value

    def _read_a_array_expr(self, node: pg.A_ArrayExpr) -> Expression:
        elements = [self.pure(each) for each in node.elements]
        if not elements:
            raise Failure("42P18")
        return self._array(elements, common_type(*(each.type for each in elements)) + "[]")

    def _array(self, elements: list[Expression], type_name: str) -> Expression:
        if type_name[:-2] not in (*NUMBERS[:-1], "text", "boolean", "json", "jsonb"):
            raise SqlError(f"an array of {type_name[:-2]} is not modelled")
        elements = [self.cast(each, type_name[:-2]) for each in elements]
        values = [each.value for each in elements]
        return self._made(derived(type_name, lambda: [each() for each in values], elements))

    def _read_a_expr(self, node: pg.A_Expr) -> Expression:
        symbol = dotted(node.name)
        if node.kind == pg.AEXPR_IN:
            with self.maybe_skipped():
                sides = [self.pure(each) for each in (node.lexpr, *node.rexpr.list.items)]
                both = common_type(*(each.type for each in sides))
                left, *items = (self.cast(each, both) for each in sides)
                return _logic(symbol == "=", [self._binary(symbol, left, each) for each in items])
        if node.kind not in _OPERATORS:
            name = pg.A_Expr_Kind.Name(node.kind).removeprefix("AEXPR_").replace("_", " ")
            raise SqlError(f"{name} is not modelled")
        if node.HasField("lexpr"):
            return self._binary(symbol, self.pure(node.lexpr), self.pure(node.rexpr))
        if symbol not in ("+", "-") or (right := self.pure(node.rexpr)).type not in NUMBERS:
            raise SqlError(f"this use of {symbol} is not modelled")
        return self._binary(symbol, fixed("smallint", 0), right)

    def _binary(self, symbol: str, *sides: Expression) -> Expression:
        parts = list(sides)
        if symbol == "||":
            parts = [self.cast(e, "text") if e.type == "bpchar" else e for e in parts]
        both, result, code = resolve(symbol, parts[0].type, parts[1].type)
        parts = [
            self.cast(each, both or "text") if both or each.type == "unknown" else each
            for each in parts
        ]
        return self._strict(result, code, parts, fails=symbol in ARITHMETIC)

    def _read_null_test(self, node: pg.NullTest) -> Expression:
        inner, negated = self.coerce(self.read(node.arg), "any", "IS NULL"), pg.IS_NOT_NULL
        value, wanted = inner.value, node.nulltesttype != negated
        return self._made(derived("boolean", lambda: (value() is None) == wanted, [inner]))

    def _read_bool_expr(self, node: pg.BoolExpr) -> Expression:
        if node.boolop == pg.NOT_EXPR:
            return self._strict("boolean", lambda value: not value, [self.condition(node.args[0])])
        with self.maybe_skipped():
            return _logic(node.boolop == pg.OR_EXPR, [self.condition(each) for each in node.args])

    def _read_case_expr(self, node: pg.CaseExpr) -> Expression:
        tests, results = [], []
        with self.maybe_skipped():
            subject = self.pure(node.arg) if node.HasField("arg") else None
            if subject and subject.type == "unknown":
                subject = self.cast(subject, "text")
            for arm in (each.case_when for each in node.args):
                given = subject and self._binary("=", subject, self.pure(arm.expr))
                tests.append(given or self.condition(arm.expr))
                results.append(self.read(arm.result))
            otherwise = node.HasField("defresult")
            results.append(self.read(node.defresult) if otherwise else fixed("unknown", None))
            type_name = common_type(*(each.type for each in results))
            results = [
                each
                if type_name == "void" and each.stage == CONSTANT
                else self.cast(each, type_name)
                for each in results
            ]
        if any(each.acts for each in tests):
            raise SqlError("the planner decides whether a call after WHEN runs")
        arms = list(zip([*tests, fixed("boolean", True)], results, strict=True))
        arms = [(test, result) for test, result in arms if _folded(test) not in (False, None)]
        del arms[next(n for n, (test, _) in enumerate(arms, 1) if _folded(test) is True) :]

        def value() -> Any:
            return next(result for test, result in arms if test.value()).value()

        return self._made(derived(type_name, value, [each for arm in arms for each in arm]))

    def _read_coalesce_expr(self, node: pg.CoalesceExpr) -> Expression:
        with self.maybe_skipped():
            parts = [self.pure(each) for each in node.args]
            type_name = common_type(*(each.type for each in parts))
            parts = [self.cast(each, type_name) for each in parts]
        sure = (n for n, each in enumerate(parts, 1) if _folded(each) not in (None, _NOT_FOLDED))
        del parts[next(sure, len(parts)) :]

        def value() -> Any:
            return next((v for each in parts if (v := each.value()) is not None), None)

        return self._made(derived(type_name, value, parts))

    def _read_func_call(self, node: pg.FuncCall) -> Expression:
        name, run = dotted(node.funcname), self.run
        if name == "current_schema" and not node.args:
            return _SCHEMA
        with_run = VOLATILE | ABOUT_SESSION if self.ends_sessions else VOLATILE
        found = STRICT.get(name) or VARIADIC.get(name) or SETS.get(name) or with_run.get(name)
        if not found or not is_plain(node) or node.agg_star:
            raise SqlError(f"the value of {name}() is not known")
        signature, result, code = found
        given = [self.pure(each) for each in node.args]
        wanted = signature.rstrip("?").split()
        if name in VARIADIC:
            wanted = ["any"] * max(len(given), 1 + (name == "concat_ws") - ("json" in name))
            if name in ("format", "concat_ws") and given:
                wanted[0] = "text"
        if not len(wanted) - ("?" in signature) <= len(given) <= len(wanted):
            raise SqlError(f"{name} takes {len(wanted)} arguments, not {len(given)}")
        if name in SETS and not result:  # that of its arguments
            result = common_type(*(each.type for each in given))
            if not (result.endswith("[]") if name == "unnest" else result in ("integer", "bigint")):
                raise SqlError(f"{name} of {result} is not modelled")
            wanted = [result] * len(given)
        parts = [self.coerce(*pair, name) for pair in zip(given, wanted, strict=False)]
        getters = [each.value for each in parts]
        if name in _STABLE and parts[0].type == "unknown" and not parts[0].parameter:
            raise Failure("42804", f"the argument of {name} has no type; add a cast")
        if name in STRICT:
            made = self._strict(result, code, parts)
            return made._replace(stage=max(made.stage, PER_RUN)) if name in _STABLE else made
        if name in VARIADIC:
            made = derived(result, lambda: run.spend(code(*[each() for each in getters])), parts)
            return self._made(made._replace(stage=max(made.stage, PER_RUN)), fails=name == "format")
        if name in with_run:
            made = derived(result, lambda: code(run, *[each() for each in getters]), parts)
            return made._replace(stage=PER_ROW, acts=name in VOLATILE)

        if self.sets is None or any(each.in_set for each in parts):
            raise SqlError(f"{name} is not modelled in this place")
        cell = Cell()

        def rows() -> Sequence[Value]:
            values = [each() for each in getters]
            return () if None in values else run.take_rows(cell, code(*values))

        self.sets.append((cell, rows))
        return cell.column(result.removesuffix("[]"))._replace(in_set=True)


_SCHEMA = Expression("text", lambda: "public", PER_RUN)


def is_plain(call: pg.FuncCall) -> bool:
    """Without OVER, FILTER, DISTINCT, ORDER BY or VARIADIC."""
    clauses = call.HasField("over") or call.HasField("agg_filter") or call.agg_order
    return not (clauses or call.agg_distinct or call.func_variadic)


def type_of(node: pg.TypeName) -> tuple[str, Callable[[str], str] | None]:
    """A type, and how a cast to it cuts a string."""
    name, lengths = dotted(node.names), [literal(each) or "" for each in node.typmods]
    sized = name in ("varchar", "bpchar") and len(lengths) == 1 and lengths[0].isdecimal()
    cuts = bool(lengths) or name in ("name", "bpchar")
    if name not in TYPES or (lengths and not (sized and 0 < int(lengths[0]) < 10**7)):
        raise SqlError(f"the type {name!r} is not modelled")
    if node.array_bounds:
        if cuts:
            raise SqlError(f"an array of {name} with a length is not modelled")
        return TYPES[name] + "[]", None
    if name == "name":
        return "text", lambda string: string.encode()[:63].decode(errors="ignore")
    # All that may be done with char(n) is to make text of it, which drops its trailing blanks.
    length, blank = int(lengths[0]) if lengths else None, " " * (name == "bpchar")
    return TYPES[name], (lambda string: string[:length].rstrip(blank)) if cuts else None


def _describe(type_name: str) -> str:
    return {"?": "a value that only a server has", "pid": "a process id"}.get(type_name, type_name)


def _folded(expression: Expression) -> object:
    """The planner drops what a constant rules out, and the rest may then be a constant too."""
    with suppress(Failure, SqlError):
        if expression.stage == CONSTANT:
            return expression.value()
    return _NOT_FOLDED


def _logic(decisive: bool, sides: list[Expression]) -> Expression:
    """AND or OR. The planner may take the sides in any order, so all are computed."""
    if any(each.acts for each in sides):
        constants = [doubtful(each.value)() for each in sides if each.stage == CONSTANT]
        if decisive in constants:  # simplify_or_arguments drops the rest, volatile or not
            return fixed("boolean", decisive)
        if len(constants) < len(sides) - 1 or None in constants:
            raise SqlError("the planner decides whether a call beside AND or OR runs")
    getters = [doubtful(each.value) for each in sides]

    def value() -> bool | None:
        found = [each() for each in getters]
        return decisive if decisive in found else None if None in found else not decisive

    return derived("boolean", value, sides)
