"""The numbers of a run that can be drawn, and what to write on their axes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from math import isfinite
from typing import Any, NamedTuple

from sim.base.errors import InputError, unknown
from sim.core.mechanism import Column, Run, mechanisms

SERIES = "series."
TIMES = ("s", "ms", "us", "ns")
_LABELS = {
    "wakeups": "wakeups",
    "needless_wakeups": "needless wakeups",
    "deliveries": "notifications delivered",
    "signals": "signals sent",
    "peak_queue_pages": "largest queue (pages)",
    "queue_pages": "queue size (pages)",
    "writer_lock_waiters": "backends waiting for the writer lock",
    "queue_lock_waiters": "backends waiting for NotifyQueueLock",
    "run_queue": "processes waiting for a core",
    "seconds_to_full": "time to a full queue (s)",
    "backlog": "transactions due but not begun",
    "missed": "notifications missed while disconnected",
}
#: Swept keys whose names do not say what they count.
_PARAMETERS = {"ring": "ring size (I/Os)", "spacing": "spacing (XIDs)"}
_UNITS = {"": "", "share": " (share of 1)", "us": " (µs)"}


class Measure(NamedTuple):
    path: str
    label: str
    per: str | None = None  # the path of a number to divide by

    def of(self, run: Run) -> float | None:
        return self._divided(run, lookup(run, self.path))

    def interval(self, run: Run) -> tuple[float, float] | None:
        """The 95% confidence interval, where there were replications."""
        found = lookup(run, "intervals." + self.path.removeprefix("totals.")) or {}
        low, high = (self._divided(run, found.get(end)) for end in ("low", "high"))
        return None if low is None or high is None else (low, high)

    def _divided(self, run: Run, found: Any) -> float | None:
        divisor = lookup(run, self.per) if self.per else 1
        return found / divisor if is_number(found) and is_number(divisor) and divisor else None


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and isfinite(value)


def lookup(found: Any, path: str) -> Any:
    """By dotted path. A group's name may hold dots of its own."""
    if not isinstance(found, dict):
        return None
    if path in found:
        return found[path]
    inner = (lookup(v, path[len(k) + 1 :]) for k, v in found.items() if path.startswith(f"{k}."))
    return next((each for each in inner if each is not None), None)


def tables(data: Mapping[str, Any]) -> list[list[Column]]:
    """The model's columns that these runs have something to say in."""

    def wanted(column: Column) -> bool:
        values = [lookup(run, column.path) for run in data["runs"]]
        return any(values) or (not column.hide_zeros and 0 in values)

    every = mechanisms()[data.get("model", "notify")].tables
    return [kept for table in every if (kept := list(filter(wanted, table)))]


def of_column(column: Column) -> Measure:
    leaf = column.path.rpartition(".")[2]
    if column.heading.endswith("/s"):
        counted = column.heading.removesuffix("/s").replace("txn", "transactions")
        return Measure(column.path, f"{counted} per second")
    if leaf in _LABELS or leaf.endswith(("_ms", "_per_s")):
        return Measure(column.path, label(column.path))
    unit = _UNITS.get(column.unit, f" ({column.unit})")
    return Measure(column.path, " ".join(column.heading.split()) + unit)


def label(path: str) -> str:
    if group := re.fullmatch(r"sessions\.(.+?)\.((?:latency\..+)|\w+)", path):
        return f"{group[1]}: {label(group[2])}"
    if time := re.fullmatch(r"latency\.(\w+)\.(\w+)_ms", path):
        return f"{time[1]} latency, {'median' if time[2] == 'p50' else time[2]} (ms)"
    owner, _, leaf = path.rpartition(".")
    if leaf in _LABELS:
        return _LABELS[leaf]
    words = re.sub(r"_(m?s|us|ns)$", r" (\1)", re.sub("_per_s$", " per second", leaf))
    words = words.replace("_", " ")
    if owner == "utilization":
        return f"{words} (share of the time)"
    return f"wakeups caused by {words}" if owner == "wakeups_by_cause" else words


def named(data: Mapping[str, Any], name: str, per: str | None = None) -> Measure:
    """A measure from a key of `totals`, or from any dotted path into a run."""
    path = _path(data["runs"], name)
    columns = {column.path: column for table in tables(data) for column in table}
    measure = of_column(columns[path]) if path in columns else Measure(path, label(path))
    if per is None:
        return measure
    divisor = _path(data["runs"], per)
    if SERIES in (path[: len(SERIES)], divisor[: len(SERIES)]):
        raise InputError("`per` divides one number by another, so neither can be a series")
    each = re.sub(r"\bios$", "I/Os", divisor.rpartition(".")[2].replace("_", " "))
    each = re.sub("ies$", "y", each) if each.endswith("ies") else each.removesuffix("s")
    return Measure(path, f"{measure.label} per {each}", divisor)


def _path(runs: Sequence[Run], name: str) -> str:
    known = {path.removeprefix("totals."): path for run in runs for path in _paths(run)}
    if name.removeprefix("totals.") not in known:
        raise InputError(unknown("measure", name, known))
    return known[name.removeprefix("totals.")]


def _paths(found: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in found.items():
        if isinstance(value, dict):
            yield from _paths(value, f"{prefix}{key}.")
        elif is_number(value) or (prefix == SERIES and key != "time_s"):
            yield prefix + key


def series(runs: Sequence[Run]) -> list[Measure]:
    """Those worth a panel: not the running totals, nor those that stay at zero."""
    skipped = ("time_s", "transactions", "head_page")
    columns = [each for run in runs for each in run.get("series", {}).items()]
    names = dict.fromkeys(name for name, values in columns if name not in skipped and any(values))
    return [Measure(SERIES + name, label(name)) for name in names]


def parameter_label(key: str) -> str:
    count = re.fullmatch(r"sessions\.(.+)\.count", key)
    return f"sessions in “{count[1]}”" if count else _PARAMETERS.get(key, key)


def quantities(values: Sequence[Any]) -> tuple[list[float], str] | None:
    """A swept key's values as numbers, with the unit if they have one, as in 500/s or 10ms."""
    if all(map(is_number, values)):
        return list(values), ""
    split = [re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([A-Za-zµ/]+)", str(each)) for each in values]
    units = {each and each[2] for each in split}
    if len(units) > 1 or not (unit := units.pop()):
        return None
    return [float(each[1]) for each in split if each], unit.replace("/", "per ")
