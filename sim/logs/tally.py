"""What an import learns about the log itself."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from sim.logs.coverage import Coverage
from sim.logs.inference import Commits
from sim.sql.names import LongNames


@dataclass
class LogCounts:
    lines: int = 0
    formats: dict[str, None] = field(default_factory=dict)
    #: How often each thing was met; `notes` and `ranges` have the words for them.
    counts: defaultdict[str, int] = field(default_factory=lambda: defaultdict(int))
    #: Where some were met first.
    places: dict[str, str] = field(default_factory=dict)
    commits: defaultdict[str, Commits] = field(default_factory=lambda: defaultdict(Commits))
    #: What its time stamps resolve, in microseconds.
    tick: int = 1000
    coverage: Coverage = field(default_factory=Coverage)
    names: LongNames = field(default_factory=LongNames)

    def met(self, what: str, place: str) -> None:
        self.counts[what] += 1
        self.places.setdefault(what, place)
