"""What one run measures, from the end of the warm-up.

Counts include the drain, so they add up: every notification that was owed is in `deliveries`.
Rates and latencies stop with the traffic.
"""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

from sim.engine.stats import Histogram, Series
from sim.notify.machine.state import QUEUE_FULL
from sim.notify.timed.client import DEPTH_BITS, Client, ClientGroup

if TYPE_CHECKING:
    from sim.notify.timed.world import World

_OF_A_GROUP = (
    "transactions", "failed_transactions", "handler_runs", "deliveries", "undelivered", "missed",
    "reconnects", "wakeups",
)  # fmt: skip
_SLICES = 32  # in which runs that are due but not begun enter the histogram


class Measurement:
    def __init__(self, world: World, interval: int) -> None:
        self.world = world
        self.start = world.clock.now
        self.series = Series(self.start, interval)
        self.load: dict[str, Any] = {}
        self.queue: dict[str, Any] = {}
        self._loops_end: int | None = None
        self._end = self.start
        self._at_end: dict[str, Counter[str]] = {}
        self._heads: list[tuple[int, int]] = []

        for group in world.groups:
            group.latency = {kind: Histogram() for kind in group.latency}
        world.errors.clear()
        world.counts.clear()
        world.writer_lock.reset()
        world.queue_lock.reset()
        world.machine.peak_pages = world.machine.lag(world.machine.tail)
        self._groups_before = self._group_counts()
        self._before = self._counts()
        self._causes_before = Counter(world.machine.wakeups_by_cause)
        world.on_loops_end = self._end_loops

    def _counts(self) -> Counter[str]:
        world = self.world
        return Counter(
            notifications=world.machine.notifications,
            signals=world.machine.signals_sent,
            context_switches=world.kernel.switches,
            wal_commits=world.wal.commits,
            wal_flushes=world.wal.flushes,
            slru_misses=world.slru.misses,
            cpu=world.kernel.busy_time(),
            wal=world.wal.busy_time,
            signal_time=world.signal_time,
            flush_under_lock=world.flush_under_lock,
        )

    def _group_counts(self) -> dict[str, Counter[str]]:
        counts = {group.name: Counter(group.counts) for group in self.world.groups}
        for backend, timed in self.world.backends.items():
            own = counts[timed.client.group.name]
            own["wakeups"] += backend.wakeups
            own["useful_wakeups"] += backend.useful_wakeups
            own["deliveries"] += backend.deliveries
            own["cpu"] += timed.process.used
        for client in self.world.clients:
            if client.process.kernel is self.world.kernel:
                counts[client.group.name]["client_cpu"] += client.process.used
        return counts

    def _groups_since(self) -> dict[str, Counter[str]]:
        return {name: now - self._groups_before[name] for name, now in self._group_counts().items()}

    def sample(self) -> None:
        world, m = self.world, self.world.machine
        done = sum(
            group.counts["transactions"] - self._groups_before[group.name]["transactions"]
            for group in world.groups
        )
        self.series.add(
            world.clock.now,
            {
                "queue_pages": m.lag(m.tail),
                "writer_lock_waiters": world.writer_lock.waiting,
                "queue_lock_waiters": world.queue_lock.waiting,
                "run_queue": world.kernel.runnable(),
                "transactions": done,
                "head_page": m.head // m.page_size,
            },
        )

    def _end_loops(self) -> None:
        if not self.world.stopped:
            self._loops_end = self.world.clock.now
            self.world.winding_down = self.world.workload.duration is None
            self._measure_load()

    def _measure_load(self) -> None:
        """How busy each resource was while the traffic lasted."""
        world = self.world
        elapsed = max(1, world.clock.now - self.start)
        capacity = elapsed * world.profile.cores
        used, groups = self._counts() - self._before, self._groups_since()
        self.load = {
            "cpu": used["cpu"] / capacity,
            "cpu_signalling": used["signal_time"] / capacity,
            "cpu_clients": sum(each["client_cpu"] for each in groups.values()) / capacity,
            "cpu_backends": {name: each["cpu"] / capacity for name, each in groups.items()},
            "client_threads": max((each.process.used for each in world.threads), default=0)
            / max(1, world.clock.now),
            "writer_lock": world.writer_lock.utilization(),
            "writer_lock_waiters": world.writer_lock.mean_waiters(),
            "writer_lock_in_flush": used["flush_under_lock"] / elapsed,
            "disk": min(1.0, used["wal_flushes"] * world.costs.wal_flush / elapsed),
            "queue_lock": world.queue_lock.utilization(),
            "queue_lock_waiters": world.queue_lock.mean_waiters(),
            "wal": min(1.0, used["wal"] / elapsed),
        }

    def end_traffic(self, ran_out: bool) -> None:
        """`ran_out`: the clients came to their end before the clock did."""
        world = self.world
        self._end = max(world.last_activity, self._loops_end or 0) if ran_out else world.clock.now
        self._end = max(self._end, self.start)
        if not self.load:
            self._measure_load()
        for client in world.clients:
            self._count_unfinished(client)
        self._at_end = self._groups_since()
        self._measure_queue()

    def _count_unfinished(self, client: Client) -> None:
        now, group = self._end, client.group
        waiting = [*client.socket]
        if client.server:
            waiting += client.server.outbox
            waiting += [(entry.txn.tag, 0) for entry in client.server.backend.owed.values()]
            if client.sent_at is not None and client.server.backend.txn:
                group.latency["commit"].add_unfinished(now - client.sent_at)
        for message in waiting:
            if message:
                group.counts["undelivered"] += 1
                group.latency["delivery"].add_unfinished(max(0, now - (message[0] >> DEPTH_BITS)))
        if client.due is not None and client.due <= now:
            late = now - client.due
            group.latency["transaction"].add_unfinished(late)
            behind = int(late / 1e9 * (group.keys.rate or 0) / group.keys.count)
            behind = behind if client.runs_left is None else min(behind, client.runs_left - 1)
            group.counts["backlog"] += behind
            for index in range(_SLICES):
                if times := (behind + index) // _SLICES:
                    age = late * (2 * index + 1) // (2 * _SLICES)
                    group.latency["transaction"].add_unfinished(age, times)

    def _measure_queue(self) -> None:
        """Who holds the tail, and when the queue would be full if the second half went on."""
        m, rows = self.world.machine, self.series.rows
        pages, limit = m.lag(m.tail), m.geometry.max_pages
        self.queue = {"pages": pages, "max_pages": limit, "seconds_to_full": None, "holder": None}
        if warning := self.world.first_warning:
            self.queue["half_full_at_s"] = (warning - self.start) / 1e9
        quarter = len(rows) // 4
        then, middle = rows[len(rows) // 2]
        seconds = (self.world.clock.now - then) / 1e9
        sizes = [values["queue_pages"] for _, values in rows]
        growth = 0.0
        # A healthy queue saws up and down by a cleanup delay or two.
        slack = 2 * m.geometry.cleanup_delay
        if quarter and min(sizes[-quarter:]) > max(sizes[: 2 * quarter]) + slack:
            growth = pages - middle["queue_pages"]
        holder = self.world.tail_holder()
        if holder.get("holder_is") in ("blocked", "in a transaction") and not growth:
            # Slow traffic does not show in the series, but a tail that is held stays held.
            written = m.head // m.page_size - middle["head_page"]
            held = m.positions.hold_of(m)(m.backends[holder["holder"]])
            growth = written if m.lag(held) > written else 0
        if growth > 0 or self.world.errors[QUEUE_FULL]:
            self.queue |= holder or self.world.blamed
        if pages >= limit:
            self.queue["seconds_to_full"] = 0.0
        elif growth > 0 and seconds > 0:
            self.queue["seconds_to_full"] = round((limit - pages) * seconds / growth, 3)

    def numbers(self) -> dict[str, Any]:
        """After the drain: all that can be averaged over replications."""
        world, counts = self.world, self._groups_since()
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

        sessions = {group.name: of(group) for group in world.groups}
        totals = {
            name: round(sum(each[name] for each in sessions.values()), 3)
            for name in next(iter(sessions.values()))
        }
        shared = self._counts() - self._before
        names = ("notifications", "signals", "context_switches", "slru_misses")
        totals |= {name: shared[name] for name in (*names, "wal_commits", "wal_flushes")}
        totals |= {name: world.counts[name] for name in ("stalls", "read_errors", "fill_warnings")}
        totals["peak_queue_pages"] = world.machine.peak_pages
        return {
            "duration_s": seconds,
            "totals": totals,
            "sessions": sessions,
            "wakeups_by_cause": dict(world.machine.wakeups_by_cause - self._causes_before),
            "sqlstates": dict(world.errors),
            "utilization": _rounded(self.load),
        }


def _per(count: int, seconds: float) -> float:
    return round(count / seconds, 3) if seconds > 0 else 0.0


def _rounded(values: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _rounded(value) if isinstance(value, dict) else round(value, 4)
        for name, value in values.items()
    }
