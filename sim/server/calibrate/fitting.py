"""From the probes' measured rates to a profile."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from math import log

from sim.base.executor import run_tasks
from sim.notify.timed.costs import ON_CPU
from sim.notify.timed.fit import fit, scaled
from sim.notify.timed.profile import Profile
from sim.notify.timed.run import run_workload
from sim.scenario import Scenario, load
from sim.server.calibrate.probes import Probe, Stage

ROUNDS = 3


@lru_cache(maxsize=32)
def _scenario(probe: Probe, protocol: str) -> Scenario:
    return load(probe.scenario() | {"duration": "1s"}, protocols=[protocol]).points[0]


def predict(probe: Probe, profile: Profile, protocol: str, about: float) -> float:
    """The probe's simulated rate. `about` is a guess at it, which only sets the run's length."""
    scenario = _scenario(probe, protocol)
    duration = round((probe.length + 2 * probe.clients) / about * 1e9)
    keys = {"profile": profile, "duration": duration, "warmup": duration // 5, "sensitivity": False}
    workload = scenario.workload.model_copy(update=keys)
    workload = workload.as_on_server() if probe.python else workload
    run = run_workload(replace(scenario, workload=workload), scenario.protocols[0], traces=False)
    return max(probe.rate(run), 0.5e9 / duration)


def _predict(task: tuple[Probe, Profile, str, float]) -> float:
    return predict(*task)


def fit_profile(
    profile: Profile,
    stages: Sequence[Stage],
    rates: Mapping[Probe, float],
    protocol: str,
    tick: Callable[[], object] = lambda: None,
) -> Profile:
    profile = _at_pace(profile, stages[0].probes[0], rates, protocol)
    for stage in stages:
        profile = _fit_stage(profile, stage, rates, protocol)
        tick()
    return profile


def _at_pace(start: Profile, probe: Probe, rates: Mapping[Probe, float], protocol: str) -> Profile:
    """All CPU costs by one factor, so that a slow machine's fit does not start far from its end."""
    factor = predict(probe, start, protocol, rates[probe]) / rates[probe]
    costs = start.costs.flat()
    return replace(start, costs=start.costs.changed({n: costs[n] * factor for n in ON_CPU}))


def _fit_stage(
    start: Profile, stage: Stage, rates: Mapping[Probe, float], protocol: str
) -> Profile:
    def errors(candidates: list[list[float]]) -> list[list[float]]:
        tasks = [
            (probe, scaled(start, stage.knobs, factors), protocol, rates[probe])
            for factors in candidates
            for probe in stage.probes
        ]
        # Starting workers takes longer than a few of these runs do.
        values = iter(run_tasks(_predict, tasks, jobs=1 if len(tasks) < 16 else 2))
        return [[log(next(values) / rates[probe]) for probe in stage.probes] for _ in candidates]

    return scaled(start, stage.knobs, fit(errors, len(stage.knobs), rounds=ROUNDS)[0])
