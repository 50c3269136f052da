"""The result of `review`, as it is saved."""

from __future__ import annotations

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from sim.core.result import Header
from sim.core.trace import Trace

Side = Literal["base", "patched"]
BASE: Side = "base"
PATCHED: Side = "patched"
SIDES = (BASE, PATCHED)


def other(side: Side) -> Side:
    return BASE if side == PATCHED else PATCHED


class Fault(TypedDict):
    property: str
    fault: str | None  # its name, if it is a known one
    trace: Trace
    failures: dict[Side, int]  # the schedules and scripts that fail in this way
    #: What the build that lacks it does in the same case.
    otherwise: NotRequired[str]


class MissedLine(TypedDict):
    line: int
    function: str
    text: str


class Coverage(TypedDict):
    lines: int  # of async.c, those with code
    missed: list[MissedLine]


class Build(TypedDict):
    label: str
    version: str
    options: str  # those that decide its speed
    coverage: NotRequired[Coverage]


class StepReached(TypedDict):
    step: str
    base: int
    patched: int
    locks: dict[Side, list[str]]  # the modes in which it takes its locks
    change: Literal["vanished", "appeared", "lock mode"] | None


class Cost(TypedDict):
    workload: str
    measure: str
    unit: str
    base: float  # the median of the rounds
    patched: float
    spread: dict[Side, list[float]]  # the least and the most
    rounds: int
    worse: bool
    better: bool
    #: False for a time, if the builds were compiled differently.
    judged: bool


class Review(TypedDict):
    builds: dict[Side, Build]
    seed: int
    tried: dict[str, int]  # on each build, by part of the search
    new: list[Fault]
    shared: list[Fault]
    fixed: list[Fault]
    steps: list[StepReached]
    unreached: list[str]
    costs: list[Cost]
    #: Why it cannot say that there is no new fault.
    no_verdict: list[str]
    notes: list[str]
    command: str


class ReviewResult(Header):
    review: Review


def groups(review: Review) -> dict[str, list[Fault]]:
    return {"new": review["new"], "fixed": review["fixed"], "shared": review["shared"]}


def exit_status(review: Review) -> int:
    if review["new"] or any(each["worse"] for each in review["costs"]):
        return 1
    return 3 if review["no_verdict"] else 0
