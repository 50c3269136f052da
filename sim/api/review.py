"""`review`: is a patched build worse than its base?"""

from __future__ import annotations

import shlex
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from math import inf
from os import PathLike, fspath
from pathlib import Path

from sim.api.result import Result
from sim.api.searching import check_effort, run_jobs
from sim.base.text import some
from sim.base.version import __version__
from sim.search.hunt import RANDOM
from sim.server import hunt
from sim.server.build import Build
from sim.server.coverage import Lines, counters
from sim.server.review import compare, costs, result, steps
from sim.server.review.compare import Comparison
from sim.server.review.result import BASE, PATCHED, SIDES, Side
from sim.server.stepping.races import races
from sim.server.template import Server, templated
from sim.server.trials import RACES, SCRIPTS, Case, HuntOptions

EXAMPLES = 1200
#: For every so many random schedules, one test of each of these parts.
_ONE_IN = {SCRIPTS: 12, "read-error": 20, "full": 20}
#: Of a time limit, the shares by which the search and the shrinking must have ended.
_SEARCH, _SHRINK = 0.65, 0.9


def review(
    base: str | PathLike[str],
    patched: str | PathLike[str],
    *,
    seed: int = 1,
    examples: int = EXAMPLES,
    settings: Mapping[str, str] | None = None,
    time_limit: float | None = None,
    fail_fast: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Result:
    """Search and benchmark two builds alike, and tell what the patched one has made worse.

    `base` and `patched` are the directories of their programs. `examples` is the number of random
    schedules, with which the other parts of the search grow. `settings` are for the patched
    server, such as one that turns the patch on.
    """
    check_effort(seed, examples, time_limit)
    hunt.check_size(examples)
    began, limit = time.time(), time_limit or inf
    given = {BASE: fspath(base), PATCHED: fspath(patched)}
    builds = {side: Build.at(path) for side, path in given.items()}
    small_queue = all(each.major >= 17 for each in builds.values())
    search = HuntOptions(seed, small_queue=small_queue, fail_fast=fail_fast)
    counts = {RANDOM: examples, RACES: len(races())}
    counts |= {
        part: -(-examples // n) for part, n in _ONE_IN.items() if small_queue or part != "full"
    }
    run = partial(run_jobs, jobs=jobs, scheduler=scheduler, progress=progress)

    def say(text: str) -> None:
        if progress:
            print(text, file=sys.stderr, flush=True)

    with ExitStack() as stack:
        labels, servers = _labels(builds), {}
        for side, path in given.items():
            own = dict(settings or {}) if side == PATCHED else {}
            servers[side] = stack.enter_context(templated(Server(path, own, label=labels[side])))
        say("Searching both builds")
        search = replace(search, deadline=began + _SEARCH * limit)
        batches = compare.with_known_faults(hunt.batches(counts))
        work = [partial(compare.compare_batch, servers, search, each) for each in batches]
        until = (lambda done: done.own(PATCHED)) if fail_fast else None
        found = Comparison.of(run("batches", work, until=until))

        own_cases = [(side, case) for side in SIDES for case in found.own(side)]
        if own_cases:
            say("Shrinking the faults that only one build has")
        search = replace(search, deadline=began + _SHRINK * limit)
        explained = run(
            "faults", [partial(compare.explained, servers, search, *e) for e in own_cases]
        )
        measured = costs.MeasuredCosts([], dict.fromkeys(SIDES, ""), None)
        if not (fail_fast and found.own(PATCHED)):
            say("Benchmarking both builds in turns")
            seconds = time_limit and began + time_limit - time.time()
            (measured,) = run("benchmark", [partial(costs.measure, servers, seconds)])

    faults: dict[Side, list[result.Fault]] = {side: [] for side in SIDES}
    for (side, _), (case, otherwise) in zip(own_cases, explained, strict=True):
        faults[side].append(_fault(found, case) | {"otherwise": otherwise})
    reached = {side: found.tallies[side].reached for side in SIDES}
    rows = steps.compared(reached)
    missed = {side: steps.unreached(reached, side) for side in SIDES}
    words = ["python", "-m", "sim", "review", *given.values(), "--seed", str(seed)]
    words += ["--examples", str(examples)] * (examples != EXAMPLES)
    words += [word for pair in (settings or {}).items() for word in ("--setting", "=".join(pair))]
    done = result.Review(
        builds={
            side: _build(builds[side], labels[side], measured.options[side], tally.lines)
            for side, tally in found.tallies.items()
        },
        seed=seed,
        tried=dict(found.tallies[PATCHED].tried),
        new=faults[PATCHED],
        shared=[_fault(found, each) for each in found.shared()],
        fixed=faults[BASE],
        steps=rows,
        unreached=list(dict.fromkeys([*missed[PATCHED], *missed[BASE]])),
        costs=measured.costs,
        no_verdict=[*_doubts(found, missed, measured.failure), *steps.weakened(rows)],
        notes=list(_notes(found, builds, counts, measured, fail_fast)),
        command=shlex.join(words),
    )
    return Result(
        {**result.ReviewResult(format=1, kind="review", version=__version__, review=done)}
    )


def _labels(builds: Mapping[Side, Build]) -> dict[Side, str]:
    """Each with the last folder of its path that the other's does not have there."""
    base, patched = (builds[side].bin_dir.parts[::-1] for side in SIDES)
    differing = ((a, b) for a, b in zip(base, patched, strict=False) if a != b)
    folders = [f" ({Path(name).name})" * (name != "/") for name in next(differing, "//")]
    return {s: f"{s} {builds[s].version}{f}" for s, f in zip(SIDES, folders, strict=True)}


def _build(build: Build, label: str, options: str, lines: Lines) -> result.Build:
    described = result.Build(label=label, version=build.version, options=options)
    if lines:
        missed = [
            result.MissedLine(line=number, function=line.function, text=line.text)
            for number, line in sorted(lines.items())
            if not line.ran
        ]
        described["coverage"] = {"lines": len(lines), "missed": missed}
    return described


def _fault(found: Comparison, case: Case) -> result.Fault:
    failures = {side: found.tallies[side].failed(case.kind) for side in SIDES}
    name, known = case.kind
    trace = case.trace.copy()
    if "geometry" in trace:  # which situation it was drawn from says nothing once it is shrunk
        trace["situation"] = "a race"
    return result.Fault(property=name, fault=known, trace=trace, failures=failures)


def _doubts(
    found: Comparison, missed: Mapping[Side, list[str]], failure: str | None
) -> Iterator[str]:
    for side in SIDES:
        if side in found.blind:
            yield f"No race was tried, as the {side} build cannot be paused: {found.blind[side]}."
        elif missed[side] and not found.blind:
            yield (
                f"The search is blind in the {side} build: it never paused at "
                f"{some(missed[side], 20)}."
            )
    for case in found.undecided():
        if any(missed.values()):
            yield f"A race violates {case.kind.property}, which may or may not be a known fault."
        else:
            yield f"The patched build {hunt.not_repeated(case)}."
    if failure:
        yield f"The benchmark is unfinished, as {failure}."


def _notes(
    found: Comparison,
    builds: Mapping[Side, Build],
    counts: Mapping[str, int],
    measured: costs.MeasuredCosts,
    fail_fast: bool,
) -> Iterator[str]:
    tally = found.tallies[PATCHED]
    share = f"{sum(tally.tried[part] for part in counts) / sum(counts.values()):.1%}"
    if fail_fast and found.own(PATCHED):
        yield "--fail-fast ended the search at the first new fault, and left out the benchmark."
    elif tally.timed_out:
        yield f"The time limit cut the search to {share} of its length."
    elif tally.tried[RANDOM] < counts[RANDOM] and not found.blind:
        yield f"So many failures needed a restart that the search ended at {share} of its length."
    if "full" not in counts:
        yield "No full queue was tried, as a server before 17 cannot have a small one."
    if len(set(measured.options.values())) > 1:
        options = " and ".join(f"({each or 'no option'})" for each in measured.options.values())
        yield f"Times are shown but not judged, as the builds were compiled with {options}."
    for side in SIDES:
        if (file := counters(builds[side].bin_dir)) and not found.tallies[side].lines:
            yield f"The {side} build's coverage needs gcov, and {file.with_suffix('.gcno')}."
