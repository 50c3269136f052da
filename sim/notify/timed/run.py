"""Running a workload: set up, warm up, measure, stop the traffic, drain and check."""

from __future__ import annotations

from collections import defaultdict
from functools import partial
from typing import TYPE_CHECKING

from sim.core.run import Run, Violated
from sim.engine.stats import Histogram, Series, average, interval
from sim.notify.machine.machine import Machine
from sim.notify.machine.state import Geometry
from sim.notify.timed import caveats, hearing
from sim.notify.timed.bottleneck import bottleneck
from sim.notify.timed.exposure import exposure
from sim.notify.timed.measure import Measurement
from sim.notify.timed.simulation import Simulation
from sim.notify.timed.symmetry import NotSymmetric
from sim.notify.traces.record import explain

if TYPE_CHECKING:
    from sim.notify.protocols.protocol import Protocol
    from sim.scenario import Scenario

#: Steps, switches and loop runs in one run: several hours' worth.
MAX_WORK = 10**10
_SAMPLE_OF_WORK = 300_000  # enough to tell how much the whole will be
_FIRST_INTERVAL = 100_000
_SEEDS, _FEWEST_SEEDS = 5, 3
_SHORT_RUN = 50_000  # steps
_MANY_WAKEUPS = 300  # of each listener; one seed is then within a few percent of the others
_WITH_INTERVALS = ("transactions_per_s", "deliveries_per_s", "wakeups", "needless_wakeups")


def drive(
    scenario: Scenario, machine: Machine, *, seed: int | None = None, symmetry: bool = False
) -> Measurement:
    """Run the scenario's workload once on a fresh machine, which may be a recording one.

    With `symmetry` it may raise NotSymmetric.
    """
    simulation = Simulation(scenario, machine, scenario.seed if seed is None else seed)
    workload, clock = simulation.workload, simulation.clock
    simulation.set_up(symmetry=symmetry)
    for client in simulation.clients:
        client.begin()
    if simulation.replay:
        simulation.replay.feed()
    end = workload.warmup + workload.duration if workload.duration else None
    guard = _Guard(simulation, end)

    while clock.now < workload.warmup:
        clock.run(min(workload.warmup, 2 * clock.now + _FIRST_INTERVAL))
        guard.check()
    finite = bool(simulation.replay) or any(client.group.keys.loop for client in simulation.clients)
    if workload.warmup and finite and not simulation.loops_left:
        raise scenario.error("every loop ends during the warm-up", "warmup")

    # Halved until it is short, so that a whole number of intervals still fills the duration.
    step = -(-workload.duration // Series.LIMIT) if workload.duration else _FIRST_INTERVAL
    while step > _FIRST_INTERVAL:
        step = -(-step // 2)
    measurement = Measurement(simulation, step)
    hearing.begin(simulation)
    measurement.sample()
    ran_out = False
    while not ran_out and clock.now != end:
        clock.run(min(measurement.series.due, end or measurement.series.due))
        measurement.sample()
        guard.check()
        if not simulation.loops_left and (finite or not end):
            simulation.winding_down = simulation.winding_down or not (end or simulation.starts_left)
            ran_out = clock.idle()
    measurement.end_traffic(ran_out)

    machine.monitor.check_quiet()
    simulation.stop()
    clock.run()
    machine.monitor.check_quiet()
    assert machine.quiet(), "the timed driver left a backend with something to do"
    return measurement


class _Guard:
    """Refuses, within seconds, a run that would go on for days."""

    def __init__(self, simulation: Simulation, end: int | None) -> None:
        self.simulation = simulation
        self.end = end
        self.runs = sum(
            group.keys.count * (group.keys.transactions or 0) for group in simulation.groups
        )
        self.endless = any(client.runs_left is None for client in simulation.clients)

    def check(self) -> None:
        simulation = self.simulation
        if not self.end:
            hearing.refuse_endless_wait(simulation)
        work = (
            simulation.machine.moves
            - simulation.setup_moves
            + simulation.kernel.switches
            + simulation.loop_runs
        )
        if work < _SAMPLE_OF_WORK:
            return
        done = simulation.clock.now / self.end if self.end else 0
        if self.runs and not self.endless and (simulation.loops_left or not self.end):
            done = max(done, (simulation.loop_runs + 1) / self.runs)
        if done and work / done > MAX_WORK:
            key = "duration" if self.end else "sessions"
            raise simulation.scenario.error(
                f"the run would take about {work / done:.0e} steps, over the limit of "
                f"{MAX_WORK:.0e}; shorten it, as rates and the time to a full queue need no more",
                key,
            )


def run_workload(
    scenario: Scenario, protocol: Protocol, *, traces: bool = True, more_seeds: bool = False
) -> Run:
    """One entry of a result's `runs`.

    With `more_seeds`, the first run decides the `replications` of a scenario that gives none.
    """
    more_seeds &= "replications" not in scenario.workload.model_fields_set
    run, last = _replicate(scenario, protocol, traces, more_seeds)
    if scenario.workload.traffic or scenario.workload.measured:
        run["exposed_to"] = exposure(last.simulation, run)
    run["bottleneck"] = bottleneck(run, scenario.workload)
    run["cautions"] = caveats.cautions(run, last)
    run["accuracy"] = caveats.accuracy(last.simulation.profile)

    def trial(changed: Scenario) -> Run:
        return _replicate(changed, protocol, traces=False)[0]

    if scenario.workload.sensitivity and (found := caveats.sensitivity(scenario, run, last, trial)):
        run["sensitivity"] = found
    return run


def _seeds_needed(simulation: Simulation, first: Run) -> int:
    """Idle listeners are woken all together, so it is the wakeups of each that make the sample."""
    m = simulation.machine
    if not (simulation.overlapped and m.listeners):
        return 1
    if m.moves - simulation.setup_moves < _SHORT_RUN:
        return _SEEDS
    listeners = len(m.listeners) + len(simulation.symmetric.absent)
    return 1 if first["totals"]["wakeups"] > _MANY_WAKEUPS * listeners else _FEWEST_SEEDS


def _replicate(
    scenario: Scenario, protocol: Protocol, traces: bool, more_seeds: bool = False
) -> tuple[Run, Measurement]:
    """The mean over consecutive seeds, and the last seed's measurement."""
    workload = scenario.workload
    assert workload
    geometry = Geometry.of(scenario.settings)
    numbers: list[Run] = []
    latency: dict[str, dict[str, Histogram]] = defaultdict(dict)
    violations: dict[str, Violated] = {}
    first: Run = {}
    heard = hearing.Summary()
    growing: dict[str, None] = {}
    replications = workload.replications
    symmetry = not workload.traffic and all(
        group.count < 2 for group in workload.sessions.values() if group.loop
    )
    while len(numbers) < replications:
        seed = scenario.seed + len(numbers)
        machine = Machine(protocol, geometry)
        try:
            measured = drive(scenario, machine, seed=seed, symmetry=symmetry)
        except NotSymmetric:
            symmetry = False
            continue
        numbers.append(measured.numbers())
        heard.add(measured.simulation, numbers[-1])
        if more_seeds and not first:
            replications = _seeds_needed(measured.simulation, numbers[0])
        first = first or {"queue": measured.queue, "series": measured.series.columns()}
        growing |= dict.fromkeys(measured.growing)
        for group in measured.simulation.groups:
            for kind, histogram in group.latency.items():
                latency[group.name].setdefault(kind, Histogram()).merge(histogram)
        if traces and machine.monitor.violations.keys() - violations.keys():
            for each in explain(partial(drive, scenario, seed=seed, symmetry=symmetry), machine):
                violations.setdefault(each["property"], each | {"seed": seed})

    profile = workload.machine()
    mean: Run = average(numbers)
    run: Run = {
        "protocol": protocol.name,
        "seed": scenario.seed,
        "violations": list(violations.values()),
        **mean,
        **first,
        **heard.fields(),
        "growing": list(growing),
        "profile": {"name": profile.name, "cores": profile.cores, "times": "predicted"},
        "replications": replications,
    }
    overall: dict[str, Histogram] = {}
    for name, kinds in latency.items():
        run["sessions"][name]["latency"] = {kind: each.summary() for kind, each in kinds.items()}
        group_keys = workload.sessions.get(name)
        for kind, histogram in () if group_keys and group_keys.background else kinds.items():
            overall.setdefault(kind, Histogram()).merge(histogram)
    run["latency"] = {kind: each.summary() for kind, each in overall.items()}
    if len(numbers) > 1:
        run["intervals"] = {
            name: interval([each["totals"][name] for each in numbers]) for name in _WITH_INTERVALS
        }
    return run, measured
