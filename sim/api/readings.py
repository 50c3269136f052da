"""The ranges of a run's figures, from runs of the lightest and the heaviest reading."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from sim.core.findings import Ranges
from sim.core.run import Run
from sim.scenario import Scenario
from sim.scenario.loader import reading
from sim.scenario.unknowns import End, overrides

_ENDS: tuple[End, ...] = ("light", "heavy")
_COUNTS = ("totals.notifications", "totals.deliveries", "totals.wakeups")
_FIGURES = ("totals", "latency", "utilization", "queue")


def other_readings(point: Scenario) -> list[Scenario]:
    """Those that differ from the scenario as written."""
    every = (overrides(point.unknowns.values(), end) for end in _ENDS)
    return [reading(point, changes) for changes in every if changes]


def figure_ranges(runs: Sequence[Run], point: Scenario) -> Ranges:
    """By a key of `totals`, or else by a dotted path into the run."""
    figures = [dict(each for key in _FIGURES for each in _numbers(run, key)) for run in runs]
    unbounded = any(each.unbounded for each in point.unknowns.values())
    # A heavy reading bounds the costs, but no count of what has no upper bound.
    uncounted = any(each.range[1] is None for each in point.unknowns.values())
    found: Ranges = {}
    for path in dict.fromkeys(path for each in figures for path in each):
        values = [each[path] for each in figures if path in each]
        if path not in ("queue.max_pages", "queue.seconds_to_full") and (
            unbounded or (uncounted and path in _COUNTS)
        ):
            found[path.removeprefix("totals.")] = [min(values), None]
        elif min(values) != max(values):
            found[path.removeprefix("totals.")] = [min(values), max(values)]
    unheard = [sum(each["count"] for each in run.get("unheard", ())) for run in runs]
    if uncounted and max(unheard):  # an unseen listener may have heard them all
        unseen = "notifications" in point.unknowns
        found["unheard"] = [0, None if unseen else max(unheard)]
    elif min(unheard) != max(unheard):
        found["unheard"] = [min(unheard), max(unheard)]
    return found


def _numbers(data: Mapping[str, object], key: str) -> Iterator[tuple[str, float]]:
    value = data.get(key)
    if isinstance(value, Mapping):
        for inner in value:
            yield from ((f"{key}.{path}", each) for path, each in _numbers(value, inner))
    elif isinstance(value, int | float):
        yield key, value
