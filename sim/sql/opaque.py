"""What can be told of a statement from its words alone: does it write, and could it notify?"""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise

from sim.sql.functions import SETS, STRICT, VARIADIC
from sim.sql.lexer import RESERVED, Cursor, Token
from sim.sql.run import ABOUT_SESSION, VOLATILE
from sim.sql.statement import QUERY, Statement


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


WRITES = ("insert", "update", "delete", "merge")
QUERIES = ("select", "with", "values", "table", *WRITES)
#: An event trigger may fire behind any of these.
_DDL = (
    "create", "alter", "drop", "truncate", "comment", "grant", "revoke", "reassign", "refresh",
    "security", "import",
)  # fmt: skip
#: These run none of the user's code.
_SILENT = ("show", "close", "lock", "analyze", "analyse", "vacuum", "checkpoint", "explain")
_OTHERS = (
    "do",
    "call",
    "copy",
    "declare",
    "fetch",
    "move",
    "cluster",
    "reindex",
    "repack",
    "load",
    "wait",
)
VERBS = (*QUERIES, *_DDL, *_SILENT, *_OTHERS)

_AGGREGATES = _words(
    "count sum avg min max bool_and bool_or every array_agg string_agg json_agg jsonb_agg"
)
#: Built-in functions that run no code of the user's and need no rights.
BUILT_IN = _words(
    """abs age array_length array_position array_to_json array_to_string btrim cardinality ceil
    char_length clock_timestamp current_schemas current_setting date_part date_trunc decode encode
    floor format_type gen_random_uuid hashtext hashtextextended inet_client_addr inet_server_addr
    inet_server_port ltrim make_interval mod now octet_length pg_advisory_lock
    pg_advisory_lock_shared pg_advisory_unlock pg_advisory_unlock_all pg_advisory_unlock_shared
    pg_advisory_xact_lock pg_advisory_xact_lock_shared pg_blocking_pids pg_cancel_backend
    pg_current_wal_lsn pg_current_xact_id pg_database_size pg_is_in_recovery pg_listening_channels
    pg_postmaster_start_time pg_size_pretty pg_sleep_for pg_sleep_until pg_try_advisory_lock
    pg_try_advisory_lock_shared pg_try_advisory_xact_lock pg_try_advisory_xact_lock_shared
    pg_typeof power quote_literal random replace round row_number row_to_json rtrim split_part
    statement_timestamp string_to_array substr substring to_char to_regclass to_timestamp
    transaction_timestamp trunc txid_current version"""
).union(_AGGREGATES, STRICT, VARIADIC, SETS, VOLATILE, ABOUT_SESSION)
#: Words that a "(" may follow without being a function.
_SYNTAX = RESERVED - {"left", "right"} | _words(
    """values exists coalesce nullif greatest least extract position trim overlay row over filter
    by between materialized varchar char character varying numeric decimal timestamp time
    perform"""
)
_CATALOGS = _words(
    """pg_am pg_attribute pg_class pg_constraint pg_cursors pg_database pg_enum pg_extension
    pg_index pg_indexes pg_locks pg_namespace pg_prepared_statements pg_proc pg_range pg_roles
    pg_settings pg_stat_activity pg_stat_database pg_stat_replication pg_stat_slru
    pg_stat_user_tables pg_tables pg_timezone_names pg_trigger pg_type"""
)
_BEFORE_ALIAS = (("word", "as"), ("word", "with"))
_AFTER_FROM = ("where", "group", "having", "order", "limit", "union", "select", "returning")
_NOT_IN_BLOCK = re.compile(
    r"vacuum|alter system |(create|drop) (database|tablespace) |cluster( verbose)?$"
    r"|(create (unique )?|drop )index concurrently |reindex (\(.*\) )?(schema|database|system)\b"
    r"|reindex .*\bconcurrently |alter database \S+ set tablespace |create subscription "
    r"|alter table .* detach partition .* concurrently$"
)
_WAITS = "The model ignores waits for locks."
_NOTES = {
    "pg_cancel_backend": "The model ignores pg_cancel_backend.",
    "pg_advisory_lock": _WAITS,
    "pg_advisory_xact_lock": _WAITS,
}


def calls(tokens: Sequence[Token]) -> set[str]:
    """The names before a "(", each with its schema unless that is pg_catalog."""
    found = set()
    distinct = any(each.value in ("distinct", "operator") for each in tokens)  # ON (a) f(b)
    for index, (name, after) in enumerate(pairwise(tokens)):
        if after.value != "(" or after.kind != "symbol" or name.kind not in ("word", "quoted"):
            continue
        before = tokens[index - 1][:2] if index else None
        if before == ("symbol", ")") and not distinct:  # an alias, as in FROM (VALUES ...) t(a)
            continue
        if before == ("symbol", ".") and tokens[index - 2].value != "pg_catalog":
            found.add(f"{tokens[index - 2].value}.{name.value}")
        elif before not in _BEFORE_ALIAS and (name.kind == "quoted" or name.value not in _SYNTAX):
            found.add(name.value)
    return found


def is_aggregate(function: str) -> bool:
    return function in _AGGREGATES


def classify(sql: Cursor) -> Statement:
    """The statement at the cursor as opaque work."""
    tokens = sql.tokens[sql.index : -1]
    verb = next(each.value for each in tokens if each.value != "(")
    words = [each.value if each.kind in ("word", "symbol") else "?" for each in tokens]
    phrase, called = " ".join(words), calls(tokens)
    if verb in QUERIES or verb == "declare":
        # SELECT ... FOR UPDATE and FOR SHARE write WAL too.
        writes = not set(words).isdisjoint((*WRITES, "into")) or {"for", "share"} <= set(words)
        writes |= not called.isdisjoint(("nextval", "setval"))
        silent = not writes and called <= BUILT_IN and not _reads_tables(tokens)
        foreign = not silent or verb == "declare" or any(t.kind == "parameter" for t in tokens)
    else:
        writes = verb in (*_DDL, "do", "call") and not phrase.startswith("alter system ")
        if verb == "copy":
            start = sql.index
            sql.skip_to("from", "to")
            writes = sql.sees("from") or not set(words).isdisjoint(WRITES)
            sql.index = start
        silent = verb in _SILENT
        foreign = verb != "show" and phrase not in ("close all", "vacuum", "analyze")
    in_block = False if _NOT_IN_BLOCK.match(phrase) else None
    if verb == "lock" or (verb == "declare" and " with hold for " not in phrase):
        in_block = True
    note = (
        _WAITS if verb == "lock" else next((_NOTES[f] for f in sorted(called & _NOTES.keys())), "")
    )
    if re.match(r"alter (system|database|role|user) .*\b(re)?set ", phrase):
        note = "The model ignores ALTER ... SET; give the value in `settings`, or with SET."
    return Statement(
        QUERY, sql.text, verb, opaque=True, writes=writes, foreign=foreign, in_block=in_block,
        assumed="" if silent else sql.text, note=note,
    )  # fmt: skip


def _reads_tables(tokens: Sequence[Token]) -> bool:
    """Any that is no catalog. It may be a view, and a view may call anything."""
    own: set[str] = set()  # the names that WITH has finished defining
    defining: list[tuple[int, str]] = []  # the depth of each that it has not
    in_from = [False]  # at each depth of brackets
    expected = False
    for index, (kind, value, _, _) in enumerate(tokens):
        plain = value if kind in ("word", "symbol") else ""
        following = tokens[index + 1].value if index + 1 < len(tokens) else ""
        if plain == "(":
            in_from.append(expected)
        elif plain == ")":
            in_from = in_from[:-1] or [False]
            if defining and defining[-1][0] == len(in_from):
                own.add(defining.pop()[1])
        elif plain == "as" and following in ("(", "materialized", "not"):
            defining.append((len(in_from), tokens[index - 1].value))
        elif plain in ("from", "join", "table") or (plain == "," and in_from[-1]):
            in_from[-1] = expected = True
        elif plain in _AFTER_FROM or (expected and plain in ("values", "with")):
            in_from[-1] = expected = False
        elif expected and plain not in ("lateral", "only", "pg_catalog", "."):
            known = following == "(" or (following != "." and (value in _CATALOGS or value in own))
            if kind in ("word", "quoted") and not known:
                return True
            expected = False
    return False
