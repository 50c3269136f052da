"""`hunt` and `replay` on a real server, whose backends are paused inside async.c."""

from __future__ import annotations

import hashlib
import shlex
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from os import PathLike, fspath
from typing import Any

from sim.api.result import Result
from sim.api.searching import Situations, check_effort, run_jobs
from sim.base import plugins
from sim.base.errors import InputError
from sim.base.text import plural
from sim.core import registry, saved, trace_text
from sim.core.mechanism import Check
from sim.core.trace import Trace
from sim.notify.machine.monitor import PROPERTIES
from sim.notify.mechanism import NOTIFY
from sim.notify.protocols.protocol import Protocol
from sim.scenario.repeat import portable
from sim.server.connection import NO_CRASH, NO_ERROR, NO_HANG
from sim.server.stepping import replay, traces
from sim.server.stepping.hunt import (
    BATCH,
    Case,
    Kind,
    Search,
    Tally,
    search_batch,
    shrunk,
    try_races,
)
from sim.server.stepping.reference import CONFORMANCE
from sim.server.stepping.situations import EVERYTHING, Situation
from sim.server.stepping.stepper import SteppedCluster, stepping
from sim.server.template import Server

EXAMPLES = 800
_MOST_EXAMPLES = 1_000_000
_STATEMENTS = {
    NO_ERROR: "No session gets an error that it has not provoked.",
    NO_HANG: "Every statement and every read comes to an end.",
    NO_CRASH: "No backend crashes, or fails an Assert.",
    CONFORMANCE: "The server and the model take the same steps, with the same results.",
}
_EVERYTHING = "Sessions in two databases listen, unlisten, notify, abort and disconnect at will."


def hunt_server(
    bin_dir: str | PathLike[str],
    *,
    protocol: str | Protocol | None = None,
    situations: Situations = (),
    seed: int = 1,
    examples: int = EXAMPLES,
    bounds: Mapping[str, int] | None = None,
    settings: Mapping[str, str] | None = None,
    time_limit: float | None = None,
    fail_fast: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Result:
    """Try `examples` schedules in each situation on a throw-away server of this build.

    With a `protocol`, its model takes every step too, and any difference is a violation of
    Conformance. `settings` are for the server, such as one that turns a patch on.
    """
    check_effort(seed, examples, time_limit)
    if examples > _MOST_EXAMPLES:
        raise InputError(f"a server takes at most {_MOST_EXAMPLES:,} examples; use more seeds")
    model = _notify_protocol(protocol)
    given = [situations] if isinstance(situations, str | PathLike) else list(situations)
    wanted_in = [fspath(each) for each in given] or [EVERYTHING]
    chosen = {name: Situation.of(name, bounds or {}) for name in wanted_in}
    deadline = time.time() + time_limit if time_limit else float("inf")
    batches = [range(at, min(at + BATCH, examples)) for at in range(0, examples, BATCH)]
    server = Server(fspath(bin_dir), dict(settings or {}))
    with SteppedCluster(server) as template:
        server = Server(str(template.bin_dir), server.settings, template.directory)
        searches = [Search(server, c, seed, model, deadline, fail_fast) for c in chosen.values()]
        tallies = _search(searches, batches, jobs, scheduler, progress)
        wanted = [(i, case) for i, each in enumerate(tallies) for case in _to_show(each.all())]
        work = [partial(shrunk, searches[index], case) for index, case in wanted]
        cases = run_jobs("shrink", work, jobs, scheduler, progress and bool(work))

    flags = ["--seed", str(seed), *(["--examples", str(examples)] if examples != EXAMPLES else [])]
    flags += ["--protocol", model.spec] if model else []
    flags += [word for name, n in (bounds or {}).items() for word in (f"--{name}", str(n))]
    flags += [word for pair in server.settings.items() for word in ("--setting", "=".join(pair))]
    flags += [word for file in plugins.loaded for word in ("--plugin", str(file))]
    # Beyond the eight, a property has a row only where something violates it.
    names = dict.fromkeys([*PROPERTIES, *(each.kind.property for each in cases)])
    checks = []
    for index, (situation, search) in enumerate(zip(chosen, searches, strict=True)):
        own = [case for (i, _), case in zip(wanted, cases, strict=True) if i == index]
        words = ["hunt", "--server", fspath(bin_dir), *portable(["--situation", situation, *flags])]
        check = _check(search, tallies[index], own, names, examples)
        check["command"] = shlex.join(["python", "-m", "sim", *words])
        checks.append({"server_version": template.build.version} | check)
    return Result({"format": 1, "kind": "check", "source": "server", "checks": checks})


def _notify_protocol(protocol: str | Protocol | None) -> Protocol | None:
    found = None if protocol is None else registry.resolve(protocol, of=NOTIFY)
    assert found is None or isinstance(found, Protocol)
    return found


@dataclass
class _Tallies:
    """Of one situation: its batches of random schedules, and the bundled races if it has those."""

    random: list[Tally] = field(default_factory=list)
    races: list[Tally] = field(default_factory=list)

    def all(self) -> list[Tally]:
        return self.random + self.races

    def first(self, kind: Kind) -> int | None:
        return min((each.first[kind] for each in self.random if kind in each.first), default=None)


def _numbered(index: int, search: Search, numbers: range | None) -> tuple[int, bool, Tally]:
    if numbers is None:
        return index, False, try_races(search)
    return index, True, search_batch(search, numbers)


def _search(
    searches: Sequence[Search],
    batches: Sequence[range],
    jobs: int | None,
    scheduler: str | None,
    progress: bool,
) -> list[_Tallies]:
    work = [partial(_numbered, i, each, b) for b in batches for i, each in enumerate(searches)]
    work += [
        partial(_numbered, index, each, None)
        for index, each in enumerate(searches)
        if each.situation == Situation(EVERYTHING) and len(batches[0]) == BATCH
    ]
    label = f"batches of {len(batches[0])} schedules"
    until = (lambda done: done[2].failures) if searches[0].fail_fast else None
    found = [_Tallies() for _ in searches]
    for index, random, tally in run_jobs(label, work, jobs, scheduler, progress, until):
        (found[index].random if random else found[index].races).append(tally)
    return found


def _to_show(tallies: Iterable[Tally]) -> list[Case]:
    """The shortest case of each property; of a known fault only if there is no other."""
    found = [case for each in tallies for case in each.shortest.values()]
    found.sort(key=lambda case: (case.repeats is False, bool(case.kind.known), case.order()))
    return list({case.kind.property: case for case in reversed(found)}.values())[::-1]


def _check(
    search: Search, found: _Tallies, cases: list[Case], names: Iterable[str], examples: int
) -> Check:
    shown = {case.kind.property: case.trace for case in cases}
    tallies = found.all()
    at_random, in_races = (
        sum((each.failures for each in some), Counter[Kind]())
        for some in (found.random, found.races)
    )
    schedules, races = (sum(e.schedules for e in some) for some in (found.random, found.races))
    kinds = list(at_random + in_races)
    late = any(each.timed_out for each in tallies)
    notes = [_failures(kind, at_random[kind], schedules, in_races[kind], races) for kind in kinds]
    notes += [
        f"The schedule shown for {case.kind.property} did not fail again on a fresh server: it "
        "hangs on a timer, or on what earlier schedules left behind."
        for case in cases
        if not case.repeats
    ]
    if schedules < examples and not late and not search.fail_fast:
        notes.append("Fewer schedules were tried than asked for, as so many needed a restart.")
    check: Check = {
        "protocol": "server",
        "spec": "server",
        "model": "notify",
        "source": "server",
        "method": "stepping",
        "situation": search.situation.name,
        **({"description": _EVERYTHING} if search.situation.name == EVERYTHING else {}),
        "bounds": dict(search.situation.counts),
        "seed": search.seed,
        "schedules": schedules,
        "races": races,
        "states": sum(each.steps for each in tallies),
        "digest": hashlib.sha256("".join(each.digest for each in tallies).encode()).hexdigest()[
            :16
        ],
        "properties": {name: "violated" if name in shown else "inconclusive" for name in names},
        "statements": {name: _STATEMENTS[name] for name in names if name in _STATEMENTS},
        "counterexamples": shown,
        "failures": [
            {
                "property": kind.property,
                "known": kind.known,
                "schedules": at_random[kind],
                "first": found.first(kind),
                "races": in_races[kind],
            }
            for kind in kinds
        ],
        "notes": notes,
    }
    if search.protocol:
        differing = [shown[CONFORMANCE]["message"]] if CONFORMANCE in shown else []
        check |= {"compared_with": search.protocol.spec, "differences": differing}
        if not differing:
            notes.append(f"The server and {search.protocol.name} agree at every step.")
    if late:
        check["no_verdict"] = "the time limit was reached; raise --time-limit or lower --examples"
    return check


def _failures(kind: Kind, count: int, schedules: int, in_races: int, races: int) -> str:
    said = f"{kind.property} fails in {count:,} of {plural(schedules, 'random schedule')}"
    said += f", and in {in_races:,} of {plural(races, 'bundled race')}" * bool(races)
    return f"{said}. {traces.KNOWN[kind.known]}." if kind.known else f"{said}."


@dataclass(frozen=True)
class ServerReplay:
    """What a trace did on a server. `str` gives it as text."""

    trace: Trace
    #: Those that the server's clients saw.
    violations: list[dict[str, str]]
    server: dict[str, Any]

    def __str__(self) -> str:
        return replay.render(self.trace, self.server)


@dataclass(frozen=True)
class RecordedRun:
    trace: Trace
    violations: list[dict[str, Any]]

    def __str__(self) -> str:
        said = "This is what a server did. To run it again, add --server BIN_DIR."
        return f"{trace_text.render(self.trace)}\n\n{said}"


def recorded(trace: str | PathLike[str], *, protocol: str | None = None) -> RecordedRun:
    """A server's trace as it was saved, since no model can run it again."""
    data, file = saved.read(trace)
    traces.schedule_of(data, file)
    if protocol is not None:
        raise InputError("this trace is a server's; to compare it with a model, add --server", file)
    violation = {"property": data.get("property"), "message": data.get("message", "")}
    return RecordedRun(data, [violation] if violation["property"] else [])


def replay_server(
    trace: str | PathLike[str] | Mapping[str, Any],
    bin_dir: str | PathLike[str],
    *,
    protocol: str | Protocol | None = None,
    settings: Mapping[str, str] | None = None,
) -> ServerReplay:
    """Drive a throw-away server of this build through a counterexample of `check` or `hunt`.

    With a `protocol`, a model's trace is first followed under that one, and a server's trace is
    compared with it step by step.
    """
    data, file = saved.read(trace)
    plan = replay.plan(data, file, protocol)
    lockstep = None
    if traces.is_from_server(data):
        differs = data.get("property") == CONFORMANCE
        lockstep = _notify_protocol(protocol or (data.get("compared_with") if differs else None))
    with stepping(Server(fspath(bin_dir), dict(settings or {}))) as stepper:
        server = replay.drive(stepper, plan, lockstep)
    return ServerReplay(plan.trace, server["violations"], server)
