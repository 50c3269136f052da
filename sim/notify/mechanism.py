"""The notify queue as a Mechanism: its protocols, situations, drivers and columns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from sim.core.mechanism import Column, Mechanism, Model, Situation
from sim.core.protocol import BaseProtocol
from sim.core.run import Run
from sim.core.trace import Trace
from sim.notify.checking import situations
from sim.notify.checking.exhaustive import TESTED_BY, ExhaustiveModel
from sim.notify.checking.schedules import Stalls
from sim.notify.checking.sessions import Bounds
from sim.notify.checking.spec import spec
from sim.notify.faults import FAULTS
from sim.notify.machine.machine import properties
from sim.notify.machine.monitor import PROPERTIES
from sim.notify.machine.state import Geometry
from sim.notify.protocols.catalog import BUNDLED
from sim.notify.protocols.plugins import refuse_mistakes
from sim.notify.protocols.protocol import Protocol
from sim.notify.scripts.advice import run_advised
from sim.notify.timed.run import run_workload
from sim.notify.timed.schema import Workload
from sim.notify.traces.adapter import Adapter, Setup
from sim.scenario import Scenario


class _Notify(Mechanism):
    def names(self, protocol: Any) -> Mapping[str, str]:
        return properties(protocol)

    def refuse_mistakes(self, protocol: Any) -> None:
        refuse_mistakes(protocol)

    def situation(self, name: str) -> situations.Situation:
        return situations.situation(name)

    def model(
        self, protocol: Any, situation: str, changes: Mapping[str, int], *, wide: bool = False
    ) -> Model:
        found = self.situation(situation)
        return Model(self, protocol, found.within(changes, wide=wide).under(protocol), found)

    def tiny(self, model: Model) -> Model:
        """With users' names as the spec has them, and no bound that the user has lowered undone."""
        found = model.situation
        tiny, own = dict(found.tiny or {"entries": 2, "batch": 1}), found.within({})
        for name in ("notifiers", "listeners", "entries", "batch", "channels", "commands"):
            if (given := getattr(model.bounds, name)) < getattr(own, name):
                tiny[name] = min(given, tiny.get(name, given))
        # The situation's event may need more than tiny bounds leave.
        bounds = replace(found, needs=()).within(tiny).under(model.protocol)
        groups = tuple(each.renamed() for each in found.groups)
        return replace(model, bounds=bounds, situation=replace(found, groups=groups))

    def smaller(self, model: Model) -> Iterator[Model]:
        """With one listener at least, or a new fault could turn into the lone first LISTEN's."""
        most = model.bounds.listeners
        if "listeners" in model.situation.counts:
            for count in range(min(1, model.situation.bounds.get("listeners", 1)), most):
                yield replace(model, bounds=replace(model.bounds, listeners=count))
        yield model

    def saved(self, protocol: BaseProtocol, trace: Trace) -> Model:
        """A trace has its whole setup, so its situation may have changed or be a file long gone."""
        backends = trace.get("backends", [])
        if "geometry" not in trace or trace["geometry"].keys() != Geometry().as_json().keys():
            raise ValueError(f"geometry: expected just {', '.join(Geometry().as_json())}")
        if not backends or not all("database" in e and "channels" in e for e in backends):
            raise ValueError("backends: each needs its database and channels")
        if len({each["name"] for each in backends}) < len(backends):
            raise ValueError("two backends have the same name")
        setup = Setup(Geometry(**trace["geometry"]), backends, trace.get("bounds", {}))
        return Model(self, protocol, setup, Situation(trace.get("situation", "")))


def _simulate(scenario: Scenario, protocol: Protocol) -> Run:
    if scenario.script is None:
        return run_workload(scenario, protocol, more_seeds=True)
    return run_advised(scenario, protocol)


NOTIFY = _Notify(
    name="notify",
    protocols=BUNDLED,
    default_protocols=("pg18", "pg19"),
    properties=PROPERTIES,
    temporal={
        "Refinement": "Clients see nothing that one ordered log of commits would not allow.",
        "EventuallyDelivered": "Once traffic stops, all that is owed is in the end delivered.",
        "TailCatchesUp": "Once traffic stops, no idle listener keeps the tail far behind.",
    },
    failures={
        "Refinement": "no action of the abstract spec Delivery allows the last step",
        "EventuallyDelivered": "no server step is enabled, yet a notification is still owed",
        "TailCatchesUp": "no server step is enabled, yet a listener holds the tail far behind",
    },
    liveness=("EventuallyDelivered", "TailCatchesUp"),
    faults={name: str(each) for name, each in FAULTS.items()},
    tested_by=TESTED_BY,
    situations=situations.SITUATIONS,
    bounds=Bounds(),
    machine=lambda model: (
        Adapter(model) if isinstance(model.bounds, Setup) else ExhaustiveModel(model)
    ),
    spec=spec,
    walk=Stalls,
    schema=Workload,
    speaks_sql=True,
    simulate=_simulate,
    labels={
        "wakeups": "wakeups",
        "needless_wakeups": "needless wakeups",
        "deliveries": "notifications delivered",
        "signals": "signals sent",
        "peak_queue_pages": "largest queue (pages)",
        "queue_pages": "queue size (pages)",
        "writer_lock_waiters": "backends waiting for the writer lock",
        "queue_lock_waiters": "backends waiting for NotifyQueueLock",
        "run_queue": "processes waiting for a core",
        "seconds_to_full": "time to a full queue (s)",
        "backlog": "transactions due but not begun",
        "missed": "notifications missed while disconnected",
    },
    tables=(
        (
            Column("wakeups", "totals.wakeups"),
            Column(
                "needless", "totals.needless_wakeups", note="A needless wakeup delivers nothing."
            ),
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
