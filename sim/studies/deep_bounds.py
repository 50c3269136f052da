"""The main designs once more, with two notifiers, two listeners and four entries."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from sim.api.searching import run_jobs
from sim.base.errors import NoVerdict
from sim.core.mechanism import Model
from sim.core.registry import resolve
from sim.notify.mechanism import NOTIFY
from sim.report.summary import bounds_text
from sim.search.survey import survey
from sim.search.verdicts import violated
from sim.studies import markdown, publish

#: All traffic is on one channel, which one listener wants and the other does not.
_DEEP = {"notifiers": 2, "listeners": 2, "entries": 4, "channels": 1}
#: What else each model changes, to end in reasonable time. The second listener of `joining` and
#: `relisten` is the one that comes and goes; LISTENing again takes two commands.
_MODELS: tuple[tuple[str, str, dict[str, int]], ...] = (
    ("pg18", "steady", {"batch": 1}),
    ("alt1", "steady", {"batch": 1}),
    ("alt2", "steady", {"batch": 1}),
    ("hybrid", "steady", {}),
    ("pg19", "steady", {}),
    ("watermark", "steady", {}),
    ("watermark", "aborts", {}),
    ("watermark", "joining", {"listeners": 1}),
    ("watermark", "databases", {}),
    ("watermark", "read-error", {}),
    ("watermark", "full", {}),
    ("watermark", "relisten", {"listeners": 1, "commands": 1}),
    ("watermark", "relisten", {"listeners": 0, "commands": 2}),
)


def models() -> list[Model]:
    return [NOTIFY.model(resolve(p), s, _DEEP | changes) for p, s, changes in _MODELS]


def measure(model: Model) -> dict[str, Any]:
    check = survey(model, liveness=False)
    if "no_verdict" in check:
        raise NoVerdict(check["no_verdict"])
    keys = ("protocol", "situation", "bounds", "states", "properties", "claims")
    return {key: check[key] for key in keys}


def run(folder: Path) -> bool:
    work = [partial(measure, model) for model in models()]
    return write(folder, run_jobs("deep bounds", work, progress=True))


def write(folder: Path, rows: list[dict[str, Any]]) -> bool:
    def cells(row: dict[str, Any]) -> list[Any]:
        verdict = ", ".join(violated(row)) or "nothing"
        return [f"`{row['protocol']}`", row["situation"], verdict, row["states"], bounds_text(row)]

    publish(
        folder,
        "deep-bounds",
        rows,
        "Deeper bounds",
        "The eight properties and refinement; liveness is left out. All traffic is on one "
        "channel, which one listener wants and the other does not, or both want in `relisten`. "
        "`joining` and `relisten` have "
        "one listener more than the bound says: the one that comes and goes.",
        markdown.table(["Protocol", "Situation", "Fails", "States", "Bounds"], map(cells, rows)),
    )
    return not any(violated(row) for row in rows)
