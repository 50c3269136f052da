"""What an import found: as data, as text, and as the scenario that replays it."""

from __future__ import annotations

import json
from typing import Any

from sim.base.text import number, plural, wrap
from sim.logs import notes
from sim.logs.findings import Findings
from sim.logs.record import SECOND, Clock, stamp
from sim.logs.window import Window
from sim.notify.timed.traffic.events import COMMIT, ROLLBACK
from sim.notify.timed.traffic.keys import ASSUMED_PAYLOAD

SCENARIO = "scenario.yaml"
TRAFFIC = "traffic.jsonl.gz"
_NAMED = 5
_TEMPLATE = """\
# Written by `notifysim import`. It holds no payload and no SQL text.
description: {description}
protocols: [pg18, pg19]
# profile: my-server.yaml    # the costs that `notifysim calibrate` measured on a like machine
# cores: 8
# costs: {{wal_flush: 1ms}}    # pg_test_fsync tells
traffic:
  file: {traffic}
{database}\
  assume:                    # where the log is silent
    payload: {payload:<16}# a notification's bytes
    flush: true              # a commit waits for a WAL flush
    listeners: true          # replay those that only wakeup lines show
    channels: []             # and let them listen on these

# Listeners that connected before the log began go here:
# sessions:
#   workers: {{count: 20, setup: LISTEN jobs}}
{notes}"""


def data(findings: Findings, window: Window, clock: Clock) -> dict[str, Any]:
    counts = window.counts
    sized = counts["notifications"] - counts["unknown_sizes"]
    busiest = [name for name, _ in window.databases.most_common() if name is not None]
    return {
        "format": 1,
        "lines": findings.lines,
        "formats": list(findings.formats),
        "from": stamp(window.start),
        "to": stamp(window.end),
        "zone": clock.zone,
        "seconds": (window.end - window.start) / SECOND,
        "connections": counts["connections"],
        "listeners": counts["listeners"],
        "inferred_listeners": counts["inferred_listeners"],
        "transactions": counts[COMMIT],
        "notifying_transactions": counts["notifying_transactions"],
        "rollbacks": counts[ROLLBACK],
        "notifications": counts["notifications"],
        "mean_payload_bytes": round(counts["payload_bytes"] / sized, 1) if sized else None,
        "wakeup_lines": findings.counts["wakeup_lines"],
        "channel_count": notes.channels(window),
        "channels": dict(window.channels.most_common(_NAMED)),
        "databases": busiest,
        "skipped": list(notes.skipped(findings)),
        "notes": list(notes.limits(findings, window, whole_seconds=clock.whole_seconds)),
    }


def text(found: dict[str, Any]) -> str:
    seconds = found["seconds"]
    busiest = ", ".join(f"{name!r} {count:,}" for name, count in found["channels"].items())
    size, databases = found["mean_payload_bytes"], found["databases"]
    inferred = f", {found['inferred_listeners']:,} inferred" * bool(found["inferred_listeners"])
    rows = {
        "Read": f"{plural(found['lines'], 'line')} of {' and '.join(found['formats']) or 'stderr'}",
        "Window": f"{number(seconds)} s from {found['from']} {found['zone']}",
        "Connections": f"{found['connections']:,}, with {plural(found['listeners'], 'listener')}"
        + inferred,
        "Databases": ", ".join(map(repr, databases[:_NAMED])) + ", ..." * (len(databases) > _NAMED),
        "Transactions": f"{found['transactions']:,} committed "
        f"({number(found['transactions'] / seconds)} a second), of which "
        f"{found['notifying_transactions']:,} notify; {found['rollbacks']:,} rolled back",
        "Notifications": f"{found['notifications']:,} on {found['channel_count']}"
        + ("" if size is None else f", with payloads of {number(size)} bytes on average"),
        "Most notified": busiest,
        "Wakeups": f"{found['wakeup_lines']:,} in the whole log" * bool(found["wakeup_lines"]),
    }
    lines = [line for name, row in rows.items() if row for line in wrap(row, f"{name:<15}")]
    for heading, key in (("Skipped", "skipped"), ("What this log cannot show", "notes")):
        if found[key]:
            lines += ["", heading, *(line for each in found[key] for line in wrap(each, "- "))]
    return "\n".join(lines)


def scenario(found: dict[str, Any]) -> str:
    """A database's name is the only text of the log in it. As JSON it is one YAML string."""
    database = ""
    if found["databases"]:
        name = json.dumps(
            found["databases"][0], ensure_ascii=not found["databases"][0].isprintable()
        )
        database = f"  database: {name:<16} # where `sessions` connect, unless `databases` says\n"
    description = (
        f"{number(found['seconds'])} s of a server's log, with "
        f"{plural(found['transactions'], 'transaction')} and "
        f"{plural(found['notifications'], 'notification')}."
    )
    said = [line for each in found["notes"] for line in wrap(each, "# - ", "#   ")]
    comments = "\n".join(["", "# What the log cannot show:", *said, ""]) if said else ""
    return _TEMPLATE.format(
        description=description,
        traffic=TRAFFIC,
        notes=comments,
        database=database,
        payload=f"{ASSUMED_PAYLOAD}B",
    )
