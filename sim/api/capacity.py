"""How many times its load a workload can grow, under each protocol and with each remedy."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from math import isfinite
from os import PathLike
from typing import Any, NamedTuple

from sim.api.result import Result
from sim.base import plugins
from sim.base.errors import InputError, NoVerdict
from sim.base.executor import run_tasks
from sim.base.progress import progress as progress_bar
from sim.base.text import printable
from sim.base.units import parse_duration
from sim.base.version import __version__
from sim.core import registry
from sim.core.findings import Range
from sim.notify.protocols.protocol import Protocol
from sim.notify.protocols.tuning import tuned
from sim.notify.timed.capacity.probe import Length, Prober, refuse_unless_open
from sim.notify.timed.capacity.remedies import LATEST, NOISE, Remedy, blamed
from sim.notify.timed.capacity.remedies import remedies as usual_remedies
from sim.notify.timed.capacity.result import Capacities, Capacity
from sim.notify.timed.capacity.search import CapacitySearch
from sim.notify.timed.capacity.uncertainty import MODEL_ERROR, unknowns_of
from sim.report.capacity_text import sentence
from sim.scenario import Scenario, load, may_write, remarks, unknowns
from sim.scenario.loader import reading
from sim.scenario.repeat import Invocation
from sim.scenario.unknowns import End, Overrides, Unknown

StrPath = str | PathLike[str]


class _Task(NamedTuple):
    scenario: Scenario
    protocol: Protocol
    p99_ms: float
    remedy: Remedy | None
    unknowns: dict[str, Unknown]
    #: Also find out which unknown matters most.
    ranks: bool


def capacity(
    scenario: StrPath | Mapping[str, Any],
    *,
    p99: str = "100ms",
    protocols: Sequence[Any] | None = None,
    overrides: Mapping[str, Any] | None = None,
    seed: int | None = None,
    remedies: bool = True,
    require: float | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Result:
    """Find the highest `speed` at which imported traffic or an open-loop workload is carried.

    A speed is carried if nothing fails, no backlog or queue grows, and delivery's 99th percentile
    is within `p99`. With `remedies`, the first protocol is also tried with batching, a faster
    flush and more cores. With `require`, the exit status is 1 unless that speed is carried at the
    low end of each range. The other arguments are those of `run`. The answers are in the result's
    `data["capacities"]` and `data["remedies"]`. Raises InputError, as for a closed loop, or
    NoVerdict if a fact is missing without which nothing can be said.
    """
    p99_ms = _limit(p99)
    if require is not None and not (isfinite(require) and require > 0):
        raise InputError("expected a speed above zero, such as 2", "--require")
    protocols = [protocols] if isinstance(protocols, str) else protocols
    overrides = dict(overrides or {}) | ({} if seed is None else {"seed": seed})
    plan = load(scenario, overrides=overrides, protocols=protocols)
    tasks: list[_Task] = []
    for point in plan.points:
        refuse_unless_open(point)
        open_facts = unknowns_of(point) | may_write.may_write(point)
        for each in point.protocols:
            bare, labelled = replace(point, protocols=()), registry.labelled(each)
            tasks.append(_Task(bare, labelled, p99_ms, None, open_facts, ranks=not tasks))
            _refuse_if_unbounded(tasks[-1])
    first, count = plan.points[0], len(tasks)
    for remedy in usual_remedies(first, p99_ms) if remedies else ():
        protocol = registry.resolve(remedy.protocol) if remedy.protocol else tasks[0].protocol
        tasks.append(tasks[0]._replace(protocol=protocol, remedy=remedy, ranks=False))
    label = f"{printable(plan.inputs['name'])}, searches done"
    with progress_bar(len(tasks), label, shown=progress) as tick:
        done = run_tasks(_search, tasks, jobs=jobs, scheduler=scheduler, on_done=tick)

    found = [entry for entry, _ in done]
    _blame(found)
    for entry in found:
        entry["sentence"] = sentence(entry)
    invocation = Invocation(
        scenario=None if isinstance(scenario, Mapping) else str(scenario),
        overrides=plan.overrides,
        plugins=[str(path) for path in plugins.loaded],
    )
    open_facts = unknowns.merged(each.unknowns for each in tasks)
    data = Capacities(
        format=1,
        kind="capacity",
        version=__version__,
        model=first.model,
        inputs=plan.inputs | invocation.portable().as_json(),
        p99_ms=p99_ms,
        capacities=found[:count],
        remedies=found[count:],
        ranges=unknowns.ranges(open_facts),
        unknowns=unknowns.stated(open_facts),
        model_error=MODEL_ERROR,
        assumed=remarks.assumed(first),
        notes=[*remarks.notes(first), *_few_connections(first, found[:count])],
    )
    if widest := done[0][1]:
        data["widest"] = widest
    if require is not None:
        data["require"] = require
    return Result(dict(data))


def _limit(p99: str) -> float:
    try:
        if nanoseconds := parse_duration(p99):
            return nanoseconds / 1e6
    except InputError as error:
        raise InputError(error.cause, "--p99") from None
    raise InputError("the limit must be above zero", "--p99")


def _refuse_if_unbounded(task: _Task) -> None:
    """Unless the load fails as it is, which no more of anything would change."""
    speed = task.scenario.workload.speed
    for each in task.unknowns.values():
        if each.unbounded and not _prober(task, {})(speed, Length.WHOLE).broken:
            raise NoVerdict(
                f"it is not known {each.fact}, and the capacity depends on that. "
                f"To settle it, {each.settle.rstrip('.')}."
            )


def _few_connections(scenario: Scenario, found: list[Capacity]) -> list[str]:
    if not any(each["bottleneck"]["resource"] == "clients" for each in found):
        return []
    more = "a log of a busier hour" if scenario.workload.traffic else "a higher `count`"
    return [
        "Where the clients are the limit, `speed` has run out of connections, each of which waits "
        f"for one statement at a time. The server could take more from more of them: try {more}."
    ]


def _blame(found: list[Capacity]) -> None:
    """The first is the one that the remedies were tried on."""
    first = found[0]
    gains = {
        each.get("remedy", "version 19"): each["speed"] / first["speed"]
        for each in found[1:]
        if first["speed"] and each["parameters"] == first["parameters"]
        if "remedy" in each or each["protocol"] == LATEST
    }
    if "more cores" in gains:
        first["bottleneck"] = blamed(first["bottleneck"], gains)


def _prober(task: _Task, changes: Overrides) -> Prober:
    """A remedy is applied to each reading, so that it halves that reading's flush."""
    scenario = reading(task.scenario, changes) if changes else task.scenario
    for each in usual_remedies(scenario, task.p99_ms) if task.remedy else ():
        if task.remedy and each.name == task.remedy.name and each.overrides:
            scenario = reading(scenario, each.overrides)
    protocol, _ = tuned(task.protocol, scenario.settings.others)
    return Prober(scenario, protocol, task.p99_ms)


def _search(task: _Task) -> tuple[Capacity, str]:
    """With the name of the unknown that matters most, if the task asks for it."""
    # Where a function may write, the estimate is that it does.
    writes = task.unknowns.get(may_write.NAME)
    guess = writes.heavy if writes else {}
    prober = _prober(task, guess)
    found, workload = CapacitySearch(prober).run(curve=not task.remedy), prober.workload
    broken = not found["speed"] and found["bottleneck"]["resource"] in ("queue", "errors")
    known = {repr(guess): found["speed"]}

    def speed(names: Sequence[str], end: End) -> float:
        own = [task.unknowns[name] for name in names]
        if (end == "heavy" and any(each.unbounded for each in own)) or broken:
            return 0
        changes = ({} if may_write.NAME in names else guess) | unknowns.overrides(own, end)
        if repr(changes) not in known:
            other = _prober(task, changes)
            shift = _shift(prober, other, found["bottleneck"]["resource"])
            known[repr(changes)] = CapacitySearch(other).roughly(found["speed"] * shift)
        return known[repr(changes)]

    speeds = [found["speed"], *(speed([*task.unknowns], end) for end in ("light", "heavy"))]
    low, high = min(speeds) / MODEL_ERROR, max(speeds) * MODEL_ERROR
    rate, machine = prober.rate, workload.machine()
    entry = Capacity(
        **found,  # type: ignore[typeddict-item]
        protocol=prober.protocol.name,
        spec=prober.protocol.spec,
        evidence=prober.protocol.evidence,
        seed=task.scenario.seed,
        parameters=task.scenario.parameters,
        own_speed=workload.speed,
        profile={
            "name": machine.name,
            "cores": machine.cores,
            "wal_flush_us": round(machine.costs.wal_flush / 1000, 1),
            "times": "fitted" if workload.measured else "predicted",
        },
        range=_span(low * rate, high * rate, found["fails_at"] is not None),
        speed_range=_span(low, high, found["fails_at"] is not None),
    )
    if remedy := task.remedy:
        entry |= {"remedy": remedy.name, "label": remedy.label, "overrides": remedy.overrides}
    matter = task.ranks and max(speeds) > (1 + NOISE) * min(speeds)
    return entry, _widest([*task.unknowns], speed) if matter else ""


def _shift(base: Prober, other: Prober, limit: str) -> float:
    """About how much more the other reading carries, by its costs alone."""
    ours, theirs = (each.workload.machine().costs for each in (base, other))
    if limit == "cpu":
        return float(ours.statement / theirs.statement)
    held = (each.wal_flush + each.wal_write + 5 * each.statement for each in (ours, theirs))
    return float(next(held) / next(held))


def _widest(names: list[str], speed: Callable[[Sequence[str], End], float]) -> str:
    def width(name: str) -> float:
        ends = speed([name], "light"), speed([name], "heavy")
        return max(ends) / max(min(ends), 1e-12)

    return max(names, key=width) if names[1:] else names[0]


def _span(low: float, high: float, bounded: bool) -> Range:
    return [float(f"{low:.3g}"), float(f"{high:.3g}") if bounded else None]
