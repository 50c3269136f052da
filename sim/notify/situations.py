"""The seven situations, for the step machine. models/tlc/Situations.tla is their twin."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import Any

from sim.core import bounds as core
from sim.core.bounds import bound
from sim.core.mechanism import Model, Situation, by_name
from sim.notify.machine.state import Geometry
from sim.notify.protocols.protocol import Protocol

ROOMY = 1000  # pages: more than any search can fill


@dataclass(frozen=True)
class Bounds(core.Bounds):
    notifiers: int = bound(2, 1, 8, "backends that notify")
    listeners: int = bound(1, 0, 8, "listeners registered from the start")
    entries: int = bound(3, 1, 64, "notifications in all")
    batch: int = bound(2, 1, 16, "notifications in one transaction")
    channels: int = bound(2, 1, 2, "channels with traffic")
    commands: int = bound(0, 0, 32, "disconnects, cancels and statements other than NOTIFY")
    page_size: int = bound(1, 1, 16, "entries per page")
    cleanup_delay: int = bound(2, 1, 16, "QUEUE_CLEANUP_DELAY, in pages")
    max_pages: int = bound(ROOMY, 1, ROOMY, "max_notify_queue_pages")

    def under(self, protocol: Protocol) -> Bounds:
        """A protocol's own cleanup delay overrides the model's."""
        return replace(self, cleanup_delay=protocol.cleanup_delay or self.cleanup_delay)

    def geometry(self) -> Geometry:
        return Geometry(self.page_size, 1, 1, self.cleanup_delay, self.max_pages)

    def stated(self) -> dict[str, int]:
        """For a result: every bound that limits anything."""
        idle = {"commands": 0, "max_pages": ROOMY}
        return {name: value for name, value in asdict(self).items() if idle.get(name) != value}


SITUATIONS = by_name(
    Situation("steady", "Registered listeners; overlapping notifiers; wanted and unwanted."),
    Situation("aborts", "The same, and a notifier may abort at any point before Commit."),
    Situation(
        "joining",
        "A first LISTEN during traffic, beside a registered listener.",
        {"entries": 2, "channels": 1, "commands": 1},
    ),
    Situation(
        "relisten",
        "A listener begins transactions, UNLISTENs, LISTENs again or disconnects.",
        {"notifiers": 1, "listeners": 0, "batch": 1, "channels": 1, "commands": 3},
    ),
    Situation("databases", "Notifiers in two databases, with the same channel names."),
    Situation("read-error", "A query cancel strikes one read.", {"commands": 1}),
    Situation(
        "full",
        "A small queue, and a listener that may sit in a transaction.",
        {"notifiers": 1, "entries": 4, "batch": 3, "commands": 1, "max_pages": 2},
    ),
)


#: Each situation at bounds small enough to dump, and between them large enough for every rule.
TINY: dict[str, dict[str, int]] = {
    "steady": {"entries": 2},
    "aborts": {"entries": 2, "batch": 1},
    "joining": {"notifiers": 1, "entries": 1, "channels": 2, "commands": 2},
    "relisten": {"entries": 2, "commands": 2},
    "databases": {"entries": 2, "page_size": 2, "cleanup_delay": 1},
    "read-error": {"notifiers": 1, "batch": 1},
    "full": {"entries": 2, "max_pages": 1},
}
#: The one backend that is neither a notifier nor a settled listener.
_EXTRA = {"joining": "j1", "relisten": "r1"}


def backends(model: Model) -> list[dict[str, Any]]:
    def backend(name: str, number: int, channels: str) -> dict[str, Any]:
        second = model.situation.name == "databases" and number % 2 == 0
        return {"name": name, "database": "db2" if second else "db1", "channels": [*channels]}

    cast = [backend(f"n{i}", i, "") for i in range(1, model.bounds.notifiers + 1)]
    by_parity = "ab" if model.situation.name == "joining" else "ba"
    cast += [backend(f"l{i}", i, by_parity[i % 2]) for i in range(1, model.bounds.listeners + 1)]
    if extra := _EXTRA.get(model.situation.name):
        cast.append(backend(extra, 1, "a" if extra == "r1" else ""))
    return cast
