"""A trace in the Informal Trace Format (ITF), which Apalache's and Quint's viewers read."""

from __future__ import annotations

from typing import Any

from sim.core.trace import Trace
from sim.core.trace_text import shown_steps


def to_itf(trace: Trace) -> dict[str, Any]:
    """One ITF state per narrated step: the state after it, and the step as `last`."""
    states = []
    for index, (_, step) in enumerate(shown_steps(trace)):
        values = {name: _value(value) for name, value in step.get("state", {}).items()}
        if "slots" in values:
            values["slots"] = {"#map": [list(pair) for pair in values["slots"].items()]}
        last = {"backend": step["backend"], "step": step["step"]}
        states.append({"#meta": {"index": index}, "last": last, **values})
    return {
        "#meta": {
            "format": "ITF",
            "format-version": 1,
            "source": f"notifysim {trace['protocol']}",
            "description": f"{trace.get('property')}: {trace.get('message')}",
        },
        "vars": [name for name in (states[0] if states else ()) if name != "#meta"],
        "states": states,
    }


def _value(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _value(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_value(each) for each in value]
    if isinstance(value, int) and not isinstance(value, bool):
        return {"#bigint": str(value)}
    return value
