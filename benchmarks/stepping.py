"""The speed and the reach of `hunt --server`, on two cores.

    python benchmarks/stepping.py BIN_DIR [--v20 BIN_DIR] [--landed BIN_DIR]

BIN_DIR is PostgreSQL 18. --v20 and --landed are the builds of `direct` and `pg19-landed`.
Times include initdb and shrinking. Exits 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from time import perf_counter
from typing import Any

import sim
from sim.core.check import Check

JOBS = 2
SCHEDULES_PER_S = 15
Outcome = tuple[str, bool]


def timed(bin_dir: str, **options: Any) -> tuple[Check, float]:
    start = perf_counter()
    (check,) = sim.hunt_server(bin_dir, **{"jobs": JOBS} | options).checks
    return check, perf_counter() - start


def finds(bin_dir: str, what: str, name: str, known: str | None, limit: int) -> Outcome:
    check, seconds = timed(bin_dir)
    found = next((f for f in check["failures"] if (f["property"], f["known"]) == (name, known)), {})
    shown = (
        name in check["counterexamples"] and check["counterexamples"][name].get("known") == known
    )
    shown &= bool(found.get("schedules"))  # a bundled race would be no search
    where = f"first in random schedule {found.get('first')}, in {found.get('schedules', 0)} in all"
    said = f"{what}: {where}; the whole hunt of {check['schedules']} takes {seconds:.0f} s"
    return f"{said} (target: {limit} s)", shown and seconds <= limit


def repeats(bin_dir: str) -> Iterator[Outcome]:
    (first, seconds), (second, _) = (timed(bin_dir, examples=400, jobs=n) for n in (1, JOBS))
    rate = first["schedules"] / seconds
    yield (
        f"one cluster: {rate:.1f} schedules/s (target: {SCHEDULES_PER_S})",
        rate >= SCHEDULES_PER_S,
    )
    yield f"the same steps with 1 and {JOBS} workers", first["digest"] == second["digest"]


def steady(bin_dir: str) -> Iterator[Outcome]:
    check, seconds = timed(bin_dir, situations="steady", examples=10_000)
    alarms = sum(each["schedules"] for each in check["failures"])
    yield (
        f"steady: {alarms} alarms in {check['schedules']:,} schedules, {seconds:.0f} s",
        not alarms,
    )


def lockstep(bin_dir: str) -> Iterator[Outcome]:
    check, seconds = timed(bin_dir, protocol="pg18", examples=5000)
    size = f"{check['schedules']:,} schedules of {check['states']:,} steps in all, {seconds:.0f} s"
    differences = check["differences"]
    yield f"pg18 in lockstep: {differences or 'no difference'} in {size}", not differences


def races(args: argparse.Namespace) -> Iterator[Outcome]:
    yield finds(args.bin_dir, "the first-LISTEN loss of 18", "NoLost", "first-listen", 120)
    if args.v20:
        yield finds(args.v20, "the truncated read of v20", "NoTruncatedRead", None, 60)
    if args.landed:
        yield finds(
            args.landed, "the lost notification of pg19-landed", "NoLost", "staged-listen", 60
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bin_dir")
    parser.add_argument("--v20", metavar="BIN_DIR")
    parser.add_argument("--landed", metavar="BIN_DIR")
    parser.add_argument("--only", choices=("repeats", "races", "steady", "lockstep"), nargs="+")
    args = parser.parse_args()
    parts = {"races": races(args)} | {
        f.__name__: f(args.bin_dir) for f in (repeats, steady, lockstep)
    }
    missed = 0
    for name in args.only or parts:
        for said, met in parts[name]:
            print("ok    " if met else "MISSED", said, flush=True)
            missed += not met
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
