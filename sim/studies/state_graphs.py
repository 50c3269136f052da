"""The spec's state graph against the step machine's, for every protocol and situation."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from sim.api.searching import run_jobs
from sim.core.mechanism import Model
from sim.core.registry import resolve
from sim.notify.mechanism import NOTIFY
from sim.notify.protocols.catalog import BUNDLED
from sim.notify.situations import SITUATIONS
from sim.report.summary import bounds_text
from sim.search import graphs
from sim.studies import markdown, publish

#: Rules that no bundled protocol reaches with its own parameters at these bounds.
_VARIANTS = (
    ("multicast:threshold=0", "steady"),
    ("skip-ranges:max_ranges=1", "read-error"),
    ("pg19:when_full=advance-tail,on_abort=signal", "full"),
    ("pg18:when_full=advance-tail,on_abort=signal", "aborts"),
)


def models() -> list[Model]:
    found = [NOTIFY.tiny(NOTIFY.model(p, name, {})) for p in BUNDLED for name in SITUATIONS]
    return found + [NOTIFY.tiny(NOTIFY.model(resolve(spec), name, {})) for spec, name in _VARIANTS]


def run(folder: Path) -> bool:
    work = [partial(graphs.compare, model) for model in models()]
    return write(folder, run_jobs("state graphs", work, progress=True))


def write(folder: Path, rows: list[dict[str, Any]]) -> bool:
    cells: dict[str, dict[str, str]] = {}
    for row in rows:
        cell = f"{row['states']:,} / {row['transitions']:,}"
        cells.setdefault(row["protocol"], {})[row["situation"]] = (
            cell if row["equal"] else f"**differs**: {row['difference']}"
        )
    equal = sum(row["equal"] for row in rows)
    states, transitions = (sum(row[key] for row in rows) for key in ("states", "transitions"))
    bounds = {row["situation"]: bounds_text(row) for row in rows}
    publish(
        folder,
        "state-graphs",
        rows,
        "The spec's state graphs and the simulator's",
        f"{equal} of {len(rows)} pairs of graphs are equal, with {states:,} states and "
        f"{transitions:,} transitions in all. A cell gives states / transitions. No "
        "interleaving is left out.",
        markdown.table(
            ["Protocol", *SITUATIONS],
            [[f"`{name}`", *(each.get(s, "") for s in SITUATIONS)] for name, each in cells.items()],
        ),
        markdown.table(["Situation", "Bounds"], list(bounds.items())),
    )
    return equal == len(rows)
