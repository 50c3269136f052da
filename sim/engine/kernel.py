"""An operating system in small, on simpy: cores, a run queue and sleeping processes.

It knows nothing of PostgreSQL. A process is a generator that yields what it does next:

    yield 500      use the CPU for 500 ns
    yield SLEEP    leave the CPU until `wake`

As with a latch, a `wake` that comes before the sleep cancels it, and a sleep may end for no
reason, so a process checks its condition in a loop. Whatever it does between two yields is
atomic, and it can lose its core at any yield. The scheduler is fair in Linux's sense: the
process that has had the least CPU runs first, and a freshly woken one takes the core of one
that has had more.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from heapq import heappop, heappush
from typing import Any, Final

from sim.engine.clock import Clock

#: Context switches after which a process finds nothing of its own in the near and far caches.
_NEAR, _FAR = 64, 1024
#: Nanoseconds of sleep after which `deep_idle_exit` is paid in full.
_DEEP = 50_000
_LONG_QUEUE = 8
_PIECES = 16  # of a timeslice; long work can lose its core after each

#: What a process yields: nanoseconds of CPU time, or SLEEP.
Demand = int
SLEEP: Final[Demand] = -1
Work = Iterator[Demand]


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
    #: And the part of a switch under a lock that all cores spin on, which caps their total.
    switch_lock: int = 0
    #: Paid by a process that wakes a sleeping one.
    wake_call: int = 0
    #: From the wakeup until an idle core starts to work.
    idle_exit: int = 0
    #: On top of that, once the process has slept so long that its core has powered down.
    deep_idle_exit: int = 0
    timeslice: int = 3_000_000
    #: The share of turns on a core that no wakeup cuts short.
    protected: float = 0.5
    #: And that only the wakeup of a long sleeper does. Linux's RUN_TO_PARITY lets a process run on
    #: against those that have had about as much CPU.
    protected_from_peers: float = 0.5

    def switch_costs(self) -> list[int]:
        """By the number of switches since the process last ran."""
        return [
            self.context_switch
            + self.cache_refill * min(away, _NEAR) // _NEAR
            + self.memory_refill * away // _FAR
            for away in range(_FAR + 1)
        ]


class Process:
    __slots__ = (
        "asleep", "debt", "fast_path", "kernel", "last_switch", "rest", "slept_at", "used",
        "vruntime", "weight", "woken", "work",
    )  # fmt: skip

    def __init__(self, kernel: Kernel, work: Work) -> None:
        self.kernel = kernel
        self.work = work
        self.asleep = True
        self.woken = False  # since it last went to sleep
        self.used = 0  # CPU time
        self.debt = 0  # CPU time that others caused it, as by a signal; added to its next work
        self.rest = 0  # of a long piece of work
        #: A shortcut for a sleeper that is woken only to do a little and sleep again: it does
        #: that and returns the CPU time, or returns 0 if the process has to run after all.
        #: The core then turns to the next process within the same event.
        self.fast_path: Callable[[], int] | None = None
        #: How many like processes it stands for, which take their turns one after the other.
        self.weight = 1
        self.vruntime = 0
        self.last_switch = 0
        self.slept_at = 0

    def wake(self, delay: int = 0) -> int:
        return self.kernel.wake(self, delay)


class Kernel:
    """One machine's scheduler. Several can share a clock."""

    def __init__(self, clock: Clock, hardware: Hardware) -> None:
        self.clock = clock
        self.hardware = hardware
        # The run queue: those with the full head start, then a heap of the rest by vruntime.
        self.rested: deque[Process] = deque()
        self.ready: list[tuple[int, float, Process]] = []
        # A timeslice either way from the greatest vruntime that has left the run queue.
        self.least, self.most = -hardware.timeslice, hardware.timeslice
        self.idle = list(range(hardware.cores))  # a heap, so that fast cores are taken first
        self.switches = 0
        self.switch_costs = hardware.switch_costs()
        self.switch_lock_free = 0  # from when
        self._wake_call = hardware.wake_call
        self._cores = [Core(self, number) for number in self.idle]
        #: The core of the process whose code is running.
        self.core = self._cores[0]

    def spawn(self, work: Work, *, asleep: bool = False) -> Process:
        process = Process(self, work)
        if self.clock.now:
            process.vruntime = self.most  # or a stream of newcomers would starve everyone else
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
        if rested := vruntime <= self.least:
            process.vruntime = vruntime = self.least
        elif vruntime > self.most:
            process.vruntime = vruntime = self.most
        if self.idle:
            self._cores[heappop(self.idle)].start(process, delay)
            return self._wake_call
        if rested:
            self.rested.append(process)
        else:
            heappush(self.ready, (vruntime, self.clock.tie(), process))
        core = self._cores[self.switches % len(self._cores)]  # as good as a random one
        protected = self.hardware.protected if rested else self.hardware.protected_from_peers
        if core.exposure > protected and vruntime < core.process.vruntime:
            core.turn_ends, core.exposure = -1, 0.0
        return self._wake_call

    def runnable(self) -> int:
        """How many processes wait for a core."""
        return sum(each.weight for each in self.rested) + sum(e[2].weight for e in self.ready)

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
        return sum(now - core.idle_time for core in self._cores) - still_idle


class Core:
    """Runs one process at a time. simpy calls `_run` when the time last charged has passed."""

    process: Process

    def __init__(self, kernel: Kernel, number: int) -> None:
        hardware = kernel.hardware
        self.kernel = kernel
        self.clock = kernel.clock
        self._env = kernel.clock.env
        self.number = number
        #: How many times longer work takes here.
        self.pace = hardware.slowdown if number >= hardware.cores - hardware.slow_cores else 1
        #: Drawn for each turn, from 0 to 1. Above its protection, a wakeup can cut it short.
        self.exposure = 0.0
        #: From then on the process gives way to one that has had less CPU.
        self.turn_ends = 0
        self.idle_since = self.clock.now
        self.idle_time = 0
        self._timeslice = hardware.timeslice
        self._piece = hardware.timeslice // _PIECES
        self._switch_lock = hardware.switch_lock
        # Pile-ups on the switch lock hang on the very time of each switch.
        self._may_hurry = self.pace == 1 and not hardware.switch_lock
        self._event, self._callbacks = self.clock.event(), [self._run]
        self._due = 0

    def start(self, process: Process, delay: int) -> None:
        """Leave the idle state for this process."""
        clock, hardware = self.clock, self.kernel.hardware
        depth = min(1, (clock.now - process.slept_at) / _DEEP)
        latency = hardware.idle_exit + hardware.deep_idle_exit * depth
        start = clock.now + delay + int(latency * (0.5 + clock.tie()))
        self.idle_time += start - self.idle_since
        self.kernel.rested.append(process)
        self._due = self._switch(start) or start
        clock.schedule(self._event, self._due, self._run)

    def unobserved(self) -> float:
        """How much work the process can do before anything else happens, on any core."""
        until = min(self._env.peek(), self.turn_ends)
        return min(until - self.clock.now, self._piece) / self.pace

    def _run(self, event: Any) -> None:
        """Take turns for as long as nothing else is due, then wait for simpy."""
        clock, env = self.clock, self._env
        self.kernel.core = self
        clock.now = began = self._due
        while (due := self._turn(clock.now)) is not None:
            if due >= env.peek():
                self._due, event.callbacks = due, self._callbacks
                env.schedule(event, clock.tie(), due - began)
                return
            clock.now = due

    def _turn(self, now: int) -> int | None:
        """Begin the next piece of work, or a switch. Returns when it ends, or None if idle."""
        process, kernel = self.process, self.kernel
        if now > self.turn_ends and (kernel.rested or kernel.ready) and self._gives_way(now):
            return self._switch(now)
        if (
            (fast_path := process.fast_path)
            # The next process is chosen a little early, so only where a newcomer changes little.
            and (kernel.rested or len(kernel.ready) > _LONG_QUEUE)
            and self._may_hurry
            and (work := fast_path())
        ):
            work += process.debt
            process.vruntime += work
            work *= process.weight
            process.used += work
            process.asleep, process.woken, process.debt = True, False, 0
            process.slept_at = now = now + work
            return self._switch(now)
        if not (work := process.rest):
            work = next(process.work, SLEEP)
            if process.debt:
                work, process.debt = max(0, work) + process.debt, 0
            elif work == SLEEP:
                process.asleep, process.woken, process.slept_at = not process.woken, False, now
                return self._switch(now) if process.asleep else now
            work *= process.weight
            if self.pace != 1:
                work = int(work * self.pace)
        if work > self._piece:
            work, process.rest = self._piece, work - self._piece
        else:
            process.rest = 0
        process.used += work
        process.vruntime += work // process.weight
        return now + work

    def _gives_way(self, now: int) -> bool:
        """If another has had less CPU, put the process back on the run queue."""
        process, kernel = self.process, self.kernel
        self.turn_ends = now + self._timeslice
        if (kernel.rested[0] if kernel.rested else kernel.ready[0][2]).vruntime >= process.vruntime:
            return False
        if process.weight > 1:  # only some of its turns are cut short, and each is resumed once
            share = 1 - kernel.hardware.protected
            process.debt += int(share * kernel.switch_costs[min(kernel.runnable(), _FAR)])
            kernel.switches += round(share * process.weight)
            return False
        process.vruntime = min(process.vruntime, kernel.most)
        heappush(kernel.ready, (process.vruntime, self.clock.tie(), process))
        return True

    def _switch(self, now: int) -> int | None:
        """Take the next process from the run queue, or go idle."""
        kernel = self.kernel
        if kernel.rested:
            process = kernel.rested.popleft()
        elif kernel.ready:
            process = heappop(kernel.ready)[2]
        else:
            self.idle_since = now
            heappush(kernel.idle, self.number)
            return None
        if process.vruntime + self._timeslice > kernel.most:
            kernel.most = process.vruntime + self._timeslice
            kernel.least = process.vruntime - self._timeslice
        kernel.switches = switches = kernel.switches + process.weight
        away = switches - process.last_switch
        cost = kernel.switch_costs[away if away < _FAR else _FAR]
        if self._switch_lock:
            # Booked from the present: a turn booked at a later `now` would hold up earlier ones.
            turn = max(self.clock.now, kernel.switch_lock_free)
            kernel.switch_lock_free = turn + self._switch_lock
            cost += max(0, turn - now) + self._switch_lock
        process.last_switch = switches
        process.vruntime += cost
        cost *= process.weight
        process.used += cost
        self.process = process
        # Among the many turns of a weight, some are always exposed.
        self.exposure = self.clock.tie() if process.weight == 1 else 1.0
        now += cost
        self.turn_ends = now + self._timeslice
        return now
