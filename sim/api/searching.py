"""`check` and `hunt`: many models at once, on the executor."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import isfinite
from typing import Any

from sim import neighbours
from sim.api.result import Result
from sim.base.errors import InputError, unknown
from sim.base.executor import run_tasks
from sim.base.progress import progress as progress_bar
from sim.neighbours.mechanism import Design
from sim.notify.protocols import registry
from sim.notify.protocols.protocol import Protocol
from sim.notify.situations import SITUATIONS, Model
from sim.scenario.repeat import portable
from sim.search import hunt as hunting

Job = Callable[[], dict[str, Any]]
Named = str | Protocol

TIME_LIMIT = 600.0


def check(
    protocols: Named | Iterable[Named] = (),
    *,
    situations: str | Iterable[str] = (),
    bounds: Mapping[str, int] | None = None,
    time_limit: float | None = TIME_LIMIT,
    reduce: bool = True,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Result:
    """Model-check protocols with TLC: by default all the notify queue's, in every situation.

    `bounds` changes a situation's own, as in {"listeners": 2, "entries": 4}. `time_limit` is in
    seconds for each model. `reduce=False` also tries interleavings that cannot matter.
    """
    from sim.notify.spec import bind
    from sim.search.survey import survey
    from sim.search.toolchain import toolchain

    _check_time_limit(time_limit)
    work: list[Job] = []
    situations = _listed(situations)
    for spec in _listed(protocols) or registry.protocols():
        if mechanism := neighbours.owner(spec):
            from sim.neighbours import search

            for name in situations or mechanism.situations:
                small = mechanism.model(spec, name, bounds or {})
                work.append(partial(search.survey, small, time_limit=time_limit))
            continue
        protocol = _resolve(spec)
        bind(protocol)  # a missing TLA+ module is bad input, to be told before any search
        for name in situations or SITUATIONS:
            model = replace(Model.of(protocol, name, **bounds or {}), reduced=reduce)
            work.append(partial(survey, model, time_limit=time_limit))
    if scheduler is None:
        toolchain()  # fetch once, not in every worker
    flags = _flags(bounds) + ([] if reduce else ["--no-reduction"])
    return _run("check", work, flags, jobs, scheduler, progress)


def hunt(
    protocols: Named | Iterable[Named],
    *,
    situations: str | Iterable[str] = (),
    seed: int = 1,
    examples: int = hunting.EXAMPLES,
    bounds: Mapping[str, int] | None = None,
    time_limit: float | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Result:
    """Try `examples` schedules in each situation, and shrink those that fail. Needs no Java."""
    _check_time_limit(time_limit)
    protocols, situations = _listed(protocols), _listed(situations)
    if not protocols:
        raise InputError("hunt needs a protocol")
    if type(examples) is not int or examples < 1 or type(seed) is not int:
        raise InputError("examples must be a whole number of at least 1, and seed a whole number")
    effort: dict[str, Any] = {"seed": seed, "examples": examples, "time_limit": time_limit}
    work: list[Job] = []
    for spec in protocols:
        if mechanism := neighbours.owner(spec):
            from sim.neighbours.hunt import hunt as hunt_small

            for name in situations or mechanism.situations:
                small = mechanism.model(spec, name, {**mechanism.wider, **(bounds or {})})
                work.append(partial(hunt_small, small, **effort))
            continue
        for name in situations or SITUATIONS:
            model = hunting.wide_model(_resolve(spec), name, **bounds or {})
            work.append(partial(hunting.hunt, model, **effort))
    flags = ["--seed", str(seed), *_flags(bounds)]
    if examples != hunting.EXAMPLES:
        flags += ["--examples", str(examples)]
    return _run("hunt", work, flags, jobs, scheduler, progress)


def _resolve(spec: Named) -> Protocol:
    """One of the notify queue's protocols. A misspelt name may be near a neighbour's."""
    if isinstance(spec, str):
        name = spec.partition(":")[0].strip()
        known = [each.name for each in registry.protocols()]
        known += [each.name for m in neighbours.mechanisms().values() for each in m.designs]
        if name.lower() not in map(str.lower, known):
            raise InputError(unknown("protocol", name, known))
    return registry.resolve(spec)


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | Protocol | Design) else list(value)


def _check_time_limit(seconds: float | None) -> None:
    if seconds is not None and not (isfinite(seconds) and 0 < seconds < 1e6):
        raise InputError(f"the time limit must be from 0 to 1,000,000 seconds, not {seconds!r}")


def _flags(bounds: Mapping[str, int] | None) -> list[str]:
    pairs = (bounds or {}).items()
    return [word for name, value in pairs for word in (f"--{name.replace('_', '-')}", str(value))]


def _call(job: Job) -> dict[str, Any]:
    return job()


def run_jobs(
    label: str,
    work: Sequence[Job],
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> list[dict[str, Any]]:
    with progress_bar(len(work), label, shown=progress) as tick:
        return run_tasks(_call, work, jobs=jobs, scheduler=scheduler, on_done=tick)


def _run(
    command: str,
    work: Sequence[Job],
    flags: list[str],
    jobs: int | None,
    scheduler: str | None,
    progress: bool,
) -> Result:
    checks = run_jobs(command, work, jobs, scheduler, progress)
    plugins = [word for file in registry.loaded_plugins() for word in ("--plugin", str(file))]
    for each in checks:
        words = [command, each["spec"], "--situation", each["situation"], *flags]
        each["command"] = shlex.join(["python", "-m", "sim", *words, *portable(plugins)])
    return Result({"format": 1, "checks": checks})
