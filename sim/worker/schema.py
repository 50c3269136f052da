"""The keys of a scenario with `model: worker`. docs/guides/workers.md explains each."""

from __future__ import annotations

from typing import Annotated, Self

from pydantic import Field, model_validator

from sim.scenario.fields import At, Count, Duration, Rate, Span, Strict
from sim.worker.machine import ENDLESS, MOST_WORKERS, Bounds

_S = 10**9
_MOST_STEPS = 3 * 10**7  # some minutes' work


class Workload(Strict):
    workers: Annotated[Count, Field(ge=1, le=MOST_WORKERS)] = 4
    #: Of transactions, which arrive at random.
    rate: Annotated[Rate, Field(gt=0)] = 10.0
    batch: Annotated[Count, Field(ge=1, le=1000)] = 1
    work: Duration = _S // 100
    round_trip: Span = _S // 1000
    #: In place of each protocol's own.
    poll: Duration | None = None
    #: The mean time between two, for each worker; 0 for never.
    disconnect_every: Duration = 0
    silence_every: Duration = 0
    reconnect_after: Duration = _S
    heartbeat_after: Duration = 10 * _S
    #: The share of transactions after which the producer crashes.
    crashes: Annotated[float, Field(ge=0, le=1)] = 0
    duration: Span = 60 * _S

    @model_validator(mode="after")
    def _check(self) -> Self:
        timers = (self.poll, self.disconnect_every, self.silence_every)
        per_second = self.rate + sum(_S / each for each in timers if each)
        steps = (4 * per_second * self.workers + self.rate * self.batch) * self.duration / _S
        if steps > _MOST_STEPS:
            cause = f"the run could take {steps:.0e} steps, over the limit of {_MOST_STEPS:.0e}"
            raise At(f"{cause}; shorten it", "duration")
        return self

    def bounds(self) -> Bounds:
        return Bounds(self.workers, 0, ENDLESS, self.batch, ENDLESS, ENDLESS, ENDLESS)
