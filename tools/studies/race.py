"""results/truncation-race.*: TLC's shortest way to make `direct` read a deleted page."""

from __future__ import annotations

from pathlib import Path

from sim.api.export import SUFFIXES, export
from sim.api.searching import check
from sim.base.errors import NoVerdict
from sim.base.files import write_atomically
from sim.core.trace import Trace


def forms(trace: Trace) -> dict[str, str]:
    made = export(trace, ["json", "text", "svg"])
    return {f"truncation-race{SUFFIXES[form]}": text for form, text in made.items()}


def files() -> dict[str, str]:
    (found,) = check("direct", situations="steady").checks
    if "NoTruncatedRead" not in found["counterexamples"]:
        raise NoVerdict(found.get("no_verdict", "TLC no longer finds the race"))
    return forms(found["counterexamples"]["NoTruncatedRead"])


def run(folder: Path) -> bool:
    for name, content in files().items():
        write_atomically(folder / name, content)
    return True
