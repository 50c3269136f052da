"""Whom a submitter wakes, and three faults."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from sim.core.protocol import BaseProtocol


@dataclass(frozen=True, kw_only=True)
class Protocol(BaseProtocol):
    """The defaults are PostgreSQL 18."""

    wake: Literal["idle-mask", "round-robin"] = "idle-mask"
    #: When a worker that found the ring empty resets its latch.
    reset: Literal["after-wait", "before-wait"] = "after-wait"
    #: What a submitter performs itself of a batch that did not all fit.
    overflow: Literal["rest", "none", "all"] = "rest"


PROTOCOLS = (
    Protocol(
        name="idle-mask",
        rule="A submitter wakes the lowest idle I/O worker, which wakes up to two more.",
        source="method_worker.c of PostgreSQL 18",
        evidence="reconstructed",
    ),
    Protocol(
        name="round-robin",
        rule="No mask and no fan-out: a submitter sets the latch of its next I/O worker in turn.",
        source="a test patch on pgsql-hackers, September 2025",
        evidence="reconstructed",
        wake="round-robin",
    ),
    Protocol(
        name="idle-mask-early-reset",
        rule="Broken: a worker resets its latch between finding the ring empty and waiting.",
        source="idle-mask with reset=before-wait",
        reset="before-wait",
    ),
    Protocol(
        name="idle-mask-no-fallback",
        rule="Broken: a submitter forgets the I/Os that do not fit in the ring.",
        source="idle-mask with overflow=none",
        overflow="none",
    ),
)
