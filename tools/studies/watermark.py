"""results/watermark.md: what watermark is predicted to gain over PostgreSQL 19."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path

from sim.api import simulation
from sim.base.files import write_atomically
from sim.base.text import number
from sim.core.run import Run
from tools.studies import markdown

Measure = Callable[[Run], float]

_WAKEUPS: dict[str, Measure] = {"Wakeups of idle": lambda one: one["sessions"]["idle"]["wakeups"]}
_RATE: dict[str, Measure] = {"Commits/s": lambda one: one["totals"]["transactions_per_s"]}
_STALL: dict[str, Measure] = {
    "Largest queue (pages)": lambda one: one["totals"]["peak_queue_pages"],
    "Commits refused": lambda one: one["totals"]["failed_transactions"],
    "Longest wait for the stalled notification (ms)": lambda one: one["latency"]["delivery"][
        "max_ms"
    ],
}


def _swept(runs: list[Run], axes: Mapping[str, str], measures: Mapping[str, Measure]) -> str:
    """A row for each point of the sweep, and a column for each measure and protocol."""
    protocols = list(dict.fromkeys(one["protocol"] for one in runs))
    points: dict[tuple[object, ...], dict[str, Run]] = {}
    for one in runs:
        point = tuple(one["parameters"][path] for path in axes.values())
        points.setdefault(point, {})[one["protocol"]] = one
    return markdown.table(
        [*axes, *(f"{name}, `{each}`" for name in measures for each in protocols)],
        (
            [*point, *(number(of(at[each])) for of in measures.values() for each in protocols)]
            for point, at in points.items()
        ),
    )


def _method(scenario: str, runs: list[Run]) -> str:
    profile, seed = runs[0]["profile"]["name"], runs[0]["seed"]
    return (
        f"From `python -m sim {scenario}`, predicted for the profile `{profile}`, from seed {seed}."
    )


def run(folder: Path) -> bool:
    names = ("watermark-wakeups", "watermark-scale", "watermark-slow-notifier")
    overlap, scale, stall = (simulation.run(name, jobs=1).runs for name in names)
    axes = {"Notifiers": "sessions.notifiers.count", "Share that abort": "faults.aborts"}
    measures = _STALL | _WAKEUPS
    page = markdown.page(
        "Watermark beside PostgreSQL 19",
        "python -m tools.studies results watermark",
        "[The design](../docs/findings/watermark.md) in the model, so every figure is a "
        "prediction. [watermark-built.md](watermark-built.md) has measurements.",
        "## Notifiers that overlap or abort",
        "100 uninterested listeners for 100 ms, with payloads of 1,000 bytes. "
        + _method(names[0], overlap),
        _swept(overlap, axes, _WAKEUPS | _RATE),
        "## One notifier beside idle listeners",
        _method(names[1], scale),
        _swept(scale, {"Idle listeners": "sessions.idle.count"}, _RATE),
        "## A notifier that stalls after its commit",
        "Stalls of 300 ms, while others write 8 MB a second into a queue of 256 pages. "
        + _method(names[2], stall),
        markdown.table(
            ["Protocol", *measures],
            ([f"`{r['protocol']}`", *(number(of(r)) for of in measures.values())] for r in stall),
        ),
    )
    write_atomically(folder / "watermark.md", page)
    return not any(r["violations"] for r in overlap + scale + stall if r["protocol"] == "watermark")
