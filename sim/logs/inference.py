"""Which channels a listener has, if the log shows only its wakeups.

Up to version 18 every commit wakes every listener, and that tells nothing. From 19 on a listener
is woken for its own channels, so they are those of the commits that its wakeups follow.
"""

from __future__ import annotations

from collections import Counter

Channels = frozenset[str]
#: Counts stop at so many keys. A listener with more than that is woken for anything.
_MOST_SETS, _MOST_CHANNELS = 500, 100_000
#: A channel is a listener's if it was woken after this share of the commits on it.
_WOKEN_FOR = 0.6
#: Its channels must explain this share of its wakeups; the rest let it catch up.
_EXPLAINED = 0.8
#: A listener that sleeps through so many commits, and through most, is woken selectively.
_SLEPT_THROUGH = 20


class Commits:
    """The notifying commits of one database."""

    def __init__(self) -> None:
        self.last: Channels = frozenset()
        self.total = 0
        self.selective = False  # the server wakes only those who listen
        self._on: Counter[str] = Counter()

    def add(self, channels: Channels) -> None:
        self.last = channels
        self.total += 1
        if len(self._on) < _MOST_CHANNELS:
            self._on.update(channels)

    def count(self, wakeups: Counter[Channels]) -> None:
        """A listener with these wakeups so far has another."""
        if len(wakeups) < _MOST_SETS:
            wakeups[self.last] += 1

    def channels(self, wakeups: Counter[Channels]) -> list[str]:
        """The fewest that explain the wakeups, or none if they cannot be told."""
        if len(wakeups) >= _MOST_SETS:
            return []
        after: Counter[str] = Counter()
        for channels, times in wakeups.items():
            after.update(dict.fromkeys(channels, times))
        found, left = [], dict(wakeups)
        for channel, times in sorted(after.items(), key=lambda each: (-each[1], each[0])):
            if times >= _WOKEN_FOR * self._on[channel] and any(channel in each for each in left):
                found.append(channel)
                left = {each: n for each, n in left.items() if channel not in each}
        woken = wakeups.total()
        if not found or sum(left.values()) > (1 - _EXPLAINED) * woken:
            return []
        self.selective |= self.total - woken >= max(_SLEPT_THROUGH, self.total / 2)
        return found if self.selective else []
