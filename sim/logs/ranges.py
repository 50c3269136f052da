"""What the log does not settle: each fact with its range, its two readings, and what would tell."""

from __future__ import annotations

from collections.abc import Iterator

from sim.base.text import plural
from sim.core.findings import Ranges
from sim.logs.tally import LogCounts
from sim.logs.window import Window
from sim.scenario.unknowns import Overrides, Unknown
from sim.sql.statement import MAX_CHANNEL, MAX_PAYLOAD

TRACE = "trace_notify = on and log_min_messages = debug1"
STATEMENTS = "log_statement = all"
_ASSUME = "traffic.assume."
#: With more channels than this, a listener on all of them is no reading worth a run.
_MOST_CHANNELS = 500
Named = Iterator[tuple[str, Unknown]]


def _assume(**values: bool | int | list[str]) -> Overrides:
    return {_ASSUME + key: [*v] if isinstance(v, list) else v for key, v in values.items()}


def unknowns(tally: LogCounts, window: Window, *, whole_seconds: bool) -> dict[str, Unknown]:
    found = dict(_notifications(tally, window)) | dict(_listeners(tally, window))
    found |= dict(_commits(tally, window))
    if whole_seconds and window.counts["transactions"] > 1:
        found["burst_seconds"] = Unknown(
            fact="how long the traffic of each second took, as the log has whole seconds",
            range=(0, 1), unit="s", settle="log with %m in log_line_prefix",
            heavy=_assume(bursts=True),
        )  # fmt: skip
    return found


def figures(tally: LogCounts, window: Window, open_facts: dict[str, Unknown]) -> Ranges:
    """Those of the facts, and of the summary's figures that follow from them."""
    counts = window.counts
    found: Ranges = {name: [*each.range] for name, each in open_facts.items()}
    missing = bool(_missing(tally))
    most = counts["notifying"] + counts["may notify"]
    for name, low, high in (
        ("transactions", counts["sure transactions"], counts["transactions"]),
        ("notifying_transactions", counts["sure notifying"], most),
    ):
        unbounded = missing or (name != "transactions" and tally.counts["unseen reads"])
        if low != high or (unbounded and "notifications" in found):
            found[name] = [low, None if unbounded else high]
    return found


def _missing(tally: LogCounts) -> list[tuple[str, str]]:
    """Why whole transactions may be missing, each with what would settle it."""
    coverage, counts = tally.coverage, tally.counts
    why = []
    if not (coverage.has_statements or coverage.trace_lines):
        why.append(("the log shows no statements", f"log with {STATEMENTS}, {TRACE}"))
    if signs := coverage.signs_of_sampling():
        reason = f"the log may hold only some statements ({', '.join(signs)})"
        why.append((reason, f"log with {STATEMENTS}"))
    if counts["missed traffic"]:
        reason = f"{plural(counts['missed traffic'], 'line')} of traffic cannot be read"
        why.append((reason, "give the log as the server wrote it, with its --prefix"))
    return why


def _notifications(tally: LogCounts, window: Window) -> Named:
    counts, own, places = tally.counts, window.counts, tally.places
    why = _missing(tally)
    traced = f"log with {TRACE}, or declare what they send with --effects"
    for what, reason, settle in (
        ("cut", "parameters are cut or not logged in", "set log_parameter_max_length = -1"),
        ("unread", "only a server can work out", traced),
        ("doubtful errors", "an error came before or after a COMMIT in", f"log with {TRACE}"),
    ):
        if counts[what] and (own["hidden"] or what == "doubtful errors"):
            why.append(
                (f"{reason} {plural(counts[what], 'statement')} (first {places[what]})", settle)
            )
    unbounded = bool(why)
    reads = 0 if tally.coverage.traced_throughout else counts["unseen reads"]
    if hidden := max(0, own["hidden"] - counts["cut"] - counts["unread"]) + reads:
        reason = f"{plural(hidden, 'statement')} may run triggers, functions or views"
        why.append((reason + " (at the heavy end, each write or call sends one)", traced))
    open_above = bool(why)
    if (low := own["sure notifications"]) < own["notifications"]:
        doubtful = (
            f"{own['notifications'] - low:,} may have been merged with an equal one or undone"
        )
        if own["unsynced"]:
            why.append((f"{doubtful} in a pipeline", "log with %v in log_line_prefix"))
        elif not tally.coverage.has_statements:
            why.append(
                (doubtful, f"log with {STATEMENTS} too, and declare triggers with --effects")
            )
        elif tally.coverage.trace_lines:
            why.append((doubtful, "declare what triggers and functions send with --effects"))
        elif not unbounded:
            why.append((doubtful, "log from before the transaction, with whole parameters"))
    if why:
        may_bound = open_above and not unbounded
        yield "notifications", Unknown(
            fact="how many notifications were sent, as " + ", and ".join(each for each, _ in why),
            range=(low, None if open_above else own["notifications"]),
            settle=why[0][1],
            light=_assume(doubtful=False) if low < own["notifications"] else {},
            heavy=_assume(hidden=1) if may_bound else {},
        )  # fmt: skip
    if own["unknown sizes"]:
        least = own["payload bytes"] / own["notifications"]
        most = least + MAX_PAYLOAD * own["unknown sizes"] / own["notifications"]
        yield "mean_payload_bytes", Unknown(
            fact=f"the mean payload, as the log lacks {own['unknown sizes']:,} of them",
            range=(round(least, 1), round(most, 1)), unit="bytes",
            settle="give their size as `traffic.assume.payload`, or with --effects",
            light=_assume(payload=0), heavy=_assume(payload=MAX_PAYLOAD),
            settled_by=_ASSUME + "payload",
        )  # fmt: skip


def _commits(tally: LogCounts, window: Window) -> Named:
    own = window.counts
    if own["unsynced"]:
        yield "transactions", Unknown(
            fact="how many transactions committed, as executes before one Sync are one",
            range=(own["sure transactions"], own["transactions"]),
            settle="log with %v in log_line_prefix", light=_assume(synced=False),
        )  # fmt: skip
    if own["unknown flushes"]:
        guess = seems_to_flush(tally)
        yield "flushes", Unknown(
            fact="how many commits waited for a WAL flush, as they may have written nothing or "
            "had synchronous_commit off",
            range=(own["flushes"], own["flushes"] + own["unknown flushes"]),
            settle=f"log with {STATEMENTS} and the trace, and with %x in log_line_prefix",
            light=_assume(flush=False) if guess else {}, heavy={} if guess else _assume(flush=True),
            settled_by=_ASSUME + "flush" if guess else "",
        )  # fmt: skip


def seems_to_flush(tally: LogCounts) -> bool:
    """Unless the trace shows many commits that wrote and took under 0.2 ms on average."""
    timed = tally.counts["timed commits"]
    return timed < 10 or tally.counts["time in commits"] >= 200 * timed


def _listeners(tally: LogCounts, window: Window) -> Named:
    own, coverage = window.counts, tally.coverage
    seen, channels = own["listeners"], sorted(window.channels)
    nameable = len(channels) <= _MOST_CHANNELS and all(
        0 < len(each.encode()) <= MAX_CHANNEL for each in channels
    )
    older = coverage.open_before if coverage.from_start and not _missing(tally) else None
    if older != 0:
        listen = "; ".join('LISTEN "' + each.replace('"', '""') + '"' for each in channels)
        bounded = older and nameable and channels
        heavy: Overrides = {"sessions": {"older": {"count": older, "setup": listen}}}
        yield "listeners", Unknown(
            fact="how many sessions listen, as an older LISTEN leaves no line",
            range=(seen, seen + older if older and bounded else None),
            settle="count them with `notifysim diagnose`, and add them as `sessions`",
            heavy=heavy if bounded else {}, settled_by="sessions",
        )  # fmt: skip
    if unnamed := own["unknown channels"]:
        yield "listened_channels", Unknown(
            fact=f"how many of the notified channels the {plural(unnamed, 'listener')} that only "
            "wakeup lines show listen on",
            range=(0, len(channels) if nameable else None),
            settle="name them in `traffic.assume.channels`",
            heavy=_assume(channels=channels) if nameable else {}, settled_by=_ASSUME + "channels",
        )  # fmt: skip
    if not own["notifications"]:
        return
    if (stay := own["staying"]) and not (
        tally.counts["disconnection lines"] or coverage.trace_lines
    ):
        yield "staying_listeners", Unknown(
            fact="how many listeners were still connected after their last statement",
            range=(0, stay), settle="log with log_disconnections = on", light=_assume(stay=False),
        )  # fmt: skip
    if seen and own["unnamed databases"]:
        yield "listeners_in_the_database", Unknown(
            fact="how many listeners were in the database that was notified",
            range=(0, seen), settle="log with %d in log_line_prefix",
            light=_assume(one_database=False),
        )  # fmt: skip
