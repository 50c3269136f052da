"""Snapshots on a hot standby: `model: csn`. See docs/reference/csn.md."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sim.csn.machine import Bounds, Standby
from sim.csn.monitor import PROPERTIES
from sim.csn.protocols import PROTOCOLS
from sim.neighbours.mechanism import Mechanism, Situation
from sim.scenario.models import Column, Model, Run

if TYPE_CHECKING:
    from pydantic import BaseModel

    from sim.scenario import Scenario


def _schema() -> type[BaseModel]:
    from sim.csn.schema import Workload

    return Workload


def _run(scenario: Scenario, protocol: Any) -> Run:
    from sim.csn.timed import run

    return run(scenario, protocol)


MECHANISM = Mechanism(
    name="csn",
    module="MCStandbySnapshots",
    designs=PROTOCOLS,
    properties=PROPERTIES,
    situations={
        "replay": Situation("Commits that span pages are replayed while a query runs.", {}),
        "startup": Situation("Replay begins among running and committed transactions.", {}),
        "mixed": Situation("Any step at any time, with aborts.", {"xids": 2, "subxid_cache": 0}),
    },
    bounds=Bounds,
    wider={"xids": 6, "snapshots": 3, "checks": 12},
    machine=Standby,
)

MODEL = Model(
    schema=_schema,
    protocols=lambda: PROTOCOLS,
    resolve=MECHANISM.resolve,
    default_protocols=("known-xids", "csn", "csn-cache4", "csn-radix"),
    run=_run,
    tables=(
        (
            Column("time\nper scan", "totals.seconds_per_scan", "s"),
            Column("SLRU\nlookups", "totals.lookups"),
            Column("page\nmisses", "totals.page_misses"),
            Column("cache\nmemory", "totals.cache_bytes", "bytes"),
            Column("wait at\nstartup", "totals.startup_wait_s", "s"),
        ),
    ),
)
