"""The published figures of models/figures.csv beside the simulator's."""

from __future__ import annotations

import csv
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

from sim.base.errors import InputError, unknown
from sim.base.executor import run_tasks
from sim.base.files import bundled, read_text
from sim.base.progress import progress as progress_bar
from sim.core.run import Run
from sim.notify.timed.profile import Profile, profile_names
from sim.notify.timed.run import run_workload
from sim.scenario import load

Simulate = Callable[..., Run]
_QUICK = {"idle listeners": (0, 100), "clients": (1, 8), "channels": (1000,), "notifiers": (8,)}
_INSERT = "INSERT INTO t DEFAULT VALUES"


@dataclass(frozen=True)
class Figure:
    benchmark: str
    machine: str
    protocol: str
    parameter: str
    x: int
    value: float
    unit: str
    use: str  # fit or predict
    source: str


def figures() -> list[Figure]:
    rows = csv.reader(read_text(bundled("models", "figures.csv")).splitlines()[1:])
    return [
        Figure(benchmark, machine, protocol, parameter, int(x), float(value), unit, use, source)
        for benchmark, machine, protocol, parameter, x, value, unit, use, source in rows
    ]


# How each benchmark's figure comes out of its scenario. The published value sets only how long
# a run is, so that slow and fast ones take about as many steps.


def _ping_pong(figure: Figure, simulate: Simulate) -> float:
    duration = max(30 / figure.value, min(0.15, 700 / figure.value))
    run = simulate({"sessions.idle.count": figure.x, "duration": f"{duration:.6f}s"})
    return float(run["totals"]["deliveries_per_s"] / 2)


def _groups(figure: Figure, simulate: Simulate) -> float:
    size = {
        "sessions.members.variables.size": figure.x,
        "sessions.pinger.on_notify_every": figure.x,
    }
    targeted, broadcast = (
        simulate(size, f"{figure.protocol}:threshold={threshold}")["sessions"]["pinger"]
        for threshold in (figure.x, 1)
    )
    return float(targeted["deliveries_per_s"] / broadcast["deliveries_per_s"])


def _throughput(figure: Figure, simulate: Simulate) -> float:
    duration = min(0.02, (500 + 10 * figure.x) / figure.value)
    run = simulate({"sessions.clients.count": figure.x, "duration": f"{duration:.6f}s"})
    return float(run["totals"]["transactions_per_s"])


def _commit_time(figure: Figure, simulate: Simulate) -> float:
    keys = ("sessions.session.setup.repeat", "sessions.session.variables.channels")
    runs = {"sessions.session.transactions": max(1, min(50, 2000 // figure.x))}
    return float(simulate(dict.fromkeys(keys, figure.x) | runs)["latency"]["commit"]["mean_ms"])


def _wakeups(figure: Figure, simulate: Simulate) -> float:
    each = int(min(4000, 400_000 / (figure.value + 1))) // figure.x
    run = simulate({"sessions.notifiers.count": figure.x, "sessions.notifiers.transactions": each})
    return float(run["sessions"]["idle"]["wakeups"] / 100 / run["totals"]["transactions"] * 1000)


def _group_commit(figure: Figure, simulate: Simulate) -> float:
    loop = f"BEGIN; {_INSERT}; NOTIFY c; COMMIT" if "NOTIFY" in figure.benchmark else _INSERT
    run = simulate({"sessions.writers.count": figure.x, "sessions.writers.loop": loop,
                    "sessions.writers.transactions": 40})  # fmt: skip
    if "waiting" in figure.unit:
        return float(run["utilization"]["writer_lock_waiters"])
    return float(run["totals"]["wal_commits"] / run["totals"]["wal_flushes"])


#: By how a benchmark's name begins; the first that matches counts.
_BENCHMARKS = (
    ("ping-pong, slower client", "ping-pong-slow-client", _ping_pong),
    ("ping-pong", "ping-pong", _ping_pong),
    ("64 listeners in groups", "groups", _groups),
    ("each client repeats a LISTEN", "listen-again", _throughput),
    ("each client LISTENs and UNLISTENs", "listen-churn", _throughput),
    ("each client LISTENs", "own-channel", _throughput),
    ("NOTIFY only, one listener", "notify-only", _throughput),
    ("NOTIFY only, no listener", "no-listener", _throughput),
    ("one transaction notifies", "commit-many-channels", _commit_time),
    ("100 idle listeners", "overlapping-notifiers", _wakeups),
    ("INSERT", "group-commit", _group_commit),
)


def _benchmark(figure: Figure) -> tuple[str, Callable[[Figure, Simulate], float]]:
    return next(each[1:] for each in _BENCHMARKS if figure.benchmark.startswith(each[0]))


def simulate(
    figure: Figure, profile: Profile | None = None, more: dict[str, Any] | None = None
) -> float:
    """The simulator's value for the figure, on its machine's profile unless another is given."""
    name, read = _benchmark(figure)

    def run(overrides: dict[str, Any], protocol: str = figure.protocol) -> Run:
        overrides = {"sensitivity": False, **overrides, **(more or {})}
        overrides |= {} if profile else {"profile": figure.machine}
        file = bundled("models", "scenarios", f"{name}.yaml")
        (scenario,) = load(file, overrides=overrides, protocols=[protocol]).points
        if profile:
            workload = scenario.workload.model_copy(update={"profile": profile})
            scenario = replace(scenario, workload=workload)
        return run_workload(scenario, scenario.protocols[0], traces=False)

    return read(figure, run)


def compare(
    *,
    quick: bool = False,
    machine: str | None = None,
    jobs: int | None = None,
    progress: bool = False,
) -> list[dict[str, Any]]:
    """Each figure with `scenario`, `simulated` and `error`, which is simulated / value - 1.

    The laggard rule behind the `targeted` rows is uncertain, so `lag-only` is held to them too.
    """
    if machine is not None and machine not in profile_names():
        raise InputError(unknown("machine", machine, profile_names()))
    chosen = [
        each
        for each in figures()
        if machine in (None, each.machine)
        and (not quick or each.x in _QUICK.get(each.parameter, ()))
    ]
    chosen += [replace(each, protocol="lag-only") for each in chosen if each.protocol == "targeted"]
    with progress_bar(len(chosen), "figures", shown=progress) as tick:
        values = run_tasks(simulate, chosen, jobs=jobs, on_done=tick)
    return [
        vars(figure)
        | {
            "scenario": _benchmark(figure)[0],
            "simulated": round(value, 4),
            "error": round(value / figure.value - 1, 4) if figure.value else None,
        }
        for figure, value in zip(chosen, values, strict=True)
    ]


def summary(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The size of the errors on `predict` rows, per machine and protocol."""
    errors: dict[tuple[str, str], list[float]] = {}
    for row in rows:
        if row["use"] == "predict" and row["error"] is not None:
            errors.setdefault((row["machine"], row["protocol"]), []).append(abs(row["error"]))
    return [
        {"machine": machine, "protocol": protocol, "rows": len(each)}
        | {"median": round(median(each), 4), "worst": max(each)}
        for (machine, protocol), each in errors.items()
    ]
