"""Building HTML and SVG so that users' text stays text: a plain `str` is always escaped."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from markupsafe import Markup as Markup
from markupsafe import escape

from sim.base.text import printable


class Section(NamedTuple):
    id: str
    heading: str
    body: Markup  # a page leaves out a section whose body is empty


def text(value: object) -> Markup:
    return value if isinstance(value, Markup) else _escaped(str(value))


@lru_cache(maxsize=4096)  # a page of counterexamples says the same few things many times over
def _escaped(said: str) -> Markup:
    """XML has no way to hold most control characters, so they are spelt out."""
    return escape("\n".join(map(printable, said.expandtabs(4).split("\n"))))


def join(parts: Iterable[object], between: str = "") -> Markup:
    return Markup(between.join([text(part) for part in parts if part is not None]))


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """`class_` is class and `aria_label` is aria-label. None is left out, as child or value."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{text(_short(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    inside = "".join([text(each) for each in children if each is not None])
    return Markup(f"<{name}{written}>{inside}</{name}>")


def _short(value: object) -> object:
    return f"{value:.1f}".removesuffix(".0") if isinstance(value, float) else value


def clipped(value: object, length: int) -> str:
    whole = printable(value)
    return whole if len(whole) <= length else whole[: length - 1] + "…"


def prose(said: str) -> Markup:
    """One of our sentences, with what stands between backticks as code."""
    parts = re.split(r"`([^`]+)`", said)
    return join(tag("code", part) if index % 2 else part for index, part in enumerate(parts))


def terms(meanings: Iterable[tuple[object, object]]) -> Markup:
    return tag("dl", *(tag("dt", term) + tag("dd", meaning) for term, meaning in meanings))


def note(*said: object, name: str = "p") -> Markup | None:
    """Small print, unless there is nothing to say."""
    return tag(name, join(filter(None, said), " "), class_="note") if any(said) else None


def table(headings: Iterable[object], rows: Iterable[Iterable[object]], kind: str = "") -> Markup:
    """A cell is text, or a finished `td`. On a phone, each row of kind "cards" is a card."""
    names = list(headings)

    def cell(heading: object, value: object) -> Markup:
        made = text(value) if text(value).startswith("<td") else tag("td", value)
        if kind != "cards":
            return made
        return Markup('<td data-label="{}"').format(text(heading).striptags()) + made[3:]

    head = tag("thead", tag("tr", *(tag("th", each, scope="col") for each in names)))
    body = tag("tbody", *(tag("tr", *map(cell, names, row)) for row in rows))
    return tag("div", tag("table", head, body, class_=kind or None), class_="wide", tabindex=0)


def folded(summary: object, *inside: object, shut: bool = True) -> Markup:
    return tag("details", tag("summary", summary), *inside, open=None if shut else "")


def copyable(said: str, what: str = "command", name: str = "") -> Markup:
    """Text for a terminal or a mail, with a button that copies it."""
    button = tag(
        "button", "Copy", type="button", class_="copy", aria_label=f"Copy the {name or what}"
    )
    # A command's lines break between its words, and not after the dashes of a flag.
    shown = (
        join((tag("span", word) for word in said.split(" ")), " ") if what == "command" else said
    )
    return tag("div", tag("pre", shown), button, class_=f"copyable {what}")
