"""What `diagnose` found, as text and as a page."""

from __future__ import annotations

from collections.abc import Iterator

from sim.base.text import number, plural, printable, some, wrap
from sim.live.result import Diagnosis
from sim.live.samples import HEALTHY_PAGES, PAGE
from sim.report import glossary, unknowns
from sim.report.markup import Markup, Section, copyable, folded, join, note, prose, table, tag
from sim.report.page import frame

_DELIVERY = {
    "heard": "arrives over this connection",
    "unheard": "does not arrive",
    "standby": "is refused",
    "queue-full": "is refused",
}
_LABEL = 15  # columns


def exit_status(data: Diagnosis) -> int:
    if data["findings"]:
        return 1
    return 0 if data["queue"] and data["delivery"] == "heard" else 3


def headline(data: Diagnosis) -> str:
    where = f"PostgreSQL {data['server_version']}, watched for {data['seconds']:.0f} s"
    if data["findings"]:
        return f"LISTEN/NOTIFY is in trouble on {where}."
    if exit_status(data):
        return f"No verdict on {where}: too much could not be seen."
    if not data["notifying_commits_per_s"]:
        return f"Nothing notified on {where}, and nothing is in the way."
    return f"LISTEN/NOTIFY shows no trouble on {where}."


def figures(data: Diagnosis) -> Iterator[tuple[str, str]]:
    def ranged(name: str, value: float, scale: float = 1) -> str:
        ends = [each and float(f"{each * scale:.2g}") for each in data["ranges"].get(name, ())]
        exact = name == "listeners"
        span = unknowns.span(data["ranges"][name] if exact else ends) if ends else ""
        return number(value * scale) + (f" ({span})" if ends and ends[0] != ends[1] else "")

    rate = ranged("notifying_commits_per_s", data["notifying_commits_per_s"])
    commits = f"{rate} notifying commits a second"
    if size := data["bytes_per_commit"]:
        commits += f", each with {ranged('bytes_per_commit', size)} bytes"
    yield "Traffic", commits
    blind = data["ranges"].get("listeners", [0, 0])[1] is None
    yield "Listeners", "not known" if blind else ranged("listeners", data["listeners"])
    lock = data["writer_lock"]
    held = ranged("writer_lock.held", round(lock["held"], 2), 100).replace(" (", "% (", 1)
    yield "Writer lock", f"held {held} of the time, with {lock['waiters']:.2g} waiting on average"
    if queue := data["queue"]:
        growth = queue["growth_bytes_per_s"]
        # The tail moves only every few pages, so a healthy queue rises and falls by so much.
        grows = growth > 0 and (queue["holder"] or queue["bytes"] > HEALTHY_PAGES * PAGE)
        trend = f", growing by {number(growth / 1024)} kB a second" if grows else ""
        yield (
            "Queue",
            f"{number(queue['bytes'] / 1024)} kB, {queue['usage']:.0%} of its limit{trend}",
        )
    cores = data["cores"]
    parts = {
        "notifying transactions": cores["notifying"],
        "waking listeners": cores["wakeups"],
        "their clients and the work set off": cores["set_off"],
        "other work": cores["other"],
    }
    if busy := [f"{each:.2f} for {name}" for name, each in parts.items() if (each or 0) >= 0.005]:
        yield "Cores", (f"of {cores['count']}: " if cores["count"] else "") + ", ".join(busy)
    yield "Our NOTIFY", _DELIVERY.get(data["delivery"], "could not be tested")
    if data["sources"]:
        sources = (
            each["function"]
            + (f" (trigger on {some(each['tables'], 2)})" if each["tables"] else "")
            for each in data["sources"]
        )
        yield "Functions", some(sources, 3)
    if channels := data.get("channels"):
        yield "Channels", some((f"{name} ({count:,})" for name, count in channels.items()), 4)


def remarks(data: Diagnosis) -> Iterator[str]:
    """On the settings that matter."""
    settings = data["settings"]
    if settings.get("trace_notify") == "on":
        yield "trace_notify is on, which can log a line for each wakeup."
    if settings.get("synchronous_standby_names"):
        yield "A commit holds the writer lock while it waits for the synchronous standby."
    if settings.get("commit_delay", "0") != "0":
        yield "A commit holds the writer lock through commit_delay, in which no other can notify."
    timeouts = ("idle_in_transaction_session_timeout", "transaction_timeout")
    holding = any(each["kind"].startswith("queue") for each in data["findings"])
    if holding and all(settings.get(each, "0") == "0" for each in timeouts):
        yield "idle_in_transaction_session_timeout would end a listener left in a transaction."


def text(data: Diagnosis) -> str:
    found = [
        line
        for each in data["findings"]
        for line in (*wrap(each["sentence"], "- "), *wrap(each.get("advice", ""), "  "))
    ]
    unseen = [line for each in data["unseen"] for line in wrap(each, "  ", "    ")]
    alerts = [
        line
        for each in data["alerts"]
        for line in (
            *wrap(f"{each['name'].capitalize()}: {each['threshold']}.", "  ", "    "),
            f"    {printable(each['query'])};",
        )
    ]
    parts = [
        wrap(headline(data)) + found,
        [line for label, said in figures(data) for line in wrap(said, label.ljust(_LABEL))],
        wrap(" ".join(remarks(data))),
        ["Not seen:", *unseen] if unseen else [],
        ["To alert on:", *alerts],
    ]
    return "\n\n".join("\n".join(part) for part in parts if part)


def page(data: Diagnosis) -> str:
    def listed(items: list[str]) -> Markup:
        return tag("ul", *(tag("li", prose(each)) for each in items)) if items else Markup()

    found = (
        tag("p", each["sentence"], class_="answer") + tag("p", prose(each.get("advice", "")))
        for each in data["findings"]
    )
    measured = [
        table(["", "measured"], figures(data)),
        note(
            f"From {plural(data['samples'], 'sample')} of the locks, through the database "
            f"{data['database']}. A range in brackets is what the samples leave open."
        ),
        listed([*remarks(data)]),
        folded("Settings", table(["setting", "value"], data["settings"].items())),
    ]
    alerts = (
        tag("h3", each["name"].capitalize())
        + tag("p", f"The threshold: {each['threshold']}.")
        + copyable(each["query"] + ";", "query")
        for each in data["alerts"]
    )
    more = [
        tag("p", "In the folder of this report:"),
        copyable("python -m sim capacity scenario.yaml --out capacity"),
        (open_facts := unknowns.listed(data["unknowns"]))
        and tag("h3", unknowns.HEADING) + open_facts,
        folded("The scenario", tag("pre", data["scenario"])),
        tag("p", "To watch again, with your connection string:"),
        copyable(f"python -m sim diagnose CONNINFO --for {max(1, round(data['seconds']))}s"),
    ]
    words = glossary.explained(
        glossary.WRITER_LOCK, glossary.QUEUE, glossary.WAKEUP, glossary.BATCH
    )
    sections = [
        Section("findings", "What is wrong, and what to do", join(found)),
        Section("measured", "What was measured", join(measured)),
        Section("unseen", "What could not be seen", listed(data["unseen"])),
        Section("alerts", "What to alert on", join(alerts)),
        Section("capacity", "How much more it can take", join(more)),
        Section("words", "What the words mean", words),
    ]
    return frame("LISTEN/NOTIFY on a running server", headline(data), sections, data.get("version"))
