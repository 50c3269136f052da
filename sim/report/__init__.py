"""Results and traces as pictures and as one HTML page. docs/reference/reports.md describes them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


def html(data: Mapping[str, Any]) -> str:
    """The report of a result: one page that needs no other file and no network."""
    from sim.report.page import page

    return page(data)
