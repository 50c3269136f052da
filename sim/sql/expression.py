"""SQL expressions, typed as the server types them and compiled to functions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from functools import cache, partial
from typing import Any, NamedTuple

from sim.sql.functions import SETS, STRICT, VARIADIC
from sim.sql.lexer import Cursor, OverLimit, SqlError
from sim.sql.operators import COMPARISONS, common_type, resolve
from sim.sql.run import ABOUT_SESSION, VOLATILE, Run
from sim.sql.values import INTEGERS, NUMBERS, TYPES, Failure, Value, convert, fits, rounded

MAX_DEPTH = 100

_LEVELS = (
    ("or",), ("and",), (), ("is",), tuple(COMPARISONS), ("not", "in", "like", "ilike"),
    ("||", "~~", "~~*", "!~~", "!~~*"), ("+", "-"), ("*", "/", "%"),
)  # fmt: skip
_PRECEDENCE = {token: level for level, tokens in enumerate(_LEVELS, 1) for token in tokens}
_NOT = 3
_WORDS = {"null": None, "true": True, "false": False}


class Expression(NamedTuple):
    type: str  # "unknown" for a literal in quotes, "?" for a value that only a server has
    value: Callable[[], Any]
    constant: bool = False


class Cell:
    """A column's value in the row at hand."""

    def __init__(self) -> None:
        self.value: Value = None

    def column(self, type_name: str) -> Expression:
        return Expression(type_name, lambda: self.value)


class Unknown(NamedTuple):
    """An argument of EXECUTE that we could not compute. It matters only if it is used."""

    cause: str


class Expressions:
    """Reads the expressions of one statement."""

    def __init__(self, sql: Cursor, run: Run, types: Sequence[str] = ()) -> None:
        self.sql = sql
        self.run = run
        self.types = types  # of $1, $2 ..., as far as PREPARE gives them
        self.ends_sessions = False
        self.table = ""  # of the SELECT at hand
        self.columns: dict[str, Expression] = {}
        #: The functions in its list that give rows; None where there may be none.
        self.sets: list[tuple[Cell, Callable[[], Sequence[Value]]]] | None = None
        #: What the planner computes, and may fail at, before any row.
        self.constants: list[Expression] = []
        self.depth = 0

    def read(self, above: int = 0) -> Expression:
        sql, depth = self.sql, self.depth
        left = self._operand()
        while sql.token.kind in ("word", "symbol") and (
            (level := _PRECEDENCE.get(sql.token.value, 0)) > above
        ):
            self.deeper()
            left = self._infix(left, sql.take().value, level)
        self.depth = depth
        return left

    def listed(self, close: str = ")") -> list[Expression]:
        """Up to and over the closing bracket."""
        found: list[Expression] = []
        while not self.sql.accept(close):
            if found:
                self.sql.expect(",")
            found.append(self.read())
        return found

    def deeper(self) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise OverLimit(f"the expression is over the limit of {MAX_DEPTH} levels")

    def type_name(self) -> tuple[str, Callable[[str], str] | None]:
        """A type, and how it cuts a string."""
        sql = self.sql
        sql.accept("pg_catalog", ".")
        _, name, at, _ = sql.take()
        if name not in TYPES:
            raise SqlError(f"the type {name!r} is not modelled", at)
        sql.accept("precision")
        # Casting char(n) back to text drops its trailing blanks.
        blank = " " if name in ("char", "character") and not sql.accept("varying") else ""
        length = 1 if blank else None
        if TYPES[name] == "text" and sql.accept("("):
            length = self.cast(self.read(), "integer").value()
            sql.expect(")")
        if sql.accept("[", "]"):
            if length is not None:
                raise SqlError(f"an array of {name} with a length is not modelled", at)
            return TYPES[name] + "[]", None
        if name == "name":
            return "text", lambda string: string.encode()[:63].decode(errors="ignore")
        return TYPES[name], None if length is None else lambda s: s[:length].rstrip(blank)

    def cast(self, inner: Expression, to: str) -> Expression:
        if inner.type == to or to == "any":
            return inner
        if (inner.type, to) == ("unknown", "text"):
            return inner._replace(type=to)
        source, target = inner.type.removesuffix("[]"), to.removesuffix("[]")
        textual = not {source, target}.isdisjoint(("text", "unknown"))
        kin = any({source, target} <= set(each) for each in (NUMBERS, ("json", "jsonb")))
        if source == "float" and to in INTEGERS:
            return self._strict(to, partial(rounded, to=to), [inner])
        lossy = source in ("?", "pid", "float") and target != "float"
        if lossy or target == "pid" or not (textual or kin):
            raise SqlError(f"a cast from {_describe(inner.type)} to {to} is not modelled")
        return self._strict(to, partial(convert, to=to), [inner])

    def coerce(self, given: Expression, wanted: str, function: str) -> Expression:
        """An argument, under the casts that the server makes unasked."""
        numbers = given.type in NUMBERS and wanted in NUMBERS
        widens = numbers and NUMBERS.index(given.type) < NUMBERS.index(wanted)
        if given.type == "?" or (wanted == "any" and given.type in ("pid", "float")):
            raise SqlError(f"{function} is given {_describe(given.type)}")
        if wanted in ("any", given.type) or given.type == "unknown" or widens:
            return self.cast(given, wanted)
        if wanted in ("bigint", "pid") or given.type == "pid":  # other forms exist
            raise SqlError(f"{function} of {given.type} is not modelled")
        if (wanted, given.type, given.constant) == ("integer", "bigint", True):
            fits(given.value() or 0)  # a length, and a cast would not help
        raise Failure("42883", f"{function} takes {wanted}, not {given.type}; add ::{wanted}")

    def _made(
        self, type_name: str, value: Callable[[], Any], parts: list[Expression]
    ) -> Expression:
        if not all(each.constant for each in parts):
            return Expression(type_name, value)
        self.constants.append(Expression(type_name, cache(value), True))
        return self.constants[-1]

    def _strict(
        self, type_name: str, function: Callable[..., Any], parts: list[Expression]
    ) -> Expression:
        getters, spend = [each.value for each in parts], self.run.spend

        def value() -> Any:
            values = [each() for each in getters]
            return None if None in values else spend(function(*values))

        return self._made(type_name, value, parts)

    @contextmanager
    def _maybe_skipped(self) -> Iterator[None]:
        kept, sets, self.sets = len(self.constants), self.sets, None
        yield
        del self.constants[kept:]
        self.sets = sets

    def _infix(self, left: Expression, word: str, level: int) -> Expression:
        sql = self.sql
        if word == "not" and sql.token.value in ("in", "like", "ilike"):
            return self._not(self._infix(left, sql.take().value, level))
        if word == "is":
            negated = sql.accept("not")
            sql.expect("null")
            inner = self.coerce(left, "any", "IS NULL").value
            return Expression("boolean", lambda: (inner() is None) != negated)
        if word == "in":
            sql.expect("(")
            return _logic(True, [self._binary("=", left, each) for each in self.listed()])
        if word in ("and", "or"):
            with self._maybe_skipped():
                sides = [self.cast(each, "boolean") for each in (left, self.read(level))]
            return _logic(word == "or", sides)
        return self._binary({"like": "~~", "ilike": "~~*"}.get(word, word), left, self.read(level))

    def _not(self, inner: Expression) -> Expression:
        return self._strict("boolean", lambda value: not value, [self.cast(inner, "boolean")])

    def _binary(self, symbol: str, left: Expression, right: Expression) -> Expression:
        both, result, function = resolve(symbol, left.type, right.type)
        sides = [self.cast(each, both) if both else each for each in (left, right)]
        return self._strict(result, function, sides)

    def _operand(self) -> Expression:
        sql = self.sql
        self.deeper()
        if sql.accept("not"):
            return self._not(self.read(_NOT))
        if sql.accept("-"):
            if sql.token.kind == "number" and sql.tokens[sql.index + 1].value != "::":
                return _number("-" + sql.take().value)
            return self._binary("-", Expression("smallint", lambda: 0, True), self._operand())
        if sql.accept("+"):
            return self._operand()
        value = self._primary()
        while sql.accept("::"):
            self.deeper()
            value = self._written_cast(value)
        return value

    def _written_cast(self, inner: Expression) -> Expression:
        to, cut = self.type_name()
        value = self.cast(inner, to)
        return self._strict(to, cut, [value]) if cut else value

    def _primary(self) -> Expression:
        sql = self.sql
        if sql.accept("("):
            if sql.sees("select"):
                raise SqlError("a subquery is not modelled", sql.token.at)
            inner = self.read()
            sql.expect(")")
            return inner
        if sql.accept("cast", "("):
            inner = self.read()
            sql.expect("as")
            inner = self._written_cast(inner)
            sql.expect(")")
            return inner
        if sql.accept("array", "["):
            return self._array(self.listed("]"))
        if sql.accept("case"):
            return self._case()
        if sql.accept("current_schema"):
            sql.accept("(", ")")
            return Expression("text", lambda: "public")
        sql.accept("pg_catalog", ".")
        if sql.sees_call():
            return self._call()
        kind, value, at, _ = sql.token
        if kind in ("symbol", "meta", "end"):
            raise sql.wanted("a value")
        sql.take()
        if kind == "string":
            return Expression("unknown", lambda: value, True)
        if kind == "number":
            return _number(value)
        if kind == "parameter":
            return self._parameter(int(value[1:]))
        if kind == "word" and value in _WORDS:
            return Expression(
                "unknown" if value == "null" else "boolean", partial(_WORDS.get, value), True
            )
        name = value
        while sql.accept("."):
            name += "." + sql.take().value
        column = self.columns.get(name.removeprefix(f"{self.table}."))
        if column is None or column.type == "?":
            what = f"{name}()" if sql.sees("(") else f"column {name!r}"
            hint = "; strings take single quotes" if kind == "quoted" and name == value else ""
            raise SqlError(f"the value of {what} is not known{hint}", at)
        return column

    def _parameter(self, number: int) -> Expression:
        run = self.run
        type_name = self.types[number - 1] if 0 < number <= len(self.types) else "unknown"

        def value() -> Value:
            if not 0 < number <= len(run.parameters):
                raise SqlError(f"${number} has no value")
            given = run.parameters[number - 1]
            if isinstance(given, Unknown):
                raise SqlError(given.cause)
            if type_name == "unknown" and (type(given) is str or isinstance(given, list)):
                return given
            return convert(given, type_name)

        return Expression(type_name, value)

    def _array(self, elements: list[Expression]) -> Expression:
        type_name = common_type(*(each.type for each in elements))
        if type_name.endswith("[]"):
            raise SqlError("an array of arrays is not modelled")
        values = [self.cast(each, type_name).value for each in elements]
        return self._made(f"{type_name}[]", lambda: [each() for each in values], elements)

    def _case(self) -> Expression:
        sql = self.sql
        tests: list[Callable[[], Any]] = []
        results = []
        with self._maybe_skipped():
            subject = None if sql.sees("when") else self.read()
            while sql.accept("when"):
                test = self._binary("=", subject, self.read()) if subject else self.read()
                tests.append(self.cast(test, "boolean").value)
                sql.expect("then")
                results.append(self.read())
            results.append(self.read() if sql.accept("else") else Expression("unknown", type(None)))
            sql.expect("end")
            type_name = common_type(*(each.type for each in results))
            values = [self.cast(each, type_name).value for each in results]
        tests.append(lambda: True)
        arms = list(zip(tests, values, strict=True))
        return Expression(type_name, lambda: next(value for test, value in arms if test())())

    def _coalesce(self) -> Expression:
        with self._maybe_skipped():
            parts = self.listed()
            type_name = common_type(*(each.type for each in parts))
            values = [self.cast(each, type_name).value for each in parts]
        return Expression(
            type_name, lambda: next((v for each in values if (v := each()) is not None), None)
        )

    def _call(self) -> Expression:
        _, name, at, _ = self.sql.take()
        self.sql.take()
        if name == "coalesce":
            return self._coalesce()
        with_run = VOLATILE | ABOUT_SESSION if self.ends_sessions else VOLATILE
        found = STRICT.get(name) or VARIADIC.get(name) or SETS.get(name) or with_run.get(name)
        if not found:
            raise SqlError(f"the value of {name}() is not known", at)
        signature, result, function = found
        outer_sets = len(self.sets or ())
        given = self.listed()
        wanted = (
            ["any"] * max(len(given), "json" not in name)
            if name in VARIADIC
            else signature.rstrip("?").split()
        )
        if not len(wanted) - ("?" in signature) <= len(given) <= len(wanted):
            raise SqlError(f"{name} takes {len(wanted)} arguments, not {len(given)}", at)
        parts = [self.coerce(*pair, name) for pair in zip(given, wanted, strict=False)]
        if name in STRICT:
            return self._strict(result, function, parts)
        run, getters = self.run, [each.value for each in parts]
        if name in VARIADIC:
            return self._made(result, lambda: run.spend(function(*[e() for e in getters])), parts)
        if name in with_run:
            return Expression(result, lambda: function(run, *[each() for each in getters]))

        if self.sets is None or len(self.sets) > outer_sets:
            raise SqlError(f"{name} is not modelled in this place", at)
        if not result:
            result = common_type(*(each.type for each in given))
            if not (result.endswith("[]") if name == "unnest" else result in INTEGERS):
                raise SqlError(f"{name} of {result} is not modelled", at)
        cell = Cell()

        def rows() -> Sequence[Value]:
            values = [each() for each in getters]
            return () if None in values else run.take_rows(cell, function(*values))

        self.sets.append((cell, rows))
        return cell.column(result.removesuffix("[]"))


def _describe(type_name: str) -> str:
    return {"?": "a value that only a server has", "pid": "a process id"}.get(type_name, type_name)


def _logic(decisive: bool, sides: list[Expression]) -> Expression:
    def value() -> bool | None:
        undecided = False
        for side in sides:
            found: bool | None = side.value()
            if found is decisive:
                return decisive
            undecided |= found is None
        return None if undecided else not decisive

    return Expression("boolean", value)


def _number(literal: str) -> Expression:
    digits, _, exponent = literal.lower().partition("e")
    if len(digits) > 40 or len(exponent.lstrip("+-")) > 2:
        raise SqlError("the number is too large")
    if literal.replace("_", "").lstrip("-").isdigit():
        whole = int(literal)
        for type_name in ("integer", "bigint"):
            if -INTEGERS[type_name] <= whole < INTEGERS[type_name]:
                return Expression(type_name, lambda: whole, True)
    number = Decimal(literal)
    return Expression("numeric", lambda: number, True)
