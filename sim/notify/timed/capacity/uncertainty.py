"""What a capacity could be, beside its best estimate: the unknowns, and the model's own error."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sim.notify.timed.costs import ON_CPU
from sim.notify.timed.profile import profile_names, spell
from sim.notify.timed.traffic.events import CONNECT
from sim.scenario.unknowns import Overrides, Unknown
from sim.sql import statement as kinds

if TYPE_CHECKING:
    from sim.notify.timed.schema import Workload
    from sim.scenario import Scenario

#: The factor either way by which the model errs when its costs are right; see results/walls.md.
MODEL_ERROR = 1.25
_UNKNOWN_ERROR = 2.5  # of the costs of a profile that states none
#: Nanoseconds: from a cache with a battery to a disk across a network.
_FLUSH = 30_000, 4_000_000
#: The most for costs that depend on the application: a statement, and a commit's work beside the
#: flush. No benchmark of a profile has seen those.
_OF_THE_APPLICATION = {"query": 500_000, "wal_write": 300_000}
_DIAGNOSE = "run `notifysim diagnose` on the server, and use the scenario that it writes"


def unknowns_of(scenario: Scenario) -> dict[str, Unknown]:
    """The scenario's own, and the costs that nobody has measured on its server."""
    workload: Workload = scenario.workload
    found = dict(scenario.unknowns)
    # The first releases imported a log without saying whether it could show its listeners.
    if workload.traffic and not (found or _listens(scenario) or _log_listens(workload)):
        found["listeners"] = Unknown(
            fact="how many sessions listen", range=(0, None), settle=_DIAGNOSE
        )
    if workload.measured:
        return found
    profile, costs = workload.profile, workload.machine().costs.flat()
    # A bundled profile was fitted to another machine.
    known = {*workload.costs, *(() if profile.name in profile_names() else profile.fitted)}
    factor = profile.error.worst if profile.error else _UNKNOWN_ERROR
    if assumed := [name for name in ON_CPU if name not in known and costs[name]]:
        most = {n: max(costs[n] * factor, _OF_THE_APPLICATION.get(n, 0)) for n in assumed}
        found["costs"] = Unknown(
            fact="what statements and wakeups cost on this server",
            range=(round(1 / factor, 2), factor),
            unit="times the profile's costs",
            settle=_DIAGNOSE,
            light=_costs({name: costs[name] / factor for name in assumed}),
            heavy=_costs(most),
        )
    if "wal_flush" not in known and scenario.settings.fsync:
        least, longest = min(_FLUSH[0], costs["wal_flush"]), max(_FLUSH[1], costs["wal_flush"])
        found["wal_flush"] = Unknown(
            fact="how long a WAL flush takes",
            range=(least / 1e6, longest / 1e6),
            unit="ms",
            settle="give what pg_test_fsync measures with --set costs.wal_flush=TIME",
            light=_costs({"wal_flush": least}),
            heavy=_costs({"wal_flush": longest}),
        )
    return found


def _costs(values: dict[str, float]) -> Overrides:
    return {f"costs.{name}": spell(max(each, 0.01)) for name, each in values.items()}


def _listens(scenario: Scenario) -> bool:
    statements = (each for program in scenario.programs for each in program.statements)
    return any(each.kind == kinds.LISTEN or each.actions for each in statements)


def _log_listens(workload: Workload) -> bool:
    assert workload.traffic
    return any(e.verb == CONNECT and e.details.listens for e in workload.traffic.file.events())
