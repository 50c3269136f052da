"""The shape that a saved result must have for us to show it. Further fields are welcome."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, Strict, TypeAdapter, ValidationError

from sim.base.errors import InputError
from sim.scenario.fields import explain

Loose = Strict(False)  # JSON has lists where these are tuples
Verdict = Literal["holds", "violated", "inconclusive"]


class _Open(BaseModel):
    model_config = ConfigDict(strict=True)


class _Step(_Open):
    backend: str
    step: str


class _Trace(_Open):
    steps: list[_Step]


class _Violation(_Open):
    property: str
    message: str = ""
    statement: int = 0
    advice: dict[str, str] = {}
    trace: _Trace | None = None


class _Session(_Open):
    wakeups: float | None = None
    received: list[Annotated[tuple[int, str, str], Loose]] = []


class _Run(_Open):
    protocol: str
    spec: str = ""
    evidence: str = ""
    parameters: dict[str, Any] = {}
    violations: list[_Violation]
    totals: dict[str, float | dict[str, Any] | None]
    sessions: dict[str, _Session] = {}
    errors: list[Annotated[tuple[int, str], Loose]] | dict[str, float] = []
    queue_usage: list[Annotated[tuple[int, float], Loose]] = []
    warnings: list[Annotated[tuple[float, str], Loose] | str] = []
    notes: list[str] = []
    assumed: list[str] = []
    cautions: list[str] = []


class _Check(_Open):
    protocol: str
    situation: str
    bounds: dict[str, Any] = {}
    properties: dict[str, Verdict]
    claims: dict[str, Verdict] = {}
    counterexamples: dict[str, _Trace] = {}
    claim_counterexamples: dict[str, _Trace] = {}
    untested: list[str] = []
    regressions: list[str] = []
    notes: list[str] = []


class _Inputs(_Open):
    name: str = ""
    description: str = ""
    text: str = ""
    scenario: str | None = None
    overrides: dict[str, Any] = {}
    plugins: list[str] = []
    server: str | None = None


class Document(_Open):
    model: str = ""
    inputs: _Inputs = _Inputs()
    runs: Annotated[list[_Run], Field(min_length=1)] = []
    checks: list[_Check] = []


def check_shape(data: Any, shape: type[Any], file: str) -> None:
    try:
        TypeAdapter(shape).validate_python(data)
    except ValidationError as failure:
        error, _ = explain(failure, Document)
        raise InputError(f"the result is damaged: {error.cause}", file) from None
