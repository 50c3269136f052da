"""The usual remedies, each as a change to the scenario that a user can repeat with --set."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from sim.core.run import Bottleneck
from sim.notify.timed.bottleneck import WAKEUPS
from sim.notify.timed.profile import spell
from sim.scenario import commit_delay
from sim.scenario.fields import MAX_CORES
from sim.scenario.unknowns import Overrides

if TYPE_CHECKING:
    from sim.notify.timed.schema import Workload
    from sim.scenario import Scenario

LATEST = "pg19"
_BATCH_MS = 10
#: Two searches can differ so much by chance.
NOISE = 0.08


class Remedy(NamedTuple):
    name: str  # for programs
    label: str  # to follow "with"
    overrides: Overrides
    protocol: str | None = None  # in place of the scenario's first


def remedies(scenario: Scenario, p99_ms: float) -> Iterator[Remedy]:
    """Those that the scenario does not have already."""
    workload: Workload = scenario.workload
    machine = workload.machine()
    if all(each.name != LATEST for each in scenario.protocols):
        yield Remedy("version 19", "version 19", {}, LATEST)
    if not workload.batcher and "batcher" not in workload.sessions:
        every = max(0.01, round(min(_BATCH_MS, p99_ms / 4), 2))
        yield Remedy("batching", f"a batch every {every:g} ms", {"batcher.every": f"{every:g}ms"})
    if scenario.settings.fsync and machine.costs.wal_flush:
        faster: Overrides = {"costs.wal_flush": spell(machine.costs.wal_flush / 2)}
        if scenario.settings.commit_delay:  # or --set could read the new flush the other way
            faster[commit_delay.KEY] = workload.flush_includes_delay
        yield Remedy("faster flush", "a flush twice as fast", faster)
    if (cores := 2 * machine.cores) <= MAX_CORES:
        yield Remedy("more cores", f"{cores} cores", {"cores": cores})


def blamed(limit: Bottleneck, gains: Mapping[str, float]) -> Bottleneck:
    """The limit whose remedy gains most. Batching relieves them all, and so tells none apart.

    A lock is held for longer when its holder waits for a core, so the busiest is not always it.
    """
    own = {name: gains.get(name, 1) for name in ("version 19", "faster flush", "more cores")}
    best, resource = max(own, key=own.__getitem__), limit["resource"]
    if own[best] < 1 + NOISE or resource not in ("writer lock", "wal", "cpu"):
        return limit
    if best == "faster flush":
        said = limit["sentence"] + " A faster flush helps more than more cores."
        return limit if resource != "cpu" else {"resource": "writer lock", "sentence": said}
    found: Bottleneck = limit | {"resource": "cpu"}
    if resource != "cpu":
        found["sentence"] += " Freeing the cores helps more than a faster flush."
    # 19 only spares wakeups. If doubling full cores gains far more, other work fills them.
    rival = (1 + own["more cores"]) / 2 if resource == "cpu" else 0
    if own["version 19"] > max(1 + 2 * NOISE, own["faster flush"], rival):
        found["cause"] = WAKEUPS
    return found
