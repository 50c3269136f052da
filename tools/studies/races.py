"""models/races.json: the counterexamples of the wrong rules, as schedules for a real server."""

from __future__ import annotations

import json
from functools import partial
from pathlib import Path
from typing import TypedDict

from sim.api.searching import run_jobs
from sim.base.files import read_json, write_atomically
from sim.core.trace import Backend, Step
from sim.notify.mechanism import NOTIFY
from sim.notify.protocols.protocol import Protocol
from sim.search.explore import explore
from sim.search.model_hunt import hunt
from sim.server.stepping import races, replay
from sim.server.stepping.schedule import REAL, bare, unseen
from tools.studies.wrong_rules import WRONG, rules

#: A pinned tail shows only after a segment's worth of notifications, as some random schedules send.
_AT_ONCE = (
    "NoTruncatedRead", "NoLost", "NoStranded", "NoDuplicate", "OnlyCommitted", "CommitOrder",
)  # fmt: skip


class _Race(TypedDict):
    rules: list[str]
    backends: list[Backend]
    start: int
    moves: list[Step]


def _race(protocol: Protocol, situation: str, name: str) -> _Race | None:
    exhaustive = NOTIFY.situations[situation].exhaustive
    model = NOTIFY.model(protocol, situation, {})
    check = explore(model, enough=name.__eq__) if exhaustive else hunt(model, enough=name.__eq__)
    plan = replay.plan(check["counterexamples"][name])
    if not plan.symptom or (schedule := plan.schedule).max_pages != REAL.max_pages:
        return None
    moves = [bare(each) for each in schedule.moves if not unseen(each)]
    used = {name for each in moves for name in (each["backend"], each.get("target"))}
    backends = [each for each in schedule.backends if each["name"] in used or each["channels"]]
    return {"rules": [], "backends": backends, "start": schedule.start, "moves": moves}


def run(folder: Path) -> bool:
    """It takes each rule's situation from the results of the study `wrong-rules`."""
    caught = {row["name"]: row["check"] for row in read_json(folder / "wrong-rules.json")["rows"]}
    work = {}
    for protocol in rules(*WRONG):
        found = caught.get(protocol.name, {})
        if name := next((n for n in found.get("regressions", ()) if n in _AT_ONCE), None):
            work[protocol.name] = partial(_race, protocol, found["situation"], name)
    rows: dict[str, _Race] = {}
    for rule, race in zip(work, run_jobs("races", [*work.values()], progress=True), strict=True):
        if race:
            rows.setdefault(json.dumps(race), race)["rules"].append(rule)
    lines = ",\n".join(json.dumps(row, separators=(",", ":")) for row in rows.values())
    write_atomically(races.FILE, f'{{"format": 1, "rows": [\n{lines}\n]}}\n')
    return bool(rows)
