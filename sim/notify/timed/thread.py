"""Several clients in one thread, as in pgbench -j or an event loop."""

from __future__ import annotations

from collections import deque

from sim.engine.kernel import SLEEP, Kernel, Process, Work


class Thread:
    """Runs each of its fibers until that one would sleep, and sleeps when all of them do."""

    def __init__(self, kernel: Kernel) -> None:
        self.runnable: deque[Fiber] = deque()
        self.process = kernel.spawn(self._main(), asleep=True)

    def _main(self) -> Work:
        while True:
            if not self.runnable:
                yield SLEEP
                continue
            fiber = self.runnable.popleft()
            for work in fiber.work:
                spent, fiber.debt = max(0, work) + fiber.debt, 0
                fiber.used += spent
                if spent:
                    yield spent
                if work == SLEEP:
                    break
            if fiber.woken:
                fiber.woken = False
                self.runnable.append(fiber)
            else:
                fiber.asleep = True


class Fiber(Process):
    """To its own code and to those that wake it, it is a process."""

    __slots__ = ("thread",)

    def __init__(self, thread: Thread, work: Work) -> None:
        super().__init__(thread.process.kernel, work)
        self.thread = thread

    def wake(self, delay: int = 0) -> int:
        if not self.asleep:
            self.woken = True
            return 0
        self.asleep = False
        self.thread.runnable.append(self)
        return self.thread.process.wake(delay)
