"""Running a scenario: every protocol at every point of its sweep."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from sim.api.readings import figure_ranges, other_readings
from sim.api.result import JOURNAL, Result
from sim.base import plugins
from sim.base.errors import InputError
from sim.base.executor import run_tasks
from sim.base.progress import progress as progress_bar
from sim.base.text import printable
from sim.base.version import __version__
from sim.core import registry
from sim.core.mechanism import named
from sim.core.run import Inputs, Run, Simulated
from sim.notify.protocols.tuning import tuned
from sim.notify.timed.traffic import pooled
from sim.scenario import Plan, Scenario, load, remarks, unknowns
from sim.scenario.may_write import may_write
from sim.scenario.repeat import Invocation

#: Scripts this short, in all, are done before worker processes would have started.
_FEW_STEPS = 20_000

StrPath = str | PathLike[str]
Task = tuple[Scenario, Any, list[Scenario]]  # and the protocol, and the other readings


def run(
    scenario: StrPath | Mapping[str, Any],
    *,
    protocols: Sequence[Any] | None = None,
    overrides: Mapping[str, Any] | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    server: StrPath | None = None,
    out: StrPath | None = None,
    progress: bool = False,
) -> Result:
    """Simulate a scenario: a file, the name of a bundled one, or a dict with a file's keys.

    `protocols`, `seed` and `overrides` (by dotted path) replace the scenario's own. `jobs` and
    `scheduler` say where a sweep runs. With `server`, a directory of PostgreSQL's programs, it
    also runs on a throw-away cluster. With `out` the result is saved in that directory, and an
    interrupted sweep resumes from there. Raises InputError or NoVerdict; a violation is a result.
    """
    result = simulate(
        scenario,
        protocols=protocols,
        overrides=overrides,
        seed=seed,
        jobs=jobs,
        scheduler=scheduler,
        server=server,
        resume_in=out,
        progress=progress,
    )
    if out is not None:
        result.save(out)
    return result


def simulate(
    scenario: StrPath | Mapping[str, Any],
    *,
    protocols: Sequence[Any] | None,
    overrides: Mapping[str, Any] | None,
    seed: int | None,
    jobs: int | None,
    scheduler: str | None,
    server: StrPath | None,
    resume_in: StrPath | None,
    progress: bool,
) -> Result:
    """`run` without the saving, so that the command can still print what it fails to save."""
    if protocols is not None and not isinstance(protocols, list | tuple):
        single = isinstance(protocols, str | Mapping) or hasattr(protocols, "spec")
        protocols = [protocols] if single else list(protocols)
    overrides = dict(overrides or {}) | ({} if seed is None else {"seed": seed})
    if server is not None and not protocols:
        from sim.server import server_protocol

        protocols = [server_protocol(Path(server))]
    plan = load(scenario, overrides=overrides, protocols=protocols)
    _check(plan, server)
    if server is None:  # beside one, the comparison shows what a function does
        points = [
            replace(each, unknowns=each.unknowns | may_write(each) | pooled.may_be_pooled(each))
            for each in plan.points
        ]
        plan = replace(plan, points=points)

    tasks = [task for point in plan.points for task in _tasks(point, server is not None)]
    if jobs is None and _is_small(tasks):
        jobs = 1
    total = len(tasks) + (len(plan.points) if server else 0)
    with progress_bar(total, printable(plan.inputs["name"]), shown=progress) as tick:
        # The server goes first and alone: its throughput must not compete with ours.
        on_server = _on_server(plan, Path(server), tick) if server else []
        journal = Path(resume_in, JOURNAL) if resume_in and len(tasks) > 1 else None
        runs = run_tasks(
            _run_task, tasks, jobs=jobs, scheduler=scheduler, journal=journal, on_done=tick
        )
    if server:
        runs = _beside(on_server, runs, plan)

    invocation = Invocation(
        scenario=None if isinstance(scenario, Mapping) else str(scenario),
        overrides=plan.overrides,
        plugins=[str(path) for path in plugins.loaded],
        server=str(server) if server else None,
    )
    data: Simulated = {
        "format": 1,
        "kind": "simulation",
        "version": __version__,
        "model": plan.points[0].model,
        "inputs": plan.inputs | _profile(plan) | invocation.portable().as_json(),
        "runs": runs,
    }
    if open_facts := unknowns.merged(each.unknowns for each in plan.points):
        data |= {"ranges": unknowns.ranges(open_facts), "unknowns": unknowns.stated(open_facts)}
    result = Result(dict(data))
    result._invocation = invocation
    return result


def _check(plan: Plan, server: StrPath | None) -> None:
    first = plan.points[0]
    if server is not None and not named(first.model).speaks_sql:
        raise first.error(f"model {first.model} cannot run on a server", "model")
    if server is not None and getattr(first.workload, "traffic", None):
        cause = "imported traffic keeps no SQL text, so it cannot run on a server"
        raise first.error(cause, "traffic")
    if server == "":
        raise InputError("--server needs the directory that holds postgres and initdb")


def _tasks(point: Scenario, beside_server: bool) -> Iterator[Task]:
    bare, *others = (replace(each, protocols=()) for each in (point, *other_readings(point)))
    if beside_server and point.workload:  # charge for the client that drives the real server
        bare, *others = (replace(e, workload=e.workload.as_on_server()) for e in (bare, *others))
    for protocol in point.protocols:
        yield bare, registry.labelled(protocol), others


def _is_small(tasks: list[Task]) -> bool:
    if any(point.script is None for point, *_ in tasks):
        return False
    steps = (step for point, *_ in tasks for step in point.script or ())
    return sum(1 + step.program.notifications for step in steps) < _FEW_STEPS


def _profile(plan: Plan) -> Inputs:
    profile = getattr(plan.points[0].workload, "profile", None)
    return {"profile": getattr(profile, "name", None)}


def _run_task(task: Task) -> Run:
    scenario, protocol, others = task
    mechanism = named(scenario.model)
    heeded: list[str] = []
    if mechanism.speaks_sql:
        protocol, heeded = tuned(protocol, scenario.settings.others)
    labels: Run = {
        "protocol": protocol.name,
        "spec": protocol.spec,
        "evidence": protocol.evidence,
        "source": "model",
        "seed": scenario.seed,
        "parameters": scenario.parameters,
    }
    run = labels | mechanism.simulate(scenario, protocol)
    if scenario.unknowns:
        readings = [run, *(mechanism.simulate(each, protocol) for each in others)]
        run["ranges"] = figure_ranges(readings, scenario)
        if "exposed_to" in run:
            run["exposed_to"] = sorted({f for each in readings for f in each.get("exposed_to", ())})
    if pooled.NAME in scenario.unknowns:
        run["ranges"] = pooled.widened(run["ranges"], run)
    notes = remarks.notes(scenario)
    if ignored := [each for each in scenario.settings.not_modelled() if each not in heeded]:
        notes.append(f"Only a real server heeds {', '.join(ignored)}; the model does not.")
    if notes:
        run["notes"] = [*run.get("notes", ()), *notes]
    if mechanism.speaks_sql:
        run["assumed"] = list(dict.fromkeys([*remarks.assumed(scenario), *run.get("assumed", ())]))
    return run


def _on_server(plan: Plan, bin_dir: Path, tick: Callable[[], None]) -> list[Run]:
    from sim.server import Cluster, run_on_server

    runs = []
    with Cluster(bin_dir) as cluster:
        for point in plan.points:
            labels: Run = {"seed": point.seed, "parameters": point.parameters}
            runs.append(run_on_server(point, cluster) | labels)
            tick()
    return runs


def _beside(on_server: list[Run], runs: list[Run], plan: Plan) -> list[Run]:
    """At each point the server's run, then the models' with their differences from it."""
    from sim.server import differences

    merged = []
    models = iter(runs)
    for point, real in zip(plan.points, on_server, strict=True):
        merged.append(real)
        for _, each in zip(point.protocols, models, strict=False):
            merged.append(each | {"differences": differences(real, each)})
    return merged
