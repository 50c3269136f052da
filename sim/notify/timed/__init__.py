"""Workloads in simulated time. The machine decides what can happen; this package decides when.

kernel, locks and stats are a general engine and know nothing of the notify queue.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sim.notify.timed.run import drive, run_workload

__all__ = ["drive", "run_workload"]


def __getattr__(name: str) -> Any:
    # On demand: sim.scenario imports our schema, and a script needs no simpy.
    if name in __all__:
        from sim.notify.timed import run

        return getattr(run, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
