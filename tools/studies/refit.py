"""Makes the bundled profiles from the `fit` rows of models/figures.csv, and from no other.

    python -m tools.studies refit [MACHINE...]

It rewrites models/profiles/MACHINE.yaml, and takes a few CPU-minutes for all of them. Then remake
results/calibration, and copy its errors into the profiles with `refit --errors`.
"""

from __future__ import annotations

import json
from argparse import ArgumentParser
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from math import exp, log
from pathlib import Path
from typing import Any

from sim.base.executor import run_tasks
from sim.base.files import bundled, read_text, write_atomically
from sim.notify.timed.costs import ON_CPU, Costs
from sim.notify.timed.figures import Figure, figures, simulate
from sim.notify.timed.fit import ENTRIES, STATEMENT, SWITCH, WAKEUP, Knob, fit, scaled
from sim.notify.timed.profile import Error, Profile, load_profile

_SLOW_CLIENT = "ping-pong, slower client"


def _simulate(task: tuple[Figure, Profile]) -> float:
    return simulate(*task)


def _fit(start: Profile, knobs: Sequence[Knob], rounds: int) -> Profile:
    rows = [
        each
        for each in figures()
        if each.machine == start.name and each.use == "fit" and each.benchmark != _SLOW_CLIENT
    ]

    def errors(candidates: list[list[float]]) -> list[list[float]]:
        tasks = [(row, scaled(start, knobs, each)) for each in candidates for row in rows]
        values = iter(run_tasks(_simulate, tasks))
        return [[log(next(values) / row.value) for row in rows] for _ in candidates]

    factors, left = fit(errors, len(knobs), rounds=rounds)
    for row, error in zip(rows, left, strict=True):
        print(f"{start.name}: {row.benchmark}, {row.protocol}, {row.x}: {exp(error) - 1:+.0%}")
    return scaled(start, knobs, factors)


def m3_max() -> Profile:
    # It starts from half of the default costs, and from a kernel whose signals contend: the
    # collapse is all or nothing, so a search that starts without it has no slope to follow.
    half = {name: cost / 2 for name, cost in Costs().flat().items() if name in ON_CPU}
    contended = {
        "signal": 1_300.0, "signal_handler": 2_500, "signal_crowding": 330, "signal_handoff": 650,
        "switch_lock": 1_450, "context_switch": 50, "wake_call": 50, "idle_exit": 50,
        "client": 900, "statement": 1_300, "socket_write": 250, "client_read": 2_700,
        "lock_queue": 200, "slot_visit": 4.3, "waiter_visit": 10, "cache_refill": 100,
        "memory_refill": 1_000, "Wake": 400,
    }  # fmt: skip
    start = Profile(
        name="m3-max",
        description="MacBook Pro with an M3 Max under macOS; 16 cores assumed, 12 of them fast",
        cores=16,
        slow_cores=4,
        socket_buffer=8192,
        costs=Costs().changed(half | contended),
    )
    knobs = [
        (*STATEMENT, "client"), ("switch_lock",), ("signal", "signal_crowding"), ("slot_visit",),
        ("signal_handoff",), ("client_read",),
    ]  # fmt: skip
    profile = _fit(start, knobs, rounds=1)
    _client_delay(profile)
    return profile


def _client_delay(profile: Profile) -> None:
    """The one cost of the slower client. It belongs to a scenario, so it is only printed."""
    (row,) = (each for each in figures() if each.benchmark == _SLOW_CLIENT and each.use == "fit")
    none = {f"sessions.{name}.client_delay": 0 for name in ("ping", "pong")}
    delay = (1 / row.value - 1 / simulate(row, profile, none)) / 2
    print(f"client_delay for ping-pong-slow-client and groups: {delay * 1e6:.1f}us")


def m2_air() -> Profile:
    # One row can say no more than how much slower than its sibling the machine is.
    start = replace(
        load_profile(bundled("models", "profiles", "m3-max.yaml")),
        name="m2-air",
        description="MacBook Air with an M2 under macOS: m3-max with 8 cores, scaled to one figure",
        cores=8,
    )
    return _fit(start, [ON_CPU], rounds=2)


def i7_4770() -> Profile:
    start = Profile(
        name="i7-4770",
        description="Core i7-4770; its 4 second threads count as slow cores",
        cores=8,
        slow_cores=4,
    )
    return _fit(start, [(*STATEMENT, "client", *SWITCH), ("list_compare",), ENTRIES], rounds=4)


def linux_2core() -> Profile:
    start = Profile(
        name="linux-2core",
        description="A small Linux virtual machine, with the slow client of its ping-pong figures",
        cores=2,
        # Rounded from `notifysim calibrate` on a like machine, as two rows cannot decide them.
        costs=Costs()
        .changed({"statement": 10_000, "query": 10_000, "wal_flush": 200_000})
        # And from how NOTIFY slows with more clients, in results/overlap.md.
        .changed({"lock_queue": 6_000, "Commit": 3_000}),
    )
    wakeup = ("signal", *WAKEUP, "context_switch", "wake_call", "cache_refill", "memory_refill")
    return _fit(start, [("client", "idle_exit"), wakeup], rounds=3)


_RECIPES: dict[str, Callable[[], Profile]] = {
    "m3-max": m3_max,
    "m2-air": m2_air,
    "i7-4770": i7_4770,
    "linux-2core": linux_2core,
}


def with_error(profile: Profile, rows: Sequence[Mapping[str, Any]]) -> Profile:
    """`rows` are those of results/calibration.json."""
    errors = [
        row["error"]
        for row in rows
        if row["machine"] == profile.name and row["use"] == "predict" and row["error"] is not None
    ]
    return replace(profile, error=Error.of(errors))


def main(argv: list[str]) -> int:
    parser = ArgumentParser(
        "python -m tools.studies refit", description="Fit the bundled profiles."
    )
    parser.add_argument("machines", nargs="*", metavar="MACHINE", help=", ".join(_RECIPES))
    parser.add_argument(
        "--errors",
        nargs="?",
        const="results/calibration.json",
        metavar="FILE",
        help="fit nothing, and note in each profile its errors from this result",
    )
    args = parser.parse_args(argv)
    names = args.machines or list(_RECIPES)
    if odd := [name for name in names if name not in _RECIPES]:
        parser.error(f"unknown machine {odd[0]!r}")
    for name in names:
        if args.errors:
            rows = json.loads(read_text(Path(args.errors)))["figures"]
            profile = with_error(load_profile(name), rows)
        else:
            profile = replace(_RECIPES[name](), error=None)
        header = "# Made by `python -m tools.studies refit` from the fit rows of figures.csv.\n"
        write_atomically(bundled("models", "profiles", f"{name}.yaml"), header + profile.text())
    return 0
