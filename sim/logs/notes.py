"""In words: what an import skipped, and what its kind of log cannot show."""

from __future__ import annotations

from collections.abc import Iterator

from sim.base.text import plural
from sim.logs.findings import Findings
from sim.logs.window import MAX_NAMED, Window
from sim.notify.timed.traffic.keys import ASSUMED_PAYLOAD

TRACE = "trace_notify = on with log_min_messages = debug1"
STATEMENTS = "log_statement = all or log_min_duration_statement = 0"
#: The fastest statements of a complete log take far less, in microseconds.
_THRESHOLD = 1000


def nothing_found(findings: Findings) -> str:
    counts = findings.counts
    cause = f"no LISTEN or NOTIFY commits in the log's {plural(findings.lines, 'line')}"
    if counts["missed_traffic"]:
        return f"{cause}. {' '.join(skipped(findings))} Give its log_line_prefix as --prefix"
    if 2 * (counts["skipped_lines"] + counts["cut_short"]) > findings.lines:
        return f"{cause}, most of which are not as the server wrote them. " + next(
            skipped(findings)
        )
    if counts["unread"] or counts["no_parameters"]:
        return f"{cause}, as far as can be told. " + " ".join(_statements(findings))
    if counts["statement_lines"] or counts["duration_lines"]:
        return (
            f"{cause}. If triggers or functions notify, log with {TRACE}, or declare them with "
            f"--effects. If only some statements were logged, use {STATEMENTS}"
        )
    if counts["trace_lines"]:
        return cause
    return (
        f"{cause}, and it shows no statements. Log with {TRACE}, or with {STATEMENTS}; "
        "lc_messages must be C or English"
    )


def skipped(findings: Findings) -> Iterator[str]:
    counts, places = findings.counts, findings.places
    if counts["cut_short"]:
        yield f"The last line of {places['cut_short']} is cut short, and was skipped."
    if counts["skipped_lines"]:
        lost = counts["missed_traffic"]
        yield (
            f"Skipped {plural(counts['skipped_lines'], 'line')} that cannot be read as the "
            f"server's, first {places['skipped_lines']}."
            + (f" Of these, {lost:,} seem to hold statements or trace lines." if lost else "")
        )
    if counts["unfinished"]:
        yield (
            f"Not counted: {plural(counts['unfinished'], 'notifying transaction')} whose end is "
            "not in the log."
        )


def limits(findings: Findings, window: Window, *, whole_seconds: bool) -> Iterator[str]:
    yield from _listeners(findings, window)
    yield from _statements(findings)
    yield from _trace(findings, window)
    yield from _sampling(findings)
    if whole_seconds:
        yield (
            "The log has whole seconds, so each second's lines are spread evenly over it. Counts "
            "are right, but bursts are lost and the capacity may be too high. %m in "
            "log_line_prefix gives milliseconds."
        )
    if None in window.databases:
        yield (
            "The log does not name the database of some connections; they are taken to share "
            "`traffic.database`. %d in log_line_prefix would tell."
        )
    shows_exits = findings.counts["disconnection_lines"] or findings.counts["trace_lines"]
    if window.counts["listeners"] and not shows_exits:
        yield (
            "The log has no line for a disconnection, so a listener stays unless something else "
            "shows that it left. log_disconnections = on would tell."
        )


def _listeners(findings: Findings, window: Window) -> Iterator[str]:
    counts = window.counts
    if named := counts["inferred_listeners"] - counts["unknown_channels"]:
        yield (
            f"Only wakeup lines show {plural(named, 'listener')} whose LISTEN is older than the "
            "log. The server wakes selectively, so their channels are taken from the commits that "
            "woke them. Listeners that it never woke are missing, and 18 would wake those."
        )
    if counts["unknown_channels"]:
        yield (
            f"Only wakeup lines show {plural(counts['unknown_channels'], 'listener')} whose "
            "LISTEN is older than the log. The lines name no channel, so these are woken under 18 "
            "as they were, but nothing is delivered to them, and 19 looks better than it is. Name "
            "their channels in `traffic.assume.channels`, or replace them with `sessions`."
        )
    if not findings.counts["from_start"]:
        which = "Listeners that ran LISTEN before the log began are missing"
        if findings.counts["wakeup_lines"]:
            which += " if they have sent nothing since trace_notify was turned on"
        yield (
            f"The log begins after the server's start. {which}, and so are their wakeups and "
            "deliveries. pg_stat_activity shows them, with LISTEN as their last query. Add them "
            "as `sessions` in scenario.yaml."
        )
    unheard = [name for name in window.channels if name not in window.heard]
    if unheard and not counts["unknown_channels"]:
        share = sum(window.channels[name] for name in unheard)
        yield (
            f"Nobody in the log listens on {len(unheard):,} of {channels(window)}, with "
            f"{plural(share, 'notification')}."
        )


def channels(window: Window) -> str:
    number = len(window.channels)
    return ("at least " if number == MAX_NAMED else "") + plural(number, "channel")


def _statements(findings: Findings) -> Iterator[str]:
    counts, places = findings.counts, findings.places
    if counts["no_parameters"]:
        yield (
            f"Not counted: {plural(counts['no_parameters'], 'statement')} that notify with "
            f"parameters that are not logged, first {places['no_parameters']}. Set "
            "log_parameter_max_length = -1, and log_error_verbosity = default."
        )
    if counts["unread"]:
        yield (
            f"Not counted: the notifications of {plural(counts['unread'], 'statement')} that only "
            f"a server can evaluate, first {places['unread']}. Log with {TRACE}, or declare them "
            "with --effects."
        )
    if counts["cut_payloads"]:
        yield (
            f"{plural(counts['cut_payloads'], 'payload')} end in '...', as when "
            "log_parameter_max_length cuts them. They are taken to be distinct, and as long as "
            "logged; -1 logs them whole."
        )
    if counts["assumed"] and not counts["trace_lines"]:
        yield (
            f"Taken to notify nothing: {plural(counts['assumed'], 'statement')} that may run "
            f"triggers or functions. {TRACE} would show what those send; --effects declares it."
        )
    if counts["doubtful_errors"]:
        yield (
            "The log does not tell which statement failed in "
            f"{plural(counts['doubtful_errors'], 'message')} with a COMMIT inside, first "
            f"{places['doubtful_errors']}; the first that could fail was taken."
        )


def _trace(findings: Findings, window: Window) -> Iterator[str]:
    counts, own = findings.counts, window.counts
    if own["unknown_sizes"]:
        yield (
            f"The payloads of {plural(own['unknown_sizes'], 'notification')} are not in the log. "
            f"They are taken to differ, and to have `traffic.assume.payload` ({ASSUMED_PAYLOAD} "
            "bytes). The server merges equal ones of a transaction, and the trace does not say so."
        )
    if counts["trace_lines"] and not (counts["statement_lines"] or counts["duration_lines"]):
        yield (
            "The log has no statements, so it shows only the transactions that listen or notify, "
            "and neither a rollback to a savepoint nor a listener that sits in a transaction. "
            f"{STATEMENTS} would."
        )
    if counts["no_vxid"]:
        yield (
            "The trace has no virtual transaction ids, and a ROLLBACK writes no trace line. What "
            "a client rolled back is counted with its next commit, so the counts may be too high. "
            "Add %v to log_line_prefix, or use csvlog or jsonlog."
        )
    if counts["recovered"]:
        yield (
            f"{plural(counts['recovered'], 'transaction')} committed after an error, so they "
            "rolled back to a savepoint that the log does not show. All their notifications count."
        )
    if own["unknown_flushes"]:
        yield (
            f"The log does not show whether {plural(own['unknown_flushes'], 'transaction')} wrote "
            "data. They are taken to wait for a WAL flush (`traffic.assume.flush`). %x in "
            "log_line_prefix would tell."
        )


def _sampling(findings: Findings) -> Iterator[str]:
    counts, signs = findings.counts, []
    if counts["sampling_settings"]:
        signs.append("it says that sampling was turned on")
    if counts["duration_lines"] and (findings.shortest or 0) >= _THRESHOLD:
        signs.append(f"none took under {(findings.shortest or 0) / 1000:g} ms")
    if counts["unseen_ends"]:
        signs.append(f"{plural(counts['unseen_ends'], 'transaction')} lack their end")
    if counts["ids_used"] > 20 + 3 * counts["ids_logged"]:
        share = counts["ids_logged"] / counts["ids_used"]
        signs.append(f"transaction ids show about {share:.0%} of the transactions")
    if signs and (counts["statement_lines"] or counts["duration_lines"]):
        effect = (
            "The trace lines still show every notification."
            if counts["trace_lines"]
            else "Only what is logged is replayed, and a block with no end is taken to commit, so "
            "the real load is higher and the real capacity lower. `speed` can make up for a known "
            f"share; {STATEMENTS} logs all."
        )
        yield f"The log seems to hold only a sample of the statements: {'; '.join(signs)}. {effect}"
