"""One run of a workload at some speed, long enough to tell whether that speed is carried."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from sim.notify.timed.run import run_workload
from sim.notify.timed.schema import Group, Workload

if TYPE_CHECKING:
    from sim.notify.protocols.protocol import Protocol
    from sim.scenario import Scenario

Probe = dict[str, Any]
#: Transactions in a run that only has to say which way the wall lies.
_ROUGH, _ROUGH_AT_LEAST = 400, 150
#: And in one that must tell a backlog which gains 3% from one that comes and goes.
_FINE, _FINE_PER_CLIENT, _FINE_AT_LEAST, _FINE_AT_MOST = 3000, 100, 600, 20_000
_FINE_OF_A_LOG = 1600  # which repeats, and so has no chance in it
#: A fine run is shortened to about so many wakeups, since those are what takes the time.
_WAKEUPS = 100_000
_PERIODS = 12  # of whatever recurs by the clock, so that its phase does not look like growth
#: A log is behind if it ends with less than this share done, and more than a few short.
_KEPT_UP, _FEW = 0.98, 10
_GROWS = {
    "backlog": "the backlog of transactions grows",
    "handlers": "the backlog of handlers grows",
    "deliveries": "deliveries fall ever further behind",
    "queue": "the queue grows",
}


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
    rate = sum(group.rate or 0 for group in _groups(workload))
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
        self.violations: dict[str, dict[str, Any]] = {}
        # Per transaction, in the last run.
        self._wakeups_each = 1.0 + sum(each.count for each in _groups(self.workload) if each.setup)
        self._done: dict[tuple[float, int, int], Probe] = {}

    def __call__(self, speed: float, *, fine: bool) -> Probe:
        warmup, duration = self._times(speed, fine)
        key = speed, warmup, duration
        if key not in self._done:
            self._done[key] = self._run(speed, warmup, duration)
        return self._done[key]

    def _transactions(self, fine: bool) -> float:
        paced = [group for group in _groups(self.workload) if group.rate]
        bursts = max((group.burst * group.count for group in paced if group.burst > 1), default=0)
        if not fine:
            affordable = max(_ROUGH_AT_LEAST, _WAKEUPS / 5 / self._wakeups_each)
            return max(min(_ROUGH, affordable), _PERIODS * bursts)
        wanted = (
            max(_FINE, _FINE_PER_CLIENT * sum(each.count for each in paced))
            if paced
            else _FINE_OF_A_LOG
        )
        affordable = max(_FINE_AT_LEAST, _WAKEUPS / self._wakeups_each)
        return max(min(wanted, affordable, _FINE_AT_MOST), 5 * _PERIODS * bursts)

    def _times(self, speed: float, fine: bool) -> tuple[int, int]:
        """The warm-up and the duration."""
        workload, groups = self.workload, _groups(self.workload)
        if any(map(_has_a_timetable, groups)):
            # A longer run would dilute what happens once, and a shorter one would miss it.
            return workload.warmup, workload.duration or self._own_length()
        duration = self._transactions(fine) / (self.rate * speed) * 1e9
        periods = [each.stall.every or 0 for each in groups if each.stall]
        periods += [each.reconnect.every or 0 for each in groups]
        duration = max(duration, 4 * max(periods, default=0))
        if workload.batcher:
            duration = max(duration, (_PERIODS if fine else 4) * workload.batcher.every)
        warmup = min(workload.warmup, duration)
        if workload.traffic:
            lap = workload.traffic.file.header().microseconds * 1000 / speed
            # At and just above its own speed a log is seen whole, for what may hold it back.
            if fine or lap < duration or speed in (workload.speed, 2 * workload.speed):
                duration = lap * max(1, round(duration / lap))
                warmup = min(lap, duration) / 4  # so that it starts with its usual backlog
        return round(warmup), max(1, round(duration))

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

    def _run(self, speed: float, warmup: int, duration: int) -> Probe:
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
            found = {"property": each["property"], "message": each.get("message"), "speed": speed}
            self.violations.setdefault(each["property"], found)
        totals, busy = run["totals"], run["utilization"]
        self._wakeups_each = max(1, totals["wakeups"] / max(1, totals["transactions"]))
        p99 = run["latency"]["delivery"].get("p99_ms")
        reasons = [_GROWS.get(each, f"{each} grows") for each in run["growing"]]
        offered = self.rate * speed
        if not reasons and self._whole_laps(speed, duration):  # so all that is offered is known
            short = (offered * _KEPT_UP - totals["transactions_per_s"]) * duration / 1e9
            reasons += [_GROWS["backlog"]] * (short > _FEW)
        if totals["failed_transactions"] or run["sqlstates"]:
            reasons.insert(0, f"transactions fail ({', '.join(run['sqlstates'])})")
        steady = not reasons
        if p99 is not None and p99 > self.p99_ms:
            reasons.append(f"delivery's p99 is over {self.p99_ms:g} ms")
        return {
            "speed": speed,
            "carried": not reasons,
            "steady": steady,
            "reasons": reasons,
            "offered_per_s": round(offered, 3),
            "transactions_per_s": totals["transactions_per_s"],
            "delivery_p99_ms": p99,
            "transaction_p99_ms": run["latency"]["transaction"].get("p99_ms"),
            "busiest": max(busy["cpu"], busy["writer_lock"], busy["wal"]),
            "bottleneck": run["bottleneck"],
            "duration_s": run["duration_s"],
        }


def _has_a_timetable(group: Group) -> bool:
    sleeps_once = group.start and "sleep" in group.start.text.lower()
    return bool(
        group.begin_at or sleeps_once or (group.stall and (group.stall.at or not group.stall.every))
    )
