"""A capacity search as sentences and a table."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from sim.base.text import grid, plural, roughly, some, wrap
from sim.core.findings import Range
from sim.core.run import Run
from sim.notify.timed.capacity.remedies import NOISE
from sim.notify.timed.capacity.result import Capacities, Capacity
from sim.report import unknowns
from sim.report.safety import Safety
from sim.scenario.repeat import Invocation, spell

_LIMITS = {
    "writer lock": "the writer lock",
    "cpu": "the CPU",
    "wal": "the WAL flush",
    "listener": "a slow listener",
    "queue": "a growing queue",
    "signals": "sending signals",
    "clients": "the clients' own pace",
    "latency": "the latency of delivery",
    "errors": "a failing transaction",
}
HEADINGS = ("", "speed", "txn/s", "range", "gain", "limit")
BATCH_WARNING = "A crash loses the notifications of a batch that is not yet sent."


def entries(data: Capacities) -> list[Capacity]:
    return [*data["capacities"], *data["remedies"]]


def exit_status(data: Capacities) -> int:
    return int(any(each["violations"] for each in entries(data)) or bool(short_of(data)))


def short_of(data: Capacities) -> list[Capacity]:
    """Those that may not carry the speed that --require asks for."""
    wanted = data.get("require")
    return [e for e in data["capacities"] if wanted and (e["speed_range"][0] or 0) < wanted]


def name(entry: Capacity) -> str:
    changed = f" with {entry['label']}" if entry.get("overrides") else ""
    point = ", ".join(f"{key} = {spell(value)[:40]}" for key, value in entry["parameters"].items())
    return f"{entry['protocol']}{changed}" + (f" at {point}" if point else "")


def span(ends: Range, per: float = 1) -> str:
    """To two digits: a range has no more."""
    low, high = (each and float(f"{each / per:.2g}") for each in ends)
    return unknowns.span([low, high])


def sentence(entry: Capacity) -> str:
    if not entry["speed"] and entry["held_back_ms"]:
        return f"{name(entry)} does not carry this load, unless --p99 is raised."
    if not entry["speed"] and entry["fails_at"] == entry["own_speed"]:  # no less was tried
        return f"{name(entry)} does not carry this load: {entry['reasons'][0]}."
    if not entry["speed"]:
        return (
            f"{name(entry)} does not carry this load, nor a small share of it: "
            f"{entry['reasons'][0]} even at speed {entry['fails_at']:g}."
        )
    times, rate = entry["speed"] / entry["own_speed"], entry["transactions_per_s"]
    carries = f"{times:.2g}" if times < 10 else roughly(float(f"{times:.2g}"))
    carries += f" times this load of {roughly(rate / times)} txn/s"
    if not entry["fails_at"]:
        return f"{name(entry)} carries at least {carries}, which is as far as `speed` goes."
    limit = entry["bottleneck"]
    cause = f", spent on {limit['cause']}," if "cause" in limit else ""
    between = (
        f" (between {span(entry['range']).replace(' to ', ' and ')})" if "range" in entry else ""
    )
    return (
        f"{name(entry)} carries {'only' if times < 1 else 'about'} {carries}: up to "
        f"{roughly(rate)} txn/s{between}; then "
        f"{_LIMITS.get(limit['resource'], limit['resource'])}{cause} is the limit."
    )


def _gain(entry: Capacity, base: Capacity) -> str:
    if entry is base or entry["parameters"] != base["parameters"] or not base["speed"]:
        return ""
    ratio = entry["speed"] / base["speed"]
    return "none" if abs(ratio - 1) < NOISE else f"{ratio:.2g}x" if ratio < 10 else f"{ratio:.0f}x"


def _safety(data: Capacities) -> Safety:
    return Safety(
        Run(
            protocol=each["protocol"],
            evidence=each["evidence"],
            violations=[{"property": found["property"]} for found in each["violations"]],
        )
        for each in entries(data)
    )


def rows(data: Capacities) -> list[list[str]]:
    standings = _safety(data).standings
    return [
        [
            f"{name(each)} {standings[each['protocol']].mark}".rstrip(),
            roughly(each["speed"]),
            roughly(each["transactions_per_s"]),
            span(each["range"]) if "range" in each else "",
            _gain(each, data["capacities"][0]),
            each["bottleneck"]["resource"] if each["fails_at"] else "",
        ]
        for each in entries(data)
    ]


def verdict(data: Capacities) -> list[str]:
    """What --require found, and the one fact that would narrow the range most."""
    said = []
    if wanted := data.get("require"):
        lows = (f"{name(e)} is sure of only {e['speed_range'][0]:g}" for e in short_of(data))
        met = "met, even at the low end of the range"
        said.append(f"The required speed of {wanted:g} is {met}.")
        if short_of(data):
            said = [f"The required speed of {wanted:g} is not met: {some(lows)}."]
    for each in data.get("unknowns", ()):
        if each["name"] == data.get("widest"):
            settle = each["settle"].rstrip(".")
            said.append(f"To narrow the range most, find out {each['fact']}: {settle}.")
    return said


def past_the_limit(data: Capacities) -> list[str]:
    return [
        f"{name(each)}: from speed {each['fails_at']:g} {' and '.join(each['reasons'])}. "
        + each["bottleneck"]["sentence"]
        * (each["bottleneck"]["resource"] not in ("latency", "errors"))
        for each in data["capacities"]
        if each["fails_at"]
    ]


def warnings(data: Capacities) -> Iterator[str]:
    if held := data["capacities"][0]["held_back_ms"]:
        yield (
            f"Warning: as logged, delivery's p99 is {roughly(held)} ms, since a listener gets "
            "nothing while it sits in a transaction. End those transactions sooner, or allow for "
            "them with --p99."
        )
    for each in entries(data):
        for found in each["violations"]:
            yield (
                f"{name(each)} violates {found['property']} at speed {found['speed']:g}: "
                f"{found['message']}. Simulate it with --set speed={found['speed']:g} for the "
                "steps."
            )
    if any(each.get("remedy") == "batching" for each in data["remedies"]):
        yield BATCH_WARNING


def small_print(data: Capacities) -> list[str]:
    first = data["capacities"][0]
    profile = first["profile"]
    source = f"from the profile {profile['name']}"
    said = [
        "A speed is carried if nothing fails, no backlog or queue grows, and delivery's 99th "
        f"percentile is within {data['p99_ms']:g} ms. These are predictions for "
        f"{plural(profile['cores'], 'core')} and a WAL flush of "
        f"{roughly(profile['wal_flush_us'])} us, with costs "
        f"{'fitted to the server' if profile['times'] == 'fitted' else source}."
    ]
    if error := data.get("model_error"):
        said.append(
            f"A range covers what is not known, and a factor of {error:g} either way for the "
            "model's error against real servers."
        )
    if all(point["delivery_p99_ms"] is None for point in first["curve"]):
        said.append("Nothing is delivered here, so the limit on latency played no part.")
    if unmatched := {e["protocol"]: None for e in entries(data) if e["evidence"] != "matched"}:
        said.append(f"Not matched to recordings of a real build: {some(unmatched)}.")
    if assumed := [" ".join(each.split())[:60] for each in data["assumed"]]:
        said.append(f"Taken to notify nothing: {some(assumed, 3, '; ')}.")
    return [*said, *_safety(data).key(), *data["notes"]]


def command(data: Capacities) -> str:
    """That repeats the whole result."""
    given, own = Invocation.from_json(data["inputs"]), data["capacities"]
    specs = list(dict.fromkeys(each["spec"] for each in own))
    p99 = f"{data['p99_ms']:f}".rstrip("0").rstrip(".") + "ms"
    if given.scenario is None:
        more = f", overrides={given.overrides!r}" * bool(given.overrides)
        return f"sim.capacity(scenario, protocols={specs!r}, p99={p99!r}{more})"
    words = [
        "python",
        "-m",
        "sim",
        "capacity",
        "./" * given.scenario.startswith("-") + given.scenario,
    ]
    words += [word for each in specs for word in ("--protocol", each)]
    words += ["--p99", p99] * (data["p99_ms"] != 100) + ["--no-remedies"] * (not data["remedies"])
    words += [word for each in given.plugins for word in ("--plugin", each)]
    words += [word for k, v in given.overrides.items() for word in ("--set", f"{k}={spell(v)}")]
    words += ["--require", f"{data['require']:g}"] if "require" in data else []
    return shlex.join(words)


def text(data: Capacities) -> str:
    inputs = data["inputs"]

    def paragraphs(said: Iterator[str] | list[str]) -> list[str]:
        return [line for each in said for line in wrap(each, "", "  ")]

    parts = [
        wrap(": ".join(filter(None, (inputs.get("name"), inputs.get("description"))))),
        paragraphs([*map(sentence, data["capacities"])]),
        paragraphs(verdict(data)),
        grid(HEADINGS, rows(data), left={0, len(HEADINGS) - 1}),
        paragraphs([*past_the_limit(data), *warnings(data)]),
        unknowns.lines(data.get("unknowns", ())),
        wrap(" ".join(small_print(data))),
    ]
    return "\n\n".join("\n".join(part) for part in parts if part)
