"""Whether a user's own traffic does what sets off a known fault of released PostgreSQL."""

from __future__ import annotations

from collections import Counter

from sim.core.run import Run
from sim.notify.faults import FIRST_LISTEN, FULL_QUEUE
from sim.notify.machine import state
from sim.notify.timed.simulation import Simulation


def exposure(simulation: Simulation, run: Run) -> list[str]:
    """The faults whose conditions the run meets, whether or not its schedule hit them."""
    listeners = Counter(each.database for each in simulation.machine.listeners)
    # One that has listened alone all along is exposed whenever it reconnects.
    lone = simulation.lone_listens | {name for name, count in listeners.items() if count == 1}
    met = {
        FIRST_LISTEN: lone & simulation.notified,
        FULL_QUEUE: state.QUEUE_FULL in run["sqlstates"] or "queue" in run["growing"],
    }
    return [name for name, exposed in met.items() if exposed]
