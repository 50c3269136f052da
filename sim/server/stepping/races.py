"""Schedules on which some wrong design fails, for a hunt to try beside its random ones.

A race between four sessions comes up once in thousands of random schedules, which on a server
are minutes. `python -m tools.studies races` makes these from the counterexamples of `check`.
"""

from __future__ import annotations

from functools import cache

from sim.base.files import bundled, read_json
from sim.server.stepping.schedule import Schedule

FILE = bundled("models", "races.json")


@cache
def races() -> list[Schedule]:
    rows = read_json(FILE)["rows"]
    return [Schedule(row["backends"], row["start"], row["moves"]) for row in rows]
