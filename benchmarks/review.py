"""The speed, the false alarms and the catches of `review`, on two cores.

    python benchmarks/review.py BASE_BIN_DIR [--seeds 20] [--slips BIN_DIR ...] [--coverage BIN_DIR]

Each of --slips is the base with one mistake in async.c. --coverage is the base built with
--enable-coverage. Exits 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from time import perf_counter

import sim

JOBS = 2
MOST_SECONDS, LEAST_CAUGHT, LEAST_COVERED = 300, 0.9, 0.95
Outcome = tuple[str, bool]


def against_itself(base: str, seeds: int, time_limit: float | None) -> Iterator[Outcome]:
    for seed in range(1, seeds + 1):
        start = perf_counter()
        result = sim.review(base, base, seed=seed, time_limit=time_limit, jobs=JOBS)
        seconds, verdict = perf_counter() - start, str(result).partition("\n")[0]
        quiet = result.exit_status == 0 and not result.data["review"]["fixed"]
        said = f"itself, seed {seed}: {verdict} {seconds:.0f} s (target: {MOST_SECONDS} s)"
        yield said, quiet and seconds <= MOST_SECONDS


def slips(base: str, builds: list[str]) -> Iterator[Outcome]:
    caught = 0
    for build in builds:
        result = sim.review(base, build, fail_fast=True, jobs=JOBS)
        caught += result.exit_status == 1
        print(f"       {build}:", str(result).partition("\n")[0], flush=True)
    if builds:
        said = f"{caught} of {len(builds)} slips caught (target: {LEAST_CAUGHT:.0%})"
        yield said, caught >= LEAST_CAUGHT * len(builds)


def covered(build: str | None) -> Iterator[Outcome]:
    if build:
        found = sim.review(build, build, jobs=JOBS).data["review"]["builds"]["patched"]["coverage"]
        share = 1 - len(found["missed"]) / found["lines"]
        yield (
            f"{share:.1%} of async.c's lines ran (target: {LEAST_COVERED:.0%})",
            share >= LEAST_COVERED,
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base", metavar="BASE_BIN_DIR")
    parser.add_argument("--seeds", type=int, default=20, help="reviews of the base against itself")
    parser.add_argument("--time-limit", type=float, metavar="SECONDS", help="for each of those")
    parser.add_argument("--slips", nargs="+", default=[], metavar="BIN_DIR")
    parser.add_argument("--coverage", metavar="BIN_DIR")
    args = parser.parse_args()
    itself = against_itself(args.base, args.seeds, args.time_limit)
    missed = 0
    for part in (itself, slips(args.base, args.slips), covered(args.coverage)):
        for said, met in part:
            print("ok    " if met else "MISSED", said, flush=True)
            missed += not met
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
