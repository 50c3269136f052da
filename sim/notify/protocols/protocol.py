"""What a protocol is made of."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from sim.notify.protocols.laggards import Laggards
from sim.notify.protocols.positions import Positions
from sim.notify.protocols.signals import Signals
from sim.notify.protocols.targets import Targets


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """One design of the notify queue. The defaults are PostgreSQL 13.5 to 18."""

    name: str
    rule: str = ""
    source: str = ""
    #: "matched" only if recordings of a real build agree with it.
    evidence: Literal["matched", "reconstructed", "model only"] = "model only"
    #: The text that `resolve` turns back into this protocol, where the name alone does not.
    recipe: str = ""

    targets: Targets = field(default_factory=Targets)
    positions: Positions = field(default_factory=Positions)
    laggards: Laggards = field(default_factory=Laggards)
    signals: Signals = field(default_factory=Signals)
    #: Whether LISTEN enters the map before its commit, and whether notifiers heed that.
    staging: Literal["none", "ignored", "counted"] = "none"
    #: Held until the commit, across the appends alone, or not taken.
    writer_lock: Literal["commit", "append", "none"] = "commit"
    #: Whether a reader stops at a running transaction's entry.
    reader: Literal["waits", "dirty"] = "waits"
    #: After an error in TakeSnapshot: leave isAdvancing set, clear it, or also read again.
    on_read_error: Literal["ignore", "unmark", "retry"] = "ignore"
    when_full: Literal["refuse", "advance-tail"] = "refuse"
    #: Whether a transaction that aborts after appending runs SignalBackends: no, once its
    #: locks are released, or in AtAbort_Notify, where it still counts as running.
    on_abort: Literal["silent", "signal", "signal-early"] = "silent"
    #: How a reader searches its own channels. It changes costs only.
    channel_lookup: Literal["list", "hash"] = "list"
    #: QUEUE_CLEANUP_DELAY in pages. None takes the geometry's: 4, or 2 at TLC's bounds.
    cleanup_delay: int | None = None

    @property
    def spec(self) -> str:
        """What to write after --protocol to get this protocol."""
        return self.recipe or self.name
