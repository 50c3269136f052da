"""How far a run's numbers can be trusted: what they assume, and where the model is weak."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from sim.base.errors import InputError
from sim.base.text import roughly
from sim.core.run import Run, Sensitivity
from sim.notify.machine import steps
from sim.notify.timed.bottleneck import is_closed
from sim.notify.timed.profile import spell

if TYPE_CHECKING:
    from sim.notify.timed.measure import Measurement
    from sim.notify.timed.profile import Profile
    from sim.notify.timed.schema import Workload
    from sim.scenario import Scenario

SHORT_RUN, FEW_EVENTS = 0.1, 100  # seconds; transactions or deliveries
_CHURN = 0.1  # first LISTENs for each statement
_NOISE = 0.03
_NOTABLE = 0.1  # of all time spent; a smaller cost is not tried
#: A trial of a cost takes this many steps, or this share of the run's if that is more.
_TRIAL_STEPS, _TRIAL_SHARE = 10_000, 0.03
_FIGURES = {
    "transactions_per_s": "{} txn/s",
    "deliveries_per_s": "{} deliveries/s",
    "delivery": "a delivery p50 of {} ms",
    "commit": "a commit p50 of {} ms",
}


def cautions(run: Run, measured: Measurement) -> list[str]:
    totals, items = run["totals"], measured.simulation.items
    events = totals["transactions"] or totals["deliveries"]
    said = []
    if events and run["duration_s"] < SHORT_RUN:
        said.append(f"Under {SHORT_RUN * 1000:.0f} ms are simulated")
    elif 0 < events * run["replications"] < FEW_EVENTS:
        said.append(f"Fewer than {FEW_EVENTS} transactions or deliveries are simulated")
    remedy = "too short a run for its rates; raise `duration` or `transactions`."
    said = [f"{each}, {remedy}" for each in said]
    if (
        measured.simulation.profile.macos
        and items[steps.REGISTER] > _CHURN * items["statement"] > 0
    ):
        said.append(
            "Sessions start and stop listening often. The model has been nearly twice too fast "
            "for such churn on macOS, so take its rate as an upper bound."
        )
    return said


def accuracy(profile: Profile) -> str:
    if not (error := profile.error):
        return f"The model's error with {profile.name} is unknown; `calibrate` measures it."
    return (
        f"On {error.figures} measured figures that {profile.name} was not fitted to, the model's "
        f"median error is {error.median:.0%}, and its worst a factor of {error.worst:.1f}."
    )


def sensitivity(
    scenario: Scenario, run: Run, measured: Measurement, simulate: Callable[[Scenario], Run]
) -> Sensitivity | None:
    """The assumed cost that matters most, and what the same run gives with half and twice that."""
    workload: Workload = scenario.workload
    costs = workload.machine().costs.flat()
    shares = {
        name: share
        for name, share in _shares(run, measured).items()
        if share and name not in workload.profile.fitted and name not in workload.costs
    }
    figure = _figure(run, workload)
    if not (shares and figure):
        return None
    name = max(shares, key=shares.__getitem__)
    sentence = (
        f"`{name}`, assumed to be {spell(costs[name])}, is {shares[name]:.0%} of all time spent."
    )
    found = Sensitivity(cost=name, assumed_ns=costs[name], sentence=sentence)
    trial = _shortened(workload, run, measured) if shares[name] >= _NOTABLE else None
    if trial is None:
        return found

    def value(changes: dict[str, float]) -> float:
        changed = trial.model_copy(update={"costs": trial.costs | changes})
        return _value(simulate(replace(scenario, workload=changed)), figure)

    try:
        base = _value(run, figure) if trial is workload else value({})
        # A wait under a lock weighs more than its share of all time suggests.
        rivals = {name} | ({"wal_flush"} if shares.get("wal_flush", 0) >= _NOTABLE else set())
        doubled = {each: value({each: 2 * costs[each]}) for each in sorted(rivals)}
        name = max(doubled, key=lambda each: abs(doubled[each] - base))
        halved = value({name: costs[name] / 2})
    except InputError:  # as when the loops now end during the warm-up
        base = 0
    if not base:
        return found
    half, twice = (each / base * _value(run, figure) for each in (halved, doubled[name]))
    with_half = _FIGURES[figure].format(roughly(half))
    effect = f"Half of that gives {with_half}, and twice that {roughly(twice)}."
    if max(abs(halved / base - 1), abs(doubled[name] / base - 1)) < _NOISE:
        effect = f"Half or twice that changes the result by under {_NOISE:.0%}."
    return {
        "cost": name,
        "assumed_ns": costs[name],
        "figure": figure,
        "halved": round(half, 6),
        "doubled": round(twice, 6),
        "sentence": f"`{name}`, which the profile assumes to be {spell(costs[name])}. {effect}",
    }


def _figure(run: Run, workload: Workload) -> str | None:
    """A closed loop is known by its rate, and a load that is carried by its latency."""
    rates = ["transactions_per_s", "deliveries_per_s"]
    limited = is_closed(run, workload) or "backlog" in run["growing"]
    return next((f for f in (rates if limited else ["delivery", "commit"]) if _value(run, f)), None)


def _value(run: Run, figure: str) -> float:
    if figure in run["latency"]:
        return float(run["latency"][figure].get("p50_ms", 0))
    return float(run["totals"][figure])


def _shares(run: Run, measured: Measurement) -> dict[str, float]:
    """Roughly, each cost's part in all the time that processes work or wait for the disk."""
    simulation, totals = measured.simulation, run["totals"]
    items, costs = simulation.items, simulation.costs.flat()
    reading = ("signal_handler", steps.WAKE, steps.TAKE_SNAPSHOT, steps.READ_PAGE)
    times = {
        **items,
        **dict.fromkeys(("client", "socket_write"), items["statement"]),
        **dict.fromkeys(reading, totals["wakeups"]),
        **dict.fromkeys(("context_switch", "wake_call"), totals["context_switches"]),
        **dict.fromkeys(("delivery", "client_entry"), totals["deliveries"]),
        "signal": totals["signals"],
        "notification": totals["notifications"],
        "connect": totals["reconnects"],
        "slru_miss": totals["slru_misses"],
        "wal_write": totals["wal_flushes"],
        "wal_flush": totals["wal_commits"],
        "wal_read": simulation.machine.wal_reads,
    }
    spent = {name: costs.get(name, 0) * count for name, count in times.items()}
    spent["list_compare" if simulation.per_channel else "hash_lookup"] = simulation.examining
    cpu = run["utilization"]["cpu"] * simulation.profile.cores * run["duration_s"] * 1e9
    whole = max(cpu + spent["wal_flush"], sum(spent.values()), 1)
    return {name: time / whole for name, time in spent.items()}


def _shortened(workload: Workload, run: Run, measured: Measurement) -> Workload | None:
    """The workload to try costs on, so that trials add little; None if its setup is too long."""
    simulation, totals = measured.simulation, run["totals"]
    work = simulation.machine.moves - simulation.setup_moves
    budget = max(_TRIAL_STEPS, _TRIAL_SHARE * work)
    if simulation.setup_moves > budget:
        return None
    share = max(
        budget / max(1, work), FEW_EVENTS / max(1, totals["transactions"] or totals["deliveries"])
    )
    if share > 1 / 2 and run["replications"] == 1:
        return workload
    share = min(1, share)
    duration, warmup = round(run["duration_s"] * 1e9 * share), round(workload.warmup * share)
    return workload.model_copy(
        update={"duration": duration + 1, "warmup": warmup, "replications": 1}
    )
