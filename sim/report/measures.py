"""The numbers of a run: as cells of a table, as values to draw, and what to call them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from math import ceil, isfinite
from typing import Any, NamedTuple

from sim.base.errors import InputError, unknown
from sim.base.text import number, roughly
from sim.core.mechanism import Column, named
from sim.core.run import Run, Simulated

SERIES = "series."
TIMES = ("s", "ms", "us", "ns")
_SECONDS = {"days": 86_400, "h": 3600, "min": 60, "s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_BYTES = {"GB": 1 << 30, "MB": 1 << 20, "kB": 1 << 10, "B": 1}
_UNITS = {"": "", "share": " (%)", "us": " (µs)"}


class Measure(NamedTuple):
    path: str
    label: str
    per: str | None = None  # the path of a number to divide by
    factor: int = 1  # 100 for a share, which charts give in percent, as tables do

    def of(self, run: Run) -> float | None:
        return self._divided(run, lookup(run, self.path))

    def interval(self, run: Run) -> tuple[float, float] | None:
        """The 95% confidence interval, where there were replications."""
        found = lookup(run, "intervals." + self.path.removeprefix("totals.")) or {}
        low, high = (self._divided(run, found.get(end)) for end in ("low", "high"))
        return None if low is None or high is None else (low, high)

    def _divided(self, run: Run, found: Any) -> float | None:
        divisor = lookup(run, self.per) if self.per else 1
        known = is_number(found) and is_number(divisor) and divisor
        return self.factor * found / divisor if known else None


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


def tables(data: Simulated) -> list[list[Column]]:
    """The model's columns that these runs have something to say in."""

    def wanted(column: Column) -> bool:
        values = [lookup(run, column.path) for run in data["runs"]]
        ranged = (run.get("ranges", {}) for run in data["runs"])
        values += [(each.get(column.path.removeprefix("totals.")) or [None])[-1] for each in ranged]
        return any(values) or (not column.hide_zeros and 0 in values)

    every = named(data.get("model")).tables
    return [kept for table in every if (kept := list(filter(wanted, table)))]


def cell(run: Run, column: Column, give_or_take: str = "+-") -> str:
    found = lookup(run, column.path)
    if not is_number(found):
        return "-" if found is None else str(found)
    predicted = column.path.endswith("_per_s") and run.get("source") != "server"

    def spelt(value: float) -> str:
        if column.unit in _SECONDS:
            return _scaled(value * _SECONDS[column.unit], _SECONDS)
        if column.unit == "bytes":
            return _scaled(value, _BYTES)
        if column.unit == "share":
            return f"{value:.0%}"
        return roughly(value) if predicted else number(value)

    if span := run.get("ranges", {}).get(column.path.removeprefix("totals.")):
        low, high = span[0] or 0, span[1]
        if high is None:
            return f"{spelt(low)} or more"
        return " to ".join(dict.fromkeys((spelt(low), spelt(high))))
    said = spelt(found)
    if found and not column.unit and (ends := Measure(column.path, "").interval(run)):
        # Rounded up: "0%" would claim that no seed could give another figure.
        said += f" {give_or_take}{ceil(50 * (ends[1] - ends[0]) / found)}%" * (ends[1] > ends[0])
    return said


def _scaled(amount: float, units: Mapping[str, float]) -> str:
    unit = next((name for name, size in units.items() if amount >= size), list(units)[-1])
    return f"{number(amount / units[unit])} {unit}" if amount else "0"


class Labels:
    """What a result's measures and swept keys are called: by its mechanism, or from their names."""

    def __init__(self, data: Simulated) -> None:
        self.runs: list[Run] = data["runs"]
        self.given = named(data.get("model")).labels
        self.columns = {column.path: column for table in tables(data) for column in table}

    def measure(self, path: str) -> Measure:
        column, leaf = self.columns.get(path), path.rpartition(".")[2]
        share = column.unit == "share" if column else path.startswith("utilization.")
        if column and column.heading.endswith("/s"):
            said = column.heading.removesuffix("/s").replace("txn", "transactions") + " per second"
        elif column and leaf not in self.given and not re.search(r"_(ms|per_s|wakeups)$", leaf):
            said = " ".join(column.heading.split()) + _UNITS.get(column.unit, f" ({column.unit})")
        else:
            share = share and not leaf.endswith("_waiters")
            said = self._words(path) + " (% of the time)" * share
        return Measure(path, said, factor=100 if share else 1)

    def _words(self, path: str) -> str:
        if group := re.fullmatch(r"sessions\.(.+?)\.((?:latency\..+)|\w+)", path):
            return f"{group[1]}: {self._words(group[2])}"
        if time := re.fullmatch(r"latency\.(\w+)\.(\w+)_ms", path):
            return f"{time[1]} latency, {'median' if time[2] == 'p50' else time[2]} (ms)"
        owner, _, leaf = path.rpartition(".")
        words = re.sub(r"_(m?s|us|ns)$", r" (\1)", re.sub("_per_s$", " per second", leaf))
        words = self.given.get(leaf, words.replace("_", " "))
        return f"wakeups caused by {words}" if owner == "wakeups_by_cause" else words

    def chosen(self, name: str, per: str | None = None) -> Measure:
        """A measure from a key of `totals`, or from any dotted path into a run."""
        measure = self.measure(_path(self.runs, name))
        if per is None:
            return measure
        divisor = _path(self.runs, per)
        if measure.path.startswith(SERIES) or divisor.startswith(SERIES):
            raise InputError("`per` divides one number by another, so neither can be a series")
        each = re.sub(r"\bios$", "I/Os", divisor.rpartition(".")[2].replace("_", " "))
        each = re.sub("ies$", "y", each) if each.endswith("ies") else each.removesuffix("s")
        return measure._replace(label=f"{measure.label} per {each}", per=divisor)

    def series(self, runs: Sequence[Run]) -> list[Measure]:
        """Those worth a panel: the ones with a label, unless they stay at zero."""
        columns = [each for run in runs for each in run.get("series", {}).items()]
        names = {name: 0 for name, values in columns if name in self.given and any(values)}
        return [self.measure(SERIES + name) for name in names]

    def parameter(self, key: str) -> str:
        count = re.fullmatch(r"sessions\.(.+)\.count", key)
        return f"sessions in “{count[1]}”" if count else self.given.get(key, key)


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


def quantities(values: Sequence[Any]) -> tuple[list[float], str] | None:
    """A swept key's values as numbers, with the unit if they have one, as in 500/s or 10ms."""
    if all(map(is_number, values)):
        return list(values), ""
    split = [re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([A-Za-zµ/]+)", str(each)) for each in values]
    units = {each and each[2] for each in split}
    if len(units) > 1 or not (unit := units.pop()):
        return None
    return [float(each[1]) for each in split if each], unit.replace("/", "per ")
