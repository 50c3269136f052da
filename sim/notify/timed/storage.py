"""The disks: WAL with group commit, and the SLRU's few buffers."""

from __future__ import annotations

from collections.abc import Callable
from random import Random

from sim.engine.kernel import SLEEP, Process, Work
from sim.notify.timed.costs import Costs


class Wal:
    """A commit record's way to the disk, and to a synchronous standby."""

    def __init__(
        self,
        costs: Costs,
        rng: Random,
        *,
        fsync: bool,
        standby: int,
        delay: Callable[[], int],
    ) -> None:
        """`delay` gives the commit_delay of a flush that is about to begin."""
        self._delay = delay
        self.write_time = round(costs.wal_write)
        self.flush_time = costs.wal_flush
        self.fsync = fsync
        self.standby = standby
        self.rng = rng
        self.commits = 0  # records inserted
        self.flushes = 0
        self.busy_time = self.standby_time = 0
        self._flushed = 0
        self._flushing = False
        self._waiters: dict[Process, None] = {}

    def commit(self, process: Process, *, replicates: bool = True) -> Work:
        """The waits of RecordTransactionCommit, which come before any lock is released."""
        if self.fsync:
            yield from self._flush(process)
        if self.standby and replicates:  # SyncRepWaitForLSN, in which any number wait at once
            self.standby_time += self.standby
            yield from process.kernel.sleep(process, self.standby)

    def _flush(self, process: Process) -> Work:
        """XLogFlush. One backend flushes all that is inserted; the others wait and look again."""
        self.commits += 1
        mine = self.commits
        while self._flushing and self._flushed < mine:
            self._waiters[process] = None
            yield SLEEP
        if self._flushed >= mine:
            return
        self._flushing = True
        began = process.kernel.clock.now
        if delay := self._delay():
            yield from process.kernel.sleep(process, delay)
        reach = self.commits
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
