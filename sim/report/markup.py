"""Building HTML and SVG so that users' text stays text: a plain `str` is always escaped."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape

from sim.base.text import printable


class Markup(str):
    """Already markup. Joining or formatting one gives a plain `str` again, which is safe."""


def text(value: object) -> Markup:
    """XML has no way to hold most control characters, so they are spelt out."""
    if isinstance(value, Markup):
        return value
    return Markup(escape("\n".join(map(printable, str(value).expandtabs(4).split("\n")))))


def join(parts: Iterable[object]) -> Markup:
    return Markup("".join(text(part) for part in parts if part is not None))


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """`class_` is class and `aria_label` is aria-label. None is left out, as child or value."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{text(_short(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{name}{written}>{join(children)}</{name}>")


def _short(value: object) -> str:
    return f"{value:.1f}".removesuffix(".0") if isinstance(value, float) else str(value)


def clipped(value: object, length: int) -> str:
    whole = printable(value)
    return whole if len(whole) <= length else whole[: length - 1] + "…"


def table(headings: Iterable[object], rows: Iterable[Iterable[object]], kind: str = "") -> Markup:
    """A cell is text, or a finished `td`."""

    def cell(value: object) -> object:
        return value if isinstance(value, Markup) and value.startswith("<td") else tag("td", value)

    head = tag("thead", tag("tr", *(tag("th", each, scope="col") for each in headings)))
    body = tag("tbody", *(tag("tr", *map(cell, row)) for row in rows))
    return tag("div", tag("table", head, body, class_=kind or None), class_="wide")


def folded(summary: object, *inside: object, shut: bool = True) -> Markup:
    return tag("details", tag("summary", summary), *inside, open=None if shut else "")
