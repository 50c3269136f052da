"""A function that a workload calls may write, and then its commit waits for a WAL flush.

Under the writer lock that is the difference between hundreds and tens of thousands a second.
"""

from __future__ import annotations

from pydantic import JsonValue

from sim.base.text import some
from sim.scenario.document import plain
from sim.scenario.scenario import Scenario
from sim.scenario.unknowns import Unknown
from sim.sql import Statement

NAME = "writes"


def may_write(scenario: Scenario) -> dict[str, Unknown]:
    """As an unknown, whose heaviest reading declares that they all do."""
    if scenario.script is not None or not scenario.settings.synchronous_commit:
        return {}
    functions = {
        name: None
        for program in scenario.programs
        for statement in program.statements
        if _undeclared(statement)
        for name in (statement.body or statement).functions
    }
    if not functions:
        return {}
    given = plain(scenario.source.data.get("effects") or [])
    declared: list[JsonValue] = [
        {"match": name.rpartition(".")[2], "writes": True} for name in functions
    ]
    unknown = Unknown(
        fact=f"how many of the functions {some(functions, 3)} write"
        if len(functions) > 1
        else f"whether the function {some(functions)} writes",
        range=(0, len(functions)),
        unit="functions" if len(functions) > 1 else "(no or yes)",
        settle="give `writes` under `effects`, or observe it with `import --server`",
        heavy={"effects": [*(given if isinstance(given, list) else [given]), *declared]},
    )
    return {NAME: unknown}


def _undeclared(statement: Statement) -> bool:
    own = statement.body or statement
    return not own.writes and not (own.effect and own.effect.writes is not None)
