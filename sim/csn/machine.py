"""A standby's snapshots as a step machine; specs/csn/StandbySnapshots.tla is its twin.

The life of one transaction:

1. AssignXid. It gets an XID, and so does each subtransaction. Before StartReplay that is
   the primary's doing, of which the standby learns only through the clog and RunningXacts.
2. Commit. Replay of its commit record begins, and sets the clog.
3. SetCsnPage. Under csn, its XIDs get the record's LSN, one page of the CSN log at a time.
4. AdvanceLatest. latestCommitLSN moves, or its XIDs leave KnownAssignedXids.
5. TakeSnapshot, Check. A snapshot taken from now on sees it, and an earlier one never does.

Left out: nested and rolled-back subtransactions, wraparound and truncation.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Final

from sim.base.text import some
from sim.core import bounds as core
from sim.core.bounds import bound
from sim.core.machine import Move, Variables
from sim.core.table import NO_ARG, Options, TableMachine
from sim.core.trace import Frame
from sim.csn.monitor import Monitor
from sim.csn.protocols import Protocol
from sim.csn.slru import Slru
from sim.search.tla import Record

PRIMARY, STARTUP, READER = "primary", "startup", "reader"
ASSIGN_XID: Final = "AssignXid"
BURN_XIDS: Final = "BurnXids"
ABORT: Final = "Abort"
COMMIT: Final = "Commit"
SET_CSN_PAGE: Final = "SetCsnPage"
ADVANCE_LATEST: Final = "AdvanceLatest"
START_REPLAY: Final = "StartReplay"
RUNNING_XACTS: Final = "RunningXacts"
TAKE_SNAPSHOT: Final = "TakeSnapshot"
CHECK: Final = "Check"

MOST = 2**31 - 1
BUFFERS = 32


@dataclass(frozen=True)
class Bounds(core.Bounds):
    xids: int = bound(3, 1, MOST, "transactions and subtransactions in all")
    snapshots: int = bound(1, 1, MOST, "snapshots, one after another")
    checks: int = bound(2, 1, MOST, "visibility checks with one snapshot")
    page_size: int = bound(2, 1, 1024, "XIDs on a page of the CSN log")
    subxid_cache: int = bound(1, 0, 1024, "subtransactions that a transaction lists")
    cache_size: int = bound(1, 1, 1024, "XIDs of each kind in csn-cache4's cache")


@dataclass
class Snapshot:
    xmin: int = 0
    xmax: int = 0
    csn: int = 0
    xip: frozenset[int] = frozenset()
    overflowed: bool = False
    # The cache, oldest first.
    ended: dict[int, None] = field(default_factory=dict)
    open: dict[int, None] = field(default_factory=dict)


class Standby(TableMachine):
    SOURCE: Final = {  # type: ignore[misc]
        ASSIGN_XID: "",
        BURN_XIDS: "",
        ABORT: "",
        COMMIT: "",
        SET_CSN_PAGE: "",
        ADVANCE_LATEST: "",
        START_REPLAY: "StartupXLOG",
        RUNNING_XACTS: "standby_redo",
        TAKE_SNAPSHOT: "GetSnapshotData",
        CHECK: "XidInMVCCSnapshot",
    }
    INTERNAL = frozenset({SET_CSN_PAGE, ADVANCE_LATEST})

    def __init__(self, protocol: Protocol, bounds: Bounds, situation: str = "") -> None:
        steps = {
            ASSIGN_XID: self._assign_xid,
            BURN_XIDS: self._burn_xids,
            ABORT: self._abort,
            COMMIT: self._commit,
            SET_CSN_PAGE: self._set_csn_page,
            ADVANCE_LATEST: self._advance_latest,
            START_REPLAY: self._start_replay,
            RUNNING_XACTS: self._running_xacts,
            TAKE_SNAPSHOT: self._take_snapshot,
            CHECK: self._check,
        }
        super().__init__((PRIMARY, STARTUP, READER), steps)
        self.protocol = protocol
        self.bounds = bounds
        self.situation = situation or "mixed"
        self.by_csn = protocol.scheme == "csn"
        #: The CSN log, or pg_subtrans, whose entries are half as wide.
        self.slru = Slru(bounds.page_size * (1 if self.by_csn else 2), BUFFERS)
        self.list_searches = self.cache_probes = self.cache_hits = 0

        self.next_xid = self.xmax = self.lsn = self.latest_commit_lsn = 1
        self.first_xid = self.oldest_xid = self.pending_xid = 0
        self.ready = False
        self.top: dict[int, int] = {}  # of each subtransaction
        self.open: dict[int, list[int]] = {}  # each running transaction's XIDs, oldest first
        self.clog: set[int] = set()
        self.committing: Sequence[int] = ()
        self.unwritten: dict[int, list[int]] = {}  # by page
        self.csn_log: dict[int, int] = {}
        self.known: set[int] = set()
        self.subtrans: set[int] = set()
        self.snapshot = Snapshot()
        self.monitor = Monitor(lambda name, said: self.report(name, READER, said), self.top)

    @property
    def writer(self) -> str:
        return STARTUP if self.first_xid else PRIMARY

    def options(self, backend: str) -> Options:
        """The situations' limits are those of models/tlc/csn/MCStandbySnapshots.tla."""
        bounds, situation = self.bounds, self.situation
        left = bounds.xids - self.next_xid + 1
        assigned = situation == "mixed" or not left
        found: dict[str, Sequence[int]] = {}
        if backend == READER:
            if self.ready and assigned and self.monitor.snapshots < bounds.snapshots:
                found[TAKE_SNAPSHOT] = NO_ARG
            if self.monitor.snapshots and self.monitor.checks < bounds.checks:
                found[CHECK] = range(1, self.next_xid)
        elif backend != self.writer:
            if backend == STARTUP and not (situation == "startup" and left):
                found[START_REPLAY] = NO_ARG
        elif self.committing:
            advanced, first = self.latest_commit_lsn == self.lsn, self.protocol.advance == "first"
            if not advanced and (first or not self.unwritten):
                return {ADVANCE_LATEST: NO_ARG}
            return {SET_CSN_PAGE: list(self.unwritten)}
        else:
            if left and (self.first_xid or situation != "replay"):
                found[ASSIGN_XID] = [0, *self.open]
            if assigned:
                found |= {COMMIT: list(self.open), RUNNING_XACTS: NO_ARG if self.first_xid else ()}
            if situation == "mixed":
                found |= {ABORT: list(self.open), BURN_XIDS: range(1, left + 1)}
        return found

    def _assign_xid(self, _: str, parent: int) -> int:
        xid = self.next_xid
        self.next_xid += 1
        family = self.open.setdefault(parent or xid, [])
        family.append(xid)
        if parent:
            self.top[xid] = parent
        if self.first_xid:
            self.slru.touch(xid)
        if self.first_xid and not self.by_csn:
            self.known.add(xid)
            # XLOG_XACT_ASSIGNMENT, simplified: past the limit, all of them move at once.
            excess = len(family) - 1 - self.bounds.subxid_cache
            if excess > 0:
                moved = self.known.intersection(family[1:] if excess == 1 else [xid])
                self.known -= moved
                self.subtrans |= moved
        return xid

    def _burn_xids(self, _: str, count: int) -> None:
        self.next_xid = self.xmax = self.next_xid + count

    def _complete(self, xids: Sequence[int]) -> None:
        self.xmax = max(self.xmax, xids[-1] + 1)
        self.known.difference_update(xids)

    def _abort(self, _: str, top: int) -> list[int]:
        self._complete(xids := self.open.pop(top))
        return xids

    def _commit(self, _: str, top: int) -> list[int]:
        """The start of xact_redo_commit, or the whole commit on the primary."""
        self.clog.update(xids := self.open.pop(top))
        if not self.first_xid:
            self._complete(xids)
            return xids
        self.committing = xids
        self.lsn += 1
        for xid in xids if self.by_csn else ():
            self.unwritten.setdefault(xid // self.bounds.page_size, []).append(xid)
        return xids

    def _set_csn_page(self, _: str, page: int) -> list[int]:
        self.csn_log |= dict.fromkeys(xids := self.unwritten.pop(page), self.lsn)
        self.slru.touch(xids[0])
        self._end_if_done()
        return xids

    def _advance_latest(self, _: str, __: int) -> None:
        """One hold of ProcArrayLock, which TakeSnapshot also takes."""
        self.latest_commit_lsn = self.lsn
        self._complete(self.committing)
        self._end_if_done()

    def _end_if_done(self) -> None:
        if not self.unwritten and self.latest_commit_lsn == self.lsn:
            self.committing = ()

    def _oldest_running(self) -> int:
        return next(iter(self.open), self.next_xid)

    def _running(self) -> set[int]:
        return {xid for family in self.open.values() for xid in family}

    def _start_replay(self, _: str, __: int) -> None:
        self.first_xid = self.xmax = self.next_xid
        if self.by_csn:
            self.ready, self.oldest_xid = True, self._oldest_running()
            if self.protocol.clog == "at-start":
                self.csn_log = {xid: self.lsn for xid in self.clog if xid >= self.oldest_xid}

    def _running_xacts(self, _: str, __: int) -> bool:
        """ProcArrayApplyRecoveryInfo. A record that overflowed lists no subtransactions."""
        overflowed = any(len(each) - 1 > self.bounds.subxid_cache for each in self.open.values())
        if self.by_csn:
            self.oldest_xid = self._oldest_running()
        elif not self.ready and not overflowed:
            self.ready, self.known = True, self._running()
        elif not self.ready:
            self.known.update(self.open)
            self.pending_xid = self.pending_xid or self.next_xid
            eager = self.protocol.overflowed == "start"
            self.ready = eager or self._oldest_running() >= self.pending_xid
        return overflowed

    def _take_snapshot(self, _: str, __: int) -> None:
        if self.by_csn:
            self.snapshot = Snapshot(self.oldest_xid, self.xmax, self.latest_commit_lsn)
        else:
            overflowed = any(self.top[xid] in self.known for xid in self.subtrans)
            xmin = min([*self.known, self.xmax])
            self.snapshot = Snapshot(xmin, self.xmax, 0, frozenset(self.known), overflowed)
        committed = frozenset(self.clog)
        self.monitor.snapshot(committed.difference(self.committing), committed)

    def _check(self, _: str, xid: int) -> tuple[bool, str]:
        """Returns whether the XID is visible, and what decided that."""
        snapshot, cache = self.snapshot, self.protocol.cache
        if xid < snapshot.xmin:
            running, how = False, "below xmin"
        elif xid >= snapshot.xmax:
            running, how = True, "not below xmax"
        elif cache == "none":
            running, how = self._looks_running(xid)
        else:
            self.cache_probes += 1
            if xid in snapshot.open or xid in snapshot.ended:
                self.cache_hits += 1
                running, how = xid in snapshot.open, "cached"
            else:
                running, how = self._looks_running(xid)
                half = snapshot.open if running else snapshot.ended
                if cache == "small" and len(half) == self.bounds.cache_size:
                    del half[next(iter(half))]
                half[xid] = None
        visible = not running and xid in self.clog
        self.monitor.answered(xid, visible)
        return visible, how if running or visible else f"{how}, not committed"

    def _looks_running(self, xid: int) -> tuple[bool, str]:
        snapshot = self.snapshot
        if self.by_csn:
            self.slru.read(xid)
            if csn := self.csn_log.get(xid):
                later = csn > snapshot.csn
                return later, "its CSN is later" if later else "its CSN is not later"
            if self.protocol.clog == "at-check" and xid < self.first_xid and xid in self.clog:
                return False, "no CSN, but committed in the clog"
            return True, "no CSN"
        if snapshot.overflowed:  # SubTransGetTopmostTransaction
            self.slru.read(xid)
            if xid in self.subtrans:
                xid = self.top[xid]
                self.slru.read(xid)
        self.list_searches += 1
        return (True, "listed") if xid in snapshot.xip else (False, "not listed")

    def state(self) -> Variables:
        xids, snapshot, monitor = range(1, self.next_xid), self.snapshot, self.monitor
        cache = {"ended": tuple(snapshot.ended), "open": tuple(snapshot.open)}
        return {
            "top": tuple(self.top.get(xid, xid) for xid in xids),
            "running": frozenset(self._running()),
            "clog": frozenset(self.clog),
            "xmax": self.xmax,
            "firstXid": self.first_xid,
            "ready": self.ready,
            "committing": frozenset(self.committing),
            "lsn": self.lsn,
            "latestCommitLsn": self.latest_commit_lsn,
            "csnLog": tuple(self.csn_log.get(xid, 0) for xid in xids),
            "unwritten": frozenset(xid for page in self.unwritten.values() for xid in page),
            "oldestXid": self.oldest_xid,
            "known": frozenset(self.known),
            "subtrans": frozenset(self.subtrans),
            "pendingXid": self.pending_xid,
            "snapshot": Record(vars(snapshot) | cache),
            "history": Record(
                snapshots=monitor.snapshots,
                checks=monitor.checks,
                must=monitor.must,
                may=monitor.may,
                seen=frozenset(monitor.seen),
                unseen=frozenset(monitor.unseen),
            ),
        }

    def frame(self, watched: Collection[str] | None = None) -> Frame:
        if self.by_csn:
            return {"latestCommitLSN": self.latest_commit_lsn}
        return {"KnownAssignedXids": sorted(self.known)}

    def note(self, move: Move, outcome: Any) -> str:
        step, arg = move.step, move.arg
        if step == ASSIGN_XID:
            return f"XID {outcome}" + (f", a subtransaction of {arg}" if arg else "")
        if step == BURN_XIDS:
            return f"{_xids(range(self.next_xid - arg, self.next_xid))}, which abort"
        if step in (COMMIT, ABORT):
            return _xids(outcome) + (f" at LSN {self.lsn}; sets the clog" * bool(self.committing))
        if step == SET_CSN_PAGE:
            return f"page {arg}: CSN {self.lsn} for {_xids(outcome)}"
        if step == START_REPLAY:
            marked = f"; the clog gives {_xids(self.csn_log)} a CSN" if self.csn_log else ""
            return f"oldestActiveXid {self._oldest_running()}, nextXid {self.next_xid}{marked}"
        if step == RUNNING_XACTS:
            return (
                "overflowed; " * bool(outcome) + f"queries {'may start' if self.ready else 'wait'}"
            )
        if step == TAKE_SNAPSHOT:
            s = self.snapshot
            rest = f"CSN {s.csn}" if self.by_csn else f"running [{some(sorted(s.xip))}]"
            return f"xmin {s.xmin}, xmax {s.xmax}, {rest}" + ", overflowed" * s.overflowed
        if step == CHECK:
            return f"XID {arg} is {'visible' if outcome[0] else 'invisible'} ({outcome[1]})"
        return ""

    def setting(self) -> str:
        if self.by_csn:
            return f"XID x is on page x / {self.bounds.page_size} of the CSN log."
        return f"A transaction overflows at {self.bounds.subxid_cache + 1} subtransactions."


def _xids(xids: Iterable[int]) -> str:
    ordered = xids if isinstance(xids, range) else sorted(xids)
    if len(ordered) > 6:
        return f"{len(ordered):,} XIDs from {ordered[0]} to {ordered[-1]}"
    return f"XID{'s' * (len(ordered) > 1)} {some(ordered)}"
