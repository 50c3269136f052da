"""What an import found: as data, and as the scenario that replays it."""

from __future__ import annotations

import json

from sim.base.text import number, plural
from sim.base.version import __version__
from sim.core.findings import Finding
from sim.core.result import FORMAT
from sim.logs import notes, ranges
from sim.logs.record import SECOND, Clock, stamp
from sim.logs.result import ImportResult
from sim.logs.tally import LogCounts
from sim.logs.window import Window
from sim.notify.timed.traffic.keys import ASSUMED_PAYLOAD
from sim.scenario import unknowns

SCENARIO = "scenario.yaml"
TRAFFIC = "traffic.jsonl.gz"
_NAMED = 5
_TEMPLATE = """\
# Written by `notifysim import`. It holds no payload and no SQL text of the log.
description: {description}
protocols: [pg18, pg19]
# profile: my-server.yaml    # the costs that `notifysim calibrate` measured on a like machine
# cores: 8
# costs: {{wal_flush: 1ms}}    # pg_test_fsync tells
traffic:
  file: {traffic}
{database}\
  # pool: none               # or {{mode: transaction, size: 20}}; no log shows a pooler
  assume:                    # where the log is silent; giving one of these settles it
    listeners: true          # replay those that only wakeup lines show
    # channels: [jobs]       # what those listen on
    # payload: {payload:<14}# a notification's bytes
    {flush:<25}# a commit waits for a WAL flush

# Listeners that connected before the log began go here; write `sessions: {{}}` if there are none.
# sessions:
#   workers: {{count: 20, setup: LISTEN jobs}}

{unknowns}"""


def summarize(
    tally: LogCounts, window: Window, clock: Clock, findings: list[Finding]
) -> tuple[ImportResult, str]:
    """The result, and the scenario's text."""
    counts, period = window.counts, window.period
    open_facts = ranges.unknowns(tally, window, whole_seconds=clock.whole_seconds)
    sized, flushes = counts["notifications"] - counts["unknown sizes"], ranges.seems_to_flush(tally)
    found: ImportResult = {
        "format": FORMAT,
        "kind": "import",
        "version": __version__,
        "findings": findings,
        "scenario": SCENARIO,
        "anonymized": window.aliases is not None,
        "lines": tally.lines,
        "formats": list(tally.formats),
        "from": stamp(period.start),
        "to": stamp(period.end),
        "zone": clock.zone or "",
        "seconds": period.length / SECOND,
        "connections": counts["connections"],
        "listeners": counts["listeners"],
        "inferred_listeners": counts["inferred listeners"],
        "transactions": counts["transactions"],
        "notifying_transactions": counts["notifying"],
        "flushes": counts["flushes"] + counts["unknown flushes"] * flushes,
        "rollbacks": counts["rollbacks"],
        "failed_transactions": counts["failed"],
        "notifications": counts["notifications"],
        "mean_payload_bytes": round(counts["payload bytes"] / sized, 1) if sized else None,
        "wakeup_lines": tally.counts["wakeup lines"],
        "channel_count": notes.channels(window),
        "channels": dict(window.channels.most_common(_NAMED)),
        "databases": [name for name, _ in window.databases.most_common() if name is not None],
        "skipped": list(notes.skipped(tally)),
        "notes": list(notes.remarks(tally, window)),
        "ranges": ranges.figures(tally, window, open_facts),
        "unknowns": unknowns.stated(open_facts),
    }
    database = ""
    if found["databases"]:  # as JSON, a name is one YAML string
        first = found["databases"][0]
        name = json.dumps(first, ensure_ascii=not first.isprintable())
        database = f"  database: {name:<16} # where `sessions` connect, unless `databases` says\n"
    scenario = _TEMPLATE.format(
        description=f"{number(found['seconds'])} s of a server's log, with "
        f"{plural(found['connections'], 'connection')}.",
        traffic=TRAFFIC,
        database=database,
        payload=f"{ASSUMED_PAYLOAD}B",
        flush="# flush: true" if flushes else "flush: false",
        unknowns=unknowns.as_yaml(open_facts),
    )
    return found, scenario.rstrip() + "\n"
