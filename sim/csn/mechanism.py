"""Its protocols, situations and columns, as a Mechanism."""

from __future__ import annotations

from functools import partial

from sim.core.mechanism import Column, Mechanism, Situation, by_name
from sim.csn.machine import Bounds, Standby
from sim.csn.monitor import PROPERTIES
from sim.csn.protocols import PROTOCOLS
from sim.csn.schema import Workload
from sim.csn.timed import run
from sim.search.by_tlc import invariants_spec

CSN = Mechanism(
    name="csn",
    protocols=PROTOCOLS,
    properties=PROPERTIES,
    situations=by_name(
        Situation("replay", "Commits that span pages are replayed while a query runs.", {}),
        Situation("startup", "Replay begins among running and committed transactions.", {}),
        Situation("mixed", "Any step at any time, with aborts.", {"xids": 2, "subxid_cache": 0}),
    ),
    bounds=Bounds(),
    wider={"xids": 6, "snapshots": 3, "checks": 12},
    machine=lambda model: Standby(model.protocol, model.bounds, model.situation_name),
    spec=partial(invariants_spec, module="MCStandbySnapshots"),
    schema=Workload,
    tested_by=dict.fromkeys(PROPERTIES, "Check"),
    default_protocols=("known-xids", "csn", "csn-cache4", "csn-radix"),
    simulate=run,
    labels={"spacing": "spacing (XIDs)"},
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
