"""The shape that a saved result must have for us to show it. Further fields are welcome."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from sim.base.errors import InputError
from sim.scenario.fields import explain

Verdict = Literal["holds", "violated", "inconclusive"]


class _Open(BaseModel):
    model_config = ConfigDict(strict=True)


class _Step(_Open):
    backend: str
    step: str


class _Trace(_Open):
    steps: list[_Step]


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
    checks: list[_Check] = []


def check_shape(data: Any, shape: type[Any], file: str) -> None:
    try:
        TypeAdapter(shape).validate_python(data, strict=True)
    except ValidationError as failure:
        error, _ = explain(failure, Document)
        raise InputError(f"the result is damaged: {error.cause}", file) from None
