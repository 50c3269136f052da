"""A standby starts, then scans rows that open transactions have deleted, in simulated time.

1. Replay begins while one round of the scenario's transactions is open. The first query
   runs as soon as it may, and looks at their rows before and after they commit.
2. A second round opens, and the scans are measured.
3. That round commits while short queries run, so that the monitor sees a race as well.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import partial
from itertools import cycle, islice
from typing import TYPE_CHECKING, Any

from sim.core.machine import Machine
from sim.core.mechanism import Model, named
from sim.core.recorder import explain
from sim.core.run import Bottleneck, Run
from sim.csn import machine as m
from sim.csn.protocols import Protocol
from sim.csn.schema import REAL, Costs, Workload
from sim.engine.clock import Clock, stream
from sim.engine.kernel import Hardware, Kernel, Work

if TYPE_CHECKING:
    from sim.scenario import Scenario

_PAUSE = 1_000  # ns at most; it decides only how replay and short queries interleave
_RACED_COMMITS = _RACING_QUERIES = 8
_XID_BYTES = 4
_WORD_BYTES, _XIDS_PER_WORD = 8, 32


class _Server:
    def __init__(self, workload: Workload, standby: m.Standby, seed: int) -> None:
        self.workload = workload
        self.standby = standby
        self.clock = Clock(seed)
        self.kernel = Kernel(self.clock, Hardware(cores=2, context_switch=0))
        self._pause = partial(stream(seed, "pauses").randint, 1, _PAUSE)
        buffers = workload.csn_buffers if standby.by_csn else workload.subtransaction_buffers
        standby.slru.buffers = buffers

    def _write(self, step: str, arg: int = 0) -> Any:
        return self.standby.step(self.standby.writer, step, arg)

    def open_round(self) -> list[int]:
        """Returns the XIDs that delete rows: the subtransactions, if there are any."""
        workload, xids = self.workload, []
        for _ in range(workload.transactions):
            top = self._write(m.ASSIGN_XID) if workload.subtransactions else 0
            for _ in range(workload.subtransactions or 1):
                xids.append(self._write(m.ASSIGN_XID, top))
                if workload.spacing > 1:
                    self._write(m.BURN_XIDS, workload.spacing - 1)
        # A later commit puts xmax past them all; otherwise no check would need a lookup.
        self.commit_now([self._write(m.ASSIGN_XID)])
        return xids

    def _commit(self, tops: Iterable[int]) -> Work:
        for top in tops:
            self._write(m.COMMIT, top)
            while self.standby.committing:
                yield self._pause()
                move = self.standby.next_move()
                assert move
                self.standby.step(*move)

    def commit_now(self, tops: Iterable[int]) -> None:
        for _ in self._commit(list(tops)):
            pass

    def _look(self, xids: Iterable[int]) -> None:
        for xid in xids:
            self.standby.step(m.READER, m.CHECK, xid)

    def start(self) -> int:
        """Returns how long it was until the first query could start."""
        standby, clock, times = self.standby, self.clock, self.workload.startup
        xids = [*self.open_round(), standby.next_xid - 1]
        standby.step(m.STARTUP, m.START_REPLAY)
        waited: list[int] = []

        def try_query() -> None:
            if standby.ready and clock.now >= times.consistent_at and not waited:
                waited.append(clock.now)
                standby.step(m.READER, m.TAKE_SNAPSHOT)
                self._look(xids)

        def running_xacts() -> None:
            self._write(m.RUNNING_XACTS)
            try_query()
            if not waited:
                clock.call_later(times.running_xacts_every, running_xacts)

        def end() -> None:
            self.commit_now(standby.open)
            self._look(xids if waited else ())

        clock.call_later(times.consistent_at, try_query)
        clock.call_later(times.first_running_xacts, running_xacts)
        clock.call_later(times.transactions_end_at, end)
        clock.run()
        return waited[0]

    def counts(self) -> Counter[str]:
        """Under the names of their costs."""
        standby = self.standby
        return Counter(
            lookup=standby.slru.lookups,
            page_miss=standby.slru.misses,
            list_search=standby.list_searches,
            cache_probe=standby.cache_probes,
        )

    def _timed(self, xids: Iterable[int]) -> int:
        """Checks the XIDs, and returns what that cost."""
        before, moves = self.counts(), self.standby.moves
        self._look(xids)
        done = self.counts() - before + Counter(row=self.standby.moves - moves)
        return sum(getattr(self.workload.costs, name) * count for name, count in done.items())

    def scan(self, xids: list[int]) -> Work:
        for _ in range(self.workload.scans):
            self.standby.step(m.READER, m.TAKE_SNAPSHOT)
            yield self._timed(islice(cycle(xids), self.workload.rows))

    def race(self) -> None:
        def query(xids: list[int]) -> Work:
            for _ in range(_RACING_QUERIES):
                standby.step(m.READER, m.TAKE_SNAPSHOT)
                for xid in (xids[0], xids[-1]):
                    yield self._timed([xid]) + self._pause()

        standby = self.standby
        for top, xids in list(islice(standby.open.items(), _RACED_COMMITS)):
            self.kernel.spawn(self._commit([top]))
            self.kernel.spawn(query(xids))
            self.clock.run()

    def cache_bytes(self) -> int:
        """Of the last snapshot. For the radix tree only its leaves, at 2 bits an XID."""
        snapshot, cache = self.standby.snapshot, self.standby.protocol.cache
        if cache == "radix":
            words = {xid // _XIDS_PER_WORD for xid in (*snapshot.open, *snapshot.ended)}
            return _WORD_BYTES * len(words)
        return 2 * REAL.cache_size * _XID_BYTES if cache == "small" else 0


def drive(workload: Workload, seed: int, standby: Machine) -> dict[str, float]:
    """The totals. Counts are for one scan."""
    assert isinstance(standby, m.Standby)
    server = _Server(workload, standby, seed)
    waited = server.start()
    xids = server.open_round()
    before, hits, began = server.counts(), standby.cache_hits, server.clock.now
    server.kernel.spawn(server.scan(xids))
    server.clock.run()
    counts = server.counts() - before
    sums = {
        "seconds_per_scan": (server.clock.now - began) / 1e9,
        "lookups": counts["lookup"],
        "page_misses": counts["page_miss"],
        "list_searches": counts["list_search"],
        "cache_probes": counts["cache_probe"],
        "cache_hits": standby.cache_hits - hits,
    }
    totals = {
        **{k: v / workload.scans if workload.scans > 1 else v for k, v in sums.items()},
        "rows": workload.rows,
        "cache_bytes": server.cache_bytes(),
        "list_bytes": _XID_BYTES * len(standby.snapshot.xip),
        "startup_wait_s": waited / 1e9,
    }
    server.race()
    return totals


def _bottleneck(costs: Costs, totals: dict[str, float]) -> Bottleneck:
    spent = {
        "the rows themselves": costs.row * totals["rows"],
        "SLRU lookups": costs.lookup * totals["lookups"],
        "SLRU page misses": costs.page_miss * totals["page_misses"],
        "searches of the snapshot's list": costs.list_search * totals["list_searches"],
        "cache probes": costs.cache_probe * totals["cache_probes"],
    }
    most = max(spent, key=spent.__getitem__)
    share = spent[most] / max(1, sum(spent.values()))
    return {"resource": "cpu", "sentence": f"A scan spends {share:.0%} of its time on {most}."}


def run(scenario: Scenario, protocol: Protocol) -> Run:
    """One entry of a result's `runs`."""
    workload: Workload = scenario.workload
    model = Model(named(scenario.model), protocol, REAL)
    once, standby = partial(drive, workload, scenario.seed), model.machine()
    totals = once(standby)
    fitted = "fitted to three published timings"
    costs = fitted if workload.costs == Costs() else "that the scenario sets"
    return {
        "violations": explain(model, once, standby.violations.values()),
        "totals": totals,
        "bottleneck": _bottleneck(workload.costs, totals),
        "notes": [f"Times are predicted from costs {costs}. Counts are for one scan."],
    }
