"""Whom a notifier takes to be interested."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from sim.notify.machine.slots import number

if TYPE_CHECKING:
    from sim.notify.machine.machine import Machine
    from sim.notify.machine.state import Backend, Transaction


@dataclass(frozen=True)
class Targets:
    """Broadcast: every listener of the notifier's database."""

    kind: ClassVar[str] = "broadcast"

    def interested(self, m: Machine, database: str, txn: Transaction) -> list[Backend] | None:
        """The listeners to signal if they are behind, or None to broadcast."""
        return None

    def joined(self, m: Machine, key: tuple[str, str], listeners: int) -> None:
        """A backend entered the map, where the channel now has that many listeners."""


@dataclass(frozen=True)
class ByChannel(Targets):
    """The listeners of the notified channels, from a shared map."""

    kind: ClassVar[str] = "by-channel"

    def interested(self, m: Machine, database: str, txn: Transaction) -> list[Backend] | None:
        found: dict[Backend, None] = {}
        for channel in {notification.channel for notification in txn.notify}:
            key = database, channel
            if self.overflows(m, key):
                return None
            found.update(m.channel_map.get(key, {}))
        return sorted(found, key=number)

    def overflows(self, m: Machine, key: tuple[str, str]) -> bool:
        """Has the map given up on listing this channel's listeners?"""
        return False


@dataclass(frozen=True)
class SingleListener(ByChannel):
    """One listener per channel, or a mark for "several" that is never cleared."""

    kind: ClassVar[str] = "single-listener"

    def joined(self, m: Machine, key: tuple[str, str], listeners: int) -> None:
        if listeners > 1:
            m.several.add(key)

    def overflows(self, m: Machine, key: tuple[str, str]) -> bool:
        return key in m.several


@dataclass(frozen=True)
class Multicast(ByChannel):
    """Up to `threshold` listeners per channel; more, or a threshold of 0, mean broadcast."""

    kind: ClassVar[str] = "multicast"
    threshold: int = 16

    def overflows(self, m: Machine, key: tuple[str, str]) -> bool:
        return self.threshold == 0 or len(m.channel_map.get(key, ())) > self.threshold
