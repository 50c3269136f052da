"""A trace as plain text that fits a mail: 72 columns, with a lane per backend."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable

from sim.base.text import plural, printable
from sim.core.mechanism import named
from sim.core.trace import Step, Trace

WIDTH = 72
_LANES = 6
_OTHERS = "others"


def shown_steps(trace: Trace) -> list[tuple[int, Step]]:
    """The narrated steps, each with its number in the whole run, from 1."""
    numbered = enumerate(trace["steps"], 1)
    return [(step.get("number", number), step) for number, step in numbered if "note" in step]


def effects(step: Step) -> str:
    return "; ".join(part for part in (step["note"], *step.get("changes", ())) if part)


def details(step: Step) -> str:
    said = effects(step)
    return f"{said} <== CAUSE: {step['cause']}".lstrip() if "cause" in step else said


def render(trace: Trace) -> str:
    shown = shown_steps(trace)
    lanes = lanes_of(trace, (step["backend"] for _, step in reversed(shown)), _OTHERS)
    margin = len(str(shown[-1][0] if shown else 0)) + 2
    pitch = max(4, min(12, (26 - margin) // max(1, len(lanes) - 1)))

    where = f" in {trace['situation']}" if trace.get("situation") else ""
    lines = _wrap(f"{trace['protocol']}{where}: {trace.get('property') or 'a run'}")
    lines += _wrap(setting(trace, lanes))
    if shown and len(shown) < shown[-1][0]:
        lines += _wrap(f"Of {shown[-1][0]} steps, these are the last that matter.")
    lines.append("")
    lines += _heading(lanes, margin, pitch)
    previous = shown[0][0] if shown else 0
    for number, step in shown:
        if number > previous + 1:
            lines.append(f"{'':{margin}}... {plural(number - previous - 1, 'step')} not shown")
        previous = number
        own = step["backend"] in lanes
        rails = "|".ljust(pitch) * lanes.index(step["backend"] if own else _OTHERS)
        title = step["step"] if own else f"{step['backend']}: {step['step']}"
        if step.get("source") and step["source"].lower() != step["step"].lower():
            title += f" ({step['source']})"
        room = WIDTH - margin - len(rails)
        said = details(step)
        if said and len(title) + 2 + len(said) <= room:
            title, said = f"{title}: {said}", ""
        for i, line in enumerate(_wrap(title, room) + _wrap(said, room, "  ")):
            lines.append((f"{number:>{margin - 2}}  " if i == 0 else " " * margin) + rails + line)
    if trace.get("message"):
        lines += ["", *_wrap(f"{trace.get('property') or 'Result'}: {trace['message']}.")]
    if said := known_fault(trace):
        lines += _wrap(said)
    return "\n".join(lines)


def known_fault(trace: Trace) -> str:
    """A sentence, if its cause has a name."""
    if not (name := trace.get("fault")):
        return ""
    return f"This is {name}, {named(trace.get('model')).faults.get(name, 'a known fault')}."


def paragraph(text: str, indent: str = "") -> str:
    return "\n".join(_wrap(text, indent=indent))


def _wrap(text: str, width: int = WIDTH, indent: str = "") -> list[str]:
    # Names and channels are the user's: no escape sequence or line break of theirs gets out.
    return textwrap.wrap(
        printable(text),
        width,
        initial_indent=indent,
        subsequent_indent=indent,
        break_on_hyphens=False,
    )


def lanes_of(trace: Trace, latest_first: Iterable[str], others: str) -> list[str]:
    """The backends seen last get lanes of their own, in the order of `backends`."""
    latest = list(dict.fromkeys(latest_first))
    own = latest if len(latest) <= _LANES else latest[: _LANES - 1]
    order = {each["name"]: i for i, each in enumerate(trace.get("backends", ()))}
    lanes = sorted(own, key=lambda name: (order.get(name, len(order)), name))
    return lanes if own is latest else [*lanes, others]


def _heading(lanes: list[str], margin: int, pitch: int) -> list[str]:
    names = [(_wrap(name, WIDTH - margin - i * pitch) or [""])[0] for i, name in enumerate(lanes)]
    if all(len(name) < pitch for name in names[:-1]):
        return [(" " * margin + "".join(name.ljust(pitch) for name in names)).rstrip()]
    return [" " * margin + "|".ljust(pitch) * i + name for i, name in enumerate(names)]


def setting(trace: Trace, lanes: list[str]) -> str:
    if "geometry" not in trace:
        return str(trace.get("setting", ""))
    geometry = trace["geometry"]
    backends = trace["backends"]
    databases = len({each["database"] for each in backends}) > 1
    parts = []
    for each in backends:
        facts = [f"is in {each['database']}"] if databases and each["name"] in lanes else []
        if each["channels"]:
            facts.append(f"listens on {', '.join(each['channels'])}")
        if facts:
            parts.append(f"{each['name']} {' and '.join(facts)}.")
    unit = "One entry per page" if geometry["page_size"] == 1 else "Positions are page:offset"
    parts.append(f"{unit}; QUEUE_CLEANUP_DELAY is {geometry['cleanup_delay']}.")
    if trace.get("property") == "QueueRecovers":
        parts.append(f"The queue holds {geometry['max_pages']} pages.")
    return " ".join(parts)
