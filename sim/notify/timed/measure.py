"""What one run measures, from the end of the warm-up.

Counts include the drain, so they add up: every notification that was owed is in `deliveries`.
Rates and latencies stop with the traffic.
"""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any, cast

from sim.core.run import QueueFigures, Run, SessionFigures, Utilization
from sim.engine.stats import Histogram, Series
from sim.notify.timed.client import Client, ClientGroup
from sim.notify.timed.growth import growing, queue_outlook
from sim.notify.timed.server import DEPTH_BITS

if TYPE_CHECKING:
    from sim.notify.timed.simulation import Simulation

_OF_A_GROUP = (
    "transactions", "failed_transactions", "handler_runs", "deliveries", "undelivered", "missed",
    "reconnects", "wakeups", "batches",
)  # fmt: skip
_SLICES = 32  # in which runs that are due but not begun enter the histogram


class Measurement:
    def __init__(self, simulation: Simulation, interval: int) -> None:
        self.simulation = simulation
        self.start = simulation.clock.now
        self.series = Series(self.start, interval)
        self.load: Utilization = {}
        self.queue: QueueFigures = {}
        self._loops_end: int | None = None
        self._end = self.start
        self._at_end: dict[str, Counter[str]] = {}
        self.growing: list[str] = []

        for group in simulation.groups:
            group.latency = {kind: Histogram() for kind in group.latency}
        simulation.errors.clear()
        simulation.counts.clear()
        simulation.items.clear()
        simulation.examining = 0
        simulation.writer_lock.reset()
        simulation.queue_lock.reset()
        simulation.machine.peak_pages = simulation.machine.lag(simulation.machine.tail)
        self._groups_before = self._group_counts()
        self._before = self._counts()
        self._causes_before = Counter(simulation.machine.wakeups_by_cause)
        simulation.on_loops_end = self._end_loops

    def _counts(self) -> Counter[str]:
        simulation = self.simulation
        return Counter(
            notifications=simulation.machine.notifications,
            signals=simulation.machine.signals_sent,
            context_switches=simulation.kernel.switches,
            wal_commits=simulation.wal.commits,
            wal_flushes=simulation.wal.flushes,
            slru_misses=simulation.slru.misses,
            cpu=simulation.kernel.busy_time(),
            wal=simulation.wal.busy_time,
            standby=simulation.wal.standby_time,
            signal_time=simulation.signal_time,
            flush_under_lock=simulation.flush_under_lock,
        )

    def _group_counts(self) -> dict[str, Counter[str]]:
        counts = {group.name: Counter(group.counts) for group in self.simulation.groups}
        for backend, timed in self.simulation.backends.items():
            own = counts[timed.client.group.name]
            own["wakeups"] += backend.wakeups
            own["useful_wakeups"] += backend.useful_wakeups
            own["deliveries"] += backend.deliveries
            own["cpu"] += timed.process.used
        for client in self.simulation.clients:
            if client.process.kernel is self.simulation.kernel:
                counts[client.group.name]["client_cpu"] += client.process.used
        return counts

    def _groups_since(self) -> dict[str, Counter[str]]:
        return {name: now - self._groups_before[name] for name, now in self._group_counts().items()}

    def sample(self) -> None:
        simulation, m = self.simulation, self.simulation.machine
        done = sum(
            group.counts["transactions"] - self._groups_before[group.name]["transactions"]
            for group in simulation.groups
        )
        # A group without `count` gains its clients as the run goes.
        paced = (group for group in simulation.groups if group.arrivals or not group.keys.count)
        senders = (client for group in paced for client in group.clients)
        self.series.add(
            simulation.clock.now,
            {
                "queue_pages": m.lag(m.tail),
                "writer_lock_waiters": simulation.writer_lock.waiting,
                "queue_lock_waiters": simulation.queue_lock.waiting,
                "run_queue": simulation.kernel.runnable(),
                "transactions": done,
                "head_page": m.head // m.page_size,
                "written_bytes": m.head,
                "backlog": sum(each.late_runs() for each in senders if each.due is not None),
                "handler_backlog": simulation.backlog,
                "delivery_lag_ms": self._delivery_lag() / 1e6,
            },
        )

    def _delivery_lag(self) -> int:
        """The age of the oldest committed notification that some client has yet to read."""
        simulation = self.simulation
        owed = (simulation.backends[each].client for each in simulation.machine.monitor.creditors)
        oldest = {client: next(client.unread(), None) for client in (*simulation.readers, *owed)}
        simulation.readers = {client: None for client, tag in oldest.items() if tag is not None}
        tags = [tag for tag in oldest.values() if tag is not None]
        tags += (each.waiting[0][1] for each in simulation.batchers.values() if each.waiting)
        return simulation.clock.now - (min(tags) >> DEPTH_BITS) if tags else 0

    def _end_loops(self) -> None:
        if not self.simulation.stopped:
            self._loops_end = self.simulation.clock.now
            self.simulation.winding_down = self.simulation.workload.duration is None
            self._measure_load()

    def _measure_load(self) -> None:
        """How busy each resource was while the traffic lasted."""
        simulation = self.simulation
        elapsed = max(1, simulation.clock.now - self.start)
        capacity = elapsed * simulation.profile.cores
        used, groups = self._counts() - self._before, self._groups_since()
        self.load = {
            "cpu": used["cpu"] / capacity,
            "cpu_signalling": used["signal_time"] / capacity,
            "cpu_clients": sum(each["client_cpu"] for each in groups.values()) / capacity,
            "cpu_backends": {name: each["cpu"] / capacity for name, each in groups.items()},
            "client_threads": max((each.process.used for each in simulation.threads), default=0)
            / max(1, simulation.clock.now),
            "writer_lock": simulation.writer_lock.utilization(),
            "writer_lock_waiters": simulation.writer_lock.mean_waiters(),
            "writer_lock_in_flush": used["flush_under_lock"] / elapsed,
            "standby_waiters": used["standby"] / elapsed,
            "disk": min(1.0, used["wal_flushes"] * simulation.costs.wal_flush / elapsed),
            "queue_lock": simulation.queue_lock.utilization(),
            "queue_lock_waiters": simulation.queue_lock.mean_waiters(),
            "wal": min(1.0, used["wal"] / elapsed),
        }

    def end_traffic(self, ran_out: bool) -> None:
        """`ran_out`: the clients came to their end before the clock did."""
        simulation = self.simulation
        self._end = (
            max(simulation.last_activity, self._loops_end or 0) if ran_out else simulation.clock.now
        )
        self._end = max(self._end, self.start)
        if not self.load:
            self._measure_load()
        for client in simulation.clients:
            self._count_unfinished(client)
        for batcher in simulation.batchers.values():
            for notification, tag in batcher.waiting:
                audience = simulation.machine.monitor.audience
                for backend in audience.get((batcher.database, notification.channel), ()):
                    self._count_undelivered(simulation.backends[backend].client.group, tag)
        self._at_end = self._groups_since()
        self.queue = queue_outlook(simulation, self.series)
        self.growing = growing(self.series, self.queue, ran_out)

    def _count_undelivered(self, group: ClientGroup, tag: int) -> None:
        group.counts["undelivered"] += 1
        group.latency["delivery"].add_unfinished(max(0, self._end - (tag >> DEPTH_BITS)))

    def _count_unfinished(self, client: Client) -> None:
        now, group = self._end, client.group
        if client.server and client.sent_at is not None and client.server.backend.txn:
            group.latency["commit"].add_unfinished(now - client.sent_at)
        for tag in client.unread():
            self._count_undelivered(group, tag)
        if client.due is not None and client.due <= now:
            late = now - client.due
            group.latency["transaction"].add_unfinished(late)
            behind = max(0, client.late_runs() - 1)
            group.counts["backlog"] += behind
            for index in range(_SLICES):
                if times := (behind + index) // _SLICES:
                    age = late * (2 * index + 1) // (2 * _SLICES)
                    group.latency["transaction"].add_unfinished(age, times)

    def numbers(self) -> Run:
        """After the drain: all that can be averaged over replications."""
        simulation, counts = self.simulation, self._groups_since()
        seconds = (self._end - self.start) / 1e9
        loop_seconds = ((self._loops_end or self._end) - self.start) / 1e9

        def of(group: ClientGroup) -> dict[str, float]:
            own, at_end = counts[group.name], self._at_end[group.name]
            return {name: own[name] for name in _OF_A_GROUP} | {
                "needless_wakeups": max(0, own["wakeups"] - own["useful_wakeups"]),
                "backlog": own["backlog"],
                "transactions_per_s": _per(at_end["transactions"], loop_seconds),
                "deliveries_per_s": _per(at_end["received"], seconds),
            }

        sessions = {group.name: of(group) for group in simulation.groups}
        totals = {
            name: round(sum(each[name] for each in sessions.values()), 3)
            for name in next(iter(sessions.values()))
        }
        own = [sessions[group.name] for group in simulation.groups if not group.keys.background]
        for name in ("transactions", "transactions_per_s"):
            totals[name] = round(sum(each[name] for each in own), 3)
        shared = self._counts() - self._before
        names = ("notifications", "signals", "context_switches", "slru_misses")
        totals |= {name: shared[name] for name in (*names, "wal_commits", "wal_flushes")}
        totals |= {
            name: simulation.counts[name] for name in ("stalls", "read_errors", "fill_warnings")
        }
        totals["peak_queue_pages"] = simulation.machine.peak_pages
        return {
            "duration_s": seconds,
            "totals": totals,
            "sessions": cast("dict[str, SessionFigures]", sessions),
            "wakeups_by_cause": dict(simulation.machine.wakeups_by_cause - self._causes_before),
            "sqlstates": dict(simulation.errors),
            "utilization": _rounded(self.load),
        }


def _per(count: int, seconds: float) -> float:
    return round(count / seconds, 3) if seconds > 0 else 0.0


def _rounded(values: Any) -> Any:
    return {
        name: _rounded(value) if isinstance(value, dict) else round(value, 4)
        for name, value in values.items()
    }
