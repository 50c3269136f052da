"""How a standby's snapshot tells whether an XID is running, and four faults."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from sim.core.protocol import BaseProtocol

_THREAD = 'the pgsql-hackers thread "CSN snapshots in hot standby", 2024-25'


@dataclass(frozen=True, kw_only=True)
class Protocol(BaseProtocol):
    scheme: Literal["known-xids", "csn"] = "csn"
    #: What a snapshot remembers of its answers.
    cache: Literal["none", "small", "radix"] = "none"
    #: csn: whether latestCommitLSN moves after the CSN log's pages are written, or before.
    advance: Literal["last", "first"] = "last"
    #: csn: when the clog is consulted for the XIDs assigned before replay began.
    clog: Literal["at-start", "never", "at-check"] = "at-start"
    #: known-xids: what queries do after a running-xacts record that overflowed.
    overflowed: Literal["wait", "start"] = "wait"


PROTOCOLS = (
    Protocol(
        name="known-xids",
        rule="A standby's snapshot lists the running XIDs; past 64 subtransactions it also "
        "walks pg_subtrans.",
        source="procarray.c of PostgreSQL 18",
        evidence="reconstructed",
        scheme="known-xids",
    ),
    Protocol(
        name="csn",
        rule="A standby's snapshot is an LSN, compared with each XID's commit LSN in an SLRU.",
        source=_THREAD,
        evidence="reconstructed",
    ),
    Protocol(
        name="csn-cache4",
        rule="csn, and a snapshot remembers 4 visible and 4 invisible XIDs.",
        source=_THREAD,
        evidence="reconstructed",
        cache="small",
    ),
    Protocol(
        name="csn-radix",
        rule="csn, and a snapshot remembers every XID that it looked up, in 2 bits.",
        source=_THREAD,
        evidence="reconstructed",
        cache="radix",
    ),
    Protocol(
        name="csn-advance-first",
        rule="Broken: latestCommitLSN moves before the CSN log's pages are written.",
        source="csn with advance=first",
        advance="first",
    ),
    Protocol(
        name="csn-no-clog",
        rule="Broken: a transaction that committed before replay began has no CSN.",
        source="csn with clog=never",
        clog="never",
    ),
    Protocol(
        name="csn-late-clog",
        rule="Broken: each check, not the start of replay, asks the clog about older XIDs.",
        source="csn with clog=at-check",
        clog="at-check",
    ),
    Protocol(
        name="known-xids-eager",
        rule="Broken: queries start after a running-xacts record that overflowed.",
        source="known-xids with overflowed=start",
        scheme="known-xids",
        overflowed="start",
    ),
)
