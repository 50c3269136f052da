"""The I/O worker queue of PostgreSQL 18: `model: aio`. See docs/reference/aio.md."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sim.aio.machine import Bounds, Queue
from sim.aio.monitor import PROPERTIES
from sim.aio.protocols import PROTOCOLS
from sim.neighbours.mechanism import Mechanism, Situation
from sim.scenario.models import Column, Model, Run

if TYPE_CHECKING:
    from pydantic import BaseModel

    from sim.scenario import Scenario


def _schema() -> type[BaseModel]:
    from sim.aio.schema import Workload

    return Workload


def _run(scenario: Scenario, protocol: Any) -> Run:
    from sim.aio.timed import run

    return run(scenario, protocol)


MECHANISM = Mechanism(
    name="aio",
    module="MCIoWorkers",
    designs=PROTOCOLS,
    properties=PROPERTIES,
    situations={
        "overflow": Situation("Two backends race for a ring that their I/Os overfill.", {}),
        "fanout": Situation(
            "One backend's batches, and three workers that wake each other.",
            {"backends": 1, "workers": 3, "ring": 4, "batch": 3},
        ),
    },
    bounds=Bounds,
    wider={"backends": 3, "workers": 3, "ios": 12},
    machine=Queue,
)

MODEL = Model(
    schema=_schema,
    protocols=lambda: PROTOCOLS,
    resolve=MECHANISM.resolve,
    default_protocols=("idle-mask", "round-robin"),
    run=_run,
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
