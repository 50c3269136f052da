"""SET, RESET and transaction modes: the settings that decide how a transaction or session ends."""

from __future__ import annotations

import re
from collections.abc import Mapping
from decimal import Decimal

from sim.base.errors import unknown
from sim.base.units import parse_duration
from sim.sql.lexer import Cursor, SqlError
from sim.sql.statement import SET, Assignment, Statement
from sim.sql.values import BOOLEANS

#: The values of synchronous_commit, by what a commit waits for: nothing, its flush, a standby too.
COMMIT_LEVELS = dict.fromkeys(("on", "true", "yes", "1", "remote_write", "remote_apply"), "on")
COMMIT_LEVELS |= dict.fromkeys(("off", "false", "no", "0"), "off") | {"local": "local"}
TIMEOUTS = (
    "statement_timeout", "transaction_timeout", "idle_in_transaction_session_timeout",
    "idle_session_timeout",
)  # fmt: skip
_LEVELS = ("serializable", "repeatable read", "read committed", "read uncommitted")
_MODES: dict[str, tuple[str, bool | str]] = {
    "read only": ("transaction_read_only", True),
    "read write": ("transaction_read_only", False),
    "deferrable": ("transaction_deferrable", True),
    "not deferrable": ("transaction_deferrable", False),
    **{f"isolation level {each}": ("transaction_isolation", each) for each in _LEVELS},
}
#: Each transaction takes these from the setting with "default_" in front.
CHARACTERISTICS = ("transaction_read_only", "transaction_isolation", "transaction_deferrable")
DEFAULTS: dict[str, bool | int | str] = {
    "synchronous_commit": "on",
    "application_name": "",
    "default_transaction_read_only": False,
    "default_transaction_isolation": "read committed",
    "default_transaction_deferrable": False,
    **dict.fromkeys(TIMEOUTS, 0),
}
#: These can end a statement or change what it means, in ways that the model does not follow.
_IGNORED = (
    "lock_timeout", "search_path", "schema", "role", "authorization", "session_authorization",
    "session_replication_role", "temp_file_limit", "exit_on_error",
    "client_connection_check_interval", "standard_conforming_strings", "client_encoding", "names",
)  # fmt: skip
#: Counting wakeups and reading SQL depend on these, so a real server never gets them.
OURS = (
    "trace_notify", "log_min_messages", "client_encoding", "names", "standard_conforming_strings",
)  # fmt: skip
_NEED_RIGHTS = re.compile(r"role|(session_)?authorization|session_replication_role|log_.*")
_USUAL = ("default", "utf8", "utf-8", "unicode", "on", "none", "0", "public")


def parse_timeout(value: str) -> int:
    """Nanoseconds. As in PostgreSQL, a bare number is in ms, and it is rounded to those."""
    match = re.fullmatch(r"\s*([0-9]{1,10}(?:\.[0-9]{0,9})?)\s*(us|ms|s|min|h|d|)\s*", value)
    ms = round(Decimal(match[1]) * parse_duration(f"1{match[2] or 'ms'}") / 10**6) if match else -1
    if not 0 <= ms < 2**31:
        raise SqlError(f"cannot read {value[:40]!r} as a timeout; write it like 500ms or 5s")
    return ms * 10**6


def assignment(name: str, value: str | None, local: bool = False) -> tuple[Assignment, ...]:
    """Nothing for a setting that the model does not follow."""
    if name not in DEFAULTS and name not in CHARACTERISTICS:
        return ()
    if value is None or name == "application_name":
        return (Assignment(name, value, local),)
    if name in TIMEOUTS:
        return (Assignment(name, parse_timeout(value), local),)
    levels = {each: each for each in _LEVELS}
    known: Mapping[str, bool | str] = (
        levels if "isolation" in name else COMMIT_LEVELS if "commit" in name else BOOLEANS
    )
    if value.lower() not in known:
        raise SqlError(unknown(f"value of {name}", value[:40], known))
    return (Assignment(name, known[value.lower()], local),)


def ignored(name: str, value: str | None) -> str:
    """A note, if the setting could change the outcome."""
    matters = name in _IGNORED and value is not None and value.lower() not in _USUAL
    return f"The model ignores SET {name}." if matters else ""


def needs_rights(name: str, value: str | None) -> bool:
    return bool(_NEED_RIGHTS.fullmatch(name)) and value not in (None, "none")


def read_modes(sql: Cursor, prefix: str = "") -> tuple[Assignment, ...]:
    modes = []
    while sql.token.kind != "end":
        mode = next((each for words, each in _MODES.items() if sql.accept(*words.split())), None)
        if mode is None:
            raise sql.wanted("a transaction mode, ';' or the end of the statement")
        modes.append(Assignment(prefix + mode[0], mode[1]))
        sql.accept(",")
    return tuple(modes)


def read_set(sql: Cursor) -> Statement:
    local = sql.accept("local")
    sql.accept("session")
    sql.accept("session")
    if sql.accept("characteristics", "as", "transaction"):
        modes = tuple(each._replace(local=local) for each in read_modes(sql, "default_"))
        return Statement(SET, sql.text, "transaction", sets=modes)
    if not sql.sees("transaction", "snapshot") and sql.accept("transaction"):
        return Statement(SET, sql.text, "transaction", sets=read_modes(sql))
    name = _name(sql)
    if not sql.accept("to") and not sql.accept("=") and name in DEFAULTS:
        raise sql.wanted("= or TO, and a value")
    if sql.token.kind in ("end", "parameter"):
        raise sql.wanted("= or TO, and a value")
    value = None if sql.accept("default") else sql.take().value
    if sql.accept("current"):  # FROM CURRENT
        return Statement(SET, sql.text, name)
    sets = assignment(name, value, local)
    if not sets:
        sql.skip_to()
    foreign = (
        needs_rights(name, value)
        or name == "transaction"
        or (name == "constraints" and value != "all")
    )
    return Statement(SET, sql.text, name, sets=sets, foreign=foreign, note=ignored(name, value))


def read_reset(sql: Cursor) -> Statement:
    name = _name(sql)
    sql.skip_to()
    sets = (Assignment(name, None),) if name == "all" else assignment(name, None)
    return Statement(SET, sql.text, name, sets=sets)


def _name(sql: Cursor) -> str:
    if sql.token.kind not in ("word", "quoted"):
        raise sql.wanted("a setting's name")
    name = sql.take().value.lower()
    return f"{name}.{_name(sql)}" if sql.accept(".") else name
