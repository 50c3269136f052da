"""SQL's operators: the type that each gives, and how it computes."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from decimal import Context, Decimal, Inexact, InvalidOperation
from fnmatch import fnmatchcase
from typing import Any

from sim.sql.lexer import SqlError
from sim.sql.values import INTEGERS, NUMBERS, Failure, fits, in_range, text

#: What the two sides are converted to (None: nothing), the result's type, and the code.
Operator = tuple[str | None, str, Callable[[Any, Any], Any]]

COMPARISONS = {
    "=": operator.eq, "<>": operator.ne, "!=": operator.ne,
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
_EXACT = Context(prec=200, Emax=200, traps=[Inexact, InvalidOperation])
_ROUNDED = Context(prec=200, Emax=200)
ARITHMETIC = ("+", "-", "*", "/", "%")
_WILDCARDS = {"%": "*", "_": "?"}


def common_type(*types: str) -> str:
    known = set(types) - {"unknown"}
    if len(known) > 1 and known <= set(NUMBERS):
        return max(known, key=NUMBERS.index)
    if len(known) > 1:
        raise SqlError(f"a mix of {' and '.join(sorted(known))} is not modelled")
    return known.pop() if known else "text"


def resolve(symbol: str, left: str, right: str) -> Operator:
    if symbol == "||":
        sides = {left, right}
        plain = sides <= {"text", "unknown", "boolean", "json", "jsonb", *NUMBERS[:-1]}
        if not plain or (sides <= {"jsonb", "unknown"} and "jsonb" in sides):
            raise SqlError(f"{left} || {right} is not modelled")
        if sides.isdisjoint(("text", "unknown")):
            raise Failure("42883", "|| needs text on one side; add ::text")
        return None, "text", _concatenate
    both = common_type(left, right)
    if symbol in COMPARISONS and both in ("text", "boolean", "pid", *NUMBERS[:-1]):
        if both != "pid" or (left == right and symbol in ("=", "<>", "!=")):
            return None if left == right else both, "boolean", COMPARISONS[symbol]
    elif symbol.lstrip("!") in ("~~", "~~*") and both == "text":
        return "text", "boolean", _like(symbol[0] == "!", symbol[-1] == "*")
    elif symbol in ARITHMETIC and both in NUMBERS and (symbol, both) != ("%", "float"):
        result = "float" if symbol == "/" and both == "numeric" else both
        return None if left == right else both, result, _arithmetic(symbol, both)
    raise SqlError(f"{left} {symbol} {right} is not modelled")


def _concatenate(left: Any, right: Any) -> str:
    a = left if type(left) is str else text(left)
    b = right if type(right) is str else text(right)
    fits(len(a) + len(b))
    return a + b


def _like(negated: bool, any_case: bool) -> Callable[[str, str], bool]:
    def part(match: re.Match[str]) -> str:
        character = match[0][-1]
        return _WILDCARDS.get(match[0]) or (f"[{character}]" if character in "*?[" else character)

    def like(string: str, pattern: str) -> bool:
        if (len(pattern) - len(pattern.rstrip("\\"))) % 2:
            raise SqlError("a LIKE pattern that ends in a backslash is not modelled")
        if any_case:  # as in the C locale
            string, pattern = string.encode().lower().decode(), pattern.encode().lower().decode()
        return fnmatchcase(string, re.sub(r"(?s)\\?.", part, pattern)) != negated

    return like


def _arithmetic(symbol: str, type_name: str) -> Callable[[Any, Any], Any]:
    if type_name in INTEGERS and symbol in "+-*":
        compute = {"+": operator.add, "-": operator.sub, "*": operator.mul}[symbol]
        return lambda a, b: in_range(compute(a, b), type_name)
    exact = _ROUNDED if type_name == "float" else _EXACT
    divide = exact.divide_int if type_name in INTEGERS else _ROUNDED.divide  # towards 0, as in C
    code = {"+": exact.add, "-": exact.subtract, "*": exact.multiply, "%": exact.remainder}

    def apply(a: Any, b: Any) -> int | Decimal:
        if symbol in "/%" and not b:
            raise Failure("22012")
        result = code.get(symbol, divide)(a, b)
        return in_range(int(result), type_name) if type_name in INTEGERS else result

    return apply
