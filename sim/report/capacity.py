"""A capacity search as sentences, a table and a chart of latency against load."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

from sim.base.text import grid, plural, roughly, some, wrap
from sim.core.run import Run
from sim.report.markup import Section, folded, join, note, prose, table, tag
from sim.report.safety import Safety
from sim.report.style import Look, look
from sim.scenario.repeat import spell

if TYPE_CHECKING:
    from sim.report.canvas import Chart

Entry = Mapping[str, Any]
Data = Mapping[str, Any]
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
_REMEDY_LOOKS = {
    "batching": Look("#d55e00", "^", "--"),
    "faster flush": Look("#009e73", "v", "--"),
    "more cores": Look("#cc79a7", "D", "--"),
}
_HEADINGS = ("", "speed", "txn/s", "gain", "p99", "limit")
_NOISE = 0.08  # two searches to 5% can differ so much by chance


def entries(data: Data) -> list[Entry]:
    return [*data["capacities"], *data.get("remedies", ())]


def name(entry: Entry) -> str:
    changed = f" with {entry['label']}" if entry.get("overrides") else ""
    pairs = entry.get("parameters", {}).items()
    point = ", ".join(f"{key} = {spell(value)[:40]}" for key, value in pairs)
    return f"{entry['protocol']}{changed}" + (f" at {point}" if point else "")


def _limit(entry: Entry) -> str:
    resource = entry["bottleneck"]["resource"]
    return _LIMITS.get(resource, str(resource))


def sentence(entry: Entry) -> str:
    if not entry["speed"] and entry["held_back_ms"]:
        return f"{name(entry)} carries this load at no speed, unless --p99 is raised."
    if not entry["speed"]:
        return (
            f"{name(entry)} does not carry this load, nor a small share of it: "
            f"{entry['reasons'][0]} even at speed {entry['fails_at']:g}."
        )
    times = entry["speed"] / entry["own_speed"]
    carries = f"{roughly(times)} times this load, {roughly(entry['transactions_per_s'])} txn/s"
    if not entry["fails_at"]:
        return f"{name(entry)} carries at least {carries}, which is as far as `speed` goes."
    only = "only " if times < 1 else ""
    return f"{name(entry)} carries {only}{carries}; then {_limit(entry)} is the limit."


def _gain(entry: Entry, base: Entry) -> str:
    if entry is base or entry["parameters"] != base["parameters"] or not base["speed"]:
        return ""
    ratio = entry["speed"] / base["speed"]
    return "none" if abs(ratio - 1) < _NOISE else f"{ratio:.2g}x" if ratio < 10 else f"{ratio:.0f}x"


def _rows(data: Data) -> list[list[str]]:
    standings = Safety(cast("list[Run]", entries(data))).standings
    return [
        [
            f"{name(each)} {standings[each['protocol']].mark}".rstrip(),
            roughly(each["speed"]),
            roughly(each["transactions_per_s"]),
            _gain(each, data["capacities"][0]),
            "" if each["delivery_p99_ms"] is None else f"{roughly(each['delivery_p99_ms'])} ms",
            each["bottleneck"]["resource"] if each["fails_at"] else "",
        ]
        for each in entries(data)
    ]


def _past_the_wall(data: Data) -> list[str]:
    return [
        f"{name(each)}: at speed {each['fails_at']:g} {' and '.join(each['reasons'])}. "
        + (
            ""
            if each["bottleneck"]["resource"] in ("latency", "errors")
            else each["bottleneck"]["sentence"]
        )
        for each in data["capacities"]
        if each["fails_at"]
    ]


def _held_back(data: Data) -> list[str]:
    first = data["capacities"][0]
    if not (held := first["held_back_ms"]):
        return []
    least = first["own_speed"] * held / data["p99_ms"]
    return [
        f"Warning: as logged, delivery's p99 is {roughly(held)} ms, since a listener gets nothing "
        "while it sits in a transaction. `speed` shortens that transaction with the rest of the "
        f"log's clock, so only speeds above {roughly(least)} are within {data['p99_ms']:g} ms. "
        "More load would not shorten it on the real server."
    ]


def _warnings(data: Data) -> list[str]:
    return _held_back(data) + [
        f"{name(each)} violates {found['property']} at speed {found['speed']:g}: "
        f"{found['message']}. Simulate it with --set speed={found['speed']:g} for the steps."
        for each in entries(data)
        for found in each["violations"]
    ]


def _small_print(data: Data) -> list[str]:
    first = data["capacities"][0]
    profile = first["profile"]
    said = [
        "A speed is carried if nothing fails, no backlog or queue grows, and delivery's 99th "
        f"percentile is within {data['p99_ms']:g} ms. Each is found to 5%, and is a prediction "
        f"from the profile {profile['name']}, with {plural(profile['cores'], 'core')} and a WAL "
        f"flush of {roughly(profile['wal_flush_us'])} us. Give your server's with --set cores=N "
        "--set costs.wal_flush=TIME, or run `notifysim calibrate`. The server's other work is "
        "not modelled."
    ]
    if all(probe["delivery_p99_ms"] is None for probe in first["curve"]):
        said.append(
            "Nothing is delivered in this workload, so the limit on latency played no part."
        )
    if unmatched := {
        each["protocol"]: None for each in entries(data) if each["evidence"] != "matched"
    }:
        said.append(f"Not matched to recordings of a real build: {some(unmatched)}.")
    if assumed := [" ".join(each.split())[:60] for each in data.get("assumed", ())]:
        said.append(f"Taken to notify nothing: {some(assumed, 3, '; ')}.")
    return [*said, *Safety(cast("list[Run]", entries(data))).key(), *data.get("notes", ())]


def text(data: Data) -> str:
    inputs, rows = data["inputs"], _rows(data)
    parts = [
        wrap(": ".join(filter(None, (inputs.get("name"), inputs.get("description"))))),
        [line for each in data["capacities"] for line in wrap(sentence(each), "", "  ")],
        grid(_HEADINGS, rows, left={0, len(_HEADINGS) - 1}),
        [line for each in _past_the_wall(data) for line in wrap(each, "", "  ")],
        [line for each in _warnings(data) for line in wrap(each, "", "  ")],
        wrap(" ".join(_small_print(data))),
    ]
    return "\n\n".join("\n".join(part) for part in parts if part)


def chart(data: Data, measure: str = "") -> Chart:
    """`measure` is delivery_p99_ms, the default if anything is delivered, or transaction_p99_ms."""
    from sim.report.canvas import FONT, finish, panels, plain, scale, stroke

    measure = measure or _measures(data)[0]
    drawn, [axes] = panels(1, 1, height=4.2)
    legend: list[tuple[str, dict[str, Any]]] = []
    loads: list[float] = []
    latencies: list[float] = []
    for entry in entries(data):
        probes = [each for each in entry["curve"] if each[measure]]
        own = _REMEDY_LOOKS.get(entry.get("remedy", "")) or look(name(entry))
        style: dict[str, Any] = stroke(own, bool(entry["violations"])) | {"markersize": 5}
        x = [each["speed"] / entry["own_speed"] for each in probes]
        y = [each[measure] for each in probes]
        carried = sum(each["speed"] <= entry["speed"] for each in probes)
        axes.plot(x[:carried], y[:carried], **style)
        beyond = slice(max(0, carried - 1), carried + 1)
        axes.plot(x[beyond], y[beyond], color=own.colour, linestyle=":", linewidth=1.2)
        if carried:
            axes.plot(x[carried - 1], y[carried - 1], **style)[0].set_markersize(11)
        legend.append((plain(name(entry)), style))
        loads += x[: carried + 1]
        latencies += y[: carried + 1]
    if measure == "delivery_p99_ms":
        axes.axhline(data["p99_ms"], color="#4a5058", linewidth=1)
        place = axes.get_yaxis_transform()
        axes.text(0.01, data["p99_ms"], "the limit", transform=place, va="top", fontsize=FONT)
        latencies.append(data["p99_ms"])
    scale(axes, "x", loads, log_from=8)
    scale(axes, "y", latencies, log_from=8)
    axes.set_xlabel("times this load")
    axes.set_ylabel(f"{measure.partition('_')[0]}, 99th percentile (ms)")
    finish(drawn, legend, ["Predicted. A large mark is the most that is carried."])
    return drawn


def _measures(data: Data) -> list[str]:
    probes = [probe for each in entries(data) for probe in each["curve"]]
    delivered = any(probe["delivery_p99_ms"] for probe in probes)
    return [*["delivery_p99_ms"] * delivered, "transaction_p99_ms"]


def sections(data: Data) -> list[Section]:
    headings = [each.replace("\n", " ") for each in _HEADINGS]
    answer = join(
        [
            *(tag("p", sentence(each)) for each in data["capacities"]),
            table(headings, _rows(data), "cards"),
            *(tag("p", prose(each)) for each in (*_warnings(data), *_past_the_wall(data))),
            note(*map(prose, _small_print(data))),
        ]
    )
    figures = (
        tag("figure", chart(data, each).as_svg(f"{each.partition('_')[0]} latency against load"))
        for each in _measures(data)
    )
    runs = (
        folded(name(each), table(("speed", "offered txn/s", "done txn/s", "verdict"), _runs(each)))
        for each in entries(data)
    )
    since = note(
        "Delivery counts from when the commit was sent; a transaction, from when it was due."
    )
    return [
        Section("capacity", "Capacity", answer),
        Section(
            "latency", "Latency against load", join([tag("div", *figures, class_="charts"), since])
        ),
        Section("runs", "The runs of each search", join(runs)),
    ]


def _runs(entry: Entry) -> list[list[str]]:
    return [
        [
            *(roughly(each[key]) for key in ("speed", "offered_per_s", "transactions_per_s")),
            "; ".join(each["reasons"]) or "carried",
        ]
        for each in entry["curve"]
    ]
