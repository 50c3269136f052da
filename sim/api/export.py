"""The forms that a trace can be saved in."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache

from sim.base.errors import InputError
from sim.core import trace_text as text
from sim.core.saved import open_trace
from sim.core.trace import Trace
from sim.report.stepper import Reproducer, Reproducers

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
#: The forms that a real server runs without notifysim, the easiest first, and how.
_COMMANDS = {
    "psql": "psql -X -f",
    "spec": "isolationtester dbname=postgres <",
    "gdb": "gdb -batch -x",
}
#: A trace, after the words of its file's name.
Named = tuple[Sequence[str], Trace]


def stems(traces: Iterable[Named]) -> Iterator[tuple[str, Trace]]:
    """Each trace with the name of its files."""
    seen: dict[str, int] = {}
    for parts, trace in traces:
        stem = "-".join(re.sub(r"[^A-Za-z0-9_+-]+", "_", part)[:60] for part in parts)
        count = seen[stem.lower()] = seen.get(stem.lower(), 0) + 1
        yield stem if count == 1 else f"{stem}.{count}", trace


def file_of(stem: str, form: str) -> str:
    return f"{'traces' if form == 'json' else 'counterexamples'}/{stem}{SUFFIXES[form]}"


def reproducers(traces: Iterable[Named]) -> Reproducers:
    """For the page of a result that has these traces."""
    named = {id(trace): stem for stem, trace in stems(traces)}

    def of(trace: Trace) -> list[Reproducer]:
        made, stem = export(trace, _COMMANDS), named[id(trace)]
        return [
            Reproducer(file_of(stem, form), command, made[form])
            for form, command in _COMMANDS.items()
            if form in made
        ]

    return of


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
    if _has_fault(trace, "notify") and wanted & {"script", *_COMMANDS}:
        made |= _of_script(trace) if "sign" in trace else _of_race(json.dumps(trace))
    elif "psql" in wanted and _has_fault(trace, "worker"):
        from sim.server.workers.psql import script

        with suppress(InputError):  # its plugin is not loaded
            made["psql"] = script(open_trace(trace))
    return {form: each for form, each in made.items() if form in wanted}


def why_not(trace: Trace, form: str) -> str:
    """For a form that `export` has left out."""
    if not _has_fault(trace, "notify"):
        return f"--export {form} needs a counterexample to a property of the notify queue"
    cause = {
        "psql": "found no way for an absent standby to hold this race",
        "gdb": "found no run at PostgreSQL's sizes in which a script could see this violation",
    }.get(form, "found no script of whole statements that shows this violation")
    others = [f"--export {each}" for each in export(trace, ["psql", "gdb"])]
    return f"{cause}; use {' or '.join(sorted(others, reverse=True)) or '--server BIN_DIR'}"


def _has_fault(trace: Trace, model: str) -> bool:
    ours = trace.get("model", "notify") == model
    return bool(ours and trace.get("property") and trace.get("complete", True))


@lru_cache(maxsize=256)
def _of_race(saved: str) -> dict[str, str]:
    """It takes a trace as JSON, so that a page and the files beside it cost one search."""
    from sim.scenario import load
    from sim.server.reproducers import gdb, psql, search
    from sim.server.reproducers.isolation import isolation_spec
    from sim.server.reproducers.scenario import as_yaml, scenario_of
    from sim.server.stepping import replay

    trace: Trace = json.loads(saved)
    try:
        plan = replay.plan(trace)
    except InputError:  # too large for a server, or its plugin is not loaded
        return {}
    made = {"gdb": plan.symptom and gdb.script(_title(trace), plan.schedule, plan.symptom)}
    protocol = plan.protocol or replay.model_for(plan)
    if protocol and (race := search.find(protocol, trace, plan.schedule)):
        made["psql"] = psql.script(_title(trace), race)
        if found := scenario_of(race, protocol):
            scenario, bug = found
            made["script"] = as_yaml(scenario)
            if "databases" not in scenario:  # isolationtester knows only one
                made["spec"] = isolation_spec(load(scenario).points[0], bug)
    return {form: each for form, each in made.items() if each}


def _of_script(trace: Trace) -> dict[str, str]:
    from sim.server.reproducers.script import script
    from sim.server.scripts.traces import script_of

    made = script(_title(trace), trace.get("message", ""), script_of(trace), trace["sign"])
    return {"psql": made} if made else {}


def _title(trace: Trace) -> str:
    return f"{trace['protocol']} violates {trace['property']}"
