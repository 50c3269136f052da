"""Which protocols a chart must mark, from the result's violations and from TLC's verdicts.

Even the protocol in use today fails in some situations, so a verdict counts against another only
where that baseline holds.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from sim.base.files import bundled, read_json
from sim.core.mechanism import Run, named

Check = dict[str, Any]
UNSAFE, UNCHECKED = "†", "‡"


@cache
def manifest() -> list[Check]:
    file = bundled("models", "tlc", "manifest.json")
    return list(read_json(file)["models"]) if file.exists() else []


def regressions(checks: Sequence[Check], protocol: str, baseline: str) -> dict[str, list[str]]:
    """By property, the situations in which the protocol breaks it and the baseline keeps it."""
    kept = {c["situation"]: c["properties"] for c in checks if c["protocol"] == baseline}
    found: dict[str, list[str]] = {}
    for check in checks:
        for name, verdict in check["properties"].items():
            worse = verdict == "violated" and kept.get(check["situation"], {}).get(name) == "holds"
            if worse and check["protocol"] == protocol:
                found.setdefault(name, []).append(check["situation"])
    return found


@dataclass(frozen=True)
class Standing:
    seen: tuple[str, ...]  # the properties violated in these very runs
    found: Mapping[str, list[str]]  # its regressions, by TLC
    unchecked: bool

    @property
    def unsafe(self) -> bool:
        return bool(self.seen or self.found)

    @property
    def mark(self) -> str:
        return UNSAFE if self.unsafe else UNCHECKED if self.unchecked else ""

    def reasons(self) -> str:
        parts = [f"{name} in this run" for name in self.seen]
        parts += [f"{name} in {', '.join(where)}" for name, where in self.found.items()]
        return "; ".join(parts)


def entrant(run: Run) -> str:
    """What a run is called in a comparison. A server's has the name of its model otherwise."""
    if run.get("source") == "server":
        return f"server {run.get('server_version', '')}".strip()
    return str(run["protocol"])


class Safety:
    def __init__(self, runs: Iterable[Run], model_name: str = "notify") -> None:
        mechanism = named(model_name)
        self.baseline = mechanism.default_protocols[0]
        evidence = {each.name: each.evidence for each in mechanism.designs}
        known = [
            each for each in manifest() if each["protocol"] in evidence and model_name == "notify"
        ]
        checked = {each["protocol"] for each in known}
        by_name: dict[str, list[Run]] = {}
        for run in runs:
            by_name.setdefault(entrant(run), []).append(run)

        self.standings: dict[str, Standing] = {}
        #: TLC's verdicts on the protocols of these runs.
        self.checks: list[Check] = []
        for name, own in by_name.items():
            # A protocol changed in Python may keep its name, but not its evidence.
            same = name in checked and own[0].get("evidence", evidence[name]) == evidence[name]
            seen = {each["property"]: None for run in own for each in run.get("violations", ())}
            found = regressions(known, name, self.baseline) if same else {}
            unchecked = bool(known) and not same and own[0].get("source") != "server"
            self.standings[name] = Standing(tuple(seen), found, unchecked)
            self.checks += [each for each in known if same and each["protocol"] == name]

    def label(self, name: str) -> str:
        return f"{name} {self.standings[name].mark}".rstrip()

    def key(self) -> list[str]:
        """What the marks in use mean."""
        standings = self.standings.values()
        causes = ["violated a property in these runs"] * any(each.seen for each in standings)
        if any(each.found for each in standings):
            causes.append(f"TLC finds it breaking a property where {self.baseline} keeps it")
        lines = [f"{UNSAFE} Unsafe: {', or '.join(causes)}."] if causes else []
        if any(each.mark == UNCHECKED for each in standings):
            lines.append(f"{UNCHECKED} No verdict from TLC is on record.")
        return lines
