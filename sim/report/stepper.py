"""A counterexample in the report: its diagram, and what stepper.js needs to walk through it."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from sim.core.trace import Trace
from sim.report.diagram import Diagram, plain_values
from sim.report.markup import Markup, join, tag

_MOST_OPEN = 2
_KEYS = "← and → step, Home and End jump, or click a row."


class Case(NamedTuple):
    heading: str
    message: str
    trace: Trace | None  # a real server leaves none
    command: str


def link(said: str, number: int | None) -> object:
    return said if number is None else tag("a", said, href=f"#counterexample-{number + 1}")


def counterexamples(cases: Sequence[Case]) -> Markup:
    return join(
        tag(
            "details",
            tag("summary", tag("b", case.heading), f" {case.message}" if case.message else None),
            _stepper(case.trace, case.message) if case.trace and case.trace["steps"] else None,
            tag("p", "To repeat it: ", tag("code", case.command)) if case.command else None,
            id=f"counterexample-{index + 1}",
            class_="case",
            open="" if index == 0 or len(cases) <= _MOST_OPEN else None,
        )
        for index, case in enumerate(cases)
    )


def _stepper(trace: Trace, message: str) -> Markup:
    diagram = Diagram(trace)
    frames: list[dict[str, Any]] = []
    for index, (number, step) in enumerate(diagram.numbered):
        frame = {"number": number, "who": step["backend"], "step": step["step"]}
        frame["said"] = diagram.said(index)
        if diagram.axis:
            frame["queue"] = diagram.scenes[index]
        elif "state" in step:
            frame["values"] = list(plain_values(step["state"]).items())
        frames.append(frame)
    cells = diagram.axis.cells if diagram.axis else []
    walk = {"frames": frames, "cells": cells, "message": message}
    controls = tag(
        "div",
        tag("button", "← Back", type="button", data_move="-1"),
        tag("button", "Next →", type="button", data_move="1"),
        tag("span", class_="caption", aria_live="polite"),
        class_="controls",
    )
    return tag(
        "div",
        tag("p", f"{diagram.setting()} {_KEYS}", class_="note"),
        tag("div", controls, tag("div", class_="state"), class_="panel"),
        tag("div", diagram.draw(heading=False), class_="wide diagram"),
        class_="stepper",
        tabindex=0,
        role="group",
        aria_label=f"Steps of the counterexample. {_KEYS}",
        data_walk=json.dumps(walk, separators=(",", ":")),
    )
