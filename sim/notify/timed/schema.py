"""The keys that only a workload has. docs/reference/workloads.md explains each."""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    PrivateAttr,
    StrictFloat,
    StrictInt,
    StrictStr,
    ValidationInfo,
    model_validator,
)

from sim.base.errors import InputError, unknown
from sim.notify.machine import steps
from sim.notify.timed.batches import BATCHER
from sim.notify.timed.costs import Costs
from sim.notify.timed.profile import DEFAULT, CostTable, Profile, load_profile
from sim.notify.timed.traffic.keys import GROUPS, LogKeys
from sim.scenario.fields import (
    MAX_REPLICATIONS,
    MAX_SESSIONS,
    At,
    Cores,
    Count,
    Duration,
    Name,
    Rate,
    Size,
    Span,
    Sql,
    Strict,
)
from sim.sql.pgbench import Variables, presets

MAX_TRANSACTIONS = 10**9

PROGRAMS = ("setup", "start", "loop", "on_notify")
WAITS_FOR_EVER = (
    "the workload never ends, as some clients wait for a backend that others keep; give it "
    "`duration`, or the pool a larger `size`"
)


def _period(ns: int) -> int:
    if ns < 10_000:
        raise ValueError("must be at least 10us")
    return ns


Period = Annotated[Duration, AfterValidator(_period)]
Chance = Annotated[float, Field(ge=0, le=1, strict=True)]


def _one_of(kind: str, names: list[str]) -> AfterValidator:
    def check(name: str) -> str:
        for known in names:
            if known.lower() == name.lower():
                return known
        raise ValueError(unknown(kind, name, names))

    return AfterValidator(check)


def _profile(value: Any, info: ValidationInfo) -> Profile:
    if isinstance(value, Profile):
        return value
    if not isinstance(value, str):
        raise ValueError("expected the name of a bundled profile, or of a file")
    return load_profile(value, (info.context or {}).get("folder"))


class Stall(Strict):
    """The client freezes and reads nothing from its socket. Without `for`, until the end."""

    at: Duration = 0
    length: Span | None = Field(None, alias="for")
    every: Period | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.every and not (self.length and self.length < self.every):
            raise At("a stall that repeats needs `for`, shorter than `every`", "every")
        return self


class Reconnect(Strict):
    """After `\\q`, or after `every` connected, the client waits `gap` and runs `setup` again."""

    every: Period | None = None
    gap: Duration = 0


class Pooling(Strict):
    """A connection pooler. `size` is the most backends, with PgBouncer's default."""

    mode: Literal["session", "transaction"]
    size: Annotated[Count, Field(ge=1, le=MAX_SESSIONS)] = 20


def _pool(value: object) -> object:
    if isinstance(value, str) and value != "none":
        raise ValueError("expected `none`, or a pool such as {mode: transaction, size: 10}")
    return None if value == "none" else value


class Group(Strict):
    """Clients that behave alike, each with its own connection."""

    count: Annotated[Count, Field(le=MAX_SESSIONS)] = 1
    setup: Sql | None = None
    start: Sql | None = None
    loop: Sql | None = None
    on_notify: Sql | None = None
    variables: dict[str, StrictInt | StrictFloat | StrictStr] = Field(default_factory=dict)
    transactions: Annotated[Count, Field(le=MAX_TRANSACTIONS)] | None = None
    rate: Annotated[Rate, Field(gt=0, le=1e9)] | None = None
    arrivals: Literal["poisson", "even"] = "poisson"
    burst: Annotated[Count, Field(ge=1, le=MAX_TRANSACTIONS)] = 1
    on_notify_every: Annotated[Count, Field(ge=1)] = 1
    #: The server's other work, which is left out of the totals. `speed` multiplies it or not.
    background: Literal["grows", "steady"] | None = None
    begin_at: Duration = 0
    client_delay: Duration = 0
    read_time: Duration = 0
    round_trip: Duration = 0
    #: None is a Unix socket, or TCP if there is a `round_trip`.
    connection: Literal["unix", "tcp"] | None = None
    socket_buffer: Annotated[Size, Field(ge=1)] | None = None
    stall: Stall | None = None
    reconnect: Reconnect = Reconnect()
    pool: Annotated[Pooling | None, BeforeValidator(_pool)] = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        needs = {
            "transactions": "loop", "rate": "loop", "arrivals": "rate", "burst": "rate",
            "on_notify_every": "on_notify", "background": "rate",
        }  # fmt: skip
        for key, other in needs.items():
            changed = getattr(self, key) != Group.model_fields[key].default
            if changed and getattr(self, other) is None:
                raise At(f"`{key}` means nothing without `{other}`", key)
        if self.loop and self.loop.empty:
            raise At("the loop is empty", "loop")
        if self.setup and self.setup.disconnects:
            raise At("`setup` runs on each new connection, so it cannot disconnect", "setup")
        programs = [program for key in PROGRAMS if (program := getattr(self, key))]
        known = {*self.variables_of(0, 0), *(name for each in programs for name in each.sets)}
        for program in programs:
            for name, line in program.uses.items():
                if name not in known:
                    raise InputError(unknown("variable", name, sorted(known)), program.file, line)
        return self

    @property
    def backends(self) -> int:
        """The most at one time."""
        return min(self.count, self.pool.size) if self.pool else self.count

    def outlasts_its_pool(self) -> bool:
        """Some clients would wait for ever, as those of a session pool never leave."""
        programs = (program for key in PROGRAMS if (program := getattr(self, key)))
        leaves = self.reconnect.every or any(each.disconnects for each in programs)
        keeps = self.pool and self.pool.mode == "session" and not leaves
        return bool(keeps and self.backends < self.count)

    def client_name(self, group: str, client_id: int) -> str:
        return group if self.count == 1 else f"{group}[{client_id}]"

    def variables_of(self, client_id: int, seed: int) -> Variables:
        """What a client starts with: pgbench's own variables, then those given as with -D."""
        return {"client_id": client_id, **presets(seed), **self.variables}


class Traffic(LogKeys, Group):
    """An imported log. Of a group's keys it takes those that describe clients and their network."""

    count: int = 0

    @model_validator(mode="after")
    def _only_the_network(self) -> Self:
        network = {"client_delay", "read_time", "round_trip", "connection", "socket_buffer"}
        network.add("pool")
        for key in sorted(self.model_fields_set - network - LogKeys.model_fields.keys()):
            raise At(f"the log says what its clients do, so `{key}` belongs in `sessions`", key)
        return self


class BackendStall(Strict):
    """A backend loses the CPU just before a step, as to swapping or a noisy neighbour."""

    step: Annotated[str, _one_of("step", list(Costs().step))]
    chance: Chance
    length: Span = Field(alias="for")
    group: Name | None = None


class Faults(Strict):
    aborts: Chance = 0
    abort_at: Annotated[str, _one_of("step that can abort", sorted(steps.ABORTABLE))] = steps.COMMIT
    read_errors: Annotated[Chance, Field(lt=1)] = 0
    stalls: list[BackendStall] = Field(default_factory=list)


class Batching(Strict):
    """Clients keep their notifications back, and one more session sends what has committed."""

    every: Period
    #: Let PostgreSQL fold the equal notifications of a batch into one.
    fold: bool = False


class Workload(Strict):
    sessions: dict[Name, Group] = Field(default_factory=dict)
    traffic: Traffic | None = None
    duration: Span | None = None
    warmup: Duration = 0
    replications: Annotated[Count, Field(ge=1, le=MAX_REPLICATIONS)] = 1
    profile: Annotated[Profile, PlainValidator(_profile)] = Field(DEFAULT, validate_default=True)
    cores: Cores | None = None
    client_threads: Cores | None = None
    costs: CostTable = Field(default_factory=dict)
    flush_includes_delay: bool = False  # commit_delay
    #: The costs were fitted to the server itself, so a capacity's range need not doubt them.
    measured: bool = False
    faults: Faults = Faults()
    speed: Annotated[float, Field(ge=1e-6, le=1e6, strict=True)] = 1.0
    batcher: Batching | None = None
    synchronous_standby: Duration = 0  # its round trip
    shortcuts: bool = True
    sensitivity: bool = True
    _one_thread: bool = PrivateAttr(False)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.sessions or self.traffic):
            raise At(
                "a workload needs `sessions`, with at least one group, or `traffic`", "sessions"
            )
        for name in self.sessions.keys() & GROUPS if self.traffic else ():
            raise At("`traffic` adds a group of this name, so rename yours", "sessions", name)
        if self.traffic and self.traffic.repeat and self.duration is None:
            raise At("the workload never ends; give it `duration`", "traffic", "repeat")
        if (total := sum(group.count for group in self.sessions.values())) > MAX_SESSIONS:
            raise At(f"{total:,} sessions are over the limit of {MAX_SESSIONS:,}", "sessions")
        if self.batcher and BATCHER in self.sessions:
            raise At(f"`{BATCHER}` adds a group of this name, so rename yours", "sessions", BATCHER)
        for name, group in self.sessions.items():
            if (group.rate or 0) * self.speed > 1e9:
                raise At(f"it takes the rate of {name} over the limit of 1e9/s", "speed")
        for index, stall in enumerate(self.faults.stalls):
            if stall.group is not None and stall.group not in self.sessions:
                cause = unknown("group", stall.group, self.sessions)
                raise At(cause, "faults", "stalls", index, "group")
        if self.duration is None:
            for name, group in self.sessions.items():
                if group.loop and group.transactions is None:
                    cause = "the workload never ends; give it `duration`, or this loop"
                    raise At(f"{cause} `transactions`", "sessions", name, "loop")
                if group.outlasts_its_pool():
                    raise At(WAITS_FOR_EVER, "sessions", name, "pool")
                if group.stall and not group.stall.length and (group.loop or group.start):
                    cause = "the workload never ends; give it `duration`, or this stall `for`"
                    raise At(cause, "sessions", name, "stall")
        return self

    def machine(self) -> Profile:
        """The profile, with this scenario's `cores` and `costs` in it."""
        profile = replace(self.profile, costs=self.profile.costs.changed(self.costs))
        if self.cores is None or self.cores == profile.cores:
            return profile
        return replace(profile, cores=self.cores, slow_cores=0)

    def threads(self) -> int:
        """How many threads run the clients; 0 if each has its own."""
        return 1 if self._one_thread else self.client_threads or 0

    def as_on_server(self) -> Workload:
        """With the clients that --server runs: Python ones, all in one thread."""
        costs = self.machine().costs.flat()
        python = {
            name: costs[f"python_{name}"] for name in ("client", "client_read", "client_entry")
        }
        workload = self.model_copy(update={"costs": python | self.costs})
        workload._one_thread = True  # not `client_threads`, which would change the arrivals
        return workload
