"""A capacity search as a page, with its charts of latency against load."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from sim.base.text import roughly
from sim.notify.timed.capacity.result import Capacities, Capacity
from sim.report import capacity_text as said
from sim.report import glossary, unknowns
from sim.report.capacity_text import entries, name
from sim.report.markup import Markup, Section, copyable, folded, join, note, prose, table, tag
from sim.report.page import frame
from sim.report.style import Look, look

if TYPE_CHECKING:
    from sim.report.canvas import Chart

Latency = Literal["delivery_p99_ms", "transaction_p99_ms"]
#: From results/walls.md.
ACCURACY = (
    "From `diagnose` at a quarter of their real limit, six workloads on PostgreSQL 18 and two "
    "cores were estimated with errors from -28% to +36%, and for 5 of them the range held the real "
    "limit. The method was developed on those six, and not tried on more cores."
)
_REMEDY_LOOKS = {
    "batching": Look("#d55e00", "^", "--"),
    "faster flush": Look("#009e73", "v", "--"),
    "more cores": Look("#cc79a7", "D", "--"),
}


def chart(data: Capacities, measure: Latency | None = None) -> Chart:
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
        y = [each[measure] or 0 for each in probes]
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
    log_x, log_y = scale(axes, "x", loads, log_from=8), scale(axes, "y", latencies, log_from=8)
    axes.set_xlabel("times this load" + ", log scale" * log_x)
    axes.set_ylabel(f"{measure.partition('_')[0]} p99 (ms)" + ", log scale" * log_y)
    finish(drawn, legend, ["Predicted. A large mark is the most that is carried."])
    return drawn


def _measures(data: Capacities) -> list[Latency]:
    probes = [probe for each in entries(data) for probe in each["curve"]]
    delivered = any(probe["delivery_p99_ms"] for probe in probes)
    return ["delivery_p99_ms", "transaction_p99_ms"] if delivered else ["transaction_p99_ms"]


def page(data: Capacities) -> str:
    inputs = data["inputs"]
    title = "How much more LISTEN/NOTIFY load can the server take?"
    return frame(title, prose(inputs.get("description", "")), _sections(data), data.get("version"))


def _table(data: Capacities) -> Markup:
    rows = [
        [tag("td", first, class_="name"), *(tag("td", each, class_="number") for each in rest)]
        for first, *rest in said.rows(data)
    ]
    headings = ("speed", "most txn/s", "range, txn/s", "gain", "limit")
    return table(["", *(tag("div", e, class_="number") for e in headings)], rows, "cards")


def _sections(data: Capacities) -> list[Section]:
    answer = join(
        [
            *(tag("p", prose(said.sentence(each)), class_="answer") for each in data["capacities"]),
            *(tag("p", prose(each)) for each in said.verdict(data)),
            _table(data),
            *(tag("p", prose(each)) for each in (*said.past_the_limit(data), *said.warnings(data))),
        ]
    )
    trust = join(
        [
            tag("p", prose(" ".join(said.small_print(data)))),
            tag("p", prose(ACCURACY)),
            (listed := unknowns.listed(data.get("unknowns", ())))
            and tag("h3", unknowns.HEADING) + listed,
        ]
    )
    words = glossary.SPEED, glossary.WRITER_LOCK, glossary.WAKEUP, glossary.BATCH, glossary.QUEUE
    again = copyable(said.command(data)) + folded(
        "The scenario", tag("pre", data["inputs"].get("text", ""))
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
        Section("words", "What the words mean", glossary.explained(*words)),
        Section("trust", "How far to trust it", trust),
        Section(
            "latency", "Latency against load", join([tag("div", *figures, class_="charts"), since])
        ),
        Section("runs", "The runs of each search", join(runs)),
        Section("repeat", "To repeat it", again),
    ]


def _runs(entry: Capacity) -> list[list[str]]:
    return [
        [
            *map(roughly, (each["speed"], each["offered_per_s"], each["transactions_per_s"])),
            "; ".join(each["reasons"]) or "carried",
        ]
        for each in entry["curve"]
    ]
