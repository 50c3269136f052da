"""What a search says of one model, and the result of `check` or `hunt`."""

from __future__ import annotations

from typing import Literal, NotRequired, Required

from typing_extensions import TypedDict

from sim.core.result import Header
from sim.core.trace import Trace

Verdict = Literal["holds", "violated", "inconclusive"]


class Baseline(TypedDict, total=False):
    protocol: Required[str]
    properties: dict[str, Verdict]


class Failures(TypedDict):
    """How often a real server fails in one way."""

    property: str
    known: str | None
    schedules: int
    first: int | None  # the number of the first random schedule that does
    races: int
    scripts: NotRequired[int]


class Check(TypedDict, total=False):
    protocol: Required[str]
    spec: str
    rule: str
    evidence: str
    model: str
    situation: Required[str]
    description: str
    bounds: dict[str, int]

    properties: Required[dict[str, Verdict]]
    #: The liveness and refinement properties, which only an exhaustive search decides.
    claims: dict[str, Verdict]
    counterexamples: dict[str, Trace]
    claim_counterexamples: dict[str, Trace]
    #: What a plugin's own invariants say.
    statements: dict[str, str]
    reached: list[str]
    untested: list[str]
    no_verdict: str
    notes: list[str]

    baseline: Baseline
    regressions: list[str]
    #: The known faults that the baseline has too, and past which the search went on.
    excused: list[str]

    method: str
    engine: str
    states: int
    seed: int
    schedules: int
    termination_bounds: dict[str, int]
    overrides: list[str]
    #: The fields that a user's hooks have used, and for which the search made room.
    hooks_use: list[str]
    command: str
    #: By property, the real build that has repeated its counterexample.
    confirmed: dict[str, str]
    # In the manifest: how the row differs from the defaults, and why it is there.
    changes: dict[str, int]
    why: str
    trace_steps: dict[str, int]
    faults: dict[str, str]  # by property, where its shortest counterexample has a known cause
    # Of a real server.
    source: str
    server_version: str
    races: int
    scripts: int
    digest: str  # equal for two hunts that took the same steps
    failures: list[Failures]
    unreached: list[str]
    compared_with: str
    differences: list[str]


class CheckResult(Header):
    checks: list[Check]
    source: NotRequired[str]
    #: The models that --fail-fast left out.
    skipped: NotRequired[int]


def verdicts_of(check: Check) -> dict[str, Verdict]:
    return check["properties"] | check.get("claims", {})


def traces_of(check: Check) -> dict[str, Trace]:
    return check.get("counterexamples", {}) | check.get("claim_counterexamples", {})


def violated(check: Check) -> list[str]:
    return [name for name, verdict in verdicts_of(check).items() if verdict == "violated"]
