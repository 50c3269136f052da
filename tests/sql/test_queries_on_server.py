"""The evaluator gives what a real server does, or says that it does not know."""

import re
from collections import Counter
from random import Random

import psycopg
import pytest

from sim.sql import Reader
from sim.sql.parser import read_statement
from tests.sql.queries import query


@pytest.fixture(scope="module")
def on_server(cluster):
    with cluster.connect() as connection:
        heard = []
        connection.add_notify_handler(lambda each: heard.append(each.payload))
        connection.execute("LISTEN c")

        def run(sql):
            heard.clear()
            try:
                connection.execute(sql.encode(), prepare=False)
            except psycopg.Error as error:
                return error.sqlstate
            return list(heard)

        run.major = connection.info.server_version // 10000
        yield run


def outcome(statement):
    return statement.error or list(dict.fromkeys(each.payload for each in statement.notify))


def compare(on_server, seed, count):
    rng, reader, kinds, wrong = Random(seed), Reader(), Counter(), []
    for _ in range(count):
        sql = query(rng)
        if on_server.major < 16 and re.search(r"\d_\d|0[xb]1", sql):
            continue
        ours, real = read_statement(sql), on_server(sql)
        # Of a column that it passes over, the model says only that it sends nothing.
        if ours.unread or (ours.opaque and not ours.error and isinstance(real, str)):
            kinds["unknown"] += 1
            continue
        kinds["fails" if ours.error else "sends" if ours.notify else "silent"] += 1
        if outcome(ours) != real:
            wrong.append((sql, outcome(ours), real))
        elif not ours.error:  # as from a log, where its strings become parameters
            (logged,) = reader.message(sql)
            if not logged.unread and outcome(logged) != real:
                wrong.append(("logged: " + sql, outcome(logged), real))
    return kinds, wrong


@pytest.mark.parametrize("count", [1500, pytest.param(60_000, marks=pytest.mark.long)])
def test_generated_queries(on_server, count):
    kinds, wrong = compare(on_server, count, count)
    assert sorted(wrong, key=lambda each: len(each[0]))[:12] == []
    assert kinds["sends"] > kinds.total() / 4 and min(kinds["fails"], kinds["silent"]) > count / 50


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT i FROM (SELECT i, CASE WHEN i > 1 THEN 0 ELSE i END, pg_notify('c', 'x') "
        "FROM generate_series(1, 2) i) s",
        "SELECT pg_notify('c', (CASE 2 WHEN 1 THEN i::text ELSE 'x' END)::int::text) "
        "FROM generate_series(1, 0) i",
        "SELECT pg_notify('c', coalesce('x', i::text)::int::text) FROM generate_series(1, 0) i",
    ],
)
def test_errors_that_come_before_any_row(on_server, sql):
    assert outcome(read_statement(sql)) == on_server(sql) != []


def test_the_comparison_catches_a_wrong_function(on_server, monkeypatch):
    from sim.sql.functions import STRICT

    monkeypatch.setitem(STRICT, "md5", ("text", "text", str.upper))
    assert compare(on_server, 1, 500)[1]
