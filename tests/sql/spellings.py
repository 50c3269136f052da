"""Generated scripts that try the SQL reader: what applications and their drivers send.

A timeout is set only where it must strike, so that a slow machine gives the same outcome.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from hypothesis import strategies as st

from sim.sql.parser import read_statement

_TEXTS = (
    "'a'", "'b'", "''", "'it''s'", "'é :scale'", "NULL", "E'\\t\"'", "'7'", "'{\"k\": [1, 2.50]}'",
)  # fmt: skip
_NUMBERS = ("0", "1", "2", "3", "-7", "32767::smallint", "2147483647", "-2147483648", "4294967296")
_SOURCES = (
    "(VALUES ({t}, {n}), ({t}, {n})) AS v(p, i)",
    "(SELECT unnest(ARRAY[{t}, {t}, 'a']) AS p, {n} AS i) v",
    '(SELECT p, 1 i FROM unnest(\'{{a, "b c" ,NULL,"\\""}}\'::text[]) p) v',
    '(SELECT value p, 2 i FROM json_array_elements_text(\'["a", null, {{"b":  1}}, 2.0]\')) v',
    '(SELECT j::text p, 3 i FROM jsonb_array_elements(\'[{{"bb":1,"c":"é"}}, "a"]\') j) v',
    "unnest(ARRAY[{t}, 'z'], ARRAY[{n}, 5, 6]) v(p, i)",
    "(SELECT {t} p, i FROM generate_series(1, 3) i) v",
)
_DRIVERS = (
    "CLOSE ALL", "DEALLOCATE ALL", "DEALLOCATE p", "DEALLOCATE PREPARE q", "DISCARD ALL",
    "DISCARD TEMP", "RESET ALL", "SET SESSION AUTHORIZATION DEFAULT", "SET TIME ZONE 'UTC'",
    "SET client_encoding = 'UTF8'", "SELECT pg_advisory_unlock_all()", "SELECT now(), version()",
    "SHOW TRANSACTION ISOLATION LEVEL", "UNLISTEN *", "LISTEN c", "LISTEN d",
    'DO $$BEGIN LISTEN "c"; UNLISTEN d; END$$', "DO 'BEGIN UNLISTEN *; NOTIFY c; END;'",
    "EXPLAIN SELECT pg_notify('c', 'not run')", "EXPLAIN ANALYZE SELECT pg_notify('c', 'run')",
    "EXPLAIN (ANALYZE off) SELECT pg_notify('c', 'not run')",
    "SET application_name = 'worker'", "SELECT set_config('application_name', 'api', false)",
)  # fmt: skip
_TABLES = (
    "INSERT INTO jobs DEFAULT VALUES", "SELECT * FROM jobs", "LOCK jobs", "VACUUM jobs",
    "INSERT INTO jobs VALUES (1), (2) RETURNING pg_notify('c', 'row')",
    "WITH i AS (INSERT INTO jobs DEFAULT VALUES RETURNING id) SELECT pg_notify('c', '') FROM i",
    "DROP INDEX CONCURRENTLY IF EXISTS ids", "GRANT SELECT ON jobs TO PUBLIC",
    "DELETE FROM jobs", "ANALYZE jobs", "COPY jobs TO STDOUT", "COPY jobs FROM STDIN",
    "SELECT id FROM jobs FOR UPDATE SKIP LOCKED", "EXPLAIN DELETE FROM jobs",
)  # fmt: skip
_MODES = (
    "SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY", "SET TRANSACTION READ WRITE",
    "SET default_transaction_read_only = off", "SET TRANSACTION READ ONLY",
    "SELECT set_config('transaction_read_only', 'on', true)", "SET TRANSACTION DEFERRABLE",
    "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", "BEGIN READ WRITE", "BEGIN READ ONLY",
)  # fmt: skip
_CONTROL = (
    *("BEGIN", "COMMIT", "COMMIT", "ROLLBACK") * 2, "SAVEPOINT s", "ROLLBACK TO s", "RELEASE s",
    "COMMIT AND CHAIN", "ROLLBACK AND CHAIN", "PREPARE TRANSACTION 'x'", "COMMIT PREPARED 'x'",
    'LISTEN ""',
)  # fmt: skip
_PREPARED = (
    "PREPARE p(text) AS SELECT pg_notify('c', $1)",
    "PREPARE q AS SELECT pg_notify($1, $2::int::text)",
    "PREPARE r(text[]) AS SELECT pg_notify('c', unnest($1))",
    "PREPARE w(int) AS INSERT INTO jobs VALUES ($1) RETURNING pg_notify('c', ($1 * 2)::text)",
    "EXECUTE p({t})", "EXECUTE p({n})", "EXECUTE p", "EXECUTE q('c', 3)", "EXECUTE q('d', 'x')",
    "EXECUTE r(ARRAY['a', 'b'])", "EXECUTE r('{{x,y}}')", "EXECUTE w(2000000000)", "EXECUTE w(4)",
)  # fmt: skip
_VICTIMS = (
    "query LIKE 'LISTEN%'", "application_name IN ('worker', 'api')", "true",
    "state = 'idle in transaction'", "state ILIKE '%(ABORTED)' OR query = 'NOTIFY c'",
)  # fmt: skip
_TIMEOUTS = (
    "SET statement_timeout = '10ms' \\; NOTIFY c, 'late' \\; SELECT pg_sleep(9)",
    "BEGIN \\; SET LOCAL idle_in_transaction_session_timeout = 10;\n\\sleep 60 ms",
    "SELECT pg_terminate_backend(pg_backend_pid())",
    "ROLLBACK; SET idle_session_timeout = '0.01s';\n\\sleep 60 ms",  # from 14 on
    "BEGIN \\; SET LOCAL transaction_timeout TO 10 \\; SELECT pg_sleep(9)",  # from 17 on
)


class _Writer:
    def __init__(self, some: Callable[..., Any], major: int) -> None:
        self.some = some
        self.timeouts = _TIMEOUTS[: 3 + (major >= 14) + (major >= 17)]

    def filled(self, pattern: str, depth: int = 0, row: bool = False) -> str:
        """With text for each {t}, and a number for each {n}."""
        while "{t}" in pattern or "{n}" in pattern:
            pattern = pattern.replace("{t}", self.text(depth, row), 1)
            pattern = pattern.replace("{n}", self.number(depth, row), 1)
        return pattern

    def text(self, depth: int, row: bool) -> str:
        if depth <= 0:
            return str(self.some(*["p"] * 9 * row, *_TEXTS))
        pattern = self.some(
            "{t}", "({t} || {t})", "({t} || {n})", "({n})::text", "upper({t})", "left({t}, 1)",
            "concat({t}, {n}, true)", "format('%s:%L', {n}, {t})", "coalesce({t}, {t})",
            "json_build_object('k', {t}, 'n', {n})::text", "jsonb_build_array({t}, {n})::text",
            "CASE WHEN {n} > 1 THEN {t} END",
        )  # fmt: skip
        return self.filled(pattern, depth - 1, row)

    def number(self, depth: int, row: bool) -> str:
        if depth <= 0:
            return str(self.some(*["i"] * 9 * row, *_NUMBERS))
        pattern = self.some("{n}", "{n}", "length({t})", *(f"({{n}} {op} {{n}})" for op in "+-*/%"))
        return self.filled(pattern, depth - 1, row)

    def notify(self) -> str:
        """Not one whose outcome rests on the planner, which a scenario may not have."""
        sql = self._call()
        return "NOTIFY c" if read_statement(sql).unread else sql

    def _call(self) -> str:
        some = self.some
        kind = some("plain", "plain", "call", "call", "rows", "rows", "rows", "no cast")
        if kind == "plain":
            return str(some("NOTIFY c", "NOTIFY d", "NOTIFY c, 'a'", "NOTIFY c, 'auto:scale'"))
        if kind == "no cast":
            payload = some("json_build_object('a', 1)", "1", "'[]'::jsonb", "true")
            return f"SELECT pg_notify('c', {payload})"
        if kind == "call":
            return self.filled("SELECT pg_notify('c', {t})", some(1, 2))
        source = self.filled(some(*_SOURCES)).replace("{{", "{").replace("}}", "}")
        call = self.filled("pg_notify('c', {t})", some(0, 1), row=True)
        tail = some("", "", " WHERE i <> 2", " WHERE p IS NOT NULL AND p NOT IN ('b')", " LIMIT 1")
        shape = some(
            "SELECT {} FROM {}{}", "SELECT count({}) FROM {}{}",
            "WITH m AS (SELECT * FROM {1}) SELECT {0} FROM m{2}",
        )  # fmt: skip
        return str(shape.format(call, source, tail))

    def statement(self) -> str:
        some = self.some
        choices = some(
            *[None] * 6, _DRIVERS, _DRIVERS, _TABLES, _MODES, *[_CONTROL] * 3, *[_PREPARED] * 3
        )
        if choices is None:
            return self.notify()
        return self.filled(some(*choices)).replace("{{", "{").replace("}}", "}")

    def step(self) -> str:
        some = self.some
        kind = some(*["one"] * 20, *["message"] * 8, "timeout", "terminate")
        if kind == "message":
            return " \\; ".join(self.statement() for _ in range(some(2, 2, 3, 5)))
        if kind == "terminate":
            return (
                "SELECT pg_terminate_backend(a.pid) FROM pg_stat_activity a WHERE datname = "
                f"current_database() AND pid <> pg_backend_pid() AND ({some(*_VICTIMS)})"
            )
        return self.statement() if kind == "one" else str(some(*self.timeouts))


@st.composite
def spellings(draw: st.DrawFn, *, major: int) -> dict[str, Any]:
    """A scenario as a dict, for a server of this version."""

    def some(*choices: Any) -> Any:
        return draw(st.sampled_from(choices))

    writer = _Writer(some, major)
    script = [{"l": "LISTEN c"}]
    if some(True, False):
        script += [{"n": each} for each in _PREPARED[:4]]
    for _ in range(some(1, 20, 40, 60)):
        name = some("n", "n", "n", "m")
        sql = writer.step()
        if name == "n" or "jobs" not in sql:  # the model knows no locks
            script.append({name: sql})
        if "terminate" in sql:
            script += [{"l": "LISTEN c"}] * 2  # the first may find the connection gone
    schema = some({"schema": "CREATE TABLE jobs (id int)"}, {})
    return {**schema, "script": script}
