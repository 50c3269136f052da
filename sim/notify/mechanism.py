"""The notify queue as a scenario's `model`: its schema, protocols, drivers and columns."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sim.notify.protocols import registry
from sim.scenario.models import Column, Model, Run

if TYPE_CHECKING:
    from pydantic import BaseModel

    from sim.notify.protocols.protocol import Protocol
    from sim.scenario import Scenario


def _schema() -> type[BaseModel]:
    from sim.notify.timed.schema import Workload

    return Workload


def _run(scenario: Scenario, protocol: Protocol) -> Run:
    if scenario.script is not None:
        from sim.notify.script import run_script

        return run_script(scenario, protocol)
    from sim.notify.timed import run_workload

    return run_workload(scenario, protocol)


MODEL = Model(
    schema=_schema,
    protocols=registry.protocols,
    resolve=registry.resolve,
    default_protocols=("pg18", "pg19"),
    run=_run,
    tables=(
        (
            Column("wakeups", "totals.wakeups"),
            Column("needless", "totals.needless_wakeups"),
            Column("signals", "totals.signals"),
            Column("delivered", "totals.deliveries"),
            Column("peak\npages", "totals.peak_queue_pages"),
        ),
        (
            Column("txn/s", "totals.transactions_per_s", hide_zeros=True),
            Column("delivered\nper s", "totals.deliveries_per_s", hide_zeros=True),
            Column("commit\np50", "latency.commit.p50_ms", "ms"),
            Column("commit\np99", "latency.commit.p99_ms", "ms"),
            Column("delivery\np50", "latency.delivery.p50_ms", "ms"),
            Column("delivery\np99", "latency.delivery.p99_ms", "ms"),
        ),
        (
            Column("failed\ntxns", "totals.failed_transactions", hide_zeros=True),
            Column("backlog\nof txns", "totals.backlog", hide_zeros=True),
            Column("missed while\ndisconnected", "totals.missed", hide_zeros=True),
            Column("queue\nfull in", "queue.seconds_to_full", "s"),
        ),
    ),
)
