"""In words: why a log has nothing to import, what was skipped, and what else is worth knowing."""

from __future__ import annotations

from collections.abc import Iterator

from sim.base.text import plural, some
from sim.logs.ranges import STATEMENTS, TRACE
from sim.logs.tally import LogCounts
from sim.logs.window import MAX_NAMED, Window
from sim.sql import names


def nothing_found(tally: LogCounts) -> str:
    counts, coverage = tally.counts, tally.coverage
    cause = f"no LISTEN or NOTIFY commits in the log's {plural(tally.lines, 'line')}"
    if counts["missed traffic"]:
        return f"{cause}. {' '.join(skipped(tally))} Give its log_line_prefix as --prefix"
    if 2 * (counts["skipped lines"] + counts["cut short"]) > tally.lines:
        return (
            f"{cause}, most of which are not in English or not as the server wrote them. "
            + next(skipped(tally))
        )
    if counts["cut"]:
        return (
            f"{cause}, as far as can be told: parameters are cut or not logged, first "
            f"{tally.places['cut']}. Set log_parameter_max_length = -1"
        )
    if coverage.has_statements:
        return (
            f"{cause}. If triggers, functions or queries over tables notify, log with {TRACE}, or "
            f"declare them with --effects. If only some statements were logged, use {STATEMENTS}"
        )
    if coverage.trace_lines:
        return cause
    return (
        f"{cause}, nothing went wrong with either, and it shows no statements. Log with "
        f"{STATEMENTS}, {TRACE}; lc_messages must be C or English"
    )


def skipped(tally: LogCounts) -> Iterator[str]:
    counts, places = tally.counts, tally.places
    if counts["cut short"]:
        yield f"The last line of {places['cut short']} is cut short, and was skipped."
    if counts["skipped lines"]:
        lost = counts["missed traffic"]
        yield (
            f"Skipped {plural(counts['skipped lines'], 'line')} that cannot be read as the "
            f"server's, first {places['skipped lines']}."
            + (f" Of these, {lost:,} seem to hold statements or trace lines." if lost else "")
        )
    if counts["unfinished"]:
        yield (
            f"Not counted: {plural(counts['unfinished'], 'notifying transaction')} whose end is "
            "not in the log."
        )


def remarks(tally: LogCounts, window: Window) -> Iterator[str]:
    counts, coverage = window.counts, tally.coverage
    cut = tally.names.cut()
    if cut and window.aliases:
        yield f"The names of {plural(len(cut), 'channel')} are cut to 63 bytes, and may collide."
    else:
        yield from (names.sentence(*each) for each in list(cut.items())[:5])
    if coverage.still_tracing:
        yield (
            f"The trace goes on after its reset, in process {some(coverage.still_tracing)}. An "
            "idle listener rereads its settings only at its next statement: have it run one, or "
            "reconnect."
        )
    if outside := window.period.left_out:
        yield (
            "The window is where logging was turned on. It leaves out "
            f"{plural(outside, 'transaction')} that the log has from other times."
        )
    if pauses := window.period.pauses:
        yield f"The window leaves out {plural(len(pauses), 'period')} in which logging was off."
    if named := counts["inferred listeners"] - counts["unknown channels"]:
        yield (
            f"Only wakeup lines show {plural(named, 'listener')}. The server wakes selectively, so "
            "their channels are those of the commits that woke them."
        )
    unheard = [name for name in window.channels if name not in window.heard]
    if unheard and not counts["unknown channels"]:
        yield (
            f"The log shows no listener for {len(unheard):,} of {channels(window)}, with "
            f"{plural(sum(window.channels[name] for name in unheard), 'notification')}."
        )
    if coverage.trace_lines and not coverage.has_statements:
        yield "The log has no statements, so its transactions are those that listen or notify."


def channels(window: Window) -> str:
    number = len(window.channels)
    return ("at least " if number == MAX_NAMED else "") + plural(number, "channel")
