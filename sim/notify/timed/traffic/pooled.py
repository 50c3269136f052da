"""Whether a log's listeners were behind a pooler, which the log cannot show.

A backend writes the same lines whether its client reads the socket or a pooler in transaction
mode throws away what comes. The server's work is the same too, so only deliveries are in doubt.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from sim.core.findings import Ranges
from sim.core.run import Run
from sim.notify.timed.traffic.events import CONNECT
from sim.notify.timed.traffic.keys import GROUPS
from sim.scenario.unknowns import Unknown

if TYPE_CHECKING:
    from sim.scenario import Scenario

NAME = "pooled_listeners"


def may_be_pooled(scenario: Scenario) -> dict[str, Unknown]:
    traffic = getattr(scenario.workload, "traffic", None)
    if not traffic or "pool" in traffic.model_fields_set:
        return {}
    if not (count := sum(e.verb == CONNECT and e.details.listens for e in traffic.file.events())):
        return {}
    unknown = Unknown(
        fact="how many of the log's listeners were behind a pooler in transaction mode, where "
        "they hear nothing",
        range=(0, count),
        settle="give `traffic.pool` as `none`, or as `{mode: transaction, size: 20}`",
    )
    return {NAME: unknown}


def widened(ranges: Ranges, run: Run) -> Ranges:
    """Down to where the log's listeners got nothing."""
    found = dict(ranges)
    logged = run["sessions"][GROUPS[True]]
    theirs = {"deliveries": logged["deliveries"], "deliveries_per_s": logged["deliveries_per_s"]}
    for name, doubted in theirs.items():
        total = run["totals"][name]
        low, high = ranges.get(name, (total, total))
        least = min(low or 0, round(total - doubted, 3))
        if least != high:
            found[name] = [least, high]
    if logged["deliveries"]:
        unheard = sum(each["count"] for each in run["unheard"])
        low, high = ranges.get("unheard", (unheard, unheard))
        most = min(unheard + logged["deliveries"], run["totals"]["notifications"])
        found["unheard"] = [low, None if high is None else max(high, most)]
    return found
