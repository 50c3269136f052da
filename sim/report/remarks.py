"""The sentences around a comparison. The terminal wraps them, and the page makes lists of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from sim.base.text import number, plural, roughly, some
from sim.core.mechanism import Column
from sim.core.run import Run, Simulated
from sim.report.measures import Labels, cell
from sim.report.safety import Safety, entrant
from sim.report.summary import EVIDENCE, grouped
from sim.scenario.repeat import spell

NOISE = 0.03  # a smaller difference could be the seed's


#: What a user's traffic does to meet each known fault, and where to read on.
_EXPOSURES = {
    "first-listen": "A session is at times the only listener of its database, and can miss a "
    "notification as it starts to listen. A second, permanent listener prevents that",
    "full-queue": "The queue fills, and can then stay full after its cause is gone. "
    "`SELECT pg_notification_queue_usage()` frees what no listener holds",
}


class Remark(NamedTuple):
    heading: str
    items: Sequence[str]


def point(run: Run) -> str:
    """Where in the sweep a run is."""
    pairs = run.get("parameters", {}).items()
    return ", ".join(f"{key} = {cut(spell(value), 60)}" for key, value in pairs)


def at(run: Run) -> str:
    return f" at {point(run)}" if point(run) else ""


def cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 3]}..."


def names(runs: Iterable[Run]) -> str:
    return ", ".join(dict.fromkeys(map(entrant, runs)))


def modelled(runs: Iterable[Run]) -> list[Run]:
    return [run for run in runs if run.get("source") != "server"]


def own_traffic(runs: Iterable[Run]) -> bool:
    """From a log or a running server. Its owner chooses among releases, and judges no design."""
    return any("exposed_to" in run for run in runs)


def exposure(runs: list[Run], safety: Safety) -> Remark:
    """The known faults that this traffic can set off, under the protocols that have them."""
    found = [
        (fault, run)
        for run in runs
        for fault in run.get("exposed_to", ())
        if fault in _EXPOSURES and safety.standings[entrant(run)].may_have(fault)
    ]
    items = [
        f"{names(run for _, run in pairs)}: {_EXPOSURES[fault]}; see docs/findings/{fault}.md."
        for fault, pairs in grouped(found, lambda pair: pair[0]).items()
    ]
    if items:
        return Remark("This traffic is exposed to a known fault of PostgreSQL:", items)
    if any(run.get("exposed_to") for run in runs):
        return Remark("These versions lack the known faults that this traffic could set off.", ())
    return Remark(
        "Two known faults of PostgreSQL need a lone listener or a full queue. This replay has "
        "neither.",
        (),
    )


def sayings(runs: Iterable[Run], said: Callable[[Run], Iterable[Any]]) -> dict[str, list[Run]]:
    """The runs that give each sentence. A sentence may stand in a mapping, beside its figures."""
    groups: dict[str, list[Run]] = {}
    for run in runs:
        for each in filter(None, said(run)):
            groups.setdefault(each["sentence"] if isinstance(each, dict) else each, []).append(run)
    return groups


def answer(runs: list[Run], safety: Safety) -> list[str]:
    """How the best protocols with no violation compare with the first listed, at one point."""
    if any(run.get("ranges") for run in runs):
        return []  # the best guesses alone could rank them wrongly
    totals = runs[0]["totals"]
    # In a fixed time a slower protocol sends less, so its total of wakeups would flatter it.
    per = "notifications" * (len({run["totals"].get("notifications") for run in runs}) > 1)
    rate = "transactions" if totals.get("transactions_per_s") else "deliveries"
    contests = [
        ("Fewest wakeups" + " per notification" * bool(per), min, "wakeups", per),
        (f"Most {rate} a second", max, f"{rate}_per_s", ""),
    ]
    said = [each for contest in contests for each in _best(runs, safety, *contest)]
    if any(run["violations"] for run in runs):
        return [*said, "Only protocols with no violation count as best."] if said else []
    if not said and runs[1:] and totals.get(f"{rate}_per_s"):
        return [f"None does better than {runs[0]['protocol']} beyond the noise."]
    return said


def _best(
    runs: list[Run], safety: Safety, label: str, choose: Callable[..., float], key: str, per: str
) -> list[str]:
    def measure(run: Run) -> float:
        return float(run["totals"].get(key) or 0) / (run["totals"].get(per) or 1)

    safe = [run for run in runs if not run["violations"]]
    base = measure(runs[0])
    best = choose(map(measure, safe), default=base)
    spread = runs[0].get("intervals", {}).get(key) if not per else None
    noise = max(NOISE * base, (spread["high"] - spread["low"]) / 2 if spread else 0)
    if abs(best - base) <= noise or choose(best, base) != best:
        return []
    tied = [run for run in safe if abs(measure(run) - best) <= NOISE * best]
    who = (n + " (unsafe)" * safety.standings[n].unsafe for n in map(entrant, tied))
    about = "about " if len(set(map(measure, tied))) > 1 else ""
    spelt = roughly if key.endswith("_per_s") else number
    against = f"against {spelt(base)} for {runs[0]['protocol']}"
    return [f"{label}: {', '.join(who)}, with {about}{spelt(best)} {against}."]


def trend(data: Simulated) -> Remark | None:
    """How far the leading figure moves over a whole sweep: the first rate, if there is one."""
    runs = modelled(data["runs"])
    labels = Labels({**data, "runs": runs})
    columns = sorted(labels.columns.values(), key=lambda each: not each.path.endswith("_per_s"))
    for column in columns if len(set(map(point, runs))) > 1 else ():
        measure, spans = labels.measure(column.path), {}
        for name, own in grouped(runs, entrant).items():
            if known := [run for run in own if measure.of(run) is not None]:
                ends = (each(known, key=lambda run: measure.of(run) or 0) for each in (min, max))
                (low, first), (high, last) = ((cell(run, column), at(run)) for run in ends)
                spans[name] = (
                    f"from {low}{first} to {high}{last}" if low != high else f"always {low}"
                )
        if any(each.startswith("from") for each in spans.values()):
            items = [
                f"{', '.join(who)}: {said}." for said, who in grouped(spans, spans.get).items()
            ]
            return Remark(f"Over the whole sweep, {measure.label}:", items)
    return None


def limits(runs: list[Run], everything: bool = True) -> list[Remark]:
    """What limits a workload at one point, and what its figures rest on."""

    def remark(heading: str, said: Callable[[Run], Iterable[Any]]) -> Remark:
        found = sayings(runs, said).items()
        return Remark(heading, [(f"{names(g)}: " if g != runs else "") + s for s, g in found])

    def warnings(run: Run) -> Iterator[str]:
        if (when := run.get("queue", {}).get("half_full_at_s")) is not None:
            yield f"The queue is 50% full after {number(max(0, when))} s."
        yield from run.get("cautions", ())

    def limit(run: Run) -> list[object]:
        found = run.get("bottleneck")
        # A job queue whose workers have time to spare is limited by nothing.
        return (
            [] if found and found["resource"] == "latency" and "jobs" in run["totals"] else [found]
        )

    def cost(run: Run) -> list[object]:
        found = run.get("sensitivity")
        return [found] if found and (everything or "halved" in found) else []

    made = [
        remark("What limits it:", limit),
        remark("The assumed cost that matters most:", cost),
        remark("Warnings:", warnings),
    ]
    return [each for each in made if each.items]


def assumed(runs: Iterable[Run]) -> str:
    found = {" ".join(each.split()): 0 for run in runs for each in run.get("assumed", ())}
    listed = some((cut(each, 50) for each in found), 3, "; ")
    remedy = "Declare `effects`, or observe them with `import --server`."
    return f"Assumed to notify nothing: {listed}. {remedy}" if found else ""


def small_print(runs: list[Run], columns: Iterable[Column]) -> list[str]:
    said = [column.note for column in columns if column.note]
    if profiles := {run["profile"]["name"]: None for run in runs if "profile" in run}:
        cores = {run["profile"].get("cores") for run in runs if "profile" in run}
        count = f" with {plural(only, 'core')}" if len(cores) == 1 and (only := cores.pop()) else ""
        said.append(f"Times are predicted from the profile {', '.join(profiles)}{count}.")
    if any("intervals" in run for run in runs):
        seeds = " or ".join(map(str, sorted({r.get("replications", 1) for r in runs} - {1})))
        over = f", over {seeds} seeds," * bool(seeds)
        said.append(f"Intervals are 95%{over} and leave out the model's error.")
    return said + list(sayings(runs, lambda run: [run.get("accuracy"), *run.get("notes", ())]))[:8]


def evidence(runs: list[Run]) -> list[str]:
    labels = grouped(runs, lambda run: EVIDENCE.get(run.get("evidence", ""), "")).items()
    return [f"{label.capitalize()}: {names(group)}." for label, group in labels if label]


def against_server(runs: list[Run]) -> Iterator[tuple[str, str]]:
    """For each model's run that has a server's before it, the point and a table of both."""
    real = None
    for run in runs:
        if run.get("source") == "server":
            real = run
        elif real is not None:
            from sim.server import side_by_side

            yield point(run), side_by_side(real, run)
