"""A run, as results hold it. Saved ones are checked against these definitions.

Which fields a run has depends on what ran: a script or a workload, a model or a real server.
"""

from __future__ import annotations

from typing import Annotated, Any, NotRequired, Required

from pydantic import AfterValidator, Field
from typing_extensions import TypedDict

from sim.core.findings import Ranges
from sim.core.result import Header
from sim.core.trace import Pair, Trace

#: A scenario's values by dotted path. They are whatever YAML holds.
Values = dict[str, Any]
#: Counts and rates. Each mechanism has its own.
Totals = dict[str, float]
#: JSON has a list where Python would have a tuple.
Triple = Annotated[list[Any], Field(min_length=3, max_length=3)]


class Violated(TypedDict, total=False):
    property: Required[str]
    backend: str
    message: str
    seed: int
    statement: int  # of a script
    advice: dict[str, str]
    trace: Trace


class Latency(TypedDict, total=False):
    """With no value, only the counts."""

    count: int
    unfinished: int
    mean_ms: float
    p50_ms: float
    p99_ms: float
    max_ms: float


class SessionFigures(TypedDict, total=False):
    """One session of a script, or one group of a workload."""

    transactions: float
    failed_transactions: float
    handler_runs: float
    batches: float
    backlog: float
    deliveries: float
    undelivered: float
    missed: float
    reconnects: float
    wakeups: float
    needless_wakeups: float
    transactions_per_s: float
    deliveries_per_s: float
    latency: dict[str, Latency]
    received: list[Triple]  # the statement's number, the channel and the payload


class Utilization(TypedDict, total=False):
    """Shares of the time, and mean numbers of waiters."""

    cpu: float
    cpu_signalling: float
    cpu_clients: float
    cpu_backends: dict[str, float]
    client_threads: float
    writer_lock: float
    writer_lock_waiters: float
    writer_lock_in_flush: float
    standby_waiters: float
    disk: float
    queue_lock: float
    queue_lock_waiters: float
    wal: float


class QueueFigures(TypedDict, total=False):
    holder: str | None
    holder_is: str
    pages: int
    max_pages: int
    seconds_to_full: float | None
    half_full_at_s: float


class Bottleneck(TypedDict):
    resource: str  # for programs
    sentence: str  # for people
    cause: NotRequired[str]  # what most of a CPU that is the limit is spent on


class Sensitivity(TypedDict, total=False):
    cost: str
    assumed_ns: float
    figure: str
    halved: float
    doubled: float
    sentence: Required[str]


class UsedProfile(TypedDict, total=False):
    name: Required[str]
    cores: int
    wal_flush_us: float
    times: str  # "predicted"


class Unheard(TypedDict):
    """The notifications of one channel that reached no client for one reason."""

    channel: str
    count: float
    reason: str
    # Of the first of them: who and what is at fault, why, and what to change.
    session: NotRequired[str]
    statement: NotRequired[str]
    step: NotRequired[int]
    sentence: NotRequired[str]
    advice: NotRequired[str]


class CutName(TypedDict):
    channel: str
    written: list[str]  # more than one if they collide
    sentence: str


class PoolFigures(TypedDict):
    mode: str
    size: int
    dropped: float  # notifications from a backend that had no client
    misdelivered: float  # and those passed to a client that had not asked for the channel
    # At the end.
    backends: float
    listening: float  # backends with channels, in a transaction pool
    waiting: float  # clients


class Labels(TypedDict, total=False):
    protocol: str
    spec: str
    evidence: str
    source: str  # "model" or "server"
    server_version: str
    seed: int
    parameters: Values  # the sweep's


class Run(Labels, total=False):
    violations: list[Violated]
    totals: Totals
    ranges: Ranges
    sessions: dict[str, SessionFigures]
    wakeups_by_cause: dict[str, float]
    notes: list[str]
    assumed: list[str]
    unheard: list[Unheard]
    cut_names: list[CutName]
    # Of a script. Each begins with the statement's number.
    errors: list[Pair]
    queue_usage: list[Pair]
    warnings: list[Pair]
    ended: list[Triple]
    made_up: list[str]
    # Of a workload.
    duration_s: float
    replications: int
    intervals: dict[str, dict[str, float]]
    latency: dict[str, Latency]
    sqlstates: dict[str, float]
    utilization: Utilization
    queue: QueueFigures
    series: dict[str, list[float]]
    growing: list[str]
    bottleneck: Bottleneck
    sensitivity: Sensitivity
    cautions: list[str]
    exposed_to: list[str]  # known faults; only for traffic from a log or a running server
    accuracy: str
    profile: UsedProfile
    pools: dict[str, PoolFigures]  # by group
    # Of a model beside a real server.
    differences: list[Values]
    # Of a real server.
    checked: list[str]  # the properties
    replaced: list[str]  # the statements that stand-ins ran for
    client_busy: float


class Inputs(TypedDict, total=False):
    """What a result keeps of its scenario and command, with no path of this machine."""

    name: str
    description: str
    text: str
    files: dict[str, str]
    seed: int
    profile: str | None
    scenario: str | None
    overrides: Values
    plugins: list[str]
    server: str | None


class Stated(TypedDict):
    """A fact that a scenario leaves open."""

    name: str
    fact: str
    range: list[float | None]
    unit: str
    settle: str


class OfScenario(Header, total=False):
    model: str
    inputs: Inputs
    unknowns: list[Stated]


def _whole(run: Run) -> Run:
    """A run is put together from parts, so its type cannot require these."""
    for key in ("protocol", "violations", "totals"):
        if key not in run:
            raise ValueError(f"{key} is missing")
    return run


class Simulated(OfScenario):
    runs: Annotated[list[Annotated[Run, AfterValidator(_whole)]], Field(min_length=1)]
