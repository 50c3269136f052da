"""A script's run as a trace, such a trace as a script, and the difference between two runs."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from itertools import chain, groupby

from sim.base.errors import InputError
from sim.base.text import some
from sim.core.trace import Sign, Step, Trace
from sim.server.oracle import brief, described
from sim.server.properties import SAME_AS_BASE
from sim.server.replayed import Replayed, seen_in
from sim.server.scripts.run import Note, PlayedLine, PlayedScript, Runner, ScriptViolation
from sim.server.scripts.script import CHANNELS, FREEZE, QUIT, USAGE, Line, Script, statement_of
from sim.server.stepping.saved import check_types
from sim.server.stepping.schedule import REAL, SMALLEST_QUEUE
from sim.server.template import Copy, Server

_LONGEST_REPEAT = 5
_SHOWN = {
    QUIT: "",
    CHANNELS: "SELECT pg_listening_channels()",
    FREEZE: "VACUUM FREEZE, by a superuser in every database",
}
_MOST_LINES, _MOST_SESSIONS = 2000, 64


def is_script(trace: Trace) -> bool:
    return "max_pages" in trace


def trace_of(played: PlayedScript, cluster: Copy) -> Trace:
    script = replace(played.script, lines=tuple(row.line for row in played.rows))
    finding, message = played.finding, played.finding.message if played.finding else ""
    elsewhere = [each for each in script.sessions if each in script.elsewhere]
    setting = ["Each statement runs to its end before the next, on a fresh server."]
    apart = 0 < len(elsewhere) < len(script.sessions)
    setting += [f"In another database: {some(elsewhere)}."] * apart
    setting += [f"The queue holds {script.max_pages} pages."] * (script.max_pages != REAL.max_pages)
    trace: Trace = {
        "format": 1,
        "model": "notify",
        "source": "server",
        "protocol": cluster.label,
        "server_version": cluster.build.version,
        "situation": "a script",
        "property": finding.property if finding else None,
        "message": message,
        "complete": True,
        "setting": " ".join(setting),
        "max_pages": script.max_pages,
        "backends": [{"name": each, "database": script.database(each)} for each in script.sessions],
        "steps": [_step(row, message) for row in played.rows],
    }
    _leave_out_repeats(trace["steps"], played.rows, message)
    if finding:
        trace["sign"] = finding.sign
        trace["steps"][-1]["cause"] = "the fault shows at this statement"
        if finding.fault:
            trace["fault"] = trace["known"] = finding.fault
    return trace


def _leave_out_repeats(steps: list[Step], rows: list[PlayedLine], message: str) -> None:
    """Of many statements in a row that differ only in their numbers, the first and last show."""

    def shape(pair: tuple[Step, PlayedLine]) -> tuple[str, str]:
        return pair[1].line.session, re.sub(r"\d+", "", pair[1].line.sql)

    for _, group in groupby(zip(steps, rows, strict=True), shape):
        alike = list(group)
        for step, row in alike[1:-1] if len(alike) > _LONGEST_REPEAT else ():
            notes = chain(row.committed, *row.heard.values())
            if not (row.error or any(described(*each) in message for each in notes)):
                del step["note"]


def _step(row: PlayedLine, message: str) -> Step:
    name, sql = row.line
    said: list[str] = []
    said += [f"gives {row.value[:80]}"] * (sql in (USAGE, CHANNELS) and not row.error)
    said += [str(row.error)] * bool(row.error)
    if not sql.startswith("NOTIFY"):
        said += [f"commits {text}" for n in row.committed if (text := described(*n)) in message]
    alike: dict[str, list[str]] = {}
    for session, notes in row.heard.items():
        alike.setdefault(_listed(notes, message), []).append(session)
    for what, sessions in alike.items():
        said.append(f"{some(sessions)} get{'s' * (len(sessions) == 1)} {what}")
    note = " -> ".join(filter(None, [_SHOWN.get(sql, sql), "; ".join(said)]))
    return {
        "backend": name,
        "step": "Disconnect" if sql == QUIT else "SQL",
        "sql": sql,
        "note": note,
    }


def _listed(notes: list[Note], message: str) -> str:
    hidden = [brief(each.payload) for each in notes[3:] if described(*each) in message]
    among = f", among them {' and '.join(hidden)}" if hidden else ""
    return some((brief(each.payload) for each in notes), 3) + among


def script_of(trace: Trace, file: str | None = None) -> Script:
    check_types(trace, file)
    lines = tuple(Line(step["backend"], step.get("sql", "")) for step in trace["steps"])
    elsewhere = (b["name"] for b in trace.get("backends", ()) if b.get("database") == "db2")
    script = Script(lines, frozenset(elsewhere), trace["max_pages"])
    if len(lines) > _MOST_LINES or len(script.sessions) > _MOST_SESSIONS:
        cause = f"a script has at most {_MOST_LINES:,} steps and {_MOST_SESSIONS} sessions"
        raise InputError(cause, file)
    if not SMALLEST_QUEUE <= script.max_pages <= REAL.max_pages:
        raise InputError("damaged trace: no server takes that max_pages", file)
    for number, (_, sql) in enumerate(lines, 1):
        try:
            sql == QUIT or statement_of(sql)
        except ValueError as error:
            cause = error.cause if isinstance(error, InputError) else str(error)
            raise InputError(f"damaged trace: step {number}: {cause}", file) from None
    return script


def replay(server: Server, trace: Trace, file: str | None) -> Replayed:
    script = script_of(trace, file)
    with Copy(server) as cluster:
        played = Runner(cluster).play(script)
        # Only the base could say that a run differs from it, but this one may be like that run.
        sign, complete = trace.get("sign"), played.rows and not played.finding
        if sign and complete and trace.get("property") == SAME_AS_BASE and _shows(played, sign):
            played.finding = ScriptViolation(SAME_AS_BASE, trace.get("message", ""), sign)
        made = trace_of(played, cluster)
    return {
        "version": cluster.build.version,
        "steps": len(script.lines),
        "followed": len(played.rows),
        "departure": None,
        "positions": [],
        "model_shows_it": True,
        "violations": [seen_in(made)] if played.finding else [],
        "received": {},
        "errors": [[row.line.session, str(row.error)] for row in played.rows if row.error],
        "trace": made,
    }


def _shows(played: PlayedScript, sign: Sign) -> bool:
    if sign["kind"] == "errors":
        return played.sign("errors") == sign
    heard = [each.in_psql for each in played.heard_by(sign["victim"])]
    return heard.count(sign["text"]) == sign["count"]


def difference(patched: PlayedScript, base: PlayedScript) -> PlayedScript | None:
    """The patched run up to where clients can tell it from the base's, though the oracle cannot.

    When a small queue fills is each design's own affair, and so is what is `optional`.
    """
    if patched.script.max_pages != REAL.max_pages or patched.finding or base.finding:
        return None
    optional = patched.optional | base.optional

    def heard(row: PlayedLine) -> Counter[tuple[str, Note]]:
        pairs = ((session, note) for session, notes in row.heard.items() for note in notes)
        return Counter(each for each in pairs if each not in optional)

    for number, (ours, theirs) in enumerate(zip(patched.rows, base.rows, strict=True), 1):
        cut = replace(patched, rows=patched.rows[:number])
        more, fewer = heard(ours) - heard(theirs), heard(theirs) - heard(ours)
        if (ours.error and ours.error.sqlstate) != (theirs.error and theirs.error.sqlstate):
            got = [each.error or "no error" for each in (ours, theirs)]
            said = f"{ours.line.session} gets {got[0]}, and on the base {got[1]}"
            sign = cut.sign("errors")
        elif more or fewer:
            session, note = next(iter(more or fewer))
            how = "gets {} here, and on the base does not" if more else "gets {} only on the base"
            said, sign = f"{session} {how.format(described(*note))}", cut.count_of(session, note)
        else:
            continue
        return replace(cut, finding=ScriptViolation(SAME_AS_BASE, said, sign))
    return None
