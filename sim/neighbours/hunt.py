"""A small mechanism under Hypothesis: not exhaustive, so it never says that a property holds."""

from __future__ import annotations

import time
from collections.abc import Iterable
from contextlib import suppress
from random import Random
from typing import Any

from sim.neighbours.machine import Machine, Move
from sim.neighbours.mechanism import Model
from sim.neighbours.search import entry
from sim.neighbours.traces import trace_of
from sim.search.toolchain import cache_dir

_CHOICES = 80  # in a schedule, after which the server settles


def _play(model: Model, schedule: bytes) -> tuple[Machine, list[Move]]:
    machine, made = model.machine(), []
    for whom, how in zip(schedule[::2], schedule[1::2], strict=True):
        steps = [
            (name, step, args)
            for name in machine.processes
            for step, args in machine.options(name).items()
            if args
        ]
        if not steps:
            break
        name, step, args = steps[whom % len(steps)]
        made.append(Move(name, step, args[how % len(args)]))
        machine.make(*made[-1])
    while move := machine.next_internal():
        made.append(move)
        machine.make(*move)
    return machine, made


def _attempt(model: Model, wanted: Iterable[Move], name: str) -> list[Move] | None:
    """The enabled ones among the moves, up to the violation, if it shows."""
    machine, made = model.machine(), []
    for move in filter(machine.allows, wanted):
        made.append(move)
        machine.make(*move)
        if name in machine.violations:
            return made
    return None


def _shrink(model: Model, made: list[Move], name: str) -> list[Move]:
    while True:
        tries = (_attempt(model, made[:i] + made[i + 1 :], name) for i in range(len(made)))
        shorter = next(filter(None, tries), None)
        if shorter is None:
            return made
        made = shorter


def hunt(model: Model, *, seed: int, examples: int, time_limit: float | None) -> dict[str, Any]:
    """One element of a result's `checks`."""
    from hypothesis import HealthCheck, Phase, find, settings, strategies
    from hypothesis.configuration import set_hypothesis_home_dir
    from hypothesis.errors import NoSuchExample

    deadline = time.monotonic() + (time_limit or float("inf"))
    shortest: dict[str, list[Move]] = {}
    lengths: list[int] = []
    timed_out = False

    def out_of_time(schedule: bytes) -> bool:
        """Notes violations and goes on, so that none hides another."""
        nonlocal timed_out
        timed_out = time.monotonic() > deadline
        if not timed_out:
            machine, made = _play(model, schedule)
            lengths.append(len(made))
            for name, each in machine.violations.items():
                shortest[name] = min(shortest.get(name, made), made[: each.move], key=len)
        return timed_out

    set_hypothesis_home_dir(cache_dir() / "hypothesis")  # not in the user's directory
    options = settings(
        max_examples=examples,
        database=None,
        deadline=None,
        derandomize=False,
        phases=(Phase.generate,),
        suppress_health_check=list(HealthCheck),
    )
    schedules = strategies.binary(min_size=2 * _CHOICES, max_size=2 * _CHOICES)
    with suppress(NoSuchExample):
        find(schedules, out_of_time, settings=options, random=Random(seed))

    traces = {
        name: trace
        for name, made in shortest.items()
        if (trace := trace_of(model, _shrink(model, made, name), name))
    }
    late = f"time limit of {time_limit or 0:g} s reached; raise --time-limit or lower --examples"
    return entry(model, traces, decided=False) | {
        "method": "hypothesis",
        "seed": seed,
        "schedules": len(lengths),
        "states": sum(lengths),  # visited, not distinct
        **({"no_verdict": late} if timed_out else {}),
    }
