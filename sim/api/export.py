"""The forms that a trace can be saved in."""

from __future__ import annotations

import json
from collections.abc import Iterable

from sim.base.errors import InputError
from sim.core import trace_text as text
from sim.core.trace import Trace

SUFFIXES = {
    "json": ".json",
    "text": ".txt",
    "svg": ".svg",
    "itf": ".itf.json",
    "script": ".yaml",
    "spec": ".spec",
    "psql": ".psql",
    "gdb": ".gdb",
}


def export(trace: Trace, forms: Iterable[str] = SUFFIXES) -> dict[str, str]:
    """By form. One for a real server is missing where it cannot show the fault: see `why_not`."""
    wanted = set(forms)
    made = {}
    if "json" in wanted:
        made["json"] = json.dumps(trace, indent=1) + "\n"
    if "text" in wanted:
        made["text"] = text.render(trace) + "\n"
    if "svg" in wanted:
        from sim.report.diagram import svg

        made["svg"] = svg(trace)
    if "itf" in wanted:
        from sim.report.itf import to_itf

        made["itf"] = json.dumps(to_itf(trace), indent=1) + "\n"
    if _has_queue_fault(trace):
        if wanted & {"script", "spec"} and trace.get("source") != "server":
            made |= _whole_statements(trace)
        if wanted & {"psql", "gdb"}:
            made |= _with_pauses(trace, wanted)
    return {form: each for form, each in made.items() if form in wanted}


def why_not(trace: Trace, form: str) -> str:
    """For a form that `export` has left out."""
    if not _has_queue_fault(trace):
        return f"--export {form} needs a counterexample to a property of the notify queue"
    cause = {
        "psql": "found no way for an absent standby to hold this race",
        "gdb": "found no run at PostgreSQL's sizes in which a script could see this violation",
    }.get(form, "found no script of whole statements that shows this violation")
    others = [f"--export {each}" for each in export(trace, ["psql", "gdb"])]
    return f"{cause}; use {' or '.join(sorted(others, reverse=True)) or '--server BIN_DIR'}"


def _has_queue_fault(trace: Trace) -> bool:
    notify = trace.get("model", "notify") == "notify"
    return bool(notify and trace.get("property") and trace.get("complete", True))


def _whole_statements(trace: Trace) -> dict[str, str]:
    from sim.notify.scripts.statements import as_yaml, script_for
    from sim.scenario import load
    from sim.server.reproducers.isolation import isolation_spec

    if (found := script_for(trace)) is None:
        return {}
    scenario, bug = found
    made = {"script": as_yaml(scenario)}
    if "databases" not in scenario:  # isolationtester knows only one
        made["spec"] = isolation_spec(load(scenario).points[0], bug)
    return made


def _with_pauses(trace: Trace, wanted: set[str]) -> dict[str, str]:
    from sim.server.reproducers import gdb, psql
    from sim.server.stepping import replay

    try:
        plan = replay.plan(trace)
    except InputError:  # too large for a server, or its plugin is not loaded
        return {}
    if not plan.symptom:
        return {}
    title = f"{trace['protocol']} violates {trace['property']}"
    made = {"gdb": gdb.script(title, plan.schedule, plan.symptom)}
    if "psql" in wanted and (protocol := plan.protocol or replay.model_for(plan)):
        made["psql"] = psql.script(title, protocol, plan.schedule, plan.symptom)
    return {form: each for form, each in made.items() if each}
