"""How many times its load a workload can grow, under each protocol and with each remedy."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

from sim.api.result import Result
from sim.base import plugins
from sim.base.errors import InputError
from sim.base.executor import run_tasks
from sim.base.progress import progress as progress_bar
from sim.base.text import printable
from sim.base.units import parse_duration
from sim.base.version import __version__
from sim.core import registry
from sim.notify.protocols.tuning import tuned
from sim.notify.timed.capacity.probe import Prober, refuse_unless_open
from sim.notify.timed.capacity.remedies import remedies as usual_remedies
from sim.notify.timed.capacity.search import Search
from sim.report.capacity import sentence
from sim.scenario import Scenario, load, remarks, unknowns
from sim.scenario.repeat import Invocation

StrPath = str | PathLike[str]
Task = tuple[Scenario, Any, float]  # and the protocol, and the limit of the p99 in ms


def capacity(
    scenario: StrPath | Mapping[str, Any],
    *,
    p99: str = "100ms",
    protocols: Sequence[Any] | None = None,
    overrides: Mapping[str, Any] | None = None,
    seed: int | None = None,
    remedies: bool = True,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Result:
    """Find the highest `speed` at which imported traffic or an open-loop workload is carried.

    A speed is carried if nothing fails, no backlog or queue grows, and delivery's 99th percentile
    is within `p99`. With `remedies`, the first protocol is also tried with batching, a faster
    flush and more cores. The other arguments are those of `run`. The answers are in the result's
    `data["capacities"]` and `data["remedies"]`. Raises InputError, as for a closed loop.
    """
    p99_ms = _limit(p99)
    protocols = [protocols] if isinstance(protocols, str) else protocols
    overrides = dict(overrides or {}) | ({} if seed is None else {"seed": seed})
    plan = load(scenario, overrides=overrides, protocols=protocols)
    for point in plan.points:
        refuse_unless_open(point)
    first = plan.points[0]

    tasks = [_task(point, each, p99_ms) for point in plan.points for each in point.protocols]
    tried = list(usual_remedies(first, p99_ms)) if remedies else []
    for remedy in tried:
        changed = load(
            scenario,
            overrides=overrides | first.parameters | remedy.overrides,
            protocols=[remedy.protocol or first.protocols[0]],
        ).points[0]
        changed = replace(changed, parameters=first.parameters)
        tasks.append(_task(changed, changed.protocols[0], p99_ms))
    label = f"{printable(plan.inputs['name'])}, searches done"
    with progress_bar(len(tasks), label, shown=progress) as tick:
        found = run_tasks(_search, tasks, jobs=jobs, scheduler=scheduler, on_done=tick)

    own, remedied = found[: len(found) - len(tried)], found[len(found) - len(tried) :]
    for remedy, entry in zip(tried, remedied, strict=True):
        entry |= {"remedy": remedy.name, "label": remedy.label, "overrides": remedy.overrides}
    for entry in found:
        entry["sentence"] = sentence(entry)
    invocation = Invocation(
        scenario=None if isinstance(scenario, Mapping) else str(scenario),
        overrides=plan.overrides,
        plugins=[str(path) for path in plugins.loaded],
    )
    return Result(
        {
            "format": 1,
            "kind": "capacity",
            "version": __version__,
            "model": first.model,
            "inputs": plan.inputs | invocation.portable().as_json(),
            "p99_ms": p99_ms,
            "capacities": own,
            "remedies": remedied,
            "ranges": unknowns.ranges(first.unknowns),
            "unknowns": unknowns.stated(first.unknowns),
            "assumed": remarks.assumed(first),
            "notes": [*remarks.notes(first), *_few_connections(first, own)],
        }
    )


def _limit(p99: str) -> float:
    try:
        if nanoseconds := parse_duration(p99):
            return nanoseconds / 1e6
    except InputError as error:
        raise InputError(error.cause, "--p99") from None
    raise InputError("the limit must be above zero", "--p99")


def _few_connections(scenario: Scenario, found: list[dict[str, Any]]) -> list[str]:
    if not any(each["bottleneck"]["resource"] == "clients" for each in found):
        return []
    more = "a log of a busier hour" if scenario.workload.traffic else "a higher `count`"
    return [
        "Where the clients are the limit, `speed` has run out of connections, each of which waits "
        f"for one statement at a time. The server could take more from more of them: try {more}."
    ]


def _task(point: Scenario, protocol: Any, p99_ms: float) -> Task:
    return replace(point, protocols=()), registry.labelled(protocol), p99_ms


def _search(task: Task) -> dict[str, Any]:
    scenario, protocol, p99_ms = task
    protocol, _ = tuned(protocol, scenario.settings.others)
    machine = scenario.workload.machine()
    return {
        "protocol": protocol.name,
        "spec": protocol.spec,
        "evidence": protocol.evidence,
        "seed": scenario.seed,
        "parameters": scenario.parameters,
        "own_speed": scenario.workload.speed,
        "profile": {
            "name": machine.name,
            "cores": machine.cores,
            "wal_flush_us": round(machine.costs.wal_flush / 1000, 1),
            "times": "predicted",
        },
        **Search(Prober(scenario, protocol, p99_ms)).run(),
    }
