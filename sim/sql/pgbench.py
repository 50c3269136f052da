"""The expressions of pgbench's \\set and \\if, compiled to functions."""

from __future__ import annotations

import re
from collections.abc import Callable
from random import Random
from typing import Any

from sim.base.errors import unknown
from sim.sql.lexer import SqlError
from sim.sql.pgbench_math import FUNCTIONS, OPERATORS, RANDOM, SEEDED, checked, number, whole

Variables = dict[str, int | float | bool | str | None]
Formula = Callable[[Variables, Random], Any]
NAME = r"[A-Za-z_\x80-\U0010ffff][A-Za-z0-9_\x80-\U0010ffff]*"
MAX_DEPTH = 100

_TOKEN = re.compile(
    rf":?{NAME}|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|<<|>>|<=|>=|<>|!=|\S"
)
_LEVELS = (
    ("or",), ("and",), ("not",), ("is", "isnull", "notnull"),
    ("<", ">", "=", "<=", ">=", "<>", "!="), ("|", "#", "&", "<<", ">>"), ("+", "-"),
    ("*", "/", "%"),
)  # fmt: skip
_PRECEDENCE = {token: level for level, tokens in enumerate(_LEVELS, 1) for token in tokens}
_CONSTANTS = {"true": True, "false": False, "null": None}


def compile_formula(source: str) -> Formula:
    reader = _Reader(source)
    formula = reader.read()
    reader.expect("")
    return formula


def spell(value: Any) -> str:
    """A variable's value as pgbench puts it into SQL."""
    if type(value) is int or isinstance(value, str):
        return str(value)
    if isinstance(value, float):
        return f"{value:.15g}"
    return "NULL" if value is None else str(value).lower()


def presets(seed: int) -> Variables:
    """The variables that pgbench sets by itself."""
    return {"scale": 1, "default_seed": seed, "random_seed": seed}


def lookup(variables: Variables, name: str) -> Any:
    if name not in variables:
        if name in presets(1):
            return 1
        raise SqlError(unknown("variable", name, [*filter(str.isidentifier, variables), "scale"]))
    value = variables[name]
    if not isinstance(value, str):
        return value
    if value.lower() in _CONSTANTS:
        return _CONSTANTS[value.lower()]
    try:
        return _literal(value)
    except ValueError:
        raise SqlError(f"variable {name} holds {value[:40]!r}, not a number") from None


def _literal(token: str) -> int | float:
    return int(token) if token.lstrip("-").isdigit() else float(token)


class _Reader:
    def __init__(self, source: str) -> None:
        tokens = [each if each[0] == ":" else each.lower() for each in _TOKEN.findall(source)]
        self.tokens = ["", *reversed(tokens)]
        self.depth = 0

    def accept(self, token: str) -> bool:
        found = self.tokens[-1] == token
        if found and token:
            self.tokens.pop()
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.wanted(repr(token) if token else "an operator or the end of the line")

    def wanted(self, what: str) -> SqlError:
        place = repr(self.tokens[-1][:40]) if self.tokens[-1] else "the end of the line"
        return SqlError(f"syntax error at {place}: expected {what}")

    def read(self, above: int = 0) -> Formula:
        depth = self.depth
        self._deeper()
        left = self._operand()
        while (level := _PRECEDENCE.get(self.tokens[-1], 0)) > above and self.tokens[-1] != "not":
            self._deeper()
            operator = self.tokens.pop()
            if operator in ("is", "isnull", "notnull"):
                left = self._is(operator, left)
            elif operator in ("and", "or"):
                left = _logic(operator == "or", left, self.read(level))
            else:
                left = _apply(OPERATORS[operator], [left, self.read(level)])
        self.depth = depth
        return left

    def _deeper(self) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise SqlError(f"the expression is over the limit of {MAX_DEPTH} levels")

    def _is(self, operator: str, left: Formula) -> Formula:
        negated = operator == "notnull" or (operator == "is" and self.accept("not"))
        if operator == "is" and self.tokens[-1] not in _CONSTANTS:
            raise self.wanted("NULL, TRUE or FALSE")
        constant = _CONSTANTS[self.tokens.pop()] if operator == "is" else None
        return lambda variables, rng: (left(variables, rng) is constant) != negated

    def _operand(self) -> Formula:
        token = self.tokens[-1]
        if not re.match(r"[-+~(]|:?\w|\.[0-9]", token):
            raise self.wanted("a value")
        self.tokens.pop()
        if token == "(":
            inner = self.read()
            self.expect(")")
            return inner
        if token == "not":
            return _apply(lambda value: not _boolean(value), [self.read(_PRECEDENCE["not"])])
        if token == "~":
            return _apply(lambda value: ~whole(value), [self.read(_PRECEDENCE["|"])])
        if token in "+-":
            sign = -1 if token == "-" else 1
            return _apply(lambda value: checked(sign * number(value)), [self.read(len(_LEVELS))])
        if token[0] == ":":
            return _variable(token[1:])
        if token == "case":
            return self._case()
        if token in _CONSTANTS or token[0] in ".0123456789":
            if len(token) > 40:
                raise SqlError("the number is too large")
            constant = _CONSTANTS[token] if token in _CONSTANTS else _literal(token)
            return lambda variables, rng: constant
        return self._call(token)

    def _case(self) -> Formula:
        arms: list[tuple[Formula, Formula]] = []
        self.expect("when")
        while not arms or self.accept("when"):
            condition = self.read()
            self.expect("then")
            arms.append((condition, self.read()))
        otherwise = self.read() if self.accept("else") else None
        self.expect("end")

        def case(variables: Variables, rng: Random) -> Any:
            chosen = next((then for when, then in arms if when(variables, rng)), otherwise)
            return chosen(variables, rng) if chosen else None

        return case

    def _call(self, name: str) -> Formula:
        known = FUNCTIONS | RANDOM
        if not self.accept("("):
            raise SqlError(f"cannot read {name[:40]!r}; a variable is written :{name[:40]}")
        if name not in known:
            raise SqlError(unknown("pgbench function", name[:40], known))
        arguments: list[Formula] = []
        while not self.accept(")"):
            if arguments:
                self.expect(",")
            arguments.append(self.read())
        count, function = known[name]
        if name in SEEDED and len(arguments) == count - 1:
            arguments.append(_variable("default_seed"))
        if len(arguments) != count and not (count < 0 and arguments):
            raise SqlError(f"wrong number of arguments for {name}")
        if name in RANDOM:
            arguments.insert(0, lambda variables, rng: rng)
        return _apply(function, arguments)


def _variable(name: str) -> Formula:
    return lambda variables, rng: lookup(variables, name)


def _apply(function: Callable[..., Any], arguments: list[Formula]) -> Formula:
    def apply(variables: Variables, rng: Random) -> Any:
        values = [each(variables, rng) for each in arguments]
        return None if None in values else function(*values)

    return apply


def _boolean(value: Any) -> bool:
    if not isinstance(value, bool):
        raise SqlError("AND, OR and NOT take booleans, not numbers")
    return value


def _logic(decisive: bool, left: Formula, right: Formula) -> Formula:
    def apply(variables: Variables, rng: Random) -> bool | None:
        value = left(variables, rng)
        if value is not None and _boolean(value) != decisive:
            value = right(variables, rng)
        return None if value is None else _boolean(value)

    return apply
