"""Whether a run had reached a steady state: what grows in it, and when the queue would be full."""

from __future__ import annotations

from statistics import fmean
from typing import TYPE_CHECKING

from sim.core.run import QueueFigures
from sim.notify.machine.state import QUEUE_FULL

if TYPE_CHECKING:
    from sim.engine.stats import Series
    from sim.notify.timed.simulation import Simulation

#: A backlog grows if it gains this share of the work that comes in, and more than a few items.
_SHARE, _FEW = 0.02, 10


def growing(series: Series, queue: QueueFigures, ran_out: bool) -> list[str]:
    """Of `backlog`, `handlers`, `deliveries` and `queue`, those that would grow without end.

    Traffic that ran out has worked its backlogs off, so it is judged up to their peak.
    """
    columns = series.columns()

    def grows(name: str, inflow: str, few: float, unit: float = 1) -> bool:
        values, passed = columns[name], columns[inflow]
        if ran_out:
            values = values[: max(values.index(max(values)) + 1, len(values) // 2)]
        if not (quarter := len(values) // 4):
            return False
        early, late = values[quarter : 2 * quarter], values[-quarter:]
        margin = few + _SHARE * unit * (passed[len(values) - 1] - passed[2 * quarter])
        return min(late) > fmean(early) and fmean(late) - fmean(early) > margin

    found = {
        "backlog": grows("backlog", "transactions", _FEW),
        "handlers": grows("handler_backlog", "transactions", _FEW),
        "deliveries": grows("delivery_lag_ms", "time_s", 1, unit=1000),
        "queue": queue["seconds_to_full"] is not None,
    }
    return [name for name, does in found.items() if does]


def queue_outlook(simulation: Simulation, series: Series) -> QueueFigures:
    """Who holds the tail, and when the queue would be full if the second half went on."""
    m, rows = simulation.machine, series.rows
    pages, limit = m.lag(m.tail), m.geometry.max_pages
    outlook: QueueFigures = {"pages": pages, "max_pages": limit}
    outlook |= {"seconds_to_full": None, "holder": None}
    if simulation.first_warning:
        outlook["half_full_at_s"] = (simulation.first_warning - rows[0][0]) / 1e9
    then, middle = rows[len(rows) // 2]
    seconds = (simulation.clock.now - then) / 1e9
    written = (m.head - middle["written_bytes"]) / m.page_size
    sizes, quarter = [values["queue_pages"] for _, values in rows], len(rows) // 4

    holder, growth, delay = simulation.tail_holder(), 0.0, 0.0
    # A healthy queue saws up and down by a cleanup delay or two.
    slack = 2 * m.geometry.cleanup_delay
    if quarter and min(sizes[-quarter:]) > max(sizes[: 2 * quarter]) + slack:
        growth = pages - middle["queue_pages"]
    elif holder.get("holder_is") in ("blocked", "in a transaction"):
        # Slow traffic does not show in the series, but a tail that is held stays held.
        held = m.positions.hold_of(m)(m.backends[holder["holder"] or ""])
        growth = written if m.head - held > written * m.page_size else 0
    if not growth and (frozen := _first_to_block(simulation)):
        delay, holder, growth = frozen[0], {"holder": frozen[1], "holder_is": "frozen"}, written

    if growth > 0 or simulation.errors[QUEUE_FULL]:
        outlook |= holder or simulation.blamed
    if pages >= limit:
        outlook["seconds_to_full"] = 0.0
    elif growth > 0 and seconds > 0:
        outlook["seconds_to_full"] = round(delay + (limit - pages) * seconds / growth, 3)
    return outlook


def _first_to_block(simulation: Simulation) -> tuple[float, str] | None:
    """Of the clients that are frozen for good, whose socket will be full first, and how soon."""
    found = []
    for client in simulation.clients:
        stall, socket = client.group.keys.stall, client.socket
        if stall and not stall.length and client.stalled and client.server and socket.used:
            seconds = (simulation.clock.now - stall.at) / 1e9
            room = max(0, socket.buffer.size - socket.used)
            found.append((seconds * room / socket.used, client.server.backend.name))
    return min(found, default=None)
