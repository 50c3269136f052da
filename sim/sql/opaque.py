"""What can be told of a statement without evaluating it: does it write, and could it notify?"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from google.protobuf.message import Message
from postgast import pg_query_pb2 as pg

from sim.sql.functions import SETS, STRICT, VARIADIC
from sim.sql.run import ABOUT_SESSION, VOLATILE
from sim.sql.statement import QUERY, Statement
from sim.sql.tree import dotted, is_on, kind_of, walk


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


QUERIES = _words("select_stmt insert_stmt update_stmt delete_stmt merge_stmt")
_WRITES = (pg.InsertStmt, pg.UpdateStmt, pg.DeleteStmt, pg.MergeStmt, pg.LockingClause)
#: These run none of the user's code.
_SILENT = _words(
    "variable_show_stmt close_portal_stmt lock_stmt vacuum_stmt check_point_stmt explain_stmt"
)
#: Any other command is taken to write, as DDL does.
_NO_WRITES = _SILENT | _words("fetch_stmt cluster_stmt reindex_stmt load_stmt alter_system_stmt")
_NOT_IN_BLOCK = _words(
    """alter_system_stmt createdb_stmt dropdb_stmt create_table_space_stmt drop_table_space_stmt
    create_subscription_stmt"""
)
_ALTER_SET = _words("alter_system_stmt alter_database_set_stmt alter_role_set_stmt")
_WITH_HOLD = 0x20  # CURSOR_OPT_HOLD
AGGREGATES = _words(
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
).union(AGGREGATES, STRICT, VARIADIC, SETS, VOLATILE, ABOUT_SESSION)
_CATALOGS = _words(
    """pg_am pg_attribute pg_class pg_constraint pg_cursors pg_database pg_enum pg_extension
    pg_index pg_indexes pg_locks pg_namespace pg_prepared_statements pg_proc pg_range pg_roles
    pg_settings pg_stat_activity pg_stat_database pg_stat_replication pg_stat_slru
    pg_stat_user_tables pg_tables pg_timezone_names pg_trigger pg_type"""
)
_WAITS = "The model ignores waits for locks."
_NOTES = {
    "pg_cancel_backend": "The model ignores pg_cancel_backend.",
    "pg_advisory_lock": _WAITS,
    "pg_advisory_xact_lock": _WAITS,
}


@dataclass
class Contents:
    """What a part of a parse tree holds."""

    calls: set[str] = field(default_factory=set)
    relations: set[str] = field(default_factory=set)
    reads_tables: bool = False  # any that is no catalog; it may be a view, which may call anything
    parameters: int = 0  # the highest
    writes: bool = False
    computes: bool = False  # has an operator or a cast, which may fail

    @classmethod
    def of(cls, root: Message, *, subqueries: bool = True) -> Contents:
        found, own = cls(), set()
        for each in walk(root, subqueries=subqueries):
            if isinstance(each, pg.FuncCall):
                found.calls.add(dotted(each.funcname))
            elif isinstance(each, pg.RangeVar):
                name = f"{each.schemaname}.{each.relname}".removeprefix("pg_catalog").lstrip(".")
                found.relations.add(name)
            elif isinstance(each, pg.ParamRef):
                found.parameters = max(found.parameters, each.number)
            elif isinstance(each, pg.A_Expr | pg.TypeCast):
                found.computes = True
            elif isinstance(each, (*_WRITES, pg.IntoClause)):
                found.writes = True
            elif isinstance(each, pg.WithClause):
                queries = [cte.common_table_expr for cte in each.ctes]
                # Within its own query or an earlier one, the name is still that of a table.
                seen: set[str] = set()
                for cte in queries:
                    if not each.recursive:
                        inner = walk(cte.ctequery)
                        seen |= {n.relname for n in inner if isinstance(n, pg.RangeVar)}
                    own |= {cte.ctename} - seen
        found.writes |= not found.calls.isdisjoint(("nextval", "setval"))
        found.reads_tables = bool(found.relations - own - _CATALOGS)
        return found


def verb_of(bare: str) -> str:
    """The first word of a statement whose comments are blank."""
    word = re.search(r"\w+", bare)
    return word[0].lower() if word else "?"


def classify(node: pg.Node, contents: Contents, text: str, verb: str) -> Statement:
    """The statement as opaque work."""
    kind = kind_of(node)
    if kind in QUERIES or kind == "declare_cursor_stmt":
        writes = contents.writes
        silent = not (writes or contents.reads_tables) and contents.calls <= BUILT_IN
        foreign = not silent or kind not in QUERIES or bool(contents.parameters)
    else:
        copies_out = kind == "copy_stmt" and not (node.copy_stmt.is_from or contents.writes)
        writes, silent = kind not in _NO_WRITES and not copies_out, kind in _SILENT
        everything = " ".join(text.lower().split()) in ("close all", "vacuum", "analyze")
        foreign = kind != "variable_show_stmt" and not everything
    note = next((_NOTES[each] for each in sorted(contents.calls & _NOTES.keys())), "")
    if kind == "lock_stmt":
        note = _WAITS
    elif kind in _ALTER_SET:
        note = "The model ignores ALTER ... SET; give the value in `settings`, or with SET."
    return Statement(
        QUERY, text, verb, opaque=True, writes=writes, foreign=foreign, in_block=_in_block(node),
        assumed="" if silent else text, note=note,
        runs_code=not silent and (writes or not contents.calls <= BUILT_IN),
        functions=tuple(sorted(contents.calls - BUILT_IN)) if kind in QUERIES else (),
    )  # fmt: skip


def by_words(text: str, bare: str) -> Statement:
    """A statement of which there is no tree, as it is too long or too deep."""
    verb = verb_of(bare)
    writes = verb not in ("select", "with", "values") or bool(
        re.search(r"(?i)\b(insert|update|delete|merge|into|share|nextval|setval)\b", bare)
    )
    return Statement(
        QUERY, text, verb, opaque=True, writes=writes, foreign=True, assumed=text, runs_code=True
    )


def _in_block(node: pg.Node) -> bool | None:
    """True if it runs only inside a transaction block, and False if only outside."""
    kind = kind_of(node)
    if kind == "declare_cursor_stmt":
        return None if node.declare_cursor_stmt.options & _WITH_HOLD else True
    if kind == "lock_stmt":
        return True
    if kind in QUERIES:
        return None
    outside = (
        kind in _NOT_IN_BLOCK
        or node.vacuum_stmt.is_vacuumcmd
        or node.index_stmt.concurrent
        or node.drop_stmt.concurrent
        or (kind == "cluster_stmt" and not node.cluster_stmt.HasField("relation"))
        or (kind == "reindex_stmt" and not node.reindex_stmt.HasField("relation"))
        or is_on(node.reindex_stmt.params, "concurrently")
        or is_on(node.alter_database_stmt.options, "tablespace")
        or any(
            isinstance(each, pg.PartitionCmd) and each.concurrent
            for each in walk(node.alter_table_stmt)
        )
    )
    return False if outside else None
