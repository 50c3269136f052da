"""What a result's scenario leaves open, as sentences."""

from __future__ import annotations

from collections.abc import Iterable

from sim.base.text import number, wrap
from sim.core.findings import Range
from sim.core.run import Stated
from sim.report.markup import Markup, prose, tag

HEADING = "What is not known"


def span(ends: Range) -> str:
    low, high = ends
    return f"{number(low or 0)} " + ("or more" if high is None else f"to {number(high)}")


def sentence(unknown: Stated) -> str:
    fact, amount = unknown["fact"], f"{span(unknown['range'])} {unknown['unit']}".rstrip()
    return f"{fact[:1].upper()}{fact[1:]}: {amount}. To settle it, {unknown['settle'].rstrip('.')}."


def lines(unknowns: Iterable[Stated]) -> list[str]:
    said = [line for each in unknowns for line in wrap(sentence(each), "  ", "    ")]
    return [f"{HEADING}:", *said] if said else []


def listed(unknowns: Iterable[Stated]) -> Markup:
    items = [tag("li", prose(sentence(each))) for each in unknowns]
    return tag("ul", *items) if items else Markup()
