"""Locks whose waiters sleep, and how long they were held and waited for.

Taking and releasing are generators for a process to `yield from`, as both may cost time.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

from sim.engine.clock import Clock
from sim.engine.kernel import SLEEP, Process, Work


class Lock:
    """The statistics of any lock, up to `reset` and since."""

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.waiting = 0
        self.holder: Process | None = None  # in exclusive mode
        self.reset()

    def reset(self) -> None:
        self.acquisitions = self._held = self._waited = 0
        self._since = self._taken_at = self._counted_at = self.clock.now

    def utilization(self) -> float:
        """The share of the time that it was held exclusively."""
        now = self.clock.now
        held = self._held + (now - self._taken_at if self.holder else 0)
        return held / max(1, now - self._since)

    def mean_waiters(self) -> float:
        self._count_waiters(0)
        return self._waited / max(1, self.clock.now - self._since)

    def _count_waiters(self, change: int) -> None:
        now = self.clock.now
        self._waited += self.waiting * (now - self._counted_at)
        self._counted_at = now
        self.waiting += change

    def _take(self, process: Process) -> None:
        self.holder = process
        self._taken_at = self.clock.now
        self.acquisitions += 1

    def _drop(self) -> None:
        self.holder = None
        self._held += self.clock.now - self._taken_at


class HeavyweightLock(Lock):
    """First come, first served. It is handed to a sleeper, so it stays held while that wakes."""

    def __init__(self, clock: Clock) -> None:
        super().__init__(clock)
        self._waiters: deque[Process] = deque()

    def acquire(
        self, process: Process, queueing: int = 0, gives_up: Callable[[], object] = bool
    ) -> Work:
        """`queueing` is the CPU time of joining the queue, and again of leaving it.

        A waiter that wakes to find `gives_up()` true leaves without the lock.
        """
        if self.holder is None:
            self._take(process)
            return
        self._waiters.append(process)
        self._count_waiters(1)
        yield queueing
        while self.holder is not process:
            if gives_up():
                self._waiters.remove(process)
                self._count_waiters(-1)
                break
            yield SLEEP
        yield queueing

    def release(self, granting: int = 0, per_waiter: float = 0) -> Work:
        """Passing it on takes `granting` and the wakeup, after a look at every waiter."""
        self._drop()
        if self._waiters:
            heir = self._waiters.popleft()
            self._count_waiters(-1)
            self._take(heir)
            walk = int(per_waiter * len(self._waiters))
            yield walk + granting + heir.wake(walk + granting // 2)


class LWLock(Lock):
    """Shared or exclusive. A release only wakes waiters to try again, so others can barge in."""

    def __init__(self, clock: Clock) -> None:
        super().__init__(clock)
        self.sharers = 0
        self._waiters: deque[tuple[Process, bool]] = deque()
        self._asleep: set[Process] = set()
        self._retrying = 0  # woken waiters yet to run; until then no more are woken

    def try_acquire(self, process: Process, *, shared: bool = False) -> bool:
        if self.holder or (self.sharers and not shared):
            return False
        if shared:
            self.sharers += 1
        else:
            self._take(process)
        return True

    def acquire(self, process: Process, queueing: int = 0, *, shared: bool = False) -> Work:
        """`queueing` is the CPU time of joining the queue."""
        while not self.try_acquire(process, shared=shared):
            self._waiters.append((process, shared))
            self._asleep.add(process)
            self._count_waiters(1)
            if queueing:
                yield queueing
            while process in self._asleep:
                yield SLEEP
            self._retrying -= 1
            self._count_waiters(-1)

    def release(self) -> int:
        """Returns the CPU time of the wakeups, for the caller to yield."""
        if self.holder:
            self._drop()
        else:
            self.sharers -= 1
        if not self._waiters or self.sharers or self._retrying:
            return 0
        # As LWLockWakeup: the first waiter if it is exclusive, or else all the shared ones.
        if self._waiters[0][1]:
            woken = [process for process, shared in self._waiters if shared]
            self._waiters = deque(waiter for waiter in self._waiters if not waiter[1])
        else:
            woken = [self._waiters.popleft()[0]]
        self._retrying = len(woken)
        self._asleep.difference_update(woken)
        return sum(process.wake() for process in woken)


class SpinLock:
    """A lock inside the kernel. Its waiters burn their cores, and each slows the hand-off."""

    __slots__ = ("_ends", "_free", "_taken")

    def __init__(self) -> None:
        self._ends: list[int] = []
        self._taken = self._free = 0  # since and until when it is busy

    def pass_through(self, now: int, hold: float, handoff: float, then: int, pace: float) -> int:
        """The time until the caller has had its turn. Its owner `then` keeps it a while.

        The turn is `handoff` longer for each that is before it, and `pace` times that.
        """
        ends = self._ends
        if now >= self._free:
            own = int(hold * pace)
            self._ends, self._taken, self._free = [now + own], now, now + own + then
            return own
        if now + hold * pace + then <= self._taken:  # by one that ran ahead of its time
            return int(hold * pace)
        while ends and ends[0] <= now:
            del ends[0]
        end = self._free + int((hold + handoff * len(ends)) * pace)
        ends.append(end)
        self._free = end + then
        return end - now
