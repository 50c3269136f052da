"""One run of a workload at some speed, long enough to tell whether that speed is carried."""

from __future__ import annotations

from dataclasses import replace
from enum import Enum
from typing import TYPE_CHECKING, NamedTuple

from sim.core.run import Run
from sim.notify.timed.capacity.result import Point, ViolatedAt
from sim.notify.timed.run import run_workload
from sim.notify.timed.schema import Group, Workload
from sim.notify.timed.traffic.keys import GROUPS

if TYPE_CHECKING:
    from sim.notify.protocols.protocol import Protocol
    from sim.scenario import Scenario


class Length(Enum):
    """A run's transactions: as wanted, for each client, and at least. Then the wakeups that it
    is shortened to, since those are what takes the time, and its periods of whatever recurs by
    the clock, so that their phase does not look like growth."""

    SHORT = 180, 8, 100, 12_000, 3
    #: Enough to measure a throughput to 3%.
    MEDIUM = 400, 16, 150, 25_000, 4
    #: Enough to tell a backlog which gains 3% from one that comes and goes.
    LONG = 3000, 100, 600, 100_000, 12
    #: A short one, but a log is seen to its end, for what may fail in it.
    WHOLE = 150, 4, 100, 12_000, 4


_MOST = 20_000  # transactions
_OF_A_LOG, _WAKEUPS_OF_A_LOG = 1600, 40_000  # which repeats, and so has no chance in it
#: In an overload, a group lags if its backlog is this share of what it got done.
_LAGS = 0.08
#: Nanoseconds of a core for each transaction wanted, and the fewest of those, beside other work.
_BACKGROUND, _FEWEST = 10_000_000, 20
_SHARED = ("writer lock", "cpu", "wal", "NotifyQueueLock")
#: A log is behind if it ends with less than this share done, and more than a few short.
_KEPT_UP, _FEW = 0.98, 10
_FAILS = "transactions fail"
_GROWS = {
    "backlog": "the backlog of transactions grows",
    "handlers": "the backlog of handlers grows",
    "deliveries": "deliveries fall ever further behind",
    "queue": "the queue grows",
}


class Probe(NamedTuple):
    point: Point
    #: Of the cores and the writer lock. WAL flushes are shared, so a busy disk takes more.
    busiest: float
    #: In an overload, the least and the most share of this speed that the server can sustain.
    done: tuple[float, float] | None = None

    @property
    def speed(self) -> float:
        return self.point["speed"]

    @property
    def carried(self) -> bool:
        return self.point["carried"]

    @property
    def broken(self) -> bool:
        """It fails for a fault, which faster hardware would not cure."""
        return any(e.startswith((_FAILS, _GROWS["queue"])) for e in self.point["reasons"])

    @property
    def only_lags(self) -> bool:
        """Delivery is quick enough even so, and so it is at any speed below."""
        return self.point["reasons"] == [_GROWS["backlog"]]


def refuse_unless_open(scenario: Scenario) -> None:
    """Only a load that arrives at its own pace can be multiplied."""
    if scenario.script is not None:
        cause = "a script has no clock, so it has no capacity; give `sessions` with a `rate`"
        raise scenario.error(f"{cause}, or imported `traffic`", "script")
    if not isinstance(workload := scenario.workload, Workload):
        raise scenario.error(f"capacity is for the notify queue, not {scenario.model}", "model")
    why = (
        "each transaction starts when the last has ended, so it already runs as fast as it can "
        "and `speed` does not change it"
    )
    for name, group in workload.sessions.items():
        if group.count and group.loop and not group.rate:
            cause = f"{name} is a closed loop: {why}. Give it a `rate`, such as 100/s"
            raise scenario.error(cause, "sessions", name, "loop")
    if not _rate(workload):
        cause = "there is no load for `speed` to multiply: no group has a `loop` with a `rate`"
        if any(group.on_notify for group in workload.sessions.values()):
            cause += f". Handlers that answer each other are a closed loop: {why}"
        raise scenario.error(cause, "traffic" if workload.traffic else "sessions")


def _groups(workload: Workload) -> list[Group]:
    return [group for group in workload.sessions.values() if group.count]


def _rate(workload: Workload) -> float:
    """Transactions a second at speed 1."""
    rate = sum(group.rate or 0 for group in _groups(workload) if not group.background)
    if workload.traffic:
        header = workload.traffic.file.header()
        rate += header.transactions / header.microseconds * 1e6
    return rate


class Prober:
    def __init__(self, scenario: Scenario, protocol: Protocol, p99_ms: float) -> None:
        self.scenario = scenario
        self.protocol = protocol
        self.p99_ms = p99_ms
        self.workload: Workload = scenario.workload
        self.rate = _rate(self.workload)
        self.violations: dict[str, ViolatedAt] = {}
        # Per transaction: in the last run, and in the first that saw all of a log.
        self._wakeups_each = 1.0 + sum(each.count for each in _groups(self.workload) if each.setup)
        self._notifications_each = 0.0
        self._runs: dict[tuple[float, int, int], Run] = {}

    def __call__(self, speed: float, length: Length, overload: Probe | None = None) -> Probe:
        """An `overload` has shown that this speed is sustained, so what grew there is chance."""
        warmup, duration = self._times(speed, length)
        if (key := (speed, warmup, duration)) not in self._runs:
            self._runs[key] = self._run(*key)
        run = self._runs[key]
        totals, busy = run["totals"], run["utilization"]
        transactions = max(1, totals["transactions"])
        self._wakeups_each = max(1, totals["wakeups"] / transactions)
        if length is Length.WHOLE and self.workload.traffic:
            self._notifications_each = totals["notifications"] / transactions
        reasons = [_GROWS.get(each, f"{each} grows") for each in run["growing"]]
        done, offered = self._done(run, speed), self.rate * speed
        if overload and not self.workload.traffic:
            reasons = [each for each in reasons if each not in overload.point["reasons"]]
        if not reasons and done and done[0] < 1 - (_LAGS if self.workload.traffic else 2 * _LAGS):
            reasons.append(_GROWS["backlog"])
        elif not reasons and self._whole_laps(speed, duration):  # so all that is offered is known
            short = (offered * _KEPT_UP - totals["transactions_per_s"]) * duration / 1e9
            reasons += [_GROWS["backlog"]] * (short > _FEW)
        if totals["failed_transactions"] or run["sqlstates"]:
            reasons.insert(0, f"{_FAILS} ({', '.join(run['sqlstates'])})")
            done = None
        steady, p99 = not reasons, run["latency"]["delivery"].get("p99_ms")
        if p99 is not None and p99 > self.p99_ms:
            reasons.append(f"delivery's p99 is over {self.p99_ms:g} ms")
        point = Point(
            speed=speed,
            carried=not reasons,
            steady=steady,
            reasons=reasons,
            offered_per_s=round(offered, 3),
            transactions_per_s=totals["transactions_per_s"],
            delivery_p99_ms=p99,
            transaction_p99_ms=run["latency"]["transaction"].get("p99_ms"),
            busiest=max(busy["cpu"], busy["writer_lock"], busy["wal"]),
            bottleneck=run["bottleneck"],
            duration_s=run["duration_s"],
        )
        return Probe(point, max(busy["cpu"], busy["writer_lock"]), None if steady else done)

    @property
    def frozen(self) -> bool:
        """A client has stopped reading for good, so that any load fills the queue in the end."""
        return any(each.stall and not each.stall.length for each in _groups(self.workload))

    def _done(self, run: Run, speed: float) -> tuple[float, float] | None:
        """The group that lags most shows what is surely sustained, and its rivals what may be."""
        workload, resource = self.workload, run["bottleneck"]["resource"]
        if {"queue", "handlers"} & set(run["growing"]) or any(map(_timetabled, _groups(workload))):
            return None
        shares: list[float] = []
        lagging: dict[str, float] = {}
        for name, group in workload.sessions.items():
            if not (group.count and group.rate):
                continue
            own = run["sessions"][name]
            if own["backlog"] > _LAGS * own["transactions"] + group.count * group.burst:
                steady = group.background == "steady"
                lagging[name] = own["transactions_per_s"] / (group.rate * (1 if steady else speed))
                shares.append(0 if steady else lagging[name])
            elif not group.background or (
                resource == "cpu" and run["utilization"]["cpu_backends"][name] > _LAGS
            ):
                shares.append(1)
        if workload.traffic:
            shares.append(self._done_of_the_log(run, speed))
        least, most = min(1, *shares), min(1, max(shares))
        behind = [workload.sessions[name].background for name in lagging]
        if any(behind) and not workload.traffic and run["utilization"]["cpu"] > _KEPT_UP - _LAGS:
            least = most = self._done_by_the_cores(run, lagging)
        if workload.traffic and resource not in _SHARED:  # one connection may lag, or all
            return None
        if "deliveries" in run["growing"]:
            if workload.traffic:
                return None
            read = min(
                each["deliveries_per_s"] * run["duration_s"] / each["deliveries"]
                for each in run["sessions"].values()
                if each["deliveries"]
            )
            least, most = least * read, most * read
        # A log has no chance in it, so a small shortfall is one too.
        return (least, most) if 0 < least < (_KEPT_UP if workload.traffic else 1 - _LAGS) else None

    def _done_by_the_cores(self, run: Run, lagging: dict[str, float]) -> float:
        """Full cores starve the background first, so add up what all that is offered would take."""
        busy, groups = run["utilization"], self.workload.sessions
        own = min((each for n, each in lagging.items() if not groups[n].background), default=1)
        steady, growing = 0.0, busy["cpu_clients"] / (own or 1e-9)
        for name, used in busy["cpu_backends"].items():
            kind = groups[name].background if name in groups else None
            wanted = used / ((lagging.get(name, 1) if kind else own) or 1e-9)
            steady, growing = (
                (steady + wanted, growing) if kind == "steady" else (steady, growing + wanted)
            )
        return min(own, (busy["cpu"] - steady) / growing)

    def _done_of_the_log(self, run: Run, speed: float) -> float:
        groups = [run["sessions"][name] for name in GROUPS]
        count = sum(each["transactions"] for each in groups)
        # A part of a log may offer less than the whole, but a lock never free is at its limit.
        full = run["utilization"]["writer_lock"] > _KEPT_UP
        if not full and sum(each["backlog"] for each in groups) <= _FEW:
            return 1
        assert self.workload.traffic
        header = self.workload.traffic.file.header()
        offered = header.transactions / header.microseconds * 1e6 * speed
        # Connections that do not notify keep up while the others wait.
        mix = run["totals"]["notifications"] / (self._notifications_each * count or 1e-9) or 1
        return (
            sum(each["transactions_per_s"] for each in groups) / offered * (mix if mix < 0.9 else 1)
        )

    def _transactions(self, length: Length) -> float:
        wanted, per_client, least, wakeups, periods = length.value
        paced = [group for group in _groups(self.workload) if group.rate and not group.background]
        wanted = max(wanted, per_client * sum(each.count for each in paced))
        if not paced:
            least, wakeups = min(least, _OF_A_LOG // 4), min(wakeups, _WAKEUPS_OF_A_LOG)
        affordable = max(least, wakeups / self._wakeups_each)
        bursts = max((group.burst * group.count for group in paced if group.burst > 1), default=0)
        return float(
            max(min(wanted, affordable, _MOST if paced else _OF_A_LOG), 4 * periods * bursts)
        )

    def _times(self, speed: float, length: Length) -> tuple[int, int]:
        """The warm-up and the duration."""
        workload, groups = self.workload, _groups(self.workload)
        if any(map(_timetabled, groups)):
            # A longer run would dilute what happens once, and a shorter one would miss it.
            return workload.warmup, workload.duration or self._own_length()
        duration = self._transactions(length) / (self.rate * speed) * 1e9
        if any(each.background for each in groups):  # which at a light load is all the work
            affordable = length.value[0] * _BACKGROUND / workload.machine().cores
            duration = min(duration, max(affordable, _FEWEST / (self.rate * speed) * 1e9))
        periods = [each.stall.every or 0 for each in groups if each.stall]
        periods += [each.reconnect.every or 0 for each in groups]
        duration = max(duration, 4 * max(periods, default=0))
        if workload.batcher:
            duration = max(duration, length.value[-1] * workload.batcher.every)
        warmup = duration / 6  # so that it starts with its usual backlog
        if workload.traffic:
            lap = workload.traffic.file.header().microseconds * 1000 / speed
            if length is Length.WHOLE:
                return 0, max(1, round(lap))
            if length is Length.LONG or lap < 1.5 * duration:
                duration = lap * max(1, round(duration / lap))
                warmup = min(lap, duration) / 6
        return round(max(warmup, min(workload.warmup, duration))), max(1, round(duration))

    def _whole_laps(self, speed: float, duration: int) -> bool:
        traffic = self.workload.traffic
        if not traffic or any(group.rate for group in _groups(self.workload)):
            return False
        laps = duration * speed / 1000 / traffic.file.header().microseconds
        return laps > 0.5 and abs(laps - round(laps)) < 0.001

    def _own_length(self) -> int:
        workload = self.workload
        seconds = [
            each.begin_at / 1e9 + each.count * each.transactions / (each.rate * workload.speed)
            for each in _groups(workload)
            if each.rate and each.transactions
        ]
        if workload.traffic:
            seconds.append(workload.traffic.file.header().microseconds / 1e6 / workload.speed)
        return max(1, round(max(seconds, default=1) * 1e9))

    def _run(self, speed: float, warmup: int, duration: int) -> Run:
        workload = self.workload
        endless = {
            name: group.model_copy(update={"transactions": None})
            for name, group in workload.sessions.items()
        }
        changes = {
            "speed": speed, "warmup": warmup, "duration": duration, "sessions": endless,
            "replications": 1, "sensitivity": False,
            "traffic": workload.traffic and workload.traffic.model_copy(update={"repeat": True}),
        }  # fmt: skip
        scenario = replace(self.scenario, workload=workload.model_copy(update=changes))
        run = run_workload(scenario, self.protocol, traces=not self.violations)
        for each in run["violations"]:
            found = ViolatedAt(property=each["property"], message=each.get("message"), speed=speed)
            self.violations.setdefault(each["property"], found)
        return run


def _timetabled(group: Group) -> bool:
    sleeps_once = group.start and "sleep" in group.start.text.lower()
    return bool(
        group.begin_at or sleeps_once or (group.stall and (group.stall.at or not group.stall.every))
    )
