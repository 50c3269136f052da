"""What a protocol is made of."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from sim.base.errors import InputError
from sim.core.protocol import BaseProtocol
from sim.notify.protocols.internals import Internals
from sim.notify.protocols.laggards import Laggards
from sim.notify.protocols.positions import Positions
from sim.notify.protocols.signals import Signals
from sim.notify.protocols.targets import Targets


@dataclass(frozen=True, kw_only=True)
class Protocol(BaseProtocol):
    """One design of the notify queue. The defaults are PostgreSQL 13.5 to 18."""

    targets: Targets = field(default_factory=Targets)
    positions: Positions = field(default_factory=Positions)
    laggards: Laggards = field(default_factory=Laggards)
    signals: Signals = field(default_factory=Signals)
    internals: Internals = field(default_factory=Internals)
    #: The order of the commit's steps: append the notifications and then commit, or put them in
    #: the WAL, commit, and append one entry that points to them.
    append_at: Literal["before-commit", "after-commit"] = "before-commit"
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
    #: Whether AdvanceTail also stops before the newest batch, until that has been announced.
    hold_tail: Literal["listeners", "writer"] = "listeners"
    #: What a notifier does about an uninterested listener that is far behind, but reading.
    lagging_reader: Literal["skip", "wake"] = "skip"
    #: How a reader searches its own channels. It changes costs only.
    channel_lookup: Literal["list", "hash"] = "list"
    #: QUEUE_CLEANUP_DELAY in pages. None takes the geometry's: 4, or 2 at TLC's bounds.
    cleanup_delay: int | None = field(default=None, metadata={"least": 1})

    def asserting(self) -> list[Any]:
        """The parts that have invariants of their own."""
        none = Internals.invariants
        parts = self.parts().values()
        return [part for part in parts if getattr(type(part), "invariants", none) is not none]

    def validate(self) -> None:
        flag = self.signals.kind in ("wakeup-pending", "latency-target")
        if self.positions.kind == "watermark" and not flag:
            raise InputError("positions=watermark needs the flag of signals=wakeup-pending")
        if self.laggards.kind == "helper" and not flag:
            raise InputError("laggards=helper needs the flag of signals=wakeup-pending")
