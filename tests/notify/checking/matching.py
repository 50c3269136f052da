"""Spec equals simulator, at real sizes: TLC validates a recorded run."""

from __future__ import annotations

from collections import defaultdict
from itertools import count
from typing import Any

from sim.base.errors import InputError, NoVerdict
from sim.core.registry import resolve
from sim.core.trace import Step, Trace
from sim.notify.checking import spec as config
from sim.notify.checking.binding import bound
from sim.notify.machine.state import Geometry
from sim.search.tla import literal
from sim.search.tlc import run_tlc


def _aliases(prefix: str) -> defaultdict[str, str]:
    """Users' names never reach TLA+."""
    numbers = count(1)
    return defaultdict(lambda: f"{prefix}{next(numbers)}")


def first_mismatch(trace: Trace, *, time_limit: float = 600) -> int | None:
    """The number of the first step that the spec does not allow, or None if it allows all.

    The trace must come from a Recorder with no focus, which narrates every step.
    """
    if not trace["steps"] or not all("state" in step for step in trace["steps"]):
        raise InputError("only a run recorded whole can be validated")
    names, channels, databases = _aliases("b"), _aliases("c"), _aliases("d")
    backends = {names[each["name"]]: each for each in trace["backends"]}

    def row(step: Step) -> dict[str, Any]:
        state = step["state"]
        return {
            "backend": step["backend"] if step["step"] == "WakeLaggard" else names[step["backend"]],
            "step": step["step"],
            "target": names[step["target"]] if "target" in step else "",
            "notify": [{"channel": channels[c], "size": n} for c, n in step.get("notify", ())],
            **{key: {channels[c] for c in step.get(key, ())} for key in ("listen", "unlisten")},
            **{key: state[key] for key in ("head", "tail", "stopPage")},
            "slots": {names[name]: _slot(slot) for name, slot in state["slots"].items()},
            "sent": step.get("sent", []),
        }

    definitions = {
        "Backend": set(backends),
        "ProcNumber": {name: number for number, name in enumerate(backends)},
        "Database": {name: databases[each["database"]] for name, each in backends.items()},
        "FirstChannels": {
            n: {channels[c] for c in each["channels"]} for n, each in backends.items()
        },
    }
    body = "".join(f"Its{name} == {literal(value)}\n" for name, value in definitions.items())
    rows = ",\n".join(literal(row(step)) for step in trace["steps"])
    body += f"Rows == <<\n{rows}>>\nItsTrace == Rows\n"

    binding = bound(resolve(trace["protocol"]))
    constants = [
        *config.geometry_constants(Geometry(**trace["geometry"])),
        *binding.constants,
        *config.backend_constants("Its"),
        "Trace <- ItsTrace",
    ]
    search = run_tlc(
        binding.root("TraceMatch", body=body),
        config.config(constants, "INIT MatchInit", "NEXT MatchNext"),
        library=binding.library,
        deadlock=True,
        time_limit=time_limit,
    )
    if search.failures:
        return int(search.failures[0].states[-1]["matched"]) + 1
    if not search.exhausted or search.states != len(trace["steps"]) + 1:
        raise NoVerdict(search.problem or "TLC did not reach the end of the trace")
    return None


def _slot(slot: dict[str, Any]) -> dict[str, Any]:
    return {k: set(map(tuple, v)) if isinstance(v, list) else v for k, v in slot.items()}
