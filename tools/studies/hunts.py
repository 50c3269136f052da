"""How reliably `hunt` finds the known faults, and how short it makes them."""

from __future__ import annotations

import time
from functools import partial
from pathlib import Path
from typing import Any

from sim.api.searching import run_jobs
from sim.core import manifest
from sim.core.registry import resolve
from sim.notify.mechanism import NOTIFY
from sim.search.model_hunt import EXAMPLES, hunt
from tools.studies import markdown, publish

SEEDS = range(1, 11)


def measure(protocol: str, situation: str, name: str, tlc_steps: int) -> dict[str, Any]:
    lengths, seconds = [], []
    for seed in SEEDS:
        start = time.process_time()
        found = hunt(
            NOTIFY.model(resolve(protocol), situation, {}, wide=True), seed=seed, enough=name.__eq__
        )
        seconds.append(time.process_time() - start)
        if name in found["counterexamples"]:
            lengths.append(len(found["counterexamples"][name]["steps"]))
    return {
        "protocol": protocol,
        "situation": situation,
        "property": name,
        "seeds_found": len(lengths),
        "slowest_s": round(max(seconds), 1),
        "longest_steps": max(lengths, default=0),
        "tlc_steps": tlc_steps,
    }


def run(folder: Path) -> bool:
    expected = manifest.load()
    lengths = {manifest.key(row): row["trace_steps"] for row in expected["models"]}
    work = [
        partial(measure, row["protocol"], row["situation"], name, lengths[manifest.key(row)][name])
        for row in expected["known_faults"]
        for name in row["fails"]
    ]
    return write(folder, run_jobs("hunts", work, progress=True))


def write(folder: Path, rows: list[dict[str, Any]]) -> bool:
    headings = ["Protocol", "Situation", "Property", "Seeds that found it"]
    publish(
        folder,
        "hunts",
        rows,
        "Hunting the known faults",
        f"Seeds {SEEDS[0]} to {SEEDS[-1]}, up to {EXAMPLES:,} schedules. The time is CPU time "
        "until the fault is found and shrunk.",
        markdown.table(
            [*headings, "Slowest (s)", "Longest trace", "TLC's trace"],
            [list(row.values()) for row in rows],
        ),
    )
    return all(
        r["seeds_found"] == len(SEEDS) and r["longest_steps"] <= 2 * r["tlc_steps"] for r in rows
    )
