"""`check` and `hunt`: many models at once, on the executor."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import isfinite
from operator import call
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from sim.api.folder import save_files
from sim.api.result import Result
from sim.base import plugins
from sim.base.errors import InputError, unknown
from sim.base.executor import local_cores, run_tasks
from sim.base.progress import progress as progress_bar
from sim.core import registry
from sim.core.check import Check, CheckResult, violated
from sim.core.mechanism import Model, Pointless, named
from sim.core.protocol import BaseProtocol
from sim.scenario import load
from sim.scenario.repeat import portable
from sim.search import model_hunt, plain
from sim.search.baseline import Searcher, judge
from sim.search.explore import explore
from sim.search.graphs import check_both
from sim.search.toolchain import toolchain

Named = str | BaseProtocol
Situations = str | PathLike[str] | Iterable[str | PathLike[str]]
_Job = Callable[[], Check]

TIME_LIMIT = 600.0
ENGINES = ("tlc", "machine")


def check(
    protocols: Named | Iterable[Named] = (),
    *,
    situations: Situations = (),
    bounds: Mapping[str, int] | None = None,
    time_limit: float | None = TIME_LIMIT,
    reduce: bool = True,
    baseline: Named | None = None,
    fail_fast: bool = False,
    engine: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Result:
    """Try every schedule: by default of all the notify queue's protocols, in every situation.

    `bounds` changes a situation's own, as in {"listeners": 2, "entries": 4}. `time_limit` is in
    seconds for each model. `reduce=False` also tries interleavings that cannot matter. With a
    `baseline`, only what fails where that does not counts, and the default situations are followed
    by a hunt past their bounds, which is listed only if it finds more. `engine` is "tlc" or
    "machine"; by default it is TLC wherever a protocol's rules are in TLA+.
    """
    _check_time_limit(time_limit)
    if engine not in (None, *ENGINES):
        raise InputError(unknown("engine", str(engine), ENGINES))
    listed = _protocols(protocols) or registry.protocols(named())
    cases = _cases(listed, situations, bounds or {}, baseline, wide=False, reduced=reduce)
    # A module that cannot be used is bad input, to be told before any search.
    in_tla = [
        engine != "machine" and all(each.mechanism.spec(each) for each in case.models())
        for case in cases
    ]
    # A default situation may have no TLA+, as the spec keeps no order of statements.
    by_protocol = {c.model.protocol.spec for c, tla in zip(cases, in_tla, strict=True) if tla}
    if engine == "tlc" and not all(
        in_tla if situations else (c.model.protocol.spec in by_protocol for c in cases)
    ):
        raise InputError(
            "--engine tlc needs a TLA+ module beside the plugin for each of its classes, and a "
            "situation with no any-order"
        )
    if scheduler is None and any(in_tla):
        toolchain()  # fetch once, not in every worker
    workers = 1 if scheduler else max(1, (jobs or local_cores()) // len(cases))
    by_tlc = partial(check_both, time_limit=time_limit, workers=workers)
    by_machine = partial(explore, time_limit=time_limit)
    flags = [*_flags(bounds), *["--no-reduction"] * (not reduce)]
    flags += ["--engine", engine] if engine else []
    work = [
        _job("check", by_tlc if tla else by_machine, case, flags, fail_fast)
        for case, tla in zip(cases, in_tla, strict=True)
    ]
    if baseline is not None and not _listed(situations) and not bounds:
        work += _closing_hunts(listed, baseline, time_limit, fail_fast)
    data = _run("check", work, fail_fast, jobs, scheduler, progress)
    _fold_empty_hunts(data["checks"])
    _advise(data["checks"], cases)
    return Result(data)


def _closing_hunts(
    protocols: Iterable[Named], baseline: Named, time_limit: float | None, fail_fast: bool
) -> list[_Job]:
    """Small bounds miss some wrong rules that a walk past them finds in seconds."""
    search = partial(model_hunt.hunt, time_limit=time_limit)
    cases = _cases(protocols, (), {}, baseline, wide=True)
    endless = (case for case in cases if not case.model.situation.exhaustive)
    return [_job("hunt", search, case, [], fail_fast) for case in endless]


def _fold_empty_hunts(checks: list[Check]) -> None:
    """A hunt that finds no regression has no verdict to list, so it becomes a note."""
    for found in [each for each in checks if "schedules" in each]:
        found["engine"] = "machine"
        if not (found["regressions"] or found.get("no_verdict")):
            checks.remove(found)
            checks[-1].setdefault("notes", []).append(
                f"A hunt of {found['protocol']} past these bounds, in {found['situation']}, found "
                f"no regression in {found['schedules']:,} schedules."
            )


def hunt(
    protocols: Named | Iterable[Named],
    *,
    situations: Situations = (),
    seed: int = 1,
    examples: int = model_hunt.EXAMPLES,
    bounds: Mapping[str, int] | None = None,
    time_limit: float | None = None,
    baseline: Named | None = None,
    fail_fast: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Result:
    """Try `examples` schedules in each situation, and shrink those that fail. Needs no Java."""
    check_effort(seed, examples, time_limit)
    if not (listed := _protocols(protocols)):
        raise InputError("hunt needs a protocol")
    cases = _cases(listed, situations, bounds or {}, baseline, wide=True)
    search = partial(model_hunt.hunt, seed=seed, examples=examples, time_limit=time_limit)
    flags = ["--seed", str(seed), *_flags(bounds)]
    if examples != model_hunt.EXAMPLES:
        flags += ["--examples", str(examples)]
    work = [_job("hunt", search, case, flags, fail_fast) for case in cases]
    data = _run("hunt", work, fail_fast, jobs, scheduler, progress)
    _advise(data["checks"], cases)
    return Result(data)


def write_tla(
    folder: str, protocols: Sequence[str], situations: Sequence[str], bounds: Mapping[str, int]
) -> tuple[list[str], Path | None]:
    """Write the models for plain TLC, with all that they extend.

    Returns their modules' files, and where those that differed from the new ones went.
    """
    if not protocols:
        raise InputError("--write-tla needs a protocol")
    files: dict[str, str] = {}
    own: dict[str, str] = {}
    left_out, written = [], set()
    for case in _cases(protocols, situations, bounds, None, wide=False):
        if not case.model.mechanism.spec(case.model):
            left_out.append(case.model)
            continue
        files |= plain.library_files(case.model)
        own |= plain.model_files(case.model)
        written.add(case.model.protocol.spec)
    for model in left_out:
        if model.protocol.spec not in written or situations:
            raise InputError(f"{model.protocol.name} in {model.situation_name} is not in TLA+")
    return [name for name in own if name.endswith(".tla")], save_files(folder, files | own)


@dataclass(frozen=True)
class _Case:
    situation: str  # as the user gave it: a name or a file
    model: Model
    baseline: Model | None = None
    notes: tuple[str, ...] = ()

    def models(self) -> list[Model]:
        return [self.model, *([self.baseline] if self.baseline else [])]


def _cases(
    protocols: Iterable[Named],
    situations: Situations,
    bounds: Mapping[str, int],
    baseline: Named | None,
    *,
    wide: bool,
    reduced: bool = True,
) -> list[_Case]:
    cases = []
    chosen = [fspath(each) for each in _listed(situations)]
    for spec in protocols:
        protocol = registry.labelled(registry.resolve(spec))
        mechanism = registry.owner(protocol)
        before = None if baseline is None else registry.resolve(baseline, of=mechanism)
        every = sorted(mechanism.situations.values(), key=lambda each: each.exhaustive)
        own, pointless = [], []
        for name in chosen or [each.name for each in every if wide or each.exhaustive]:
            try:
                model, *other = [
                    replace(mechanism.model(each, name, bounds, wide=wide), reduced=reduced)
                    for each in filter(None, (protocol, before))
                ]
                own.append(_Case(name, model, other[0] if other else None))
            except Pointless as error:
                pointless.append(error)
        if pointless and (chosen or not own):
            raise pointless[0]
        if pointless:
            own[-1] = replace(own[-1], notes=tuple(f"Left out: {each}." for each in pointless))
        cases += own
    return cases


def _advise(checks: list[Check], cases: list[_Case]) -> None:
    """After a protocol's last failure. A change must pass the default situations too."""
    for spec, last in {each["spec"]: each for each in checks if violated(each)}.items():
        models = [each.model for each in cases if each.model.protocol.spec == spec]
        mechanism, protocol = models[0].mechanism, models[0].protocol
        if mechanism.advise:
            usual = [mechanism.model(protocol, name, {}) for name in mechanism.situations]
            models = usual + [each for each in models if each not in usual and "reached" in last]
            last["notes"] = [*last.get("notes", ()), *mechanism.advise(models)]


def _protocols(given: Any) -> list[Named]:
    """A scenario's file stands for the protocols in it."""
    found: list[Named] = []
    for each in _listed(given):
        if not isinstance(each, BaseProtocol | Mapping) and fspath(each).endswith(
            (".yaml", ".yml")
        ):
            found += load(each).points[0].protocols
        else:
            found.append(each)
    return found


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | BaseProtocol | PathLike) else list(value)


def check_effort(seed: int, examples: int, time_limit: float | None) -> None:
    _check_time_limit(time_limit)
    if type(examples) is not int or examples < 1 or type(seed) is not int:
        raise InputError("examples must be a whole number of at least 1, and seed a whole number")


def _check_time_limit(seconds: float | None) -> None:
    if seconds is not None and not (isfinite(seconds) and 0 < seconds < 1e6):
        raise InputError(
            f"the time limit must be above 0 and below 1,000,000 seconds, not {seconds:g}"
        )


def _flags(bounds: Mapping[str, int] | None) -> list[str]:
    pairs = (bounds or {}).items()
    return [word for name, value in pairs for word in (f"--{name.replace('_', '-')}", str(value))]


def run_jobs(
    label: str,
    work: Sequence[Callable[[], Any]],
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
    until: Callable[[Any], object] | None = None,
) -> list[Any]:
    with progress_bar(len(work), label, shown=progress) as tick:
        return run_tasks(call, work, jobs=jobs, scheduler=scheduler, on_done=tick, until=until)


def _search(search: Searcher, case: _Case, command: str, fail_fast: bool) -> Check:
    found = judge(search, case.model, case.baseline, fail_fast=fail_fast)
    found |= {"rule": case.model.protocol.rule, "description": case.model.situation.description}
    if case.notes:
        found["notes"] = [*found.get("notes", ()), *case.notes]
    return found | {"command": command}


def _job(command: str, search: Searcher, case: _Case, flags: list[str], fail_fast: bool) -> _Job:
    words = [command, case.model.protocol.spec, "--situation", case.situation, *flags]
    words += ["--baseline", case.baseline.protocol.spec] if case.baseline else []
    words += [word for file in plugins.loaded for word in ("--plugin", str(file))]
    line = shlex.join(["python", "-m", "sim", *portable(words)])
    return partial(_search, search, case, line, fail_fast)


def _run(
    command: str,
    work: Sequence[_Job],
    fail_fast: bool,
    jobs: int | None,
    scheduler: str | None,
    progress: bool,
) -> CheckResult:
    until = (lambda each: each.get("regressions", violated(each))) if fail_fast else None
    checks = run_jobs(command, work, jobs, scheduler, progress, until)
    data: CheckResult = {"format": 1, "kind": "check", "checks": checks}
    if len(checks) < len(work):
        data["skipped"] = len(work) - len(checks)
    return data
