"""How long jobs wait, and how many fetches find nothing, in simulated time."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Generator
from functools import partial
from typing import Any

import simpy

from sim.base.errors import InputError
from sim.core.machine import Machine, Move
from sim.core.mechanism import Model, named
from sim.core.recorder import explain
from sim.core.run import Bottleneck, Run
from sim.engine.clock import stream
from sim.engine.stats import Histogram
from sim.scenario import Scenario
from sim.worker import machine as m
from sim.worker.protocols import Protocol
from sim.worker.schema import Workload

Process = Generator[simpy.Event, Any, None]
_S = 10**9
#: The tail moves at every fourth page, and an entry with a short payload takes about 32 bytes.
_COMMITS_PER_CLEANUP = 4 * 8192 // 32
_SHORTEST_POLL = _S // 1000


class _Simulation:
    def __init__(self, workload: Workload, seed: int, machine: Machine) -> None:
        assert isinstance(machine, m.Workers)
        self.load, self.seed, self.machine = workload, seed, machine
        self.poll = machine.protocol.poll if workload.poll is None else workload.poll
        if 0 < self.poll < _SHORTEST_POLL:
            raise InputError("poll must be 0, or at least 1ms")
        self.env = simpy.Environment(0)
        self.committed: deque[int] = deque()  # the times, of the jobs that wait
        self.waits = Histogram()
        self.counts: Counter[str] = Counter()
        self._sleeping: dict[str, simpy.Event] = {}
        self.env.process(self._producer())
        for name in machine.workers:
            self.env.process(self._worker(name))
            self.env.process(self._failures(name, m.DISCONNECT, workload.disconnect_every))
            self.env.process(self._failures(name, m.GO_SILENT, workload.silence_every))

    def _try(self, name: str, step: str, arg: int = 0) -> Any:
        """The step's outcome, or None if it can no longer be taken."""
        move = Move(name, step, arg)
        outcome = self.machine.make(move) if self.machine.allows(move) else None
        if name in self._sleeping:
            self._sleeping.pop(name).succeed()
        return outcome

    def _later(self, delay: int, name: str, step: str) -> None:
        self.env.timeout(delay).callbacks.append(lambda _: self._try(name, step))

    def _producer(self) -> Process:
        load, env, random = self.load, self.env, stream(self.seed, m.PRODUCER)
        due = 0
        while (due := due + round(random.expovariate(load.rate) * _S)) < load.duration:
            yield env.timeout(max(0, due - env.now))
            self._try(m.PRODUCER, m.INSERT, load.batch)
            crashes, cleans = random.random() < load.crashes, random.randrange(_COMMITS_PER_CLEANUP)
            if not cleans:
                self._try(m.PRODUCER, m.PRE_COMMIT)
                self._try(m.SERVER, m.ADVANCE_TAIL)
            yield env.timeout(load.round_trip)
            count, told = self._try(m.PRODUCER, m.COMMIT)
            self.committed.extend([int(env.now)] * count)
            self.counts["jobs"] += count
            if self.machine.phase == "committed":
                yield env.timeout(load.round_trip)
                if crashes:
                    self._try(m.PRODUCER, m.CRASH)
                else:
                    told = self._try(m.PRODUCER, m.NOTIFY)
            for name in told:
                self._later(load.round_trip // 2, name, m.RECEIVE)

    def _failures(self, name: str, step: str, every: int) -> Process:
        load, random = self.load, stream(self.seed, name, step)
        while every:
            yield self.env.timeout(round(random.expovariate(1 / every)))
            if self.env.now >= load.duration or step not in self.machine.options(name):
                continue
            self._try(name, step)
            if step == m.GO_SILENT:
                yield self.env.timeout(load.heartbeat_after)
                self._try(name, m.HEARTBEAT)
            self._later(load.reconnect_after, name, m.RECONNECT)

    def _worker(self, name: str) -> Process:
        load, env = self.load, self.env
        # Workers that started together would poll together, and look like one.
        due = round(stream(self.seed, name, m.POLL).random() * self.poll)
        while True:
            options = self.machine.options(name)
            step = next(
                (e for e in (m.CLEAR_FLAG, m.SELECT, m.LISTEN, m.BARRIER) if e in options), ""
            )
            if step == m.CLEAR_FLAG:
                self._try(name, step)
            elif step:
                yield env.timeout(load.round_trip // 2)
                found = self._try(name, step)
                if step == m.SELECT:
                    self.counts["fetches"] += 1
                    self.counts["empty_fetches"] += not found
                    due = int(env.now) + self.poll
                if found:
                    self.waits.add(int(env.now) - self.committed.popleft())
                yield env.timeout(load.round_trip // 2 + load.work * bool(found))
            elif self.machine.workers[name].to_do:  # its barrier waits for a commit
                yield env.timeout(load.round_trip)
            elif self.poll and env.now >= due:
                self._try(name, m.POLL)
            else:
                woken = self._sleeping[name] = env.event()
                yield woken | env.timeout(due - env.now) if self.poll else woken

    def run(self) -> None:
        self.env.run(self.load.duration)
        for committed in self.committed:
            self.waits.add_unfinished(self.load.duration - committed)


def _drive(workload: Workload, seed: int, machine: Machine) -> _Simulation:
    simulation = _Simulation(workload, seed, machine)
    simulation.run()
    return simulation


def _bottleneck(load: Workload, counts: Counter[str]) -> Bottleneck:
    taken = counts["fetches"] - counts["empty_fetches"]
    busy = (counts["fetches"] * load.round_trip + taken * load.work) / load.duration / load.workers
    sentence = f"The workers are {min(1, busy):.0%} busy."
    return {"resource": "workers" if busy > 0.85 else "latency", "sentence": sentence}


def run(scenario: Scenario, protocol: Protocol) -> Run:
    load: Workload = scenario.workload
    model = Model(named(scenario.model), protocol, load.bounds())
    drive, machine = partial(_drive, load, scenario.seed), model.machine()
    simulation = drive(machine)
    counts = simulation.counts
    return {
        "violations": explain(model, drive, machine.violations.values()),
        "totals": {
            **{key: counts[key] for key in ("jobs", "fetches", "empty_fetches")},
            "still_waiting": len(simulation.committed),
        },
        "latency": {"wait": simulation.waits.summary()},
        "duration_s": load.duration / _S,
        "bottleneck": _bottleneck(load, counts),
        "notes": [
            "Times are predicted from round_trip and work alone. A job waits from its commit to "
            "its fetch, or to the end of the run."
        ],
    }
