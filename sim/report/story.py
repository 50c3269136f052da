"""A trace made ready to draw, whether as an SVG file or as rows of a page."""

from __future__ import annotations

import json
from collections import Counter
from typing import Any, NamedTuple

from sim.base.text import plural, some
from sim.core import trace_text as text
from sim.core.trace import Step, Trace
from sim.report.queue import Queue

MOST_STEPS = 200


class Row(NamedTuple):
    number: int  # in the whole run, from 1
    step: Step
    skipped: str  # what is left out just before it
    said: str
    background: str  # the place in the source, and values that the note leaves out
    fault: bool


class Story:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        numbered = (text.shown_steps(trace) or list(enumerate(trace["steps"], 1)))[-MOST_STEPS:]
        steps = [step for _, step in numbered]
        self.queue = Queue.of(trace, steps)

        seen = (name for step in steps[::-1] for name in (step["backend"], step.get("target")))
        self.lanes = text.lanes_of(trace, filter(None, seen), "(others)")
        self.setting = text.setting(trace, self.lanes).strip()

        self.rows: list[Row] = []
        for number, step in numbered:
            fault = number == numbered[-1][0] and bool(trace.get("property"))
            said = text.details({"note": ""} | step)
            row = Row(number, step, self._skipped(number), said, self._background(step), fault)
            self.rows.append(row)

    @property
    def title(self) -> str:
        trace = self.trace
        where = f" in {trace['situation']}" if trace.get("situation") else ""
        what = f"{trace['property']} is violated" if trace.get("property") else "a run"
        return f"{trace.get('protocol', 'A protocol')}{where}: {what}"

    def lane(self, name: str) -> int:
        return self.lanes.index(name) if name in self.lanes else len(self.lanes) - 1

    def _skipped(self, number: int) -> str:
        last = self.rows[-1].number if self.rows else 0
        if number <= last + 1:
            return ""
        known = self.trace["steps"][last : number - 1] if self.trace.get("complete") else []
        counts = Counter(step["step"] for step in known).most_common()
        which = some((f"{count:,} {name}" for name, count in counts), 3)
        return f"{plural(number - last - 1, 'step')} not shown" + (f": {which}" if which else "")

    def _background(self, step: Step) -> str:
        source = str(step.get("source", ""))
        parts = [f"in {source}"] if source.lower() not in ("", step["step"].lower()) else []
        if not self.queue and "state" in step and not step.get("changes"):
            old = values(self.rows[-1].step.get("state", {})) if self.rows else {}
            parts += [f"{k}={v}" for k, v in values(step["state"]).items() if old.get(k) != v]
        return ", ".join(parts)


def values(state: Any, prefix: str = "") -> dict[str, str]:
    """A frame as single values under dotted names."""
    if not isinstance(state, dict) or (prefix and not state):
        shown = state if isinstance(state, str) else json.dumps(state, ensure_ascii=False)
        return {prefix.rstrip(".") or "state": shown}
    flat: dict[str, str] = {}
    for key, value in state.items():
        flat |= values(value, f"{prefix}{key}.")
    return flat
