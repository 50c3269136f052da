"""The main designs with any number of notifications, by models/tlc/Endless.tla."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from sim.api.searching import run_jobs
from sim.base.errors import NoVerdict
from sim.core.check import Check, violated
from sim.core.mechanism import Model, Spec
from sim.core.registry import resolve
from sim.notify.checking.spec import spec
from sim.notify.mechanism import NOTIFY
from sim.report.summary import bounds_text
from sim.search.by_tlc import check_by_tlc
from tools.studies import markdown, publish

#: What each is known to fail once the queue can fill.
_EXPECTED: dict[str, set[str]] = {
    "pg18": {"QueueRecovers"},
    "pg19": {"QueueRecovers"},
    "watermark": set(),
}
_MODELS = (
    ("steady", {"notifiers": 1, "batch": 2, "cleanup_delay": 2, "max_pages": 3}),
    ("steady", {"notifiers": 2, "batch": 1, "cleanup_delay": 1, "max_pages": 2}),
    ("in-transaction", {"batch": 1, "cleanup_delay": 1, "max_pages": 2}),
)


def _endless_spec(model: Model) -> Spec:
    found = spec(model)
    assert found is not None
    replaced = [f"{name} <- Endless_{name}" for name in ("Spend", "view")]
    return replace(found, extends=["Endless"], constants=[*found.constants, *replaced])


def measure(protocol: str, situation: str, bounds: dict[str, int]) -> Check:
    model = NOTIFY.model(resolve(protocol), situation, bounds)
    check = check_by_tlc(
        replace(model, mechanism=replace(NOTIFY, spec=_endless_spec)), liveness=False
    )
    if "no_verdict" in check:
        raise NoVerdict(check["no_verdict"])
    check["bounds"] = {k: v for k, v in check["bounds"].items() if k not in ("entries", "commands")}
    check["counterexamples"] = check["claim_counterexamples"] = {}
    return check


def run(folder: Path) -> bool:
    work = [partial(measure, protocol, *model) for model in _MODELS for protocol in _EXPECTED]
    return write(folder, run_jobs("deep bounds", work, progress=True))


def write(folder: Path, rows: list[Check]) -> bool:
    def cells(row: Check) -> list[Any]:
        names = (", ".join(each) or "nothing" for each in (violated(row), row["untested"]))
        return [f"`{row['protocol']}`", row["situation"], *names, row["states"], bounds_text(row)]

    publish(
        folder,
        "deep-bounds",
        rows,
        "Any number of notifications",
        "Here clients never stop: there is no bound on notifications, transactions or commands. "
        "TLC counts positions from the oldest page that is kept, and tells states apart only by "
        "the entries that still exist, so the search ends. "
        "[Endless.tla](../models/tlc/Endless.tla) says why that loses nothing.",
        "What stays bounded is in the last column: the sessions, the channels, the size of a "
        "transaction, of a page and of the queue, and the cleanup delay. So small a queue fills, "
        "which is why released PostgreSQL [fails QueueRecovers](../docs/findings/full-queue.md). "
        "The verdicts are on the eight properties and refinement. The liveness properties are "
        "searched for failures, but not proved.",
        markdown.table(
            ["Protocol", "Situation", "Fails", "Not tested", "States", "Bounds"], map(cells, rows)
        ),
    )
    return all({*violated(row)} == _EXPECTED[row["protocol"]] for row in rows)
