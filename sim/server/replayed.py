"""What a trace did on a server: as `replay --json` has it, and as text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NotRequired

from typing_extensions import TypedDict

from sim.base.text import grid, plural, printable, some
from sim.core import trace_text
from sim.core.trace import Frame, Trace
from sim.notify.machine.monitor import PROPERTIES
from sim.server.stepping.reference import differences
from sim.server.stepping.saved import is_from_server
from sim.server.stepping.schedule import place


class Seen(TypedDict):
    """A violation that clients saw."""

    property: str
    message: str
    fault: NotRequired[str]
    known: NotRequired[str]  # the same


class Departure(TypedDict):
    number: int
    backend: str
    step: str
    why: NotRequired[str]  # the server cannot take it


class Row(Departure, total=False):
    expected: Frame
    state: Frame


class Replayed(TypedDict):
    """`server`, in the JSON of `replay --server`."""

    version: str
    steps: int
    followed: int  # how many of them the server took
    departure: Departure | None
    positions: list[Row]  # in bytes from a segment's start
    model_shows_it: bool
    violations: list[Seen]
    received: dict[str, list[int]]
    errors: list[list[str]]
    trace: Trace  # the server's own run


def seen_in(trace: Trace) -> Seen:
    seen = Seen(property=trace["property"] or "", message=trace["message"])
    if "fault" in trace:
        seen["fault"] = seen["known"] = trace["fault"]
    return seen


def is_visible(trace: Trace) -> bool:
    """Clients cannot see a liveness property fail, or a plugin's invariant."""
    name = trace.get("property")
    return name in PROPERTIES or bool(name and is_from_server(trace))


def render(trace: Trace, server: Replayed) -> str:
    """The server's positions beside the trace's, and what its clients saw."""
    name = f"PostgreSQL {server['version']}"
    other = "recorded" if is_from_server(trace) else "model"
    scripted = "max_pages" in trace
    parts = [trace_text.render(server["trace"] if scripted else trace)]
    if server["positions"]:
        opening = f"On {name}, at real sizes. Positions are page:offset, and * marks a difference."
        parts += [trace_text.paragraph(opening), _table(server["positions"], other)]
    said = _following(name, server)
    seen = [
        f"{who} received notification{'s' * (len(numbers) > 1)} {some(numbers)}."
        for who, numbers in server["received"].items()
        if numbers
    ]
    seen += [f"{who} got {text}." for who, text in server["errors"]]
    verdict = [f"{each['property']}: {each['message']}." for each in server["violations"]]
    if trace.get("property") in [each["property"] for each in server["violations"]]:
        verdict.insert(0, f"Confirmed on {name}.")
    elif is_visible(trace):
        verdict.insert(0, f"Not confirmed: its clients see no violation of {trace['property']}.")
    paragraphs = [said, seen or ["No client received anything."]] * (not scripted)
    paragraphs.append(verdict or ["Nothing fails."])
    return "\n\n".join([*parts, *(trace_text.paragraph(" ".join(each)) for each in paragraphs)])


def _following(name: str, server: Replayed) -> list[str]:
    said = [f"{name} followed {server['followed']} of {plural(server['steps'], 'step')}."]
    if at := server["departure"]:
        said.append(
            f"It cannot take step {at['number']}, {at['backend']}'s {at['step']}: {at['why']}. "
            "It kept to the rest as far as it could."
        )
    rows = [row for row in server["positions"] if "state" in row]
    if row := next((each for each in rows if each["state"] != each["expected"]), None):
        first = differences(row["expected"], row["state"])[0]
        said.append(f"Positions first differ after step {row['number']}: {first}.")
    paused = {row["number"] for row in server["positions"]}
    if missing := sorted({*range(1, server["followed"] + 1)} - paused):
        said.append(f"Step {some(missing)} needs no pause at these sizes.")
    if not server["model_shows_it"]:
        said.append("No sizes were found at which the model itself still shows the violation.")
    return said


def _table(rows: Sequence[Row], other: str) -> str:
    states = [each for row in rows for each in (row.get("state"), row["expected"]) if each]
    listeners = list(dict.fromkeys(name for state in states for name in state["slots"]))

    def cells(state: Frame | None) -> list[str]:
        if state is None:
            return ["?"] * (2 + len(listeners))
        slots = state["slots"]
        positions = (place(slots[name]["pos"]) if name in slots else "-" for name in listeners)
        return [place(state["head"]), place(state["tail"]), *positions]

    lines = []
    for row in rows:
        step = printable(f"{row['backend']} {row['step']}") + " (not taken)" * ("why" in row)
        lines.append([str(row["number"]), step, *cells(row.get("state")), *cells(row["expected"])])
        lines[-1].append("*" * (row.get("state") != row["expected"]))
    columns = ["head", "tail", *map(printable, listeners)]
    sides = [
        f"{side if not i else ''}\n{c}" for side in ("server", other) for i, c in enumerate(columns)
    ]
    return "\n".join(grid(["", "step", *sides, ""], lines, left={1}))
