"""How many listeners a notification reaches: from a log of the server, or else a guess."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from sim.live.listeners import Listeners
from sim.live.rates import Estimate
from sim.live.samples import Samples
from sim.notify.timed.traffic.events import UNKNOWN_CHANNEL, Event

_LEAST_TO_RECEIVE = 3e-6  # seconds
_MOST_OF_THEM = 0.8  # of the listeners, whose channels a log must show to settle it


class Logged(NamedTuple):
    notifications: Counter[str]  # by channel
    commits: int
    listening: dict[int, set[str]]  # by connection

    @classmethod
    def of(cls, events: Iterable[Event]) -> Logged:
        notifications, commits = Counter[str](), 0
        listening: dict[int, set[str]] = {}
        for _, connection, _, details in events:
            commits += bool(details.notify or details.maybe)
            for channel, _, times in (*details.notify, *details.maybe):
                notifications[channel] += times
            channels = {*details.listening, *(c for verb, c in details.actions if verb == "LISTEN")}
            if channels := channels - {UNKNOWN_CHANNEL}:
                listening.setdefault(connection, set()).update(channels)
        return cls(notifications, commits, listening)


def audience(
    samples: Samples, listeners: Listeners, logged: Logged | None, cpu: float | None
) -> Estimate:
    """Deliveries for each notification. `cpu` is the seconds of their clients for each commit."""
    count = listeners.count - listeners.elsewhere
    if logged and (sent := logged.notifications.total()):
        if len(logged.listening) >= max(1, _MOST_OF_THEM * count):
            heard = sum(logged.notifications[c] for own in logged.listening.values() for c in own)
            reached = min(count, heard / sent * count / len(logged.listening))
            return Estimate(reached, reached, reached)
        channels = len(logged.notifications)
    else:
        sessions = samples.snapshots[-1].sessions
        channels = len({each.listen for each in sessions.values() if each.listen})
    most = count if cpu is None else min(count, cpu / _LEAST_TO_RECEIVE)
    return Estimate(min(most, count / max(1, channels)), 0, most)
