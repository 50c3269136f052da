"""How each protocol of a comparison stands: by its own runs, and by the verdicts on record.

Even the protocol in use today fails in some situations, so a verdict makes another unsafe only
where that baseline holds, or fails for another cause.
"""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from sim.core import manifest
from sim.core.check import Check
from sim.core.mechanism import named
from sim.core.run import Run
from sim.report.summary import FAILS, OPEN, grouped, having, telling

UNSAFE, UNCHECKED = "†", "‡"
PASSED = "passed"
#: By property, the checks in which it fails. Those that a real server has repeated come first.
Faults = Mapping[str, list[Check]]


@dataclass(frozen=True)
class Standing:
    run: Run  # its first
    seen: tuple[str, ...]  # the properties violated in these very runs
    checks: list[Check]  # the verdicts on record
    found: Faults  # where the baseline holds
    shared: Faults  # where the baseline does not
    verdict: str  # on the design, in a few words
    unchecked: bool

    @property
    def unsafe(self) -> bool:
        return bool(self.seen or self.found)

    def may_have(self, fault: str) -> bool:
        """Unless it has been checked, and that fault was not found."""
        return not self.checks or any(fault in c.get("faults", {}).values() for c in self.checks)

    @property
    def mark(self) -> str:
        return UNSAFE if self.unsafe else UNCHECKED if self.unchecked else ""


def _failure(check: Check, name: str) -> tuple[str, str, str]:
    return name, check["situation"], check.get("faults", {}).get(name, "")


def _failures(checks: Iterable[Check]) -> set[tuple[str, str, str]]:
    return {_failure(check, name) for check in checks for name in having(check, FAILS)}


def entrant(run: Run) -> str:
    """What a run is called in a comparison. A server's has the name of its model otherwise."""
    if run.get("source") == "server":
        return f"server {run.get('server_version', '')}".strip()
    return str(run["protocol"])


def command(check: Check) -> str:
    words = ["check", check["protocol"], "--situation", check["situation"]]
    return shlex.join(["python", "-m", "sim", *words])


class Safety:
    def __init__(self, runs: Iterable[Run], model_name: str | None = None) -> None:
        mechanism = named(model_name)
        self.baseline = mechanism.default_protocols[0]
        self._evidence = {each.name: each.evidence for each in mechanism.protocols}
        self.known = grouped(manifest.known(mechanism), lambda check: str(check["protocol"]))
        self.standings = {name: self._judge(own) for name, own in grouped(runs, entrant).items()}
        #: The baseline's, even if it is in none of the runs.
        self.today = self._judge([{"protocol": self.baseline}])

    def _judge(self, runs: list[Run]) -> Standing:
        name = entrant(runs[0])
        # A protocol changed in Python may keep its name, but not its evidence.
        # One of ours was a model only until it was built.
        label = self._evidence.get(name)
        same = runs[0].get("evidence") in (None, label, "model only" if label == "built" else None)
        same = same and runs[0].get("spec", name) == name
        checks = self.known.get(name, []) if same else []
        before = self.known.get(self.baseline, [])
        theirs, ours = _failures(before), _failures(checks)
        found: dict[str, list[Check]] = {}
        shared: dict[str, list[Check]] = {}
        for check in sorted(checks, key=lambda each: not each.get("confirmed")):
            failed = having(check, FAILS)
            own = [each for each in failed if _failure(check, each) not in theirs]
            for each in telling(check, own):
                found.setdefault(each, []).append(check)
            for each in (e for e in telling(check, failed) if e not in own):
                shared.setdefault(each, []).append(check)

        if found or not checks:
            verdict = "unsafe" if found else "not checked"
        elif any(having(each, OPEN) for each in checks):
            verdict = OPEN
        elif not shared or name == self.baseline:
            verdict = "has faults" if shared else PASSED
        else:
            verdict = f"{'safer than' if ours < theirs else 'as'} {self.baseline}"
        seen = {each["property"]: None for run in runs for each in run.get("violations", ())}
        unchecked = bool(self.known) and not checks and runs[0].get("source") != "server"
        return Standing(runs[0], tuple(seen), checks, found, shared, verdict, unchecked)

    def label(self, name: str) -> str:
        return f"{name} {self.standings[name].mark}".rstrip()

    def key(self) -> list[str]:
        """What the marks in use mean."""
        standings = self.standings.values()
        causes = ["violated a property in these runs"] * any(each.seen for each in standings)
        if any(each.found for each in standings):
            causes.append(f"check finds it breaking a property where {self.baseline} keeps it")
        lines = [f"{UNSAFE} Unsafe: {', or '.join(causes)}."] if causes else []
        if any(each.mark == UNCHECKED for each in standings):
            lines.append(f"{UNCHECKED} No verdict of check is on record.")
        return lines
