"""A workload on a real server: set up, warm up, measure, stop the traffic, drain and check."""

from __future__ import annotations

import gc
import selectors
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from time import monotonic_ns, process_time_ns
from typing import TYPE_CHECKING, cast

from sim.core.registry import resolve
from sim.core.run import Run, SessionFigures
from sim.notify.machine.machine import Machine
from sim.notify.machine.state import Geometry
from sim.notify.timed.run import drive
from sim.notify.timed.schema import PROGRAMS, Group, Workload
from sim.server.backends import TRACING, look, traced_wakeups
from sim.server.cluster import Cluster, without_libpq_variables
from sim.server.history import NEVER
from sim.server.runs.loop import Loop
from sim.server.runs.pools import poolers
from sim.server.runs.sessions import Sessions
from sim.sql import statement as kinds

if TYPE_CHECKING:
    from sim.scenario import Scenario
    from sim.sql import Program

Counts = dict[str, Counter[str]]  # by group

_COUNTED = (
    "transactions",
    "failed_transactions",
    "handler_runs",
    "deliveries",
    "reconnects",
    "batches",
)
_MODEL_ONLY = ("profile", "cores", "costs", "faults", "replications", "synchronous_standby")
_MODEL_ONLY_OF_A_GROUP = ("client_delay", "round_trip", "socket_buffer", "connection")
_TRUE = ("on", "true", "yes", "1")
_SATURATED = 0.85  # of one core


def run_workload(scenario: Scenario, cluster: Cluster) -> Run:
    workload: Workload = scenario.workload
    groups = workload.sessions.values()
    _refuse_endless_handlers(scenario, cluster)
    if workload.batcher and scenario.schema is not None:
        cause = "a server runs statements as written under a `schema`, so it cannot batch for them"
        raise scenario.error(cause, "batcher")
    most = sum(keys.count for keys in groups) + bool(workload.batcher) * len(groups)
    sessions = Sessions(cluster, scenario, most, TRACING if _traced(scenario) else {})
    finite = any(keys.loop and keys.count for keys in groups)

    with (
        selectors.DefaultSelector() as selector,
        poolers(scenario, cluster) as sessions.poolers,
        without_libpq_variables(),  # throughout, or one login would restore them under another
        ThreadPoolExecutor(max(1, most)) as logins,
        _no_collections(),
    ):
        loop = Loop(scenario, sessions, selector, logins)
        for client in loop.clients:
            client.set_up()
        sessions.settle()
        before = _counts(loop)
        loop.begin()
        start = loop.began
        if workload.warmup:
            loop.run(start + workload.warmup, may_run_out=False)
            if finite and not loop.loops_left:
                raise scenario.error("on the server every loop ends during the warm-up", "warmup")
            loop.sqlstates.clear()
            before, start = _counts(loop), monotonic_ns()
        for pooler in sessions.poolers.values() if workload.warmup else ():
            pooler.begin()
        cpu = process_time_ns()
        end = start + workload.duration if workload.duration else NEVER
        ran_out = loop.run(end, may_run_out=finite or not workload.duration)
        stopped = monotonic_ns()
        busy = (process_time_ns() - cpu) / max(1, stopped - start)
        at_end = _since(before, _counts(loop))
        loop.stop()
        sessions.end_transactions()
        drained = _since(before, _counts(loop))
        pools = {name: each.figures() for name, each in sessions.poolers.items()}
        run = sessions.conclude([program for keys in groups for program in _programs(keys)])

    end = max(loop.last_activity, loop.loops_end or 0) if ran_out else stopped
    seconds, loop_seconds = (end - start) / 1e9, ((loop.loops_end or end) - start) / 1e9
    results: dict[str, dict[str, float]] = {}
    for name, keys in loop.groups.items():
        results[name] = {key: drained[name][key] for key in _COUNTED} | {
            "transactions_per_s": _per(at_end[name]["transactions"], loop_seconds),
            "deliveries_per_s": _per(at_end[name]["received"], seconds),
            **_wakeups(scenario, keys, drained[name]),
        }
    observed = [
        key for key in next(iter(results.values())) if all(key in each for each in results.values())
    ]
    totals = {key: round(sum(each[key] for each in results.values()), 3) for key in observed}
    if not sessions.unseen:
        totals["notifications"] = sum(each["notifications"] for each in drained.values())
    if pools:
        run["pools"] = pools
    run["notes"] += _notes(workload, results, busy)
    return run | {
        "duration_s": seconds,
        "totals": totals,
        "sessions": cast(dict[str, SessionFigures], results),
        "sqlstates": dict(loop.sqlstates),
        "client_busy": round(busy, 3),
    }


def _traced(scenario: Scenario) -> bool:
    return scenario.settings.for_server().get("trace_notify", "").lower() in _TRUE


def _programs(keys: Group) -> list[Program]:
    return [program for key in PROGRAMS if (program := getattr(keys, key))]


def _refuse_endless_handlers(scenario: Scenario, cluster: Cluster) -> None:
    """Only the model can tell which notification set off which, and so whether that ends."""
    workload: Workload = scenario.workload
    handlers = [keys.on_notify for keys in workload.sessions.values() if keys.on_notify]
    if not workload.duration and any(each.notifications for each in handlers):
        drive(scenario, Machine(resolve(cluster.build.protocol), Geometry.of(scenario.settings)))


@contextmanager
def _no_collections() -> Iterator[None]:
    """The histories grow without cycles, and a collection would stall every client."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _counts(loop: Loop) -> Counts:
    counts: Counts = {name: Counter() for name in loop.groups}
    traced = traced_wakeups(loop.sessions.cluster) if _traced(loop.scenario) else Counter()
    for client in loop.clients:
        own = counts[client.group]
        own.update(client.counts)
        for connection in client.connections:
            own["deliveries"] += connection.deliveries
            own["notifications"] += connection.history.notifications
        if not client.pooler:
            _count_wakeups(own, traced, [each.pid for each in client.connections])
            own["unseen"] += not client.connection
    for name, pooler in loop.sessions.poolers.items():
        for pid in pooler.pids():
            _count_wakeups(counts[name], traced, [pid])
    return counts


def _count_wakeups(own: Counter[str], traced: Counter[int], pids: list[int]) -> None:
    """Only the last of these processes may still be there."""
    own["traced"] += sum(traced[pid] for pid in pids)
    if pids and (seen := look(pids[-1])):
        own["sleeps"] += seen.sleeps
    else:
        own["unseen"] += 1


def _since(before: Counts, now: Counts) -> Counts:
    since = {name: now[name] - before[name] for name in now}
    for name in now:
        since[name]["unseen"] = now[name]["unseen"]
    return since


def _wakeups(scenario: Scenario, keys: Group, counts: Counter[str]) -> dict[str, int]:
    """What can be told of a group's wakeups. A backend also sleeps after each statement."""
    statements = [each for program in _programs(keys) for each in program.statements]
    unseen = scenario.schema is not None and any(each.foreign for each in statements)
    if not (unseen or any(each.kind == kinds.LISTEN or each.actions for each in statements)):
        wakeups = 0
    elif _traced(scenario):
        wakeups = counts["traced"]
    elif counts["requests"] or counts["reconnects"] or counts["unseen"] or _blocks(keys):
        return {}
    elif any(each.kind == kinds.BEGIN for each in statements) and not counts["received"]:
        return {}  # inside a transaction a signal ends a sleep too, and is no wakeup
    else:
        wakeups = counts["sleeps"]
    useful = counts["deliveries"] or (keys.pool and wakeups)  # a pooler may drop what they sent
    return {"wakeups": wakeups} | ({} if useful else {"needless_wakeups": wakeups})


def _blocks(keys: Group) -> bool:
    return bool(keys.stall or keys.read_time)


def _notes(workload: Workload, results: dict[str, dict[str, float]], busy: float) -> list[str]:
    notes = []
    ignored = [key for key in _MODEL_ONLY if key in workload.model_fields_set]
    groups = workload.sessions.values()
    ignored += (key for key in _MODEL_ONLY_OF_A_GROUP if any(getattr(g, key) for g in groups))
    if ignored:
        notes.append(f"For the model only: {', '.join(ignored)}.")
    if unknown := [name for name, result in results.items() if "wakeups" not in result]:
        notes.append(
            f"Context switches do not tell the wakeups of {', '.join(unknown)}; "
            "--set settings.trace_notify=true counts them, at a cost in speed."
        )
    if busy > _SATURATED:
        notes.append(f"The clients' one process was {busy:.0%} busy, so it limits the throughput.")
    return notes


def _per(count: int, seconds: float) -> float:
    return round(count / seconds, 3) if seconds > 0 else 0.0
