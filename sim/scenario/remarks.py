"""What a run must say about its SQL: what was assumed, and what was ignored."""

from __future__ import annotations

from collections.abc import Iterator

from sim.scenario.scenario import Scenario
from sim.sql import Statement


def assumed(scenario: Scenario) -> list[str]:
    """The distinct statements that are taken to notify nothing without proof."""
    return list(dict.fromkeys(each.assumed for each in _statements(scenario) if each.assumed))


def notes(scenario: Scenario) -> list[str]:
    found = list(dict.fromkeys(each.note for each in _statements(scenario) if each.note))
    matched = {
        match
        for each in _statements(scenario)
        if (effect := (each.body or each).effect)
        for match in effect.match.split("\n")
    }
    idle = [repr(each.match) for each in scenario.effects if each.match not in matched]
    if idle and scenario.programs:
        found.append(
            f"The effect for {', '.join(idle)} matches no statement, as written, that the reader "
            "cannot see into."
        )
    return found


def _statements(scenario: Scenario) -> Iterator[Statement]:
    return (each for program in scenario.programs for each in program.statements)
