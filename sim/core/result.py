"""The fields that every result has. Each kind of result adds its own."""

from __future__ import annotations

from typing import NotRequired

from typing_extensions import TypedDict

from sim.core.findings import Finding, Ranges

FORMAT = 1


class Header(TypedDict):
    format: int
    kind: NotRequired[str]  # the first releases did not write it
    version: NotRequired[str]
    findings: NotRequired[list[Finding]]
    ranges: NotRequired[Ranges]
