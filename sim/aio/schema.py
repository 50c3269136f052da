"""The keys of a scenario with `model: aio`."""

from __future__ import annotations

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from sim.aio import machine
from sim.scenario.fields import MAX_REPLICATIONS, At, Cores, Count, Duration, Span, Strict

PAGES_PER_IO = 16  # io_combine_limit
_MOST_IOS = 10**8  # an hour's work
Positive = Annotated[Count, Field(ge=1)]


def _power_of_two(size: int) -> int:
    """pg_nextpower2_32, as PostgreSQL finds a slot by masking."""
    return 1 << (size - 1).bit_length()


class Costs(Strict):
    """Nanoseconds. The first three are fitted, by the study aio-figures; the rest are assumed."""

    #: CPU for one I/O, and for its checksums, paid by whoever performs it. Only the sum is fitted.
    read: Span = 19_200
    completion: Duration = 19_200
    scan: Duration = 57_400  # the backend's use of one I/O's pages
    device: Duration = 0  # a wait off the CPU, for each I/O
    lock: Span = 100
    latch: Duration = 50
    signal: Duration = 1_000
    context_switch: Duration = 1_000
    idle_exit: Duration = 3_000


class Workload(Strict):
    backends: Annotated[Positive, Field(le=machine.MAX_BACKENDS)] = 32
    workers: Annotated[Positive, Field(le=machine.MAX_WORKERS)] = 3
    #: Slots, of which one stays empty. It is rounded up to a power of two.
    ring: Annotated[Count, Field(ge=2, le=machine.MAX_RING), AfterValidator(_power_of_two)] = 64
    #: Peers that a worker may wake.
    fanout: Annotated[Count, Field(le=machine.MAX_WORKERS)] = 2
    #: The most I/Os in one submit, and in flight for one backend.
    batch: Annotated[Positive, Field(le=machine.MAX_BATCH)] = machine.MAX_BATCH
    effective_io_concurrency: Annotated[Positive, Field(le=machine.MAX_CONCURRENCY)] = 16
    #: In pages. GetPinLimit() at PostgreSQL 18's default settings.
    pin_limit: Annotated[Positive, Field(le=2**30)] = 94
    ios_per_scan: Annotated[Positive, Field(le=machine.MAX_IOS)] = 8192  # a table of 1 GB
    cores: Cores = 24
    duration: Span = 50_000_000
    warmup: Duration = 10_000_000
    replications: Annotated[Positive, Field(le=MAX_REPLICATIONS)] = 1
    costs: Costs = Costs()

    @model_validator(mode="after")
    def _check(self) -> Self:
        costs = self.costs
        cpu = min(self.cores, self.backends + self.workers) * (self.warmup + self.duration)
        ios = self.replications * cpu / (costs.read + costs.completion + costs.scan + costs.lock)
        if ios > _MOST_IOS:
            cause = f"the run could take {ios:.0e} I/Os, over the limit of {_MOST_IOS:.0e}"
            raise At(f"{cause}; shorten it, as rates need no more", "duration")
        return self

    def look_ahead(self) -> int:
        """I/Os in flight for one backend, each of which pins its pages."""
        return min(self.effective_io_concurrency, max(1, self.pin_limit // PAGES_PER_IO))

    def bounds(self) -> machine.Bounds:
        return machine.Bounds(
            backends=self.backends,
            workers=self.workers,
            ios=machine.MAX_IOS,
            ring=self.ring,
            fanout=self.fanout,
            concurrency=self.look_ahead(),
            batch=self.batch,
        )
