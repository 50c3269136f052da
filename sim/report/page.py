"""The report's page: one file that needs no other, and no network."""

from __future__ import annotations

from collections.abc import Iterable
from importlib.resources import files

from sim.base.version import __version__
from sim.report.markup import Markup, Section, tag


def frame(title: str, lead: str, sections: Iterable[Section], version: str | None = None) -> str:
    parts = [section for section in sections if section[2]]
    head = tag(
        "head",
        Markup('<meta charset="utf-8"><link rel="icon" href="data:,">'),
        Markup('<meta name="viewport" content="width=device-width, initial-scale=1">'),
        tag("title", f"{title} · notifysim"),
        tag("style", _asset("page.css")),
    )
    body = tag(
        "body",
        tag("h1", title),
        tag("p", lead, class_="lead") if lead else None,
        tag("nav", *(tag("a", heading, href=f"#{key}") for key, heading, _ in parts)),
        *(tag("section", tag("h2", heading), inside, id=key) for key, heading, inside in parts),
        tag("footer", f"Made by notifysim {version or __version__}."),
        tag("script", _asset("page.js")),
    )
    return f"<!DOCTYPE html>\n{tag('html', head, body, lang='en')}\n"


def _asset(name: str) -> Markup:
    return Markup(files("sim.report").joinpath(name).read_text(encoding="utf-8"))
