"""The I/O worker queue as a step machine; specs/aio/IoWorkers.tla is its twin.

The life of one I/O:

1. Submit. Under the lock a backend puts it in the ring and picks a worker to wake.
2. SetLatch. Outside the lock it sets that worker's latch, which signals it if it sleeps.
3. Consume. Under the lock a worker takes it, and picks peers to wake for what is left.
4. Perform. The worker reads and verifies the pages. If the ring was full, the backend does.
5. WaitLatch, ResetLatch. A worker that finds the ring empty waits, resets and looks again.

Left out: workers that start or exit, failed I/Os, spurious wakeups and weak memory.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Final

from sim.aio.monitor import Monitor
from sim.aio.protocols import Protocol
from sim.base.text import some
from sim.core import bounds as core
from sim.core.bounds import bound
from sim.core.machine import Move, Variables
from sim.core.table import NO_ARG, Options, TableMachine
from sim.core.trace import Frame
from sim.search.tla import Record

SUBMIT: Final = "Submit"
CONSUME: Final = "Consume"
SET_LATCH: Final = "SetLatch"
PERFORM: Final = "Perform"
WAIT_LATCH: Final = "WaitLatch"
RESET_LATCH: Final = "ResetLatch"
# Where a process has no step of its own to take.
IDLE: Final = "Idle"
ASLEEP: Final = "Asleep"

MAX_BACKENDS = 10_000
MAX_WORKERS = 32  # MAX_IO_WORKERS
MAX_BATCH = 32  # PGAIO_SUBMIT_BATCH_SIZE
MAX_RING = 1 << 20
MAX_CONCURRENCY = 1000
MAX_IOS = 10**9


@dataclass(frozen=True)
class Bounds(core.Bounds):
    backends: int = bound(2, 1, MAX_BACKENDS, "backends that submit I/Os")
    workers: int = bound(2, 1, MAX_WORKERS, "I/O workers")
    ios: int = bound(3, 1, MAX_IOS, "I/Os in all")
    ring: int = bound(3, 2, MAX_RING, "slots in the ring, of which one stays empty")
    fanout: int = bound(2, 0, MAX_WORKERS, "peers that a worker may wake")
    concurrency: int = bound(3, 1, MAX_CONCURRENCY, "I/Os in flight for one backend")
    batch: int = bound(2, 1, MAX_BATCH, "I/Os in one submit")


class Queue(TableMachine):
    SOURCE: Final = {  # type: ignore[misc]
        SUBMIT: "pgaio_worker_submit",
        CONSUME: "IoWorkerMain",
        SET_LATCH: "SetLatch",
        PERFORM: "",
        WAIT_LATCH: "WaitLatch",
        RESET_LATCH: "ResetLatch",
    }
    INTERNAL = frozenset(SOURCE) - {SUBMIT}

    def __init__(self, protocol: Protocol, bounds: Bounds, situation: str = "") -> None:
        self.backends = [f"b{i + 1}" for i in range(bounds.backends)]
        self.workers = [f"w{i + 1}" for i in range(bounds.workers)]
        steps = {
            SUBMIT: self._submit,
            CONSUME: self._consume,
            SET_LATCH: self._set_latch,
            PERFORM: self._perform,
            WAIT_LATCH: self._wait_latch,
            RESET_LATCH: self._reset_latch,
        }
        super().__init__(self.backends + self.workers, steps)
        self.protocol = protocol
        self.bounds = bounds
        self.monitor = Monitor(self.report)
        self._masked = protocol.wake == "idle-mask"
        resets_last = protocol.reset == "after-wait"
        self._after_empty = WAIT_LATCH if resets_last else RESET_LATCH
        self._after_wait = RESET_LATCH if resets_last else CONSUME
        self._after_reset = CONSUME if resets_last else WAIT_LATCH

        self.ring: deque[int] = deque()
        self.idle = set(self.workers if self._masked else ())
        self.latch: set[str] = set()
        self.turn = dict.fromkeys(self.backends, 0)
        self.pc: dict[str, str] = dict.fromkeys(self.backends, IDLE)
        self.pc |= dict.fromkeys(self.workers, ASLEEP)
        self.to_wake: dict[str, list[str]] = {name: [] for name in self.processes}
        self.to_do: dict[str, list[int]] = {name: [] for name in self.processes}
        self.flight: dict[str, set[int]] = {name: set() for name in self.backends}
        self.owner: dict[int, str] = {}  # of each I/O in flight
        self.submitted = 0
        self._busy: set[str] = set()

    def options(self, backend: str) -> Options:
        pc, bounds = self.pc[backend], self.bounds
        if pc == IDLE:
            room = bounds.concurrency - len(self.flight[backend])
            return {SUBMIT: range(1, min(bounds.batch, room, bounds.ios - self.submitted) + 1)}
        return {} if pc == ASLEEP else {pc: NO_ARG}

    def _submit(self, backend: str, count: int) -> range:
        """pgaio_worker_submit_internal; one hold of AioWorkerSubmissionQueueLock."""
        ios = range(self.submitted + 1, self.submitted + count + 1)
        self.submitted += count
        self.flight[backend].update(ios)
        self.owner.update(dict.fromkeys(ios, backend))
        self.monitor.submitted(ios)
        fit = min(count, self.bounds.ring - 1 - len(self.ring))
        self.ring.extend(ios[:fit])
        if fit and self._masked:
            self.to_wake[backend] = self._choose_idle(1)
        elif fit:
            self.to_wake[backend] = [self.workers[self.turn[backend]]]
            self.turn[backend] = (self.turn[backend] + 1) % len(self.workers)
        if fit < count and self.protocol.overflow != "none":
            self.to_do[backend] = list(ios if self.protocol.overflow == "all" else ios[fit:])
        self._go_on(backend)
        return ios

    def _choose_idle(self, most: int) -> list[str]:
        chosen = [each for each in self.workers if each in self.idle][:most] if self.idle else []
        self.idle.difference_update(chosen)
        return chosen

    def _consume(self, worker: str, _: int) -> int | None:
        """The top of IoWorkerMain's loop; one hold of the lock."""
        if not self.ring:
            if self._masked:
                self.idle.add(worker)
            self._go(worker, self._after_empty)
            return None
        io = self.ring.popleft()
        self.idle.discard(worker)
        self.to_wake[worker] = self._choose_idle(min(len(self.ring), self.bounds.fanout))
        self.to_do[worker] = [io]
        self._go_on(worker)
        return io

    def _set_latch(self, process: str, _: int) -> tuple[str, bool]:
        """Returns the latch's owner, and whether that was signalled."""
        worker = self.to_wake[process].pop(0)
        signalled = worker not in self.latch and self.pc[worker] == ASLEEP
        self.latch.add(worker)
        if signalled:
            self._go(worker, self._after_wait)
        self._go_on(process)
        return worker, signalled

    def _perform(self, process: str, _: int) -> tuple[int, str | None]:
        """Returns the I/O, and the backend that this completes it for."""
        io = self.to_do[process].pop(0)
        if owner := self.owner.pop(io, None):
            self.flight[owner].remove(io)
        self.monitor.performed(process, io)
        self._go_on(process)
        return io, owner

    def _wait_latch(self, worker: str, _: int) -> None:
        self._go(worker, self._after_wait if worker in self.latch else ASLEEP)

    def _reset_latch(self, worker: str, _: int) -> None:
        self.latch.discard(worker)
        self._go(worker, self._after_reset)

    def _go_on(self, process: str) -> None:
        """Outside the lock, a process sets latches, then performs I/Os, then goes round."""
        if self.to_wake[process]:
            self._go(process, SET_LATCH)
        elif self.to_do[process]:
            self._go(process, PERFORM)
        else:
            self._go(process, IDLE if process in self.flight else CONSUME)

    def _go(self, process: str, pc: str) -> None:
        self.pc[process] = pc
        if pc in (IDLE, ASLEEP):
            self._busy.discard(process)
            if not self._busy:
                self.monitor.quiet(process, self.ring)
        else:
            self._busy.add(process)

    def state(self) -> Variables:
        return {
            "ring": tuple(self.ring),
            "idle": frozenset(self.idle),
            "latch": frozenset(self.latch),
            "turn": Record((name, turn + 1) for name, turn in self.turn.items()),
            "pc": Record(self.pc),
            "toWake": Record((name, tuple(each)) for name, each in self.to_wake.items()),
            "toDo": Record((name, tuple(each)) for name, each in self.to_do.items()),
            "flight": Record((name, frozenset(each)) for name, each in self.flight.items()),
            "done": tuple(map(self.monitor.times_performed, range(1, self.submitted + 1))),
        }

    def frame(self, watched: Collection[str] | None = None) -> Frame:
        return {
            "ring": list(self.ring),
            "idle": [each for each in self.workers if each in self.idle],
            "latches": [each for each in self.workers if each in self.latch],
        }

    def note(self, move: Move, outcome: Any) -> str:
        name, step, _ = move
        wake = f"; will wake {some(self.to_wake[name])}" if self.to_wake[name] else ""
        if step == SUBMIT:
            left = [io for io in outcome if io not in self.ring]
            return f"I/O {some(outcome)}" + (f"; no room for {some(left)}" if left else "") + wake
        if step == CONSUME:
            return f"takes I/O {outcome}{wake}" if outcome else "finds the ring empty"
        if step == SET_LATCH:
            return f"wakes {outcome[0]}" if outcome[1] else f"{outcome[0]} is awake, so no signal"
        if step == WAIT_LATCH:
            return "sleeps" if self.pc[name] == ASLEEP else "it is set, so returns at once"
        return f"I/O {outcome[0]}" if step == PERFORM else ""

    def setting(self) -> str:
        return (
            f"Backends {some(self.backends)}. Workers {some(self.workers)}, asleep at first. "
            f"The ring holds {self.bounds.ring - 1}."
        )
