"""The disks: WAL with group commit, and the SLRU's few buffers."""

from __future__ import annotations

from random import Random

from sim.engine.kernel import SLEEP, Process, Work


class Wal:
    """XLogFlush. One backend flushes all that has been inserted; the others wait and look again."""

    def __init__(self, write_time: float, flush_time: float, rng: Random) -> None:
        self.write_time = round(write_time)
        self.flush_time = flush_time
        self.rng = rng
        self.commits = 0  # records inserted
        self.flushes = 0
        self.busy_time = 0
        self._flushed = 0
        self._flushing = False
        self._waiters: dict[Process, None] = {}

    def flush(self, process: Process) -> Work:
        self.commits += 1
        mine = self.commits
        while self._flushing and self._flushed < mine:
            self._waiters[process] = None
            yield SLEEP
        if self._flushed >= mine:
            return
        self._flushing = True
        reach, began = self.commits, process.kernel.clock.now
        duration = int(self.flush_time * self.rng.uniform(0.8, 1.2))
        # fdatasync waits for the write and then for the disk's cache, and needs a core after each.
        for _ in range(2):
            yield self.write_time // 2
            yield from process.kernel.sleep(process, duration // 2)
        self._flushed, self._flushing = reach, False
        self.flushes += 1
        self.busy_time += process.kernel.clock.now - began
        waiters, self._waiters = self._waiters, {}
        yield sum(waiter.wake() for waiter in waiters)


class Slru:
    """notify_buffers. Writers keep the newest pages in; older ones share what readers free."""

    def __init__(self, buffers: int) -> None:
        self.buffers = buffers
        self.misses = 0
        self._old: dict[int, None] = {}  # least recently used first

    def is_miss(self, page: int, head_page: int) -> bool:
        if head_page - page < self.buffers - len(self._old) // 2:
            return False
        missed = self._old.pop(page, True) is True
        self._old[page] = None
        if len(self._old) >= self.buffers:
            del self._old[next(iter(self._old))]
        self.misses += missed
        return missed
