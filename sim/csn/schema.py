"""The keys of a scenario with `model: csn`."""

from __future__ import annotations

from typing import Annotated, Self

from pydantic import Field, model_validator

from sim.csn.machine import BUFFERS, MOST, Bounds
from sim.scenario.fields import At, Count, Duration, Span, Strict

_MOST_XIDS = 100_000
_MOST_SUBTRANSACTIONS = 20_000
_MOST_ROWS = 10**9  # half an hour's work
_MOST_RECORDS = 1000
_SECOND = 10**9
Positive = Annotated[Count, Field(ge=1)]
Buffers = Annotated[Positive, Field(le=131_072)]

#: PostgreSQL's sizes: 8 bytes a CSN, and PGPROC_MAX_CACHED_SUBXIDS.
REAL = Bounds(xids=MOST, snapshots=MOST, checks=MOST, page_size=1024, subxid_cache=64, cache_size=4)


class Costs(Strict):
    """Nanoseconds. The first three are fitted, by the study csn-figures; the rest are assumed."""

    row: Span = 40
    lookup: Duration = 12
    page_miss: Duration = 1_681
    list_search: Duration = 1
    cache_probe: Duration = 1


class Startup(Strict):
    """Times from the start of replay."""

    consistent_at: Duration = _SECOND
    first_running_xacts: Duration = _SECOND
    running_xacts_every: Span = 15 * _SECOND
    transactions_end_at: Duration = 60 * _SECOND

    @model_validator(mode="after")
    def _check(self) -> Self:
        if max(self.transactions_end_at, self.consistent_at) > (
            self.first_running_xacts + _MOST_RECORDS * self.running_xacts_every
        ):
            cause = f"the startup takes over the limit of {_MOST_RECORDS:,} running-xacts records"
            raise At(f"{cause}; raise running_xacts_every")
        return self


class Workload(Strict):
    transactions: Annotated[Positive, Field(le=_MOST_XIDS)] = 100  # open at once
    #: In each. If there are any, it is they that deleted the rows.
    subtransactions: Annotated[Count, Field(le=_MOST_SUBTRANSACTIONS)] = 0
    spacing: Annotated[Positive, Field(le=MOST)] = 1  # from one of those XIDs to the next
    rows: Annotated[Positive, Field(le=_MOST_ROWS)] = 100_000
    scans: Annotated[Positive, Field(le=10_000)] = 1  # each with a new snapshot
    #: Pages of 1,024 and of 2,048 XIDs. The least recently used leaves.
    csn_buffers: Buffers = BUFFERS
    subtransaction_buffers: Buffers = BUFFERS
    startup: Startup = Startup()
    costs: Costs = Costs()

    @model_validator(mode="after")
    def _check(self) -> Self:
        xids = self.transactions * (1 + self.subtransactions)
        if xids > _MOST_XIDS:
            raise At(f"{xids:,} open XIDs are over the limit of {_MOST_XIDS:,}", "subtransactions")
        if 2 * (xids * self.spacing + 1) >= MOST:
            raise At("the XIDs are so far apart that they would wrap around", "spacing")
        if self.rows * self.scans > _MOST_ROWS:
            raise At(f"the scans are over the limit of {_MOST_ROWS:,} rows in all", "scans")
        return self
