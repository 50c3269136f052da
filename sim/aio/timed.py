"""Sequential scans through the I/O worker queue, in simulated time."""

from __future__ import annotations

from collections import Counter, deque
from functools import partial
from typing import TYPE_CHECKING, Any

from sim.aio.machine import ASLEEP, CONSUME, IDLE, PERFORM, SET_LATCH, SUBMIT, Queue
from sim.aio.protocols import Protocol
from sim.aio.schema import Costs, Workload
from sim.core.machine import Machine
from sim.core.mechanism import Model, named
from sim.core.recorder import explain
from sim.core.run import Bottleneck, Run, Violated
from sim.engine.clock import Clock, stream
from sim.engine.kernel import SLEEP, Hardware, Kernel, Work
from sim.engine.locks import LWLock
from sim.engine.stats import average, interval

if TYPE_CHECKING:
    from sim.scenario import Scenario

_JITTER = 0.2  # of most costs, either way; without it the processes march in step
_SATURATED = 0.85
_COUNTS = ("ios", "synchronous_ios", "latch_sets", "wakeups", "needless_wakeups")
_WITH_INTERVALS = ("transactions_per_s", "wakeups", "needless_wakeups")


class _Server:
    def __init__(self, workload: Workload, queue: Queue, seed: int) -> None:
        self.costs = costs = workload.costs
        self.queue = queue
        self.clock = Clock(seed)
        hardware = Hardware(
            cores=workload.cores,
            context_switch=costs.context_switch,
            wake_call=costs.signal,
            idle_exit=costs.idle_exit,
        )
        self.kernel = Kernel(self.clock, hardware)
        self.lock = LWLock(self.clock)
        self.counts: Counter[str] = Counter()
        self.scanning = True
        self.awaited: dict[str, int] = {}  # by a backend that sleeps
        self.random = {name: stream(seed, name).uniform for name in queue.processes}
        self.process = {name: self.kernel.spawn(self._backend(name)) for name in queue.backends}
        for name in queue.workers:
            self.process[name] = self.kernel.spawn(self._worker(name), asleep=True)

    def _about(self, name: str, cost: int) -> int:
        return round(cost * self.random[name](1 - _JITTER, 1 + _JITTER))

    def _backend(self, name: str) -> Work:
        """A read stream: it keeps its window of I/Os full, and uses their pages in order."""
        queue, bounds = self.queue, self.queue.bounds
        window: deque[int] = deque()
        while self.scanning:
            while room := bounds.concurrency - len(window):
                ios = yield from self._locked(name, SUBMIT, min(room, bounds.batch))
                window.extend(ios)
                while queue.pc[name] != IDLE:
                    yield from self._step(name)
            oldest = window.popleft()
            while oldest in queue.flight[name]:
                self.awaited[name] = oldest
                yield SLEEP
            yield self._about(name, self.costs.scan)

    def _worker(self, name: str) -> Work:
        queue, woken = self.queue, True
        while True:
            if queue.pc[name] == ASLEEP:
                woken = True
                yield SLEEP
            elif queue.pc[name] == CONSUME:
                io = yield from self._locked(name, CONSUME)
                self.counts["wakeups"] += woken
                self.counts["needless_wakeups"] += woken and io is None
                woken = False
            else:
                yield from self._step(name)

    def _locked(self, name: str, step: str, arg: int = 0) -> Any:
        yield from self.lock.acquire(self.process[name])
        yield self.costs.lock
        outcome = self.queue.step(name, step, arg)
        yield self.lock.release()
        return outcome

    def _step(self, name: str) -> Work:
        queue, costs = self.queue, self.costs
        step = queue.pc[name]
        if step == PERFORM:
            if costs.device:
                yield from self.kernel.sleep(self.process[name], self._about(name, costs.device))
            yield self._about(name, costs.read + costs.completion)
            io, owner = queue.step(name, step)
            self.counts["ios"] += 1
            self.counts["synchronous_ios"] += owner == name
            if self.awaited.get(owner) == io:
                yield self.process[owner].wake()
            return
        yield self._about(name, costs.latch)
        outcome = queue.step(name, step)
        if step == SET_LATCH:
            self.counts["latch_sets"] += 1
            if outcome[1]:
                yield self.process[outcome[0]].wake()

    def cpu(self, names: list[str]) -> float:
        return sum(self.process[name].used for name in names) / len(names)


def drive(workload: Workload, seed: int, queue: Machine) -> dict[str, float]:
    """Warm up, measure, then stop the scans and drain, so that the monitor sees all quiet."""
    assert isinstance(queue, Queue)
    server = _Server(workload, queue, seed)
    groups = {"worker_cpu": queue.workers, "backend_cpu": queue.backends}
    server.clock.run(workload.warmup)
    before = {key: server.cpu(names) for key, names in groups.items()}
    server.counts.clear()
    server.lock.reset()
    server.clock.run(workload.warmup + workload.duration)

    counts = server.counts
    per_s = counts["ios"] * 1e9 / workload.duration
    totals = {
        "transactions_per_s": per_s / workload.ios_per_scan,
        "ios_per_s": per_s,
        **{key: counts[key] for key in _COUNTS},
        "synchronous_share": counts["synchronous_ios"] / max(1, counts["ios"]),
        # Work is charged as it begins, which can be a little more than the time that passed.
        **{
            key: min(1.0, (server.cpu(names) - before[key]) / workload.duration)
            for key, names in groups.items()
        },
        "lock_utilization": server.lock.utilization(),
    }
    server.scanning = False
    server.clock.run()
    assert queue.next_move() is None, "the timed driver left a process with something to do"
    return {key: round(value, 6) for key, value in totals.items()}


def _bottleneck(workload: Workload, totals: dict[str, float]) -> Bottleneck:
    workers, backends = totals["worker_cpu"], totals["backend_cpu"]
    cores = (workers * workload.workers + backends * workload.backends) / workload.cores
    own = totals["synchronous_share"]
    overflow = f"; the ring is often full, so backends do {own:.0%} of the I/O themselves"
    if cores > _SATURATED:
        resource, sentence = "cpu", f"The cores are {min(1, cores):.0%} busy"
    elif totals["lock_utilization"] > _SATURATED:
        resource, sentence = (
            "lock",
            f"The lock is held {totals['lock_utilization']:.0%} of the time",
        )
    elif workers > _SATURATED:
        resource = "workers"
        sentence = f"The workers are {workers:.0%} busy, and backends only {backends:.0%}"
    elif backends > _SATURATED:
        resource, sentence = "backends", f"The backends are {backends:.0%} busy"
    else:
        resource = "latency"
        sentence = f"Nothing is saturated: backends, {backends:.0%} busy, wait for their I/Os"
    return {"resource": resource, "sentence": sentence + overflow * (own >= 0.01) + "."}


def run(scenario: Scenario, protocol: Protocol) -> Run:
    """One entry of a result's `runs`. Replications take consecutive seeds, and are averaged."""
    workload: Workload = scenario.workload
    model = Model(named(scenario.model), protocol, workload.bounds())
    totals = []
    violations: dict[str, Violated] = {}
    for seed in range(scenario.seed, scenario.seed + workload.replications):
        once, queue = partial(drive, workload, seed), model.machine()
        totals.append(once(queue))
        new = [each for name, each in queue.violations.items() if name not in violations]
        violations |= {v["property"]: v | {"seed": seed} for v in explain(model, once, new)}
    fitted = "fitted to one published run, with a ring of 64"
    costs = fitted if workload.costs == Costs() else "that the scenario sets"
    notes = [f"Rates are predicted from costs {costs}. CPU is the mean for one process."]
    if workload.look_ahead() < workload.effective_io_concurrency:
        notes.append(f"pin_limit keeps a backend to {workload.look_ahead()} I/Os in flight.")
    if (
        asked := scenario.parameters.get("ring", scenario.source.data.get("ring"))
    ) and asked != workload.ring:
        notes.append(f"PostgreSQL rounds the ring up to a power of two: {workload.ring}.")
    result: Run = {
        "violations": list(violations.values()),
        "totals": (mean := average(totals)),
        "bottleneck": _bottleneck(workload, mean),
        "replications": workload.replications,
        "notes": notes,
    }
    if len(totals) > 1:
        result["intervals"] = {key: interval([t[key] for t in totals]) for key in _WITH_INTERVALS}
    return result
