"""The forms that a trace can be saved in."""

from __future__ import annotations

import json
from collections.abc import Iterable

from sim.core import lanes as text
from sim.core.trace import Trace

SUFFIXES = {
    "json": ".json",
    "text": ".txt",
    "svg": ".svg",
    "itf": ".itf.json",
    "script": ".yaml",
    "spec": ".spec",
}


def export(trace: Trace, forms: Iterable[str] = SUFFIXES) -> dict[str, str]:
    """By form. `script` and `spec` are missing where whole statements cannot show the fault."""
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
    if wanted & {"script", "spec"}:
        made |= {form: each for form, each in _for_a_server(trace).items() if form in wanted}
    return made


def _for_a_server(trace: Trace) -> dict[str, str]:
    from sim.notify.statements import as_yaml, script_for
    from sim.scenario import load
    from sim.server.isolation import isolation_spec

    scenario = script_for(trace)
    if scenario is None:
        return {}
    return {"script": as_yaml(scenario), "spec": isolation_spec(load(scenario).points[0])}
