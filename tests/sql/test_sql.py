import contextlib
import pickle
from collections import Counter
from random import Random
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sim import InputError
from sim.sql import Connection, Disconnect, Reader, Sleep, Statement, parse


def run(text, /, **variables):
    return list(parse(text, "f.sql").run(variables, Random(1)))


def sent(text, /, **variables):
    items = run(text, **variables)
    return [n[:2] for item in items if isinstance(item, Statement) for n in item.notify]


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("nOtIfY Foo", [("foo", "")]),
        ("NOTIFY \"a;\"\"B\", 'it''s;'", [('a;"B', "it's;")]),
        (r"NOTIFY c, E'a\nb\''", [("c", "a\nb'")]),
        ("NOTIFY c, $t$a;$$b$t$; NOTIFY d -- ; NOTIFY e", [("c", "a;$$b"), ("d", "")]),
        ("/* a /* b */ NOTIFY x; */ NOTIFY c", [("c", "")]),
        ("select pg_catalog.pg_notify('C'::text, NULL)", [("C", "")]),
        (
            "SELECT pg_notify('a', repeat('x', 2) || 1), pg_notify('b', '')",
            [("a", "xx1"), ("b", "")],
        ),
        ("SELECT pg_notify('c' || i, '') FROM generate_series(1, 2) i", [("c1", ""), ("c2", "")]),
        (
            "SELECT * FROM (SELECT i, pg_notify('c', i::text) p FROM generate_series(1, 5) i) s "
            "WHERE i > 3",
            [("c", "4"), ("c", "5")],
        ),
        ("SELECT pg_notify('c', 'x'), generate_series(1, 0)", [("c", "x")]),
        ("SELECT pg_notify('c', 'x') IS NULL OR true", []),
        ("EXPLAIN (ANALYZE 'off') SELECT pg_notify('c', 'x')", []),
        ("SELECT pg_notify('c', '1_000'::int::text)", [("c", "1000")]),
        ("SELECT 'pg_notify(1)'; -- pg_notify('c', 'x')", []),
    ],
)
def test_notifications(sql, expected):
    assert sent(sql) == expected


@pytest.mark.parametrize(
    ("sql", "writes"),
    [
        ("INSERT INTO t DEFAULT VALUES", True),
        ("update t set a[1:2] = '{1,2}' where b = 'NOTIFY'", True),
        ("WITH d AS (DELETE FROM t RETURNING *) SELECT * FROM d", True),
        ("SELECT * FROM jobs FOR UPDATE SKIP LOCKED", True),
        ("SELECT a,\nnotify\nFROM t", False),
        ("SELECT 'update'", False),
        ("CREATE TEMP TABLE t (a int) ON\nCOMMIT DROP", True),
        ("SELECT a" + " || a" * 200 + " FROM t", False),
        ("UPDATE t SET a = 1" + "+1" * 20_000, True),
    ],
    ids=lambda value: str(value)[:30],
)
def test_opaque_statements(sql, writes):
    (statement,) = run(sql)
    assert (statement.opaque, statement.writes, statement.text) == (True, writes, sql)


def test_variables_are_filled_in_as_pgbench_does():
    sql = "SELECT pg_notify('c_:id', :id::text || ' 100% :unset ::id :x')"
    assert sent(sql, id=7, x=0.5, text="no") == [("c_7", "7 100% :unset ::id 0.5")]
    assert run("LISTEN :name", name="Jobs")[0].name == "jobs"
    assert sent("SELECT pg_notify('c', repeat('x', :n))", n=3) == [("c", "xxx")]


@pytest.mark.parametrize(
    "sql",
    [
        "NOTIFY C_:a, '100% :b:a'",
        f"NOTIFY {'c' * 45}:a, '{'x' * 7985}:b'",
        "SELECT pg_notify('c' || :a, repeat(':b', 2) || :b::text)",
        "SELECT pg_notify('c', repeat('x', :a % 9) || :a + :b)",
        "SELECT pg_notify('c', 'x' || 0:a || :b:a)",
        "SELECT pg_notify('c', ':a'), pg_notify('c', ':b')",
        "SELECT pg_notify('c', left(':a', 20))",
    ],
    ids=range(7),
)
def test_filling_in_gives_what_reading_the_filled_text_gives(sql):
    program = parse(sql)
    for a, b in [(0, 0), (3, 4), (3, 4), (2**62, 2**61), (5, 10**18)]:
        (statement,) = program.run({"a": a, "b": b}, Random(1))
        assert [statement] == run(statement.text)


def test_pgbench_commands():
    program = parse(
        "\\set n :n + \\\n 1\n"
        "\\if :n = 1\n NOTIFY one\n"
        "\\elif :n = 2\n \\if true\n \\sleep :n ms\n \\endif\n"
        "\\else\n \\sleep 5us\n \\q\n"
        "\\endif\n"
    )
    variables = {"n": 0}
    first, second, third = (list(program.run(variables, Random(1))) for _ in range(3))
    assert [each.text for each in first] == ["NOTIFY one"]
    assert (second, third) == ([Sleep(2_000_000)], [Sleep(5000), Disconnect()])


def test_gset_computes_what_it_can_and_counts_for_the_rest():
    program = parse(
        "SELECT 6 * 7 AS answer \\gset p_\n"
        "INSERT INTO t VALUES (1) RETURNING id \\gset\n"
        "NOTIFY c, ':p_answer/:id'"
    )
    variables = {}
    payloads = [list(program.run(variables, Random(1)))[-1].notify[0].payload for _ in range(2)]
    assert payloads == ["42/1", "42/2"]


def test_gexec():
    statements = run("SELECT 'LISTEN c_:id' || '_' || i FROM generate_series(1, 2) i \\gexec", id=5)
    assert [each.name for each in statements] == ["c_5_1", "c_5_2"]


@pytest.mark.parametrize(
    "sql",
    [
        "\\startpipeline\nNOTIFY a;\nNOTIFY b;\n\\endpipeline",
        "NOTIFY a \\; NOTIFY b;",
    ],
)
def test_a_pipeline_is_one_transaction_and_one_round_trip(sql):
    statements = run(sql)
    assert [each.pipelined for each in statements] == [True, False]
    connection = Connection()
    first, last = (connection.execute(each)[1] for each in statements)
    assert (first, [each.channel for each in last.notify]) == (None, ["a", "b"])


def draws(formula):
    program, rng, variables = parse(f"\\set x {formula}"), Random(1), {"default_seed": 1}
    for variables["i"] in range(4000):
        list(program.run(variables, rng))
        yield variables["x"]


def test_random_distributions():
    assert set(draws("random(3, 6)")) == {3, 4, 5, 6}
    assert fmean(26 <= x <= 75 for x in draws("random_gaussian(1, 100, 4)")) == pytest.approx(
        0.95, abs=0.02
    )
    assert fmean(x <= 10 for x in draws("random_exponential(1, 100, 5)")) == pytest.approx(
        0.396, abs=0.03
    )
    zipf = Counter(draws("random_zipfian(1, 100, 2)"))
    assert zipf[1] / zipf[2] == pytest.approx(4, rel=0.15)
    assert sorted(draws("permute(:i, 4000)")) == list(range(4000))


def test_fixed_statements_are_read_once_and_programs_pickle():
    program = parse("BEGIN; NOTIFY c_:n")
    first, second = (list(program.run({"n": 1}, Random(1))) for _ in range(2))
    assert all(a is b for a, b in zip(first, second, strict=True))
    assert list(pickle.loads(pickle.dumps(program)).run({"n": 1}, Random(1))) == first


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("LISTN c", "did you mean 'LISTEN'"),
        ("LISTEN", "at end of input (column 7)"),
        ("LISTEN 'c'", "(column 8)"),
        ("LISTEN a.b", 'syntax error at or near "."'),
        ("LISTEN user", "reserved word"),
        ("NOTIFY c 'x'", "syntax error"),
        ("NOTIFY c, 1", "single quotes"),
        ("NOTIFY c, 'x", "unterminated quoted string"),
        ("NOTIFY c, $$x", "unterminated dollar"),
        ("/* /* */", "unterminated /*"),
        (r"NOTIFY c, E'\xff'", "invalid byte sequence"),
        ("NOTIFY c, 'a\0'", "U+0000"),
        ("SELECT pg_notify('c')", "takes 2 arguments"),
        ("SELECT pg_notfy('c', 'x')", "did you mean 'pg_notify'"),
        ("SELECT pg_notify('c', now()::text)", "now() is not known"),
        ("SELECT pg_notify('c', 'x') FROM jobs", "cannot evaluate pg_notify"),
        ("SELECT pg_notify('c', 'x') WHERE ready()", "under `effects`"),
        ("SELECT CASE WHEN a THEN pg_notify('c', 'x') END FROM t", "cannot evaluate pg_notify"),
        ("UPDATE t SET a = 1 RETURNING pg_notify('c', 'x')", "notifysim import"),
        ("DO $$ BEGIN IF f() THEN NOTIFY c; END IF; END $$", "cannot follow"),
        ("INSERT INTO t VALUES (1) NOTIFY c", "missing ';' before NOTIFY"),
        ("INSERT t", "(column 8)\n  INSERT t\n         ^"),
        ("UPDATE t SET SET SET WHERE WHERE 1", 'at or near "SET" (column 18)'),
        ("SELECT 'é', :long_name, FROM t", "(column 25)"),
        ("SELECT (1", "at end of input"),
        ("SELECT FROM", "syntax error"),
        ("SELECT 1,", "syntax error"),
        ("SELECT pg_notify($1, $2)", "only through PREPARE"),
        ("PREPARE p AS SELECT pg_notify($1, id::text) FROM t", "rows of t"),
        ("INSERT INTO t VALUES (1) RETURNING pg_notify('c', id::text)", "column 'id'"),
        (
            "INSERT INTO t VALUES (1) ON CONFLICT DO NOTHING RETURNING pg_notify('c', '')",
            "CONFLICT",
        ),
        ("DECLARE k CURSOR FOR SELECT pg_notify('c', '')", "inside DECLARE"),
        ("CREATE TABLE t AS SELECT pg_notify('c', '')::text", "inside CREATE"),
        ("SET statement_timeout = '5 sec'", "as a timeout"),
        ("NOTIFY jobs\xa0", "no-break space (U+00A0)"),
        ("NOTIFY\xa0jobs", "no-break space (U+00A0)"),
        ("NOTIFY jobs, \u2018a\u2019", "curly quote (U+2018)"),
        ("NOTIFY jobs, \u2018a'", "curly quote (U+2018)"),
        ("LISTEN \u201cJobs\u201d", "straight quotes"),
        ("SELECT pg_notify('c', repeat('x', 2000000000))", "over the limit"),
        ("SELECT pg_notify('c', repeat(repeat('x', 9999), 9999))", "over the limit"),
        ("SELECT pg_notify('c', '') FROM generate_series(1, 10000000000)", "over the limit"),
        ("SELECT pg_notify('c', " + "(" * 5000 + "''" + ")" * 5001, "over the limit"),
        ("SELECT pg_notify('c', ''" + "|| ''" * 5000 + ")", "over the limit"),
        ("SELECT pg_notify('c', ''" + "||''" * 200_000 + ")", "over the limit"),
        ("\\set x " + "1+" * 5000 + "1", "over the limit"),
        ("\\set x 1 +", "expected a value"),
        ("\\set x randm(1, 2)", "did you mean 'random'"),
        ("\\set x random(2, 1)", "empty range"),
        ("\\set x 1 / 0", "division by zero"),
        ("\\set x :y", "unknown variable"),
        ("NOTIFY c_:y", "unknown variable :y"),
        ("\\sleep 1 fortnight", "us, ms or s"),
        ("\\if true", "never ended"),
        ("\\endif", "without \\if"),
        ("\\shell ls", "never runs programs"),
        ("\\slep 1", "did you mean"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_sql_names_its_line(sql, cause):
    with pytest.raises(InputError) as caught:
        run(f"-- first\nBEGIN;\n{sql}")
    assert cause in caught.value.cause
    assert (caught.value.file, caught.value.line) == ("f.sql", 3)


PIECES = [
    "SELECT", "pg_notify(", "repeat(", "generate_series(", "format(", "pg_sleep(", "NOTIFY", "FROM",
    "LISTEN", "BEGIN", "SET", "ROLLBACK TO", "AS", "'c'", "'%s'", "E'\\", "$$", '"', "NULL", "1",
    "2.5", "-", "/", "||", "::", "text", "int", "(", ")", ")", ",", ",", ";", "\n", ":x", "c", "/*",
    "\\set x", "\\if", "\\endif", "\\gset", "\\gexec", "\\;", "\\sleep", "random(", "not", "is",
    "WITH m AS (", "VALUES (", "ARRAY[", "]", "unnest(", "CASE WHEN", "THEN", "END", "$1", "*",
    "PREPARE p", "EXECUTE p(", "DEALLOCATE", "EXPLAIN", "ANALYZE", "DO", "WHERE", "LIMIT", "IN (",
    "count(", "INSERT INTO t", "RETURNING", ".", "=", "pg_terminate_backend(", "set_config(",
]  # fmt: skip


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(["", "SELECT pg_notify('c',", "SELECT pg_notify('c', '')", "\\set x"]),
    st.lists(st.sampled_from(PIECES), max_size=8),
)
def test_any_text_is_read_or_refused(start, pieces):
    text = " ".join([start, *pieces])
    text += ")" * (text.count("(") - text.count(")"))
    assert all(isinstance(each, Statement) for each in Reader().message(text, ["1"]))
    with contextlib.suppress(InputError):
        items = run(text, x=1)
        assert all(isinstance(each, Statement | Sleep | Disconnect) for each in items)
