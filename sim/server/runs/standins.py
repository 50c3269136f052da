"""What a server without the user's schema runs in place of a statement that needs it."""

from __future__ import annotations

from sim.sql import statement as kinds
from sim.sql.settings import OURS
from sim.sql.statement import Statement

WRITE = "INSERT INTO public.stand_in DEFAULT VALUES"
READ = "SELECT 1"
_SHORTEST_SLEEP = 10**6  # pg_sleep rounds up to this


def is_replaced(statement: Statement, as_written: bool = False) -> bool:
    if statement.kind == kinds.SET and statement.name in OURS:
        return bool(statement.note) or statement.name in OURS[:2]
    return not as_written and (statement.foreign or statement.effect is not None)


def sql_for(statement: Statement, as_written: bool = False) -> str:
    """The text to send. A stand-in does what the model takes the statement to do."""
    if not is_replaced(statement, as_written):
        return statement.text
    if statement.kind == kinds.SET:
        return "SET notifysim.stand_in TO on"
    if statement.kind == kinds.PREPARE and not statement.error:
        return f"PREPARE {identifier(statement.name)} AS {READ}"
    if statement.in_block is not None:
        outside = (
            "DROP INDEX CONCURRENTLY IF EXISTS none" if statement.writes else "VACUUM stand_in"
        )
        return "LOCK public.stand_in IN ACCESS SHARE MODE" if statement.in_block else outside

    steps = [WRITE] * statement.writes
    if (ns := statement.sleep + (statement.work or 0)) >= _SHORTEST_SLEEP:
        steps.append(f"PERFORM pg_sleep({ns / 1e9:f})")
    steps += ["PERFORM pg_notification_queue_usage()"] * statement.usage
    for name, value, local in statement.sets:
        text = f"{value // 10**6}" if type(value) is int else str(value)
        steps.append(
            f"PERFORM set_config('{name}', {'NULL' if value is None else _literal(text)}, {local})"
        )
    for kind, channel in statement.actions:
        steps.append(kind if kind == kinds.UNLISTEN_ALL else f"{kind} {identifier(channel)}")
    steps += (f"NOTIFY {identifier(n.channel)}, {_literal(n.payload)}" for n in statement.notify)
    if statement.error:
        steps.append(f"RAISE SQLSTATE '{statement.error}'")
    if steps in ([], [WRITE]):
        return WRITE if steps else READ
    return "DO " + _literal(f"BEGIN {'; '.join(steps)}; END")


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
