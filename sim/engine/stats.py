"""Latencies, time series and confidence intervals, all in bounded memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from math import ceil, sqrt
from statistics import fmean, stdev
from typing import Any

_BITS = 8  # kept of each value, so a percentile is within 0.4%
# Student's t at 97.5%, for 1 to 10 degrees of freedom.
_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)


class Histogram:
    """Durations in nanoseconds, in buckets that widen with the value."""

    def __init__(self) -> None:
        self.buckets: Counter[int] = Counter()
        self.total = 0
        self.largest = 0
        self.unfinished = 0

    def add(self, value: int, times: int = 1) -> None:
        shift = value.bit_length() - _BITS
        self.buckets[(value >> shift << shift) + (1 << shift - 1) if shift > 0 else value] += times
        self.total += value * times
        if value > self.largest:
            self.largest = value

    def add_unfinished(self, age: int, times: int = 1) -> None:
        """Something still waiting at the end. Leaving it out would flatter the slowest runs."""
        self.add(age, times)
        self.unfinished += times

    def merge(self, other: Histogram) -> None:
        self.buckets.update(other.buckets)
        self.total += other.total
        self.largest = max(self.largest, other.largest)
        self.unfinished += other.unfinished

    def percentile(self, percent: float) -> int:
        rank = ceil(self.buckets.total() * percent / 100)
        for value in sorted(self.buckets):
            rank -= self.buckets[value]
            if rank <= 0:
                return min(value, self.largest)
        return 0

    def summary(self) -> Any:
        """In milliseconds. With no value, only the counts."""
        count = self.buckets.total()
        counts = {"count": count, "unfinished": self.unfinished}
        if not count:
            return counts
        values = {
            "mean": self.total / count,
            "p50": self.percentile(50),
            "p99": self.percentile(99),
            "max": self.largest,
        }
        return counts | {f"{name}_ms": round(ns / 1e6, 6) for name, ns in values.items()}


class Series:
    """Samples at even intervals. When it is full, it drops every other one and slows down."""

    LIMIT = 200

    def __init__(self, start: int, interval: int) -> None:
        self.due = start
        self.interval = interval
        self.rows: list[tuple[int, Mapping[str, float]]] = []

    def add(self, now: int, values: Mapping[str, float]) -> None:
        if len(self.rows) == self.LIMIT:
            del self.rows[1::2]
            self.interval *= 2
        self.rows.append((now, values))
        self.due = now + self.interval

    def columns(self) -> dict[str, list[float]]:
        start, first = self.rows[0]
        times = {"time_s": [(now - start) / 1e9 for now, _ in self.rows]}
        return times | {name: [values[name] for _, values in self.rows] for name in first}


def interval(values: Sequence[float]) -> dict[str, float]:
    """The mean of two or more independent runs, and its 95% confidence interval."""
    freedom = len(values) - 1
    # Beyond the table, the first terms of the Cornish-Fisher series are good to 0.1%.
    t = _T[freedom - 1] if freedom <= len(_T) else 1.96 + 2.372 / freedom + 3 / freedom**2
    mean, half = fmean(values), t * stdev(values) / sqrt(len(values))
    return {"mean": mean, "low": mean - half, "high": mean + half}


def average(values: Sequence[Any]) -> Any:
    """The mean of like-shaped results, key by key. A missing number counts as zero."""
    if isinstance(values[0], dict):
        keys = {key: value for each in values for key, value in each.items()}
        return {
            key: average([each.get(key, type(like)()) for each in values])
            for key, like in keys.items()
        }
    return values[0] if len(set(values)) == 1 else round(fmean(values), 6)
