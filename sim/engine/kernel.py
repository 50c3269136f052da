"""An operating system in small, on simpy: cores, a run queue and sleeping processes.

It knows nothing of PostgreSQL. A process is a generator that yields what it does next:

    yield 500          use the CPU for 500 ns
    yield SLEEP        leave the CPU until `wake`
    yield ~500         both, in that order

As with a latch, a `wake` that comes before the sleep cancels it, so a process checks its
condition in a loop. Whatever it does between two yields is atomic, and it can lose its core
at any yield. The scheduler is fair in Linux's sense: the process that has had the least CPU
runs first, and a freshly woken one takes the core of one that has had more.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from heapq import heappop, heappush
from random import Random
from typing import Any, Final

import simpy

SLEEP: Final = ~0
Work = Iterator[int]
#: Context switches after which a process finds nothing of its own in the near and far caches.
_NEAR, _FAR = 64, 1024


def stream(seed: int, *names: object) -> Random:
    """A random stream of its own for each name, so that one party's draws move nobody else's."""
    return Random("/".join(map(str, (seed, *names))))


@dataclass(frozen=True, kw_only=True)
class Hardware:
    """What scheduling costs, in nanoseconds."""

    cores: int
    #: How many of the cores are efficiency cores, and how many times longer work takes there.
    slow_cores: int = 0
    slowdown: float = 2.0
    context_switch: int = 1_000
    #: On top of that, once other processes have emptied the core's own caches, and all caches.
    cache_refill: int = 0
    memory_refill: int = 0
    #: Paid by a process that wakes a sleeping one.
    wake_call: int = 0
    #: From the wakeup until an idle core starts to work.
    idle_exit: int = 0
    timeslice: int = 3_000_000
    #: The share of turns on a core that no wakeup cuts short, as under Linux's RUN_TO_PARITY.
    protected: float = 0.5

    def switch_costs(self) -> list[int]:
        """By the number of switches since the process last ran."""
        return [
            self.context_switch
            + self.cache_refill * min(away, _NEAR) // _NEAR
            + self.memory_refill * away // _FAR
            for away in range(_FAR + 1)
        ]


class Clock:
    """A simpy environment in whole nanoseconds, whose ties are broken by the seed."""

    def __init__(self, seed: int) -> None:
        self.env = simpy.Environment(0)
        self.tie = stream(seed, "ties").random
        # simpy breaks ties by insertion order, which hides races, and makes a new event for
        # every wait, which is slow. So we put events of our own on its heap.
        self.heap: list[Any] = self.env._queue

    @property
    def now(self) -> int:
        return self.env._now  # type: ignore[return-value]

    def event(self) -> simpy.Event:
        event = simpy.Event(self.env)
        event._ok = True
        return event

    def call_later(self, delay: int, action: Callable[[], object]) -> None:
        event = self.event()
        callback: Any = lambda _: action()  # noqa: E731
        event.callbacks = [callback]
        heappush(self.heap, (self.now + delay, 1, self.tie(), event))

    def run(self, until: int | None = None) -> None:
        """Run until that time, or until nothing is left to happen."""
        if until is None or until > self.now:
            self.env.run(until)

    def idle(self) -> bool:
        # A finished `run(until)` leaves its spent event behind.
        return not any(entry[3].callbacks for entry in self.heap[:3])


class Process:
    __slots__ = (
        "asleep", "debt", "early", "kernel", "last_switch", "rest", "used", "vruntime", "woken",
        "work",
    )  # fmt: skip

    def __init__(self, kernel: Kernel, work: Work) -> None:
        self.kernel = kernel
        self.work = work
        self.asleep = True
        self.woken = False  # since it last went to sleep
        #: Its owner sets this while what it does on waking may run ahead of the clock.
        self.early = False
        self.used = 0  # CPU time
        self.debt = 0  # CPU time that others caused it, as by a signal; added to its next work
        self.rest = 0  # of a long piece of work; as ~rest if a sleep follows
        self.vruntime = 0
        self.last_switch = 0

    def wake(self, delay: int = 0) -> int:
        return self.kernel.wake(self, delay)


class _Core:
    __slots__ = ("callbacks", "event", "idle_since", "preemptible", "process", "resched")

    callbacks: list[Any]
    event: simpy.Event
    idle_since: int
    process: Process
    preemptible: bool
    resched: bool


class Kernel:
    """One machine's scheduler. Several can share a clock."""

    def __init__(self, clock: Clock, hardware: Hardware) -> None:
        self.clock = clock
        self.hardware = hardware
        # The run queue: those with the full head start, then a heap of the rest by vruntime.
        self._rested: deque[Process] = deque()
        self._ready: list[tuple[int, float, Process]] = []
        #: How many `early` processes in a row a core may run within one event.
        self.run_ahead = 0
        self.pace = 1.0  # how many times longer work takes on the core now running a process
        self.idle = list(range(hardware.cores))  # a heap, so that fast cores are taken first
        self.switches = 0
        self._idle_time = 0
        # A timeslice either way from the greatest vruntime that has left the run queue.
        self._least, self._most = -hardware.timeslice, hardware.timeslice
        self._core_count = hardware.cores
        self._wake_call = hardware.wake_call
        self._tie = clock.tie
        self._switch_costs = hardware.switch_costs()
        self._cores = [_Core() for _ in self.idle]
        for number, core in enumerate(self._cores):
            loop = self._run(number, core)
            next(loop)
            core.resched = False
            core.event, core.callbacks, core.idle_since = clock.event(), [loop.send], clock.now

    def spawn(self, work: Work, *, asleep: bool = False) -> Process:
        process = Process(self, work)
        if self.clock.now:
            process.vruntime = self._most  # or a stream of newcomers would starve everyone else
        if not asleep:
            self.wake(process)
        return process

    def wake(self, process: Process, delay: int = 0) -> int:
        """Make it runnable; an idle core starts on it `delay` later. Returns the caller's cost."""
        if not process.asleep:
            process.woken = True
            return 0
        process.asleep = False
        # Sleep earns a head start, and past work a handicap, but only so much of either.
        vruntime = process.vruntime
        if rested := vruntime <= self._least:
            process.vruntime = vruntime = self._least
        elif vruntime > self._most:
            process.vruntime = vruntime = self._most
        if self.idle:
            self._start_idle_core(process, delay)
            return self._wake_call
        if rested:
            self._rested.append(process)
        else:
            heappush(self._ready, (vruntime, self._tie(), process))
        core = self._cores[self.switches % self._core_count]  # as good as a random one
        if core.preemptible and vruntime < core.process.vruntime:
            core.resched, core.preemptible = True, False
        return self._wake_call

    def runnable(self) -> int:
        """How many processes wait for a core."""
        return len(self._rested) + len(self._ready)

    def _start_idle_core(self, process: Process, delay: int) -> None:
        hardware, tie = self.hardware, self._tie()
        core = self._cores[heappop(self.idle)]
        core.process, core.preemptible = process, self._tie() > hardware.protected
        self.switches += 1
        away = self.switches - process.last_switch
        process.last_switch = self.switches
        cost = self._switch_costs[away if away < _FAR else _FAR]
        process.used += cost
        process.vruntime += cost
        start = self.clock.now + delay + int(hardware.idle_exit * (0.5 + tie))
        self._idle_time += start - core.idle_since
        core.event.callbacks = core.callbacks
        heappush(self.clock.heap, (start + cost, 1, tie, core.event))

    def sleep(self, process: Process, duration: int) -> Work:
        """Stay off the CPU for that long, whatever wakeups come."""
        end = self.clock.now + duration
        self.clock.call_later(duration, process.wake)
        while self.clock.now < end:
            yield SLEEP

    def busy_time(self) -> int:
        """CPU time used so far, over all cores."""
        now = self.clock.now
        still_idle = sum(now - self._cores[number].idle_since for number in self.idle)
        return now * len(self._cores) - self._idle_time - still_idle

    def _run(self, number: int, core: _Core) -> Generator[None, object, None]:
        """A core. simpy resumes it when the time that it last charged for has passed.

        The hot loop of every simulation, hence one function with everything in locals.
        """
        hardware, idle, tie = self.hardware, self.idle, self._tie
        rested, ready = self._rested, self._ready
        env: Any = self.clock.env
        heap = self.clock.heap
        switch_costs, timeslice = self._switch_costs, hardware.timeslice
        slow = number >= hardware.cores - hardware.slow_cores
        pace = hardware.slowdown if slow else 1.0
        piece = timeslice // 16
        yield
        event, callbacks, process = core.event, core.callbacks, core.process
        slice_end = env._now + timeslice
        while True:
            # Either the process does its next piece of work, or it leaves the core.
            cost = process.rest
            if cost == SLEEP:
                process.rest = cost = 0
                if process.woken:
                    process.woken = False
                    continue
                process.asleep = leaves = True
            elif (rested or ready) and (core.resched or env._now > slice_end):
                core.resched, slice_end = False, env._now + timeslice
                if (rested[0].vruntime if rested else ready[0][0]) >= process.vruntime:
                    continue
                process.vruntime = min(process.vruntime, self._most)
                heappush(ready, (process.vruntime, tie(), process))
                cost, leaves = 0, True
            else:
                if not cost:
                    self.pace = pace
                    cost = next(process.work, SLEEP)
                    if process.debt:
                        cost += process.debt if cost >= 0 else -process.debt
                        process.debt = 0
                    if slow:
                        cost = _slowed(cost, pace)
                leaves = False
                if cost >= 0:
                    if cost > piece:
                        cost, process.rest = piece, cost - piece
                    else:
                        process.rest = 0
                        if not cost:
                            continue
                elif ~cost > piece:
                    cost, process.rest = piece, cost + piece
                elif (rested or ready) and not process.woken:
                    # Its last work and the switch to the next process take one event.
                    cost, process.rest = ~cost, 0
                    process.asleep = leaves = True
                else:
                    cost, process.rest = ~cost, SLEEP
                    if not cost:
                        continue
                process.used += cost
                process.vruntime += cost

            if leaves:
                if not (rested or ready):
                    core.idle_since = env._now
                    heappush(idle, number)
                    core.resched = False
                    yield
                    process, slice_end = core.process, env._now + timeslice
                    continue
                ahead, switches = 0 if slow else self.run_ahead, self.switches
                while True:
                    process = rested.popleft() if rested else heappop(ready)[2]
                    switches += 1
                    away = switches - process.last_switch
                    process.last_switch = switches
                    spent = switch_costs[away if away < _FAR else _FAR]
                    if not (ahead and process.early and (rested or ready)):
                        break
                    ahead -= 1
                    work = next(process.work, SLEEP)
                    if work >= 0 or process.woken or process.debt or ~work > piece:
                        process.rest = work
                        break
                    process.asleep = True
                    spent -= work + 1
                    process.used += spent
                    process.vruntime += spent
                    cost += spent
                self.switches = switches
                if process.vruntime + timeslice > self._most:
                    self._most = process.vruntime + timeslice
                    self._least = process.vruntime - timeslice
                process.used += spent
                process.vruntime += spent
                cost += spent
                core.process, core.resched = process, False
                core.preemptible = tie() > hardware.protected
                slice_end = env._now + cost + timeslice

            due = env._now + cost
            if heap and heap[0][0] > due:
                env._now = due  # nothing else happens meanwhile
            else:
                event.callbacks = callbacks
                heappush(heap, (due, 1, tie(), event))
                yield


def _slowed(work: int, factor: float) -> int:
    return int(work * factor) if work >= 0 else ~int(~work * factor)
