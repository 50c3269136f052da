"""`hunt` and `replay` on a real server, whose backends are paused inside async.c."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike, fspath

from sim.api.result import Result
from sim.api.searching import Situations, check_effort, run_jobs
from sim.base import plugins
from sim.base.errors import InputError
from sim.base.text import plural, some
from sim.core import registry, saved, trace_text
from sim.core.check import Check, CheckResult, Failures
from sim.core.replay import replay as model_replay
from sim.core.trace import Trace
from sim.notify.faults import FAULTS
from sim.notify.machine.monitor import PROPERTIES
from sim.notify.mechanism import NOTIFY
from sim.notify.protocols.protocol import Protocol
from sim.scenario.repeat import portable
from sim.search.hunt import RANDOM, Item, Kind, deadline_after
from sim.server import hunt
from sim.server.build import Build
from sim.server.hunt import BuildTally
from sim.server.properties import CONFORMANCE, STATEMENTS
from sim.server.replayed import Replayed, Seen, render
from sim.server.scripts import traces as scripts
from sim.server.stepping import reach, replay, tracer
from sim.server.stepping.races import races
from sim.server.stepping.saved import is_from_server, schedule_of
from sim.server.stepping.situations import EVERYTHING, Situation
from sim.server.stepping.stepper import stepping
from sim.server.template import Server, templated
from sim.server.trials import RACES, SCRIPTS, Case, HuntOptions
from sim.server.workers import replay as workers
from sim.server.workers.replay import WorkerReplay

EXAMPLES = 800
_SCHEDULES_PER_SCRIPT = 16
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
    hunt.check_size(examples)
    model = _notify_protocol(protocol)
    given = [situations] if isinstance(situations, str | PathLike) else list(situations)
    wanted_in = [fspath(each) for each in given] or [EVERYTHING]
    chosen = {name: Situation.of(name, bounds or {}) for name in wanted_in}
    deadline = deadline_after(time_limit)
    tracer.check_platform()
    build = Build.at(fspath(bin_dir))
    searches = [
        HuntOptions(seed, each, model, build.major >= 17, deadline, fail_fast)
        for each in chosen.values()
    ]
    with templated(Server(fspath(bin_dir), dict(settings or {}))) as server:
        run = partial(run_jobs, jobs=jobs, scheduler=scheduler, progress=progress)
        listed = [
            (n, i, b) for i, s in enumerate(searches) for n, b in enumerate(_batches(s, examples))
        ]
        work = [partial(_numbered, i, server, searches[i], b) for _, i, b in sorted(listed)]
        done = run("batches", work, until=(lambda d: _to_show(d[1])) if fail_fast else None)
        tallies = [
            BuildTally.of(t for i, t in done if i == index) for index in range(len(searches))
        ]
        wanted = [(i, case) for i, each in enumerate(tallies) for case in _to_show(each, True)]
        cases = run("shrink", [partial(hunt.shrunk, server, searches[i], c) for i, c in wanted])

    flags = ["--seed", str(seed), *(["--examples", str(examples)] if examples != EXAMPLES else [])]
    flags += ["--protocol", model.spec] if model else []
    flags += [word for name, n in (bounds or {}).items() for word in (f"--{name}", str(n))]
    flags += [word for pair in server.settings.items() for word in ("--setting", "=".join(pair))]
    flags += [word for file in plugins.loaded for word in ("--plugin", str(file))]
    # Beyond the eight, a property has a row only where something violates it.
    names = dict.fromkeys([*PROPERTIES, *(each.kind.property for each in cases if each.stands)])
    checks = []
    for index, (situation, search) in enumerate(zip(chosen, searches, strict=True)):
        own = [case for (i, _), case in zip(wanted, cases, strict=True) if i == index]
        words = ["hunt", "--server", fspath(bin_dir), *portable(["--situation", situation, *flags])]
        check = _check(search, tallies[index], own, names, examples)
        check["command"] = shlex.join(["python", "-m", "sim", *words])
        check["server_version"] = build.version
        checks.append(check)
    return Result({**CheckResult(format=1, kind="check", source="server", checks=checks)})


def _notify_protocol(protocol: str | Protocol | None) -> Protocol | None:
    found = None if protocol is None else registry.resolve(protocol, of=NOTIFY)
    assert found is None or isinstance(found, Protocol)
    return found


def _batches(search: HuntOptions, examples: int) -> list[list[Item]]:
    counts = {RANDOM: examples}
    if search.situation == Situation(EVERYTHING) and examples >= hunt.BATCH:
        counts |= {RACES: len(races()), SCRIPTS: examples // _SCHEDULES_PER_SCRIPT}
    return hunt.batches(counts)


def _numbered(
    index: int, server: Server, search: HuntOptions, items: list[Item]
) -> tuple[int, BuildTally]:
    return index, hunt.search_batch(server, search, items)


def _to_show(tally: BuildTally, doubtful: bool = False) -> list[Case]:
    """The shortest case of each property; of a known fault only if there is no other."""
    found = sorted(tally.shortest.values(), key=lambda case: (bool(case.kind.known), case.order()))
    best = {case.kind.property: case for case in reversed(found) if case.stands}
    unsure = [case for case in found if not case.stands and doubtful]
    return [*best.values()][::-1] + unsure


def _check(
    search: HuntOptions,
    tally: BuildTally,
    cases: Sequence[Case],
    names: Iterable[str],
    examples: int,
) -> Check:
    shown = {case.kind.property: case.trace for case in reversed(cases) if case.stands}
    doubted = {case.kind for case in cases if not case.stands}
    kinds = [kind for kind in tally.shortest if kind not in doubted]
    check: Check = {
        "protocol": "server",
        "spec": "server",
        "model": "notify",
        "source": "server",
        "method": "stepping",
        "situation": search.situation.name,
        "bounds": dict(search.situation.counts),
        "seed": search.seed,
        "schedules": tally.tried[RANDOM],
        "races": tally.tried[RACES],
        "scripts": tally.tried[SCRIPTS],
        "states": tally.steps,
        "digest": tally.digest,
        "properties": {name: "violated" if name in shown else "inconclusive" for name in names},
        "statements": {name: STATEMENTS[name] for name in names if name in STATEMENTS},
        "counterexamples": dict(reversed(shown.items())),
        "failures": [_failures(kind, tally) for kind in kinds],
        "reached": reach.names(tally.reached),
        "unreached": reach.unreached(tally.reached) if tally.tried else [],
        "notes": [_how_often(kind, tally) for kind in kinds],
    }
    if search.situation.name == EVERYTHING:
        check["description"] = _EVERYTHING
    if tally.tried[RANDOM] < examples and not (tally.timed_out or search.fail_fast):
        check["notes"].append(
            "Fewer schedules were tried than asked for, as so many needed a restart."
        )
    if tally.lines:
        missed = [number for number, line in sorted(tally.lines.items()) if not line.ran]
        check["notes"].append(f"These lines of async.c never ran: {some(missed, 200) or 'none'}.")
    if search.protocol:
        check["compared_with"] = search.protocol.spec
        check["differences"] = [shown[CONFORMANCE]["message"]] if CONFORMANCE in shown else []
        if not any(kind.property == CONFORMANCE for kind in tally.shortest):
            check["notes"].append(f"The server and {search.protocol.name} agree at every step.")
    if doubts := list(_doubts(check["unreached"], cases, tally.timed_out)):
        check["no_verdict"] = "; ".join(doubts)
    return check


def _doubts(unreached: Sequence[str], cases: Sequence[Case], late: bool) -> Iterator[str]:
    if unreached:
        yield f"the search is blind, as no backend ever paused at {some(unreached, 20)}"
    yield from (f"the server {hunt.not_repeated(case)}" for case in cases if not case.stands)
    if late:
        yield "the time limit was reached; raise --time-limit or lower --examples"


def _failures(kind: Kind, tally: BuildTally) -> Failures:
    return Failures(
        property=kind.property,
        known=kind.known,
        schedules=tally.failures[kind, RANDOM],
        first=tally.first.get(kind),
        races=tally.failures[kind, RACES],
        scripts=tally.failures[kind, SCRIPTS],
    )


def _how_often(kind: Kind, tally: BuildTally) -> str:
    nouns = {RANDOM: "random schedule", RACES: "bundled race", SCRIPTS: "script"}
    counts = [
        f"{tally.failures[kind, part]:,} of {plural(tally.tried[part], noun)}"
        for part, noun in nouns.items()
        if tally.tried[part]
    ]
    known = f" This is {kind.known}, {FAULTS[kind.known]}." if kind.known else ""
    return f"{kind.property} fails in {', '.join(counts)}.{known}"


@dataclass(frozen=True)
class ServerReplay:
    """What a trace did on a server. `str` gives it as text."""

    trace: Trace
    #: Those that the server's clients saw.
    violations: list[Seen]
    server: Replayed

    def __str__(self) -> str:
        return render(self.trace, self.server)


@dataclass(frozen=True)
class RecordedRun:
    trace: Trace
    violations: list[Seen]

    def __str__(self) -> str:
        said = "This is what a server did. To run it again, add --server BIN_DIR."
        return f"{trace_text.render(self.trace)}\n\n{said}"


def recorded(trace: str | PathLike[str], *, protocol: str | None = None) -> RecordedRun:
    """A server's trace as it was saved, since no model can run it again."""
    data, file = saved.read(trace)
    (scripts.script_of if scripts.is_script(data) else schedule_of)(data, file)
    if protocol is not None:
        raise InputError("this trace is a server's; to compare it with a model, add --server", file)
    name, message = data.get("property"), data.get("message", "")
    return RecordedRun(data, [Seen(property=name, message=message)] if name else [])


def replay_server(
    trace: str | PathLike[str] | Mapping[str, object],
    bin_dir: str | PathLike[str],
    *,
    protocol: str | Protocol | None = None,
    settings: Mapping[str, str] | None = None,
) -> ServerReplay | WorkerReplay:
    """Drive a throw-away server of this build through a counterexample of `check` or `hunt`.

    With a `protocol`, a model's trace is first followed under that one, and a server's trace is
    compared with it step by step.
    """
    data, file = saved.read(trace)
    if data.get("model") == "worker":
        followed = saved.open_trace(model_replay(trace, protocol=protocol).trace)
        return workers.replay(fspath(bin_dir), settings or {}, followed)
    server = Server(fspath(bin_dir), dict(settings or {}))
    if scripts.is_script(data):
        if protocol is not None:
            raise InputError("this trace is a script's, which no model follows step by step", file)
        outcome = scripts.replay(server, data, file)
        return ServerReplay(data, outcome["violations"], outcome)
    plan = replay.plan(data, file, protocol)
    lockstep = None
    if is_from_server(data):
        differs = data.get("property") == CONFORMANCE
        lockstep = _notify_protocol(protocol or (data.get("compared_with") if differs else None))
    with stepping(server) as stepper:
        outcome = replay.drive(stepper, plan, lockstep)
    return ServerReplay(plan.trace, outcome["violations"], outcome)
