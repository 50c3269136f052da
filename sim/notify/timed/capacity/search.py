"""Closing in on the highest speed that is carried.

A run at today's speed says how busy each resource is, and so about where the first is full. A run
well past that point gets done just what the server can do, which is the limit. One more, just
below it, checks the latency. Where an overload tells nothing, as when transactions fail, the
speed is bisected.
"""

from __future__ import annotations

from math import inf, sqrt

from sim.core.run import Bottleneck
from sim.notify.timed.capacity.probe import Length, Probe, Prober
from sim.notify.timed.capacity.result import Found

#: The answer is a speed that is carried, while one this much higher is not.
PRECISION = 1.05
_ROUGH_PRECISION = 1.12
_OVERLOAD, _LONGEST_LEAP = 1.5, 64
#: An overload in which less than this share gets done is too short to measure it. A log needs a
#: milder one: once its quiet connections lag too, more commit at a time than would at the limit.
_ENOUGH, _ENOUGH_OF_A_LOG, _OVERLOAD_OF_A_LOG = 0.4, 0.62, 1.25
_ROUGHLY_ENOUGH = 0.45
_MOST_RUNS = 40
_BELOW = 0.97  # of the greatest throughput, so that a backlog also drains
#: The search ends at this share of the scenario's own speed, and at the limits of `speed`.
_LEAST, MAX_SPEED, _MAX_RATE = 1 / 256, 1e6, 1e9
_CURVE = 0.6  # where else the curve of latency gets a point, as a share of the capacity


class CapacitySearch:
    def __init__(self, prober: Prober) -> None:
        self.prober = prober
        self.own = prober.workload.speed
        self.lowest = _tidy(max(1e-6, self.own * _LEAST))
        self.highest = min(MAX_SPEED, _MAX_RATE / prober.rate)
        log = prober.workload.traffic
        self._enough, self._past = (
            (_ENOUGH_OF_A_LOG, _OVERLOAD_OF_A_LOG) if log else (_ENOUGH, _OVERLOAD)
        )
        self._probes: dict[float, Probe] = {}
        #: The fastest run that was carried, and the slowest that was not.
        self._low: Probe | None = None
        self._high: Probe | None = None
        #: The run that best shows the greatest throughput, and the speed that this rules out.
        self._overload: Probe | None = None
        self._ceiling = inf

    def run(self, *, curve: bool = True) -> Found:
        own = self._try(self.own, Length.WHOLE)
        if own.broken and self.prober.frozen:
            return self._found(None)
        if not own.carried and (held := self._held_back(own)):
            return self._found(held)
        self._close_in(self._next(own), Length.MEDIUM)
        self._confirm(Length.LONG, PRECISION)
        if curve and self._low and self._low.speed * _CURVE > 1.2 * self.own:
            extra = self.prober(_tidy(_CURVE * self._low.speed), Length.SHORT)
            if extra.carried:
                self._probes.setdefault(extra.speed, extra)
        return self._found(None)

    def roughly(self, guess: float) -> float:
        """Only the speed, with shorter runs, for a scenario whose answer may be near `guess`."""
        self._enough = min(self._enough, _ROUGHLY_ENOUGH)
        self._close_in(self._past * guess if guess else self.own, Length.SHORT)
        if (speed := self._sustained()) and self._overload and self._overload.only_lags:
            return speed
        self._confirm(Length.MEDIUM, _ROUGH_PRECISION)
        return self._low.speed if self._low else 0.0

    def _close_in(self, speed: float, length: Length) -> None:
        """Until the limit is roughly known."""
        for _ in range(_MOST_RUNS):
            low, high = self._bounds(self._overload)
            if high <= low * _ROUGH_PRECISION or low >= self.highest or high <= self.lowest:
                return
            if not speed or _tidy(speed) in self._probes:
                speed = sqrt(low * high) if low and high < inf else 2 * low or high / 4
            speed = self._next(self._try(speed, length))

    def _next(self, probe: Probe) -> float:
        """Where an overload should be, or 0 to bisect."""
        if probe.carried:
            leap = max(self._past, _OVERLOAD / max(probe.busiest, 1e-9))
            return 0 if self._high else probe.speed * min(leap, _LONGEST_LEAP)
        if probe.broken and not self._low:
            return self.lowest
        if probe.done and probe.done[0] < self._enough:
            return probe.speed * probe.done[0] * self._past
        mild = not probe.done and probe.only_lags and probe is self._high and not self._overload
        return probe.speed * self._past if mild and self._failures < 2 else 0

    @property
    def _failures(self) -> int:
        return sum(not each.carried for each in self._probes.values())

    def _bounds(self, overload: Probe | None = None) -> tuple[float, float]:
        low, high = self._low.speed if self._low else 0, self._high.speed if self._high else inf
        if overload and overload.done:
            floor, ceiling = (overload.speed * each for each in overload.done)
            if floor < high * _ROUGH_PRECISION and low < ceiling * _ROUGH_PRECISION:
                return min(high, max(low, floor)), max(low, min(high, ceiling))
        return low, high

    def _sustained(self) -> float:
        """The speed that an overload has shown to be just sustained, or 0."""
        if not (self._overload and self._overload.done):
            return 0
        least, most = self._overload.done
        low, high = self._bounds(self._overload)
        shown = most <= least * _ROUGH_PRECISION and high <= low * _ROUGH_PRECISION
        return _BELOW * min(sqrt(low * high), most * self._overload.speed) if shown else 0

    def _confirm(self, length: Length, precision: float) -> None:
        """Short runs miss a backlog that grows slowly, so the answer comes from longer ones."""
        speed, high = self._bounds(self._overload)
        if high <= self.lowest:
            return
        if self._low and self._low.speed != self.own:
            self._low = self._probes.get(self.own)
            self._low = self._low if self._low and self._low.carried else None
        if sustained := self._sustained():
            if (probe := self._try(sustained, Length.MEDIUM, self._overload)).carried:
                self._ceiling = _tidy(self._bounds()[0] / _BELOW)
                return
            speed = probe.speed / precision
            length = Length.MEDIUM if probe.point["steady"] else length  # only latency is in doubt
        stride = precision
        for _ in range(_MOST_RUNS):
            probe = self._try(speed, length)
            low, high = self._bounds()
            if high <= low * precision * 1.005 or low >= self.highest or high <= self.lowest:
                return
            middle = sqrt(low * high) if low and high < inf else None
            if probe.carried:
                speed = min(probe.speed * stride, middle or inf)
            else:
                speed = max(probe.speed / stride, middle or 0)
            stride **= 2

    def _try(self, speed: float, length: Length, overload: Probe | None = None) -> Probe:
        if speed != self.own:
            speed = min(max(_tidy(speed), self.lowest), self.highest)
        self._probes[speed] = probe = self.prober(speed, length, overload)
        low, high = self._bounds()
        if probe.carried and low <= speed < high:
            self._low = probe
        elif not probe.carried and speed <= high:
            self._high = probe
            self._low = self._low if low < speed else None
        if probe.done and probe.done[0] >= self._enough and not overload:
            self._overload = probe
        return probe

    def _held_back(self, own: Probe) -> float | None:
        """The p99 at the scenario's own speed, if it is over the limit and falls with speed.

        That is a listener which sits in a transaction of the log, and is sped up with its clock.
        More load would not do that on the server.
        """
        p99 = own.point["delivery_p99_ms"]
        if not (p99 and own.point["steady"] and self.prober.workload.traffic):
            return None
        faster = self.prober(2 * self.own, Length.WHOLE).point
        return p99 if faster["steady"] and (faster["delivery_p99_ms"] or 0) < 0.7 * p99 else None

    def _found(self, held: float | None) -> Found:
        low, high = self._low and self._low.point, self._high and self._high.point
        speed = low["speed"] if low else 0.0
        # Without the short runs that a longer one has contradicted.
        curve = [e.point for at, e in sorted(self._probes.items()) if e.carried == (at <= speed)]
        return Found(
            speed=speed,
            transactions_per_s=low["offered_per_s"] if low else 0.0,
            delivery_p99_ms=low["delivery_p99_ms"] if low else None,
            fails_at=min(high["speed"], self._ceiling) if high else None,
            reasons=high["reasons"] if high else [],
            bottleneck=self._limit(),
            held_back_ms=held,
            violations=list(self.prober.violations.values()),
            curve=curve,
        )

    def _limit(self) -> Bottleneck:
        """Just past the limit a resource may not look saturated yet, so look further too."""
        if self._high is None:
            return {"resource": "none", "sentence": "No speed is too high."}
        high = self._high.point
        reason = high["reasons"][0]
        failed = f"At speed {high['speed']:g} {reason}"
        if reason.startswith("transactions fail") and high["bottleneck"]["resource"] != "queue":
            return {"resource": "errors", "sentence": f"{failed}."}
        if high["bottleneck"]["resource"] not in ("none", "clients"):
            return high["bottleneck"]
        further = self.prober(min(_tidy(1.3 * high["speed"]), self.highest), Length.MEDIUM).point
        for point in (further, high):
            if not point["carried"] and point["bottleneck"]["resource"] != "none":
                return point["bottleneck"]
        return {"resource": "latency", "sentence": f"{failed}, though nothing is saturated."}


def _tidy(speed: float) -> float:
    return float(f"{speed:.3g}")
