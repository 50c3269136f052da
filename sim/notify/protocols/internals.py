"""Rules in and around async.c that no bundled design changes, but PostgreSQL once had wrong.

specs/Internals.tla is the same list, and examples/ has one old bug for each.
"""

from __future__ import annotations

from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import ClassVar

from sim.notify.machine.shared import SharedMemory
from sim.notify.machine.state import Backend, Transaction


@dataclass(frozen=True)
class Internals:
    """As in PostgreSQL today. Each flag adds a step, which only some rules can tell apart."""

    kind: ClassVar[str] = "standard"
    #: MarkCommitted writes the commit log, and sets `txn.recorded`, one step before Commit.
    has_commit_log: ClassVar[bool] = False
    #: ResetLatch sets `backend.latch_reset` when a signal finds the session in a transaction.
    #: The next signal or transaction clears it.
    has_latch: ClassVar[bool] = False
    #: AdvanceTail only works out the new tail, and PublishTail stores it after any Truncate.
    publishes_tail_last: ClassVar[bool] = False

    def stops_for(self, m: SharedMemory, reader: Backend) -> Container[Transaction]:
        """ReadPage: the transactions at whose entries the reader stops."""
        return reader.snapshot

    def notices(self, backend: Backend) -> bool:
        """Wake, with `has_latch`: does the idle backend see that its interrupt flag is set?"""
        return True

    def drops_slot(self, backend: Backend, txn: Transaction) -> bool:
        """ApplyListens, before the channels change: unregister even if some remain?"""
        return False

    def invariants(self, m: SharedMemory) -> Mapping[str, bool]:
        """After every step: the design's own assertions, by name. Any part may have this method."""
        return {}
