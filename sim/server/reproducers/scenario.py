"""A race of whole statements as a scenario, which the model and a real server both run."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any, NotRequired

from typing_extensions import TypedDict

from sim.core.run import Run, Violated
from sim.core.trace import Step
from sim.notify.machine import steps
from sim.notify.protocols.catalog import PG18
from sim.notify.protocols.protocol import Protocol
from sim.notify.scripts.run import run_script
from sim.scenario import load
from sim.server.reproducers import shell
from sim.server.reproducers.search import Race
from sim.server.stepping import sql
from sim.server.stepping.schedule import REAL

#: SQL that YAML reads as it stands.
_PLAIN = re.compile(r"(?a)(BEGIN|COMMIT|ROLLBACK|(UN)?LISTEN|NOTIFY|SELECT)[\w ,;'()|*]*(?<! )")


class Written(TypedDict):
    """A scenario's keys."""

    format: NotRequired[int]
    description: NotRequired[str]
    protocols: NotRequired[list[str]]
    settings: NotRequired[dict[str, int]]
    databases: NotRequired[dict[str, str]]
    script: list[dict[str, str]]


def scenario_of(race: Race, protocol: Protocol) -> tuple[Written, str] | None:
    """A script that shows the race's violation, and which of its results is the bug."""
    if race.held:
        return None
    name, script = race.symptom["property"], [{who: text} for who, text in _statements(race)]
    if name == "NoTailPin":
        script.append({race.acts[-1].move["backend"]: sql.USAGE})
    description = f"{protocol.name} violates {name}"
    scenario = Written(format=1, description=description, protocols=[protocol.spec], script=script)
    if settings := shell.settings_for(race.schedule):
        scenario["settings"] = settings
    if away := {b["name"]: b["database"] for b in race.schedule.backends if b["database"]}:
        scenario["databases"] = away
    run = run_script(load(scenario).points[0], protocol)
    found = next((each for each in run["violations"] if each["property"] == name), None)
    return (scenario, _bug(scenario, run, found)) if found else None


def _statements(race: Race) -> Iterator[tuple[str, str]]:
    schedule, numbers, in_block = race.schedule, count(1), set[str]()
    first = schedule.backends[0]["name"]
    if sizes := sql.padding(0, schedule.start):
        filler = Step(backend=first, step=steps.PRE_COMMIT, notify=[["p", n] for n in sizes])
        parts = sql.statement(filler, count(1000), False).parts
        yield from ((first, each) for each in (*parts, sql.USAGE))
    for backend in schedule.backends:
        yield from (
            (backend["name"], each) for each in sql.listens({"listen": backend["channels"]})
        )
    for move in (act.move for act in race.acts):
        name, gone = move["backend"], move["step"] == steps.DISCONNECT
        parts = ["\\q"] if gone else sql.statement(move, numbers, name in in_block).parts
        yield from ((name, each) for each in parts)
        if move["step"] != steps.QUEUE_USAGE:
            (in_block.add if move["step"] == steps.BEGIN else in_block.discard)(name)


def _bug(scenario: Written, run: Run, violation: Violated) -> str:
    name, victim = violation["property"], violation["backend"]
    if name == "QueueRecovers":
        return (
            'The bug: the last NOTIFY fails with "too many notifications in the NOTIFY queue", '
            "though no transaction is open. On a sound server it succeeds."
        )
    if name == "NoTailPin":
        limit = REAL.cleanup_delay / REAL.max_pages
        return (
            f"The bug: the last query returns {run['queue_usage'][-1][1]:.2e}, as {victim} sleeps "
            f"and holds the tail. On a sound server it returns less than {limit:.2e}."
        )
    sound = run_script(load(scenario).points[0], PG18)["sessions"][victim]["received"]
    got = [each[1:] for each in run["sessions"][victim]["received"]]
    if missing := next((each[1:] for each in sound if each[1:] not in got), None):
        payload = re.sub("x{9,}", "x...", missing[1])
        return (
            f'A sound server prints the line {victim}: NOTIFY "{missing[0]}" with payload '
            f'"{payload}". The bug is that this line is missing.'
        )
    return f"The bug: {violation['message']}."


def as_yaml(scenario: Mapping[str, Any]) -> str:
    """A scenario file, one step a line. Values are JSON, which YAML reads."""
    quote = json.JSONEncoder(ensure_ascii=False).encode
    lines = [f"{key}: {quote(value)}" for key, value in scenario.items() if key != "script"]
    steps = (pair for step in scenario["script"] for pair in step.items())
    script = [
        f"  - {who}: {text if _PLAIN.fullmatch(text) else quote(text)}" for who, text in steps
    ]
    return "\n".join([*lines, "script:", *script, ""])
