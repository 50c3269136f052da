"""An import's result, as text and as a page: what went wrong, the traffic, and what is open."""

from __future__ import annotations

from collections.abc import Iterator

from sim.base.text import number, plural, some, wrap
from sim.core.findings import Finding, spelled
from sim.logs.result import ImportResult
from sim.report import unknowns
from sim.report.markup import Section, copyable, join, note, prose, table, tag
from sim.report.page import frame

_WRONG = "What went wrong"


def _rows(data: ImportResult) -> dict[str, str]:
    ranges = data.get("ranges", {})

    def figure(name: str, value: float) -> str:
        return spelled(ranges[name]) if name in ranges else f"{value:,.0f}"

    listeners = figure("listeners", data["listeners"])
    inferred = f", {data['inferred_listeners']:,} of them inferred" * bool(
        data["inferred_listeners"]
    )
    rate = f" ({number(data['transactions'] / data['seconds'])} a second)"
    failed = f"; {data['failed_transactions']:,} failed" * bool(data["failed_transactions"])
    size, sized = data["mean_payload_bytes"], "mean_payload_bytes" not in ranges
    rows = {
        "Read": f"{plural(data['lines'], 'line')} of {' and '.join(data['formats']) or 'stderr'}",
        "Window": f"{number(data['seconds'])} s from {data['from']} {data['zone']}",
        "Connections": f"{data['connections']:,}, with {listeners} "
        f"listener{'s' * (listeners != '1')}{inferred}",
        "Databases": some(map(repr, data["databases"]), 5),
        "Transactions": f"{figure('transactions', data['transactions'])} committed"
        + rate * ("transactions" not in ranges and data["transactions"] > 1)
        + f", of which {figure('notifying_transactions', data['notifying_transactions'])} notify"
        f"{failed}; {data['rollbacks']:,} rolled back",
        "Notifications": f"{figure('notifications', data['notifications'])} on "
        + data["channel_count"]
        + (
            f", with payloads of {number(size)} bytes on average"
            if size is not None and sized
            else ""
        ),
        "Most notified": ", ".join(
            repr(name) + f" {count:,}" * ("notifications" not in ranges)
            for name, count in data["channels"].items()
        ),
        "Wakeups": f"{data['wakeup_lines']:,} in the whole trace" * bool(data["wakeup_lines"]),
    }
    return {name: row for name, row in rows.items() if row}


def _when(finding: Finding, zone: str) -> str:
    first, last = finding.get("first"), finding.get("last")
    return f"At {first} {zone}." if first == last else f"From {first} to {last} {zone}."


def text(data: ImportResult) -> str:
    parts = []
    if findings := data.get("findings"):
        parts.append([f"{_WRONG}:"])
        for each in findings:
            parts[-1] += wrap(f"{each['sentence']} {_when(each, data['zone'])}", "- ")
            parts[-1] += wrap(each.get("advice", ""), "  ")
    parts.append([line for name, row in _rows(data).items() for line in wrap(row, f"{name:<15}")])
    parts.append(unknowns.lines(data["unknowns"]))
    if said := data["skipped"] + data["notes"]:
        parts.append(["Notes:", *(line for each in said for line in wrap(each, "- "))])
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def _sections(data: ImportResult) -> Iterator[Section]:
    findings = (
        tag("p", each["sentence"], class_="answer")
        + tag("p", each.get("advice"))
        + join([note(_when(each, data["zone"]))])
        for each in data.get("findings", ())
    )
    yield Section("findings", _WRONG, join(findings))
    yield Section("traffic", "The traffic", table(("", "In the log"), _rows(data).items()))
    yield Section("unknowns", unknowns.HEADING, unknowns.listed(data["unknowns"]))
    said = [tag("li", prose(each)) for each in data["skipped"] + data["notes"]]
    yield Section("notes", "Notes", tag("ul", *said) if said else join(()))
    if data["transactions"]:
        ahead = [
            tag("p", "In the folder of this report, to replay the traffic and to find its limit:"),
            copyable("python -m sim scenario.yaml"),
            copyable("python -m sim capacity scenario.yaml --out capacity"),
        ]
        yield Section("next", "What to run next", join(ahead))


def page(data: ImportResult) -> str:
    wrong, open_facts = len(data.get("findings", ())), len(data["unknowns"])
    lead = f"It shows {plural(wrong, 'problem') if wrong else 'no problem'} with LISTEN or NOTIFY"
    lead += f", and leaves {plural(open_facts, 'fact')} open." if open_facts else "."
    return frame("LISTEN/NOTIFY in a server's log", lead, _sections(data), data.get("version"))
