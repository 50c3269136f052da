"""A scenario for `capacity`, with the load that the server was seen to have."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from math import ceil

import yaml
from pydantic import JsonValue

from sim.live.listeners import Listeners
from sim.live.rates import SMALLEST_ENTRY, Estimate, Rates
from sim.live.samples import Samples
from sim.live.work import Work
from sim.notify.timed.profile import DEFAULT, load_profile, spell
from sim.scenario.fields import MAX_CORES
from sim.scenario.unknowns import Overrides, Unknown, as_yaml
from sim.sql.statement import MAX_PAYLOAD

Document = dict[str, JsonValue]
NOTIFIERS, LISTENERS, SLOWEST = "notifiers", "listeners", "slowest_listener"
#: The costs that grow together on a machine where waking a process is slow.
_OF_A_WAKEUP = (
    "context_switch", "cache_refill", "memory_refill", "wake_call", "signal", "signal_handler",
    "Wake",
)  # fmt: skip
#: As factors on the default profile's, where they cannot be measured.
_WAKEUP_UNSEEN = Estimate(1.5, 0.5, 3)
_CORES_UNSEEN = Estimate(4, 2, 64)
#: Nanoseconds. A commit that holds the writer lock for less has not flushed.
FLUSHES_FROM = 60_000
_PIECE, _PIECES_A_COMMIT, _AROUND_A_PIECE = (500_000, 10_000_000), 1.5, 50_000  # of background work
#: A lock that is taken seldom is held for longer, by processes that start cold. Fitted to the
#: workloads of results/walls.md.
_SHORTER_WHEN_BUSY = 0.35
_ENOUGH_COMMITS = 10
_FULL, _NOTABLE = 0.9, 0.05  # of the cores
_HERE = "run `notifysim diagnose` on the server's own host, as root or as the server's user"
_LONGER = "watch for longer, with --for 5min"


@dataclass(frozen=True)
class Fitted:
    """What `fit` adjusts until a simulation matches the samples."""

    statement: float  # nanoseconds of a notifying transaction before its commit
    flush: float  # likewise; 0 if it has none
    wakeup: float  # a factor


@dataclass(frozen=True)
class Workload:
    samples: Samples
    rates: Rates
    listeners: Listeners
    work: Work
    audience: Estimate
    notifications: int  # for each commit
    given_cores: int | None
    held: bool  # the queue

    @property
    def rate(self) -> float:
        return max(self.rates.commits.best, 1 / self.samples.seconds)

    @property
    def cores(self) -> Estimate:
        host, work = self.samples.host, self.work
        if count := self.given_cores or (host and host.cores):
            return Estimate(count, count, count)
        least = ceil(1.2 * (work.notifying + work.set_off.best + work.polls + work.other))
        return Estimate(*(min(MAX_CORES, max(each, least)) for each in _CORES_UNSEEN))

    @property
    def hold(self) -> Estimate:
        """Nanoseconds of the writer lock for each commit."""
        return self.rates.held.times(1e9 / self.rate)

    @property
    def hold_when_busy(self) -> Estimate:
        return self.hold.times(1 - _SHORTER_WHEN_BUSY * (1 - self.rates.held.best))

    @property
    def loaded(self) -> bool:
        return self.rates.commits.best * self.samples.seconds >= _ENOUGH_COMMITS

    @property
    def other(self) -> float:
        """Cores. Work that takes whatever is left has let today's load through."""
        own = self.work.notifying + (self.work.wakeups or 0) + self.work.set_off.best
        return min(self.work.other, _FULL * self.cores.best - 1.2 * own)

    def first_guess(self) -> Fitted:
        wakeup = 1 if self.samples.host else _WAKEUP_UNSEEN.best
        return Fitted(
            self.work.notifying / self.rate * 1e9 / 2, self._flush(self.hold_when_busy.best), wakeup
        )

    def _flush(self, hold: float) -> float:
        hold -= self.work.standby_seconds * 1e9
        flushes = hold > FLUSHES_FROM and self.samples.server.settings.get("fsync") != "off"
        return min(hold - FLUSHES_FROM / 2, 60e9) if flushes else 0

    def document(self, fitted: Fitted) -> Document:
        server, work = self.samples.server, self.work
        effects: list[JsonValue] = [
            {
                "match": "notifying_work",
                "writes": bool(fitted.flush or work.standby_seconds),
                "time": spell(min(max(1, fitted.statement), 60e9)),
            }
        ]
        sessions = dict(self._sessions())
        for name, cores, kind in (
            ("work_set_off", work.set_off.best, "grows"),
            ("other_work", self.other, "steady"),
        ):
            if cores > 0.002 * self.cores.best and self.loaded and not self.held:
                piece = self._piece(cores)
                effects.append(
                    {"match": name, "writes": False, "time": spell(piece - _AROUND_A_PIECE)}
                )
                sessions[name] = {
                    "count": 2 * ceil(self.cores.best if kind == "grows" else 2 * cores),
                    "rate": _per_second(cores * 1e9 / piece),
                    "background": kind,
                    "loop": f"SELECT {name}()",
                    "round_trip": "1us",
                }
        found: Document = {
            "description": f"PostgreSQL {server.version}, as `diagnose` saw it.",
            "protocols": ["pg19" if server.major >= 19 else "pg18"],
            "measured": True,
            "cores": round(self.cores.best),
            "duration": spell(min(max(0.2, 300 / self.rate), 60) * 1e9),
            "sensitivity": False,
            "settings": {"max_notify_queue_pages": server.max_pages},
            "costs": {
                "wal_flush": spell(fitted.flush),
                "socket_write": "0ns",  # measured as a part of the wakeups
                **_wakeup_costs(fitted.wakeup),
            },
            "effects": effects,
            "sessions": sessions,
        }
        if work.standby_seconds:
            found["synchronous_standby"] = spell(work.standby_seconds * 1e9)
        if self.listeners.elsewhere:
            found["databases"] = {"listeners_elsewhere": "another"}
        return found

    def _piece(self, cores: float) -> float:
        """Nanoseconds. Long enough that a simulation is not all background."""
        return min(max(_PIECE[0], cores * 1e9 / (_PIECES_A_COMMIT * self.rate)), _PIECE[1])

    def _channels(self, audience: float) -> int:
        here = max(1, self.listeners.count - self.listeners.elsewhere)
        return round(here / max(audience, 0.01))

    def _sessions(self) -> Iterator[tuple[str, JsonValue]]:
        """The clients' own CPU time is in work_set_off, so a round trip puts them elsewhere."""
        size, slowest = self.rates.bytes.best, self.work.slowest
        count = max(self.notifications, ceil(size / MAX_PAYLOAD))
        payload = max(0, round(size / count) - SMALLEST_ENTRY - 12)
        notify = f"SELECT pg_notify('channel_' || :channel, repeat('x', {payload})"
        notify += f" || i) FROM generate_series(1, {count}) i" if count > 1 else ")"
        watched = self.held or slowest is None or slowest.best > 0
        channels: JsonValue = {"channels": max(1, self._channels(self.audience.best))}
        yield NOTIFIERS, {
            "count": self.work.notifiers,
            "rate": _per_second(self.rate),
            "arrivals": "poisson" if self.loaded else "even",
            "round_trip": "1us",
            "variables": channels,
            "loop": "\\set channel random(0, :channels - 1)\nSELECT notifying_work() \\;\n"
            + "NOTIFY every_commit \\;\n" * watched
            + f"{notify};\n",
        }  # fmt: skip
        yield LISTENERS, {
            "count": self._ordinary(self.listeners.count, watched),
            "round_trip": "1us",
            "variables": channels,
            "setup": "\\set channel :client_id % :channels\nLISTEN channel_:channel;\n",
        }  # fmt: skip
        if self.listeners.elsewhere:
            yield (
                "listeners_elsewhere",
                {"count": self.listeners.elsewhere, "setup": "LISTEN other"},
            )
        if watched:
            own: Document = {"setup": "LISTEN every_commit", "round_trip": "1us"}
            own["read_time"] = self._read_time(slowest.best if slowest else 0)
            yield SLOWEST, own | ({"stall": {"at": "0s"}} if self.held else {})

    def _ordinary(self, count: int, watched: bool) -> int:
        return max(0, count - self.listeners.elsewhere - watched)

    def _read_time(self, busy: float) -> str:
        return spell(min(busy * 1e9 / self.rate, 60e9))

    def unknowns(self, fitted: Fitted) -> dict[str, Unknown]:
        """Each reading is the document that other measurements would have given."""
        if not (self.loaded or self.held):
            settle = "run `notifysim diagnose` while the application is busy"
            return {"load": Unknown(fact="what load to multiply", range=(0, None), settle=settle)}
        written, work, own = _flat(self.document(fitted)), self.work, self.listeners
        found: dict[str, Unknown] = {}

        def add(
            name: str,
            fact: str,
            ends: Estimate,
            unit: str,
            settle: str,
            *readings: Mapping[str, JsonValue],
        ) -> None:
            light, heavy = (
                {
                    key: value
                    for key, value in _flat(dict(each)).items()
                    if written.get(key) != value
                }
                for each in readings
            )
            if light or heavy:
                low, high = (float(f"{each:.3g}") for each in sorted(ends[1:]))
                found[name] = Unknown(
                    fact=fact, range=(low, high), unit=unit, settle=settle, light=light, heavy=heavy
                )

        def changed(key: str, *values: JsonValue) -> Iterator[Document]:
            return ({key: each} for each in values)

        if own.high is None:
            settle = "run `notifysim diagnose` as a role with pg_monitor"
            fact = "how many sessions listen"
            found["listeners"] = Unknown(fact=fact, range=(own.low, None), settle=settle)
        else:
            counts = (
                self._ordinary(n, f"sessions.{SLOWEST}.setup" in written)
                for n in (own.low, own.high)
            )
            add(
                "listeners", "how many sessions listen", Estimate(own.count, own.low, own.high), "",
                "count them, and give --set sessions.listeners.count=N",
                *changed(f"sessions.{LISTENERS}.count", *counts),
            )  # fmt: skip
        hold = self.hold_when_busy
        scale = fitted.flush / self._flush(hold.best) if fitted.flush else 1
        flushes = (replace(fitted, flush=scale * self._flush(each)) for each in hold[1:])
        add(
            "hold", "how long a commit holds the writer lock", hold.times(1e-6), "ms", _LONGER,
            *map(self.document, flushes),
        )  # fmt: skip
        keys = [f"sessions.{each}.variables.channels" for each in (NOTIFIERS, LISTENERS)]
        if self.audience.low < self.audience.high:
            add(
                "audience", "how many listeners get a notification", self.audience, "",
                "add a log that has their LISTENs, with --log",
                *(dict.fromkeys(keys, max(1, self._channels(e))) for e in self.audience[1:]),
            )  # fmt: skip
        if (key := f"sessions.{SLOWEST}.read_time") in written:
            busy = work.slowest or Estimate(0, 0, 0.8)
            add(
                "read_time", "how long the slowest listener needs for each commit",
                busy.times(1e3 / self.rate), "ms",
                _LONGER if work.slowest else f"time its handler, and give --set {key}=TIME",
                *changed(key, *map(self._read_time, busy[1:])),
            )  # fmt: skip
        if (key := "sessions.work_set_off.rate") in written:
            pieces = work.set_off.times(1e9 / self._piece(work.set_off.best))
            add(
                "work_set_off", "how much of the workers' work is jobs, and not polls in vain",
                work.set_off, "cores", "run `notifysim diagnose` at a higher load",
                *changed(key, *map(_per_second, pieces[1:])),
            )  # fmt: skip
        if self.other > _NOTABLE * self.cores.best and "sessions.other_work.rate" in written:
            key = "sessions.other_work.background"
            add(
                "other_work", "how much of the server's other work grows with this load",
                Estimate(0, 0, work.other), "cores", f"give --set {key}=grows, or =steady",
                {}, {key: "grows", "sessions.other_work.count": 4 * ceil(self.cores.high)},
            )  # fmt: skip
        add(
            "cores", "how many cores the server has", self.cores, "", "give --set cores=N",
            *changed("cores", round(self.cores.high), round(self.cores.low)),
        )  # fmt: skip
        if not self.samples.host and own.high:
            add(
                "wakeup", "what a wakeup costs", _WAKEUP_UNSEEN, "times the default profile's",
                _HERE, *({"costs": _wakeup_costs(each)} for each in _WAKEUP_UNSEEN[1:]),
            )  # fmt: skip
        return found

    def text(self, fitted: Fitted) -> str:
        head = "# Written by `notifysim diagnose`, for `notifysim capacity`.\n"
        body = yaml.dump(self.document(fitted), Dumper=_Dumper, sort_keys=False, width=100)
        return head + body + as_yaml(self.unknowns(fitted))


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, "|" if "\n" in data else None)

    def ignore_aliases(self, data: object) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_str)


def _wakeup_costs(factor: float) -> Document:
    costs = load_profile(DEFAULT).costs.flat()
    return {name: spell(costs[name] * factor) for name in _OF_A_WAKEUP}


def _per_second(rate: float) -> str:
    return f"{float(f'{max(rate, 1e-6):.4g}'):f}".rstrip("0").rstrip(".") + "/s"


def _flat(value: JsonValue, path: str = "") -> Overrides:
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {k: v for key, each in items for k, v in _flat(each, f"{path}{key}.").items()}
    return {path[:-1]: value}
