"""Its protocols, situations and columns, as a Mechanism."""

from __future__ import annotations

from dataclasses import replace

from sim.core.mechanism import Column, Mechanism, Model, Situation, Spec, by_name
from sim.search.by_tlc import invariants_spec
from sim.worker.advice import advise
from sim.worker.machine import FIRST_LISTEN, NO_STRANDED_JOB, Bounds, Workers
from sim.worker.protocols import PROTOCOLS
from sim.worker.schema import Workload
from sim.worker.timed import run


def _spec(model: Model) -> Spec:
    spec = invariants_spec(model, "Workers")
    constants = [each for each in spec.constants if not each.startswith(("Poll ", "Situation "))]
    return replace(spec, constants=constants, library=spec.library[:1])


WORKER = Mechanism(
    name="worker",
    protocols=PROTOCOLS,
    default_protocols=("worker",),
    properties={
        NO_STRANDED_JOB: "When all is quiet, and a worker takes itself to be connected, no "
        "committed job is waiting."
    },
    faults={
        FIRST_LISTEN: "a known fault of released PostgreSQL: with no other listener, a LISTEN can "
        "miss the notification of a commit that is under way"
    },
    tested_by={NO_STRANDED_JOB: "COMMIT"},
    situations=by_name(
        Situation("starting", "A worker starts during traffic.", {"starting": 1}),
        Situation("lost-connection", "A worker loses its connection.", {"disconnects": 1}),
        Situation("silent-death", "A worker's connection dies in silence.", {"silences": 1}),
        Situation(
            "merged",
            "One transaction inserts several jobs, whose equal notifications merge.",
            {"inserts": 3, "batch": 2},
        ),
        Situation(
            "competing",
            "Two workers compete for jobs; one starts late, and one may lose its connection.",
            {"workers": 2, "starting": 1, "batch": 2, "disconnects": 1},
        ),
        Situation("producer-crash", "The producer may crash at any point.", {"crashes": 1}),
    ),
    bounds=Bounds(),
    wider={"inserts": 5},
    machine=Workers,
    spec=_spec,
    advise=advise,
    schema=Workload,
    simulate=run,
    labels={"empty_fetches": "fetches that found nothing", "poll": "poll interval"},
    tables=(
        (
            Column("jobs", "totals.jobs"),
            Column("wait\np50", "latency.wait.p50_ms", "ms"),
            Column("wait\np99", "latency.wait.p99_ms", "ms"),
            Column("wait\nmax", "latency.wait.max_ms", "ms"),
            Column("empty\nfetches", "totals.empty_fetches"),
            Column("still\nwaiting", "totals.still_waiting", hide_zeros=True),
        ),
    ),
)
