"""What an import found, as it is saved and printed."""

from __future__ import annotations

from typing_extensions import TypedDict

from sim.core.result import Header
from sim.core.run import Stated

_From = TypedDict("_From", {"from": str})


class ImportResult(Header, _From):
    """A figure that has an entry in `ranges` is what the scenario replays as it is written."""

    scenario: str
    anonymized: bool
    lines: int
    formats: list[str]
    to: str
    zone: str
    seconds: float
    connections: int
    listeners: int
    inferred_listeners: int
    transactions: int  # that committed
    notifying_transactions: int
    flushes: int
    rollbacks: int
    failed_transactions: int  # for a cause that `findings` has; these are no `rollbacks`
    notifications: int
    mean_payload_bytes: float | None
    wakeup_lines: int
    channel_count: str
    channels: dict[str, int]  # the most notified
    databases: list[str]
    skipped: list[str]
    notes: list[str]
    unknowns: list[Stated]
