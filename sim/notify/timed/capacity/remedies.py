"""The usual remedies, each as a change to the scenario that a user can repeat with --set."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from sim.scenario.fields import MAX_CORES

if TYPE_CHECKING:
    from sim.notify.timed.schema import Workload
    from sim.scenario import Scenario

_LATEST = "pg19"
_BATCH_MS = 10


class Remedy(NamedTuple):
    name: str  # for programs
    label: str  # to follow "with"
    overrides: dict[str, Any]
    protocol: str | None = None  # in place of the scenario's first


def remedies(scenario: Scenario, p99_ms: float) -> Iterator[Remedy]:
    """Those that the scenario does not have already."""
    workload: Workload = scenario.workload
    machine = workload.machine()
    if all(each.name != _LATEST for each in scenario.protocols):
        yield Remedy("version 19", "version 19", {}, _LATEST)
    if not workload.batcher and "batcher" not in workload.sessions:
        every = max(0.01, round(min(_BATCH_MS, p99_ms / 4), 2))
        yield Remedy("batching", f"a batch every {every:g} ms", {"batcher.every": f"{every:g}ms"})
    if scenario.settings.fsync and (flush := round(machine.costs.wal_flush / 2000)):
        label = "a flush twice as fast"
        yield Remedy("faster flush", label, {"costs.wal_flush": f"{flush}us"})
    if (cores := 2 * machine.cores) <= MAX_CORES:
        yield Remedy("more cores", f"{cores} cores", {"cores": cores})
