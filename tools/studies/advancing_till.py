"""May a notifier advance a listener that is still reading? TLC's answer, and a repair's."""

from __future__ import annotations

from pathlib import Path

from sim.api.searching import check
from sim.core import trace_text
from sim.core.check import Check
from sim.report.summary import bounds_text
from tools.studies import markdown, publish

ASKED = "advancing-till"
REPAIRED = "advancing-till:only_if_reached=true,on_read_error=unmark"
#: What a failed read costs PostgreSQL 18 as well.
_AFTER_AN_ERROR = ["NoStranded", "EventuallyDelivered"]
_MODELS = ((ASKED, "steady"), (REPAIRED, "steady"), (REPAIRED, "aborts"), (REPAIRED, "read-error"))


def _with(verdict: str, found: Check) -> list[str]:
    verdicts = found["properties"] | found["claims"]
    return [name for name, each in verdicts.items() if each == verdict]


def run(folder: Path) -> bool:
    checks = [
        check(protocol, situations=situation, progress=True).checks[0]
        for protocol, situation in _MODELS
    ]
    asked, *repaired = checks
    trace = asked["counterexamples"].get("NoLost")
    kept = ("protocol", "situation", "bounds", "states", "properties", "claims")
    table = [
        [
            f"`{each['protocol']}`",
            each["situation"],
            bounds_text(each),
            f"{each['states']:,}",
            ", ".join(_with("violated", each)) or "nothing",
            ", ".join(_with("inconclusive", each)) or "nothing",
        ]
        for each in checks
    ]
    publish(
        folder,
        "advancing-till",
        [{key: each.get(key) for key in kept} for each in checks],
        "Advancing a listener that is still reading",
        "[Open questions](../docs/findings/open-questions.md) explains these verdicts.",
        markdown.table(["Protocol", "Situation", "Bounds", "States", "Fails", "Undecided"], table),
        f"```text\n{trace_text.render(trace)}\n```" if trace else "No notification was lost.",
    )
    expected = [[], [], _AFTER_AN_ERROR]
    decided = not any(_with("inconclusive", each) for each in repaired)
    return bool(trace) and decided and [_with("violated", each) for each in repaired] == expected
