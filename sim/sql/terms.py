"""A compiled expression, with what the planner could make of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from sim.sql.lexer import SqlError
from sim.sql.values import Failure, Value

#: When a value can first be known. The planner computes a constant, and may compute what is the
#: same for a whole run, such as an expression of parameters.
CONSTANT, PER_RUN, PER_ROW = range(3)
T = TypeVar("T")


class Expression(NamedTuple):
    type: str  # "unknown" for a literal in quotes, "?" for a value that only a server has
    value: Callable[[], Any]
    stage: int = PER_ROW
    acts: bool = False  # calls pg_notify or the like
    fails: bool = False  # may raise an error
    in_set: bool = False  # holds a function that gives rows
    parameter: int = 0  # if it is nothing but $1, $2 ...


class Cell:
    """A column's value in the row at hand."""

    def __init__(self) -> None:
        self.value: Value = None

    def column(self, type_name: str) -> Expression:
        return Expression(type_name, lambda: self.value)


def fixed(type_name: str, value: Value) -> Expression:
    return Expression(type_name, lambda: value, CONSTANT)


def derived(type_name: str, value: Callable[[], Any], parts: Sequence[Expression]) -> Expression:
    return Expression(
        type_name,
        value,
        max((each.stage for each in parts), default=CONSTANT),
        any(each.acts for each in parts),
        any(each.fails for each in parts),
        any(each.in_set for each in parts),
    )


def in_doubt(failure: Failure) -> SqlError:
    return SqlError(f"the planner decides whether it fails with {failure.sqlstate}")


def doubtful(compute: Callable[[], T]) -> Callable[[], T]:
    """For a part that the server may never compute, so that its failure proves nothing."""

    def value() -> T:
        try:
            return compute()
        except Failure as failure:
            raise in_doubt(failure) from None

    return value
