"""Closing in on the wall: short runs find its neighbourhood, and long ones its place."""

from __future__ import annotations

from collections.abc import Callable
from math import sqrt
from typing import Any

from sim.notify.timed.capacity.probe import Probe, Prober

#: The answer is a speed that is carried, while one this much higher is not.
PRECISION = 1.05
_ROUGH_PRECISION = 1.35
#: The search ends at this share of the scenario's own speed, and at the limits of `speed`.
_LEAST, MAX_SPEED, _MAX_RATE = 1 / 256, 1e6, 1e9
#: Where else the curve of latency gets a point, as shares of the capacity.
_CURVE = (0.25, 0.5, 0.75)
Bracket = tuple[Probe | None, Probe | None]  # the fastest that is carried, the slowest that is not


class Search:
    def __init__(self, prober: Prober) -> None:
        self.prober = prober
        self.own = prober.workload.speed
        self.lowest = _tidy(max(1e-6, self.own * _LEAST))
        self.highest = min(MAX_SPEED, _MAX_RATE / prober.rate)
        self._probes: dict[float, Probe] = {}

    def run(self) -> dict[str, Any]:
        own = self._probes[self.own] = self.prober(self.own, fine=False)
        held = self._held_back(own)
        if held:
            self.lowest = min(_tidy(self.own * held / self.prober.p99_ms), self.highest)
        start = 1.5 * self.lowest if held else self.own
        low, high = self._narrow(start, _leap, _ROUGH_PRECISION, fine=False)
        ends = [each["speed"] for each in (low, high) if each]
        rough, self._probes = self._probes, {}
        low, high = self._narrow(sqrt(ends[0] * ends[-1]), _step, PRECISION, fine=True)
        for speed, probe in rough.items():  # where the long runs do not contradict them
            below = low and speed < low["speed"] / PRECISION and probe["carried"]
            below = below or (held and speed < self.lowest)
            if below or (high and speed > high["speed"] * PRECISION and not probe["carried"]):
                self._probes.setdefault(speed, probe)
        if low:
            self._fill_curve(low["speed"])
        limit = self._limit(high) if high else None
        return {
            "speed": low["speed"] if low else 0.0,
            "transactions_per_s": low["offered_per_s"] if low else 0.0,
            "delivery_p99_ms": low and low["delivery_p99_ms"],
            "fails_at": high and high["speed"],
            "reasons": high["reasons"] if high else [],
            "bottleneck": limit or {"resource": "none", "sentence": "No speed is too high."},
            "held_back_ms": held,
            "violations": list(self.prober.violations.values()),
            "curve": [probe for _, probe in sorted(self._probes.items())],
        }

    def _held_back(self, own: Probe) -> float | None:
        """The p99 at the scenario's own speed, if it is over the limit and falls with speed.

        That is a listener which sits in a transaction of the log, and is sped up with its clock.
        Then it is the low speeds that are not carried.
        """
        p99 = own["delivery_p99_ms"]
        if own["carried"] or not (own["steady"] and self.prober.workload.traffic):
            return None
        faster = self.prober(2 * self.own, fine=False)
        return p99 if faster["steady"] and faster["delivery_p99_ms"] < 0.7 * p99 else None

    def _try(self, speed: float, fine: bool) -> Probe:
        speed = min(max(_tidy(speed), self.lowest), self.highest)
        self._probes[speed] = probe = self.prober(speed, fine=fine)
        return probe

    def _narrow(
        self, speed: float, stride: Callable[[Probe, int], float], precision: float, *, fine: bool
    ) -> Bracket:
        """Stride until the wall is between two runs, then halve the gap."""
        low = high = None
        strides = 0
        while True:
            probe = self._try(speed, fine)
            low, high = (probe, high) if probe["carried"] else (low, probe)
            if low and high:
                if high["speed"] <= low["speed"] * precision:
                    return low, high
                speed = sqrt(low["speed"] * high["speed"])
            elif probe["speed"] == (self.highest if low else self.lowest):
                return low, high
            else:
                speed = probe["speed"] * stride(probe, strides) ** (1 if low else -1)
                strides += 1

    def _fill_curve(self, capacity: float) -> None:
        for share in _CURVE:
            speed = _tidy(share * capacity)
            gap = speed >= self.lowest and all(abs(each / speed - 1) > 0.2 for each in self._probes)
            if gap and (probe := self.prober(speed, fine=False))["carried"]:
                self._probes[speed] = probe

    def _limit(self, high: Probe) -> dict[str, str]:
        """Just past the wall a resource may not look saturated yet, so look a little further."""
        reason = high["reasons"][0]
        failed = f"At speed {high['speed']:g} {reason}"
        if reason.startswith("transactions fail") and high["bottleneck"]["resource"] != "queue":
            return {"resource": "errors", "sentence": f"{failed}."}
        if high["bottleneck"]["resource"] not in ("none", "clients"):
            return dict(high["bottleneck"])
        further = self.prober(min(_tidy(1.3 * high["speed"]), self.highest), fine=False)
        if not further["carried"]:
            self._probes.setdefault(further["speed"], further)
        for probe in (further, high):
            if not probe["carried"] and probe["bottleneck"]["resource"] != "none":
                return dict(probe["bottleneck"])
        return {"resource": "latency", "sentence": f"{failed}, though nothing is saturated."}


def _leap(probe: Probe, _: int) -> float:
    """Towards where the busiest resource would be full, or the throughput says that it is."""
    if probe["carried"]:
        return float(min(max(2, 0.8 / max(probe["busiest"], 1e-9)), 32))
    behind = probe["offered_per_s"] / max(probe["transactions_per_s"], 1e-9)
    return float(min(1.2 * behind, 32)) if behind > 1.5 else 4


def _step(_: Probe, strides: int) -> float:
    return float(1.09 ** (2**strides))


def _tidy(speed: float) -> float:
    return float(f"{speed:.3g}")
