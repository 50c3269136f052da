"""Its protocols, situations and columns, as a Mechanism."""

from __future__ import annotations

from functools import partial

from sim.aio.machine import Bounds, Queue
from sim.aio.monitor import PROPERTIES
from sim.aio.protocols import PROTOCOLS
from sim.aio.schema import Workload
from sim.aio.timed import run
from sim.core.mechanism import Column, Mechanism, Situation, by_name
from sim.search.by_tlc import invariants_spec

AIO = Mechanism(
    name="aio",
    protocols=PROTOCOLS,
    properties=PROPERTIES,
    situations=by_name(
        Situation("overflow", "Two backends race for a ring that their I/Os overfill.", {}),
        Situation(
            "fanout",
            "One backend's batches, and three workers that wake each other.",
            {"backends": 1, "workers": 3, "ring": 4, "batch": 3},
        ),
    ),
    bounds=Bounds(),
    wider={"backends": 3, "workers": 3, "ios": 12},
    machine=lambda model: Queue(model.protocol, model.bounds, model.situation_name),
    spec=partial(invariants_spec, module="MCIoWorkers"),
    schema=Workload,
    tested_by={"ExactlyOnce": "Submit", "NoStranded": "Submit"},
    default_protocols=("idle-mask", "round-robin"),
    simulate=run,
    labels={"ring": "ring size (I/Os)"},
    tables=(
        (
            Column("scans/s", "totals.transactions_per_s"),
            Column("wakeups", "totals.wakeups"),
            Column("needless", "totals.needless_wakeups"),
            Column("sync\nI/O", "totals.synchronous_share", "share"),
            Column("worker\nCPU", "totals.worker_cpu", "share"),
            Column("backend\nCPU", "totals.backend_cpu", "share"),
        ),
    ),
)
