"""What a patch costs: small workloads on both builds in turns, with noise called no difference."""

from __future__ import annotations

import re
import selectors
import signal
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import inf
from statistics import median
from typing import NamedTuple

from sim.base.errors import NoVerdict
from sim.server import backends
from sim.server.connection import Broken, Connection
from sim.server.properties import NO_HANG
from sim.server.review.result import BASE, PATCHED, SIDES, Cost, Side
from sim.server.template import Copy, Server


class Benchmark(NamedTuple):
    name: str
    description: str
    sql: str  # {0} is the client's number, {1} the transaction's, and {2} is UN every other time
    clients: int = 1
    readers: int = 0  # the next transaction waits until all of these have heard it
    database: str = "postgres"


class Measure(NamedTuple):
    name: str
    unit: str
    #: A round counts if one build needs this many times as much as the other, ...
    factor: float
    #: ... after this much has been added to each.
    slack: float = 0


IDLE = 50
_NOTIFY = "SELECT pg_notify('nobody{0}', '{1}' || repeat('x', 1000))"
WORKLOADS = (
    Benchmark("idle-listeners", "one client notifies a channel that nobody wants", _NOTIFY),
    Benchmark("other-database", "the same, from another database", _NOTIFY, database="db2"),
    Benchmark("overlapping-notifiers", "four such clients at once", _NOTIFY, clients=4),
    Benchmark("listen-churn", "four clients LISTEN and UNLISTEN", "{2}LISTEN c{0}", clients=4),
    Benchmark(
        "large-transaction",
        "one client sends 3,000 notifications at a time",
        "SELECT count(pg_notify('nobody', i::text)) FROM generate_series(1, 3000) i",
    ),
    Benchmark("fan-out", "each notification reaches 20 listeners", "NOTIFY fan, '{1}'", readers=20),
)
WAKEUPS = Measure("wakeups", "per 1,000 transactions", 1.5, slack=100)
THROUGHPUT = Measure("throughput", "in transactions a second", 1.25)
LATENCY = Measure("latency", "in microseconds", 1.25)
CPU = Measure("cpu", "in the server's microseconds per transaction", 1.25)
#: Every workload gets the least, and more as long as it may turn out to be different.
_LEAST_ROUNDS, _MOST_ROUNDS = 5, 15
#: A difference is clear if it shows in each of the first so many rounds, or in all but two of the
#: most. Were each round to show one by chance one time in five, either would be one in a million.
_IN_A_ROW, _EXCEPTIONS = 9, 2
_SECONDS, _SHORTEST = 0.2, 0.04  # of one workload in one round
_PATIENCE = 10  # seconds

#: Each round's figure on each build.
Rounds = list[Mapping[Side, float]]


class MeasuredCosts(NamedTuple):
    costs: list[Cost]
    options: dict[Side, str]
    #: What went wrong, if a build has failed under a workload.
    failure: str | None


def measure(
    servers: Mapping[Side, Server],
    seconds: float | None = None,
    workloads: Sequence[Benchmark] = WORKLOADS,
    idle: int = IDLE,
) -> MeasuredCosts:
    """Within about so many `seconds`, though a difference takes longer to confirm."""
    runs = _LEAST_ROUNDS * len(SIDES) * len(workloads)
    length = _SECONDS if seconds is None else min(_SECONDS, max(_SHORTEST, seconds / runs / 2))
    rounds: dict[tuple[Benchmark, Measure], Rounds] = defaultdict(list)
    failure, deadline = None, time.monotonic() + (inf if seconds is None else seconds)
    with Copy(servers[BASE]) as base, Copy(servers[PATCHED]) as patched:
        clusters, wanted = {BASE: base, PATCHED: patched}, [*workloads]
        options = {side: _options(cluster) for side, cluster in clusters.items()}
        alike = options[BASE] == options[PATCHED]
        try:
            for number in range(1, _MOST_ROUNDS + 1):
                order = SIDES if number % 2 else SIDES[::-1]
                for key, figures in _round({s: clusters[s] for s in order}, wanted, length, idle):
                    rounds[key].append(figures)
                judged = ((w, m, r) for (w, m), r in rounds.items() if alike or m is WAKEUPS)
                still_open = {w for w, m, r in judged if _direction(m, r) is None}
                more = number < _LEAST_ROUNDS and time.monotonic() < deadline
                if not (wanted := [each for each in wanted if more or each in still_open]):
                    break
        except Broken as broken:
            failure = broken.message
    costs = [_cost(w, m, each, alike or m is WAKEUPS) for (w, m), each in rounds.items()]
    return MeasuredCosts(costs, options, failure)


def _direction(measure: Measure, rounds: Rounds) -> int | None:
    """1 if the patched build costs clearly more, -1 if less, None if more rounds must tell."""
    sign = -1 if measure is THROUGHPUT else 1
    ratios = [((r[PATCHED] + measure.slack) / (r[BASE] + measure.slack)) ** sign for r in rounds]
    for direction in (1, -1):
        shown = [each**direction >= measure.factor for each in ratios]
        in_a_row = len(shown) >= _IN_A_ROW and all(shown[:_IN_A_ROW])
        if in_a_row or shown.count(True) >= _MOST_ROUNDS - _EXCEPTIONS:
            return direction
    misses = (sum(each**d < measure.factor for each in ratios) for d in (1, -1))
    return None if min(misses) <= _EXCEPTIONS else 0


def _cost(workload: Benchmark, measure: Measure, rounds: Rounds, judged: bool) -> Cost:
    figures = {side: sorted(round(each[side], 1) for each in rounds) for side in SIDES}
    direction = (judged and _direction(measure, rounds)) or 0
    return Cost(
        workload=workload.name,
        measure=measure.name,
        unit=measure.unit,
        base=median(figures[BASE]),
        patched=median(figures[PATCHED]),
        spread={side: [each[0], each[-1]] for side, each in figures.items()},
        rounds=len(rounds),
        worse=direction > 0,
        better=direction < 0,
        judged=judged,
    )


def _options(cluster: Copy) -> str:
    """Those that change a build's speed by more than most patches do."""
    cluster.start()
    cluster.prepare(["db2"])
    admin = Connection(cluster.connect(superuser=True), cluster.label)
    ((flags, asserts),) = admin.query(
        "SELECT setting, current_setting('debug_assertions') FROM pg_config WHERE name = 'CFLAGS'"
    )
    words = re.findall(r"(?<!\S)-O\S*", flags)[-1:] + re.findall(r"-fsanitize=\S+", flags)
    words += ["assertions"] * (asserts == "on") + ["coverage"] * cluster.counts_lines
    return ", ".join(words)


def _round(
    clusters: Mapping[Side, Copy], workloads: Sequence[Benchmark], seconds: float, idle: int
) -> Iterator[tuple[tuple[Benchmark, Measure], dict[Side, float]]]:
    """On fresh servers, since where their processes and memory happen to lie changes times."""
    listeners: dict[Side, list[Connection]] = {}
    for workload in workloads:
        figures = {}
        for side, cluster in clusters.items():
            try:
                if side not in listeners:
                    listeners[side] = _start(cluster, idle)
                figures[side] = _run(cluster, workload, listeners[side], seconds)
            except (Broken, NoVerdict) as error:
                said = cluster.crash() or (error.message if isinstance(error, Broken) else error)
                cluster.stop(signal.SIGQUIT)
                raise Broken(NO_HANG, f"{cluster.label} fails in {workload.name}: {said}") from None
        for each in (each for each in figures[BASE] if each in figures[PATCHED]):
            yield (workload, each), {side: figures[side][each] for side in SIDES}


def _start(cluster: Copy, idle: int) -> list[Connection]:
    cluster.start({"max_connections": idle + 30})
    listeners = [Connection(cluster.connect(), "a listener") for _ in range(idle)]
    for number, each in enumerate(listeners):
        each.query(f"LISTEN idle{number}")
    return listeners


def _run(
    cluster: Copy, workload: Benchmark, listeners: Sequence[Connection], seconds: float
) -> dict[Measure, float]:
    connections = (cluster.connect(workload.database) for _ in range(workload.clients))
    clients = [Connection(each, "a client") for each in connections]
    readers = listeners[: workload.readers]
    for each in readers:
        each.query("LISTEN fan")

    def used() -> tuple[int, int | None]:
        looks = [backends.look(each.pid) for each in listeners]
        cpu = sum(backends.cpu_times(each.pid)[0] for each in (*listeners, *clients))
        return cpu, sum(each.sleeps for each in looks if each) if all(looks) else None

    _drive(workload, clients, readers, seconds / 5)
    (cpu, sleeps), began = used(), time.perf_counter()
    latencies = _drive(workload, clients, readers, seconds)
    took, (cpu_after, sleeps_after), count = time.perf_counter() - began, used(), len(latencies)
    for each in clients:
        cluster.disconnect(each.connection)
    figures = {THROUGHPUT: count / took, LATENCY: median(latencies) * 1e6}
    if sleeps is not None and sleeps_after is not None:
        figures = {WAKEUPS: (sleeps_after - sleeps) * 1000 / count} | figures
    return figures | ({CPU: (cpu_after - cpu) / 1000 / count} if cpu_after > cpu else {})


def _drive(
    workload: Benchmark,
    clients: Sequence[Connection],
    readers: Sequence[Connection],
    seconds: float,
) -> list[float]:
    """A closed loop. Returns each transaction's seconds, until its reply or its last delivery."""
    latencies: list[float] = []
    sent, began, unheard = dict.fromkeys(clients, 0), dict.fromkeys(clients, 0.0), 0
    end = time.perf_counter() + seconds
    with selectors.DefaultSelector() as selector:
        for each in (*clients, *readers):
            selector.register(each.socket, selectors.EVENT_READ, each)
        while True:
            for number, client in enumerate(clients):
                if client.busy or unheard:
                    continue
                now = time.perf_counter()
                latencies += [now - began[client]] * bool(began[client])
                more = now < end or sent[client] % 2 or not sent[client]  # ends on an UNLISTEN
                began[client] = now if more else 0
                if more:
                    turn = sent[client]
                    client.request(workload.sql.format(number, turn, "UN" * (turn % 2)))
                    sent[client], unheard = sent[client] + 1, len(readers)
            if not any(began.values()):
                return latencies
            if not (ready := selector.select(_PATIENCE)):
                raise Broken(NO_HANG, "a notification or a reply never comes")
            for key, _ in ready:
                unheard = max(0, unheard - len(key.data.receive()))
                key.data.expect_no_error(workload.name)
