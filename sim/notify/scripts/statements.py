"""A counterexample as whole SQL statements, for a real server, where one exists."""

from __future__ import annotations

import json
import re
from collections import deque
from collections.abc import Iterator
from itertools import count, islice
from typing import Any

from sim.core.machine import Move
from sim.core.mechanism import Model, named
from sim.core.registry import resolve
from sim.core.run import Run, Violated
from sim.core.trace import Trace
from sim.notify.checking.bounded import World
from sim.notify.checking.situations import SITUATIONS, backends
from sim.notify.machine import steps
from sim.notify.machine.state import Geometry
from sim.notify.protocols.catalog import PG18
from sim.notify.scripts.run import run_script
from sim.notify.traces import moves
from sim.scenario import load
from sim.sql.statement import ENTRY_HEADER

_REAL = Geometry()
_SMALLEST_QUEUE = 64  # the least max_notify_queue_pages
_CANDIDATES = 12
_MOST_SCRIPTS = 2000
#: SQL that YAML reads as it stands.
_PLAIN = re.compile(r"(?a)(BEGIN|COMMIT|ROLLBACK|(UN)?LISTEN|NOTIFY|SELECT)[\w ,;'()|*]*(?<! )")


def script_for(trace: Trace) -> tuple[dict[str, Any], str] | None:
    """A script that violates the trace's property at real sizes, and which result is the bug.

    The shortest trace may interleave steps even where whole statements would do, so this
    searches the trace's situation again, by statements, and scales up what it finds.
    """
    name = trace.get("property")
    situation = SITUATIONS.get(trace.get("situation", ""))
    if not situation or not situation.exhaustive or trace.get("model", "notify") != "notify":
        return None
    protocol = resolve(trace["protocol"])
    # Whole statements may need a settled listener where interleaved steps do not.
    lonely = "listeners" in situation.counts and situation.bounds.get("listeners") == 0
    model = named("notify").model(protocol, situation.name, {"listeners": 1} if lonely else {})
    scales = [0, _REAL.cleanup_delay // model.bounds.cleanup_delay or 1]
    if name == "QueueRecovers":
        scales = [_SMALLEST_QUEUE // model.bounds.max_pages]
    for statements in islice(_violating(model, str(name)), _CANDIDATES):
        for pages in scales:
            scenario = _scenario(model, statements, pages, str(name))
            run = run_script(load(scenario).points[0], protocol)
            if found := next((v for v in run["violations"] if v["property"] == name), None):
                return scenario, _bug(scenario, run, found)
    return None


def _bug(scenario: dict[str, Any], run: Run, violation: Violated) -> str:
    name, victim = violation["property"], violation["backend"]
    if name == "QueueRecovers":
        return (
            'The bug: the last NOTIFY fails with "too many notifications in the NOTIFY queue", '
            "though no transaction is open. On a sound server it succeeds."
        )
    if name == "NoTailPin":
        limit = _REAL.cleanup_delay / _REAL.max_pages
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


def _play(model: Model, statements: list[Move], *, readers_first: bool) -> World:
    world = World(model)
    for statement in statements:
        world.make(statement)
        order = world.cast[::-1] if readers_first else world.cast
        while move := next(filter(None, (moves.next_move(world.queue, b) for b in order)), None):
            world.make(move)
        world.queue.settle()
        world.queue.monitor.check_quiet()
    return world


def _violating(model: Model, name: str) -> Iterator[list[Move]]:
    """Shortest first, and only those that do not hang on who is quicker after a signal."""
    frontier: deque[list[Move]] = deque([[]])
    for _ in range(_MOST_SCRIPTS):
        if not frontier:
            return
        statements = frontier.popleft()
        worlds = [_play(model, statements, readers_first=each) for each in (False, True)]
        if all(name in world.queue.monitor.violations for world in worlds):
            yield statements
        else:
            options = [each for each in worlds[0].enabled() if each.step in moves.CLIENT_STEPS]
            frontier.extend([*statements, move] for move in options)


def _scenario(model: Model, statements: list[Move], pages: int, name: str) -> dict[str, Any]:
    """Each of the model's notifications becomes that many whole pages, or one short one."""
    script = [{b["name"]: f"LISTEN {c}"} for b in backends(model) for c in b["channels"]]
    serial = count(1000, 2 * pages or 1)
    in_block = set()
    for move in statements:
        who = move.backend
        lists = move.arg or moves.Lists()
        size = 0 if name == "QueueRecovers" and move is statements[-1] else pages
        sql = [_notify(channel, next(serial), size) for channel, _ in lists.notify]
        sql += [f"{key.upper()} {c}" for key in ("listen", "unlisten") for c in getattr(lists, key)]
        if move.step == steps.BEGIN:
            sql = ["BEGIN"]
            in_block.add(who)
        elif move.step == steps.DISCONNECT:
            sql = ["\\q"]
        elif move.step == steps.QUEUE_USAGE:
            sql = ["SELECT pg_notification_queue_usage()"]
        elif who in in_block:
            sql.append("COMMIT")
            in_block.remove(who)
        elif len(sql) > 1:
            sql = ["BEGIN", *sql, "COMMIT"]
        script += [{who: each} for each in sql]
    if name == "NoTailPin":
        script.append({statements[-1].backend: "SELECT pg_notification_queue_usage()"})
    used = {who for step in script for who in step}
    away = {
        b["name"]: b["database"]
        for b in backends(model)
        if b["database"] != "db1" and b["name"] in used
    }
    small = name == "QueueRecovers"
    return {
        "format": 1,
        "description": f"{model.protocol.name} violates {name}",
        "protocols": [model.protocol.spec],
        **({"settings": {"max_notify_queue_pages": _SMALLEST_QUEUE}} if small else {}),
        **({"databases": away} if away else {}),
        "script": script,
    }


def _notify(channel: str, serial: int, pages: int) -> str:
    if not pages:
        return f"NOTIFY {channel}, '{serial - 999}'"
    # Two entries of exactly half a page each; the numbers keep them from being merged.
    padding = _REAL.page_size // 2 - ENTRY_HEADER - len(channel) - len(str(serial))
    return (
        f"SELECT pg_notify('{channel}', repeat('x', {padding}) || i) "
        f"FROM generate_series({serial}, {serial + 2 * pages - 1}) i"
    )


def as_yaml(scenario: dict[str, Any]) -> str:
    """A scenario file, one step a line. Values are JSON, which YAML reads."""
    quote = json.JSONEncoder(ensure_ascii=False).encode
    lines = [f"{key}: {quote(value)}" for key, value in scenario.items() if key != "script"]
    steps = (pair for step in scenario["script"] for pair in step.items())
    script = [f"  - {who}: {sql if _PLAIN.fullmatch(sql) else quote(sql)}" for who, sql in steps]
    return "\n".join([*lines, "script:", *script, ""])
