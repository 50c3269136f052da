"""Whom a notifier takes to be interested."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import dataclass
from typing import ClassVar

from sim.notify.machine.shared import SharedMemory
from sim.notify.machine.state import Backend, Transaction, number
from sim.sql.statement import LISTEN, UNLISTEN


@dataclass(frozen=True)
class Targets:
    """Broadcast: every listener of the notifier's database."""

    kind: ClassVar[str] = "broadcast"

    def interested(self, m: SharedMemory, database: str, txn: Transaction) -> list[Backend] | None:
        """The listeners to signal if they are behind, or None to broadcast."""
        return None

    def joined(self, m: SharedMemory, key: tuple[str, str], listeners: int) -> None:
        """A backend entered the map, where the channel now has that many listeners."""

    def unlistened(self, backend: Backend, txn: Transaction) -> tuple[Set[str], Set[str]]:
        """ApplyListens: which channels leave the session's own set, and which the map."""
        return txn.unlisten, txn.unlisten


@dataclass(frozen=True)
class ByChannel(Targets):
    """The listeners of the notified channels, from a shared map."""

    kind: ClassVar[str] = "by-channel"

    def interested(self, m: SharedMemory, database: str, txn: Transaction) -> list[Backend] | None:
        found: dict[Backend, None] = {}
        for channel in {notification.channel for notification in txn.notify}:
            key = database, channel
            if self.overflows(m, key):
                return None
            found.update(m.channel_map.get(key, {}))
        return sorted(found, key=number)

    def overflows(self, m: SharedMemory, key: tuple[str, str]) -> bool:
        """Has the map given up on listing this channel's listeners?"""
        return False


@dataclass(frozen=True)
class StagedFlag(ByChannel):
    """The map of patch v31, whose UNLISTEN * overlooks a LISTEN of the same transaction."""

    kind: ClassVar[str] = "staged-flag"

    def unlistened(self, backend: Backend, txn: Transaction) -> tuple[Set[str], Set[str]]:
        last = {channel: verb for verb, channel in txn.actions}
        overlooked = {channel for channel in last if last[channel] == LISTEN} - backend.channels
        gone = txn.unlisten - overlooked
        return gone, gone


@dataclass(frozen=True)
class Multicast(ByChannel):
    """Up to `threshold` listeners per channel. One more marks it for broadcast, for good.

    A channel without a listener broadcasts too: it may be one that found the map full.
    """

    kind: ClassVar[str] = "multicast"
    threshold: int = 16

    def joined(self, m: SharedMemory, key: tuple[str, str], listeners: int) -> None:
        if listeners > self.threshold:
            m.several.add(key)

    def overflows(self, m: SharedMemory, key: tuple[str, str]) -> bool:
        return key in m.several or key not in m.channel_map


@dataclass(frozen=True)
class SingleListener(ByChannel):
    """Multicast with room for one listener. UNLISTEN * leaves the map to Unregister."""

    kind: ClassVar[str] = "single-listener"

    def joined(self, m: SharedMemory, key: tuple[str, str], listeners: int) -> None:
        if listeners > 1:
            m.several.add(key)

    def overflows(self, m: SharedMemory, key: tuple[str, str]) -> bool:
        return key in m.several or key not in m.channel_map

    def unlistened(self, backend: Backend, txn: Transaction) -> tuple[Set[str], Set[str]]:
        if not txn.actions:
            return txn.unlisten, txn.unlisten & (backend.channels | txn.listen)
        own, unmapped = set(backend.channels), set()
        for verb, channel in txn.actions:
            if verb == LISTEN:
                own.add(channel)
                unmapped.discard(channel)
            elif verb != UNLISTEN:
                own.clear()
            elif channel in own:
                own.remove(channel)
                unmapped.add(channel)
        return txn.unlisten, unmapped
