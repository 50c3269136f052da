"""SET, RESET and transaction modes: the settings that decide how a transaction or session ends."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal

from postgast import pg_query_pb2 as pg

from sim.base.errors import unknown
from sim.base.units import parse_duration
from sim.sql.lexer import SqlError
from sim.sql.statement import SET, Assignment, Statement
from sim.sql.tree import kind_of, literal
from sim.sql.values import BOOLEANS

#: The values of synchronous_commit, by what a commit waits for: nothing, its flush, a standby too.
COMMIT_LEVELS = dict.fromkeys(("on", "true", "yes", "1", "remote_write", "remote_apply"), "on")
COMMIT_LEVELS |= dict.fromkeys(("off", "false", "no", "0"), "off") | {"local": "local"}
TIMEOUTS = (
    "statement_timeout", "transaction_timeout", "idle_in_transaction_session_timeout",
    "idle_session_timeout", "lock_timeout",
)  # fmt: skip
_LEVELS = ("serializable", "repeatable read", "read committed", "read uncommitted")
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
    "search_path", "schema", "role", "authorization", "session_authorization",
    "session_replication_role", "temp_file_limit", "exit_on_error",
    "client_connection_check_interval", "standard_conforming_strings", "client_encoding", "names",
)  # fmt: skip
#: Counting wakeups and reading SQL depend on these, so a real server never gets them.
OURS = (
    "trace_notify", "log_min_messages", "client_encoding", "names", "standard_conforming_strings",
)  # fmt: skip
_NEED_RIGHTS = re.compile(r"role|(session_)?authorization|session_replication_role|log_.*")
_USUAL = ("default", "utf8", "utf-8", "unicode", "on", "none", "0", "public")


class BadValue(SqlError):
    """The server refuses it too, with 22023."""


def parse_timeout(value: str) -> int:
    """Nanoseconds. As in PostgreSQL, a bare number is in ms, and it is rounded to those."""
    cause = f"cannot read {value[:40]!r} as a timeout; write it like 500ms or 5s"
    match = re.fullmatch(r"\s*((?!0\d)[-+]?\d{1,12}(?:\.\d{0,9})?)\s*([a-zA-Z]*)\s*", value, re.A)
    if not match:  # strtol and strtod read more, such as octal and exponents
        raise (SqlError if re.search(r"\d", value) else BadValue)(cause)
    unit = match[2] or "ms"
    if unit not in ("us", "ms", "s", "min", "h", "d"):
        raise (SqlError if unit[0] in "xX" else BadValue)(cause)
    ms = round(Decimal(match[1]) * parse_duration(f"1{unit}") / 10**6)
    if not 0 <= ms < 2**31:
        raise BadValue(cause)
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
        raise BadValue(unknown(f"value of {name}", value[:40], known))
    return (Assignment(name, known[value.lower()], local),)


def ignored(name: str, value: str | None) -> str:
    """A note, if the setting could change the outcome."""
    matters = name in _IGNORED and value is not None and value.lower() not in _USUAL
    return f"The model ignores SET {name}." if matters else ""


def needs_rights(name: str, value: str | None) -> bool:
    return bool(_NEED_RIGHTS.fullmatch(name)) and value not in (None, "none")


def read_modes(options: Iterable[pg.Node], prefix: str = "") -> tuple[Assignment, ...]:
    modes = (each.def_elem for each in options)
    return tuple(a for mode in modes for a in assignment(prefix + mode.defname, literal(mode.arg)))


def read_set(node: pg.VariableSetStmt, text: str) -> Statement:
    """SET or RESET."""
    name, local = node.name.lower(), node.is_local
    if node.kind == pg.VAR_RESET_ALL:
        return Statement(SET, text, "all", sets=(Assignment("all", None),))
    if name == "transaction snapshot":
        return Statement(SET, text, "transaction", foreign=True)
    if node.kind == pg.VAR_SET_MULTI:
        modes = read_modes(node.args, "" if name == "transaction" else "default_")
        sets = tuple(each._replace(local=local) for each in modes)
        return Statement(SET, text, "transaction", sets=sets)
    if node.kind == pg.VAR_SET_CURRENT:
        return Statement(SET, text, name)
    if any(kind_of(each) == "param_ref" for each in node.args):  # only libpg_query takes this
        raise SqlError("SET takes no parameters; set_config() does")
    if len(node.args) > 1 and (name in DEFAULTS or name in CHARACTERISTICS):
        return Statement(SET, text, name, error="22023")
    value = literal(node.args[0]) if node.args else None
    return Statement(
        SET, text, name, sets=assignment(name, value, local), foreign=needs_rights(name, value),
        note=ignored(name, value),
    )  # fmt: skip
