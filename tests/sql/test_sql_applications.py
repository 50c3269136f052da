"""The SQL of job queues and drivers: who notifies, what is only assumed, and what ends a session.

The expected values are those of PostgreSQL 18.6.
"""

import pytest

import sim
from sim.scenario import load
from sim.scenario.effects import load_effects
from sim.sql import Connection, Reader, parse
from sim.sql.run import Execution

ENQUEUE = {"match": "Q.Enqueue", "writes": True, "notify": [{"channel": "work", "bytes": 40}]}
PAGES = "SELECT pg_notify('work', i || repeat('x', 7000)) FROM generate_series(1, 40) i"


def run(*steps, **keys):
    """After `l: LISTEN work`. A step with no session is n's."""
    pairs = [step.split(": ", 1) if step[1] == ":" else ("n", step) for step in steps]
    script = [{"l": "LISTEN work"}, *({name: sql} for name, sql in pairs)]
    return sim.run({"script": script, **keys}, protocols=["pg18"]).runs[0]


def heard(result):
    return [(step, payload) for step, _, payload in result["sessions"]["l"]["received"]]


@pytest.mark.parametrize(
    ("sql", "payloads"),
    [
        ("SELECT pg_notify('work', p) FROM unnest(ARRAY['a','b','a']) AS p", "ab"),
        (
            "SELECT pg_notify('work', p) "
            """FROM json_array_elements_text('["a","b"]'::json) AS p""",
            "ab",
        ),
        (
            "WITH m AS (SELECT 'work' AS c, unnest(ARRAY['a','b']) AS p) "
            "SELECT pg_notify(m.c, m.p) FROM m",
            "ab",
        ),
        ("SELECT pg_notify(c, p) FROM (VALUES ('work', 'a'), ('other', 'b')) v(c, p)", "a"),
        ("SELECT pg_notify('work', unnest('{a,\"b\"}'::text[])) LIMIT 1", "a"),
        (
            "WITH i AS (INSERT INTO plain DEFAULT VALUES RETURNING id) "
            "SELECT pg_notify('work', '') FROM i",
            [""],
        ),
        ("INSERT INTO plain DEFAULT VALUES RETURNING pg_notify('work', '')", [""]),
        ("WITH unused AS (SELECT pg_notify('work', 'a')) SELECT 1", ""),
        ("SELECT CASE WHEN 1 > 2 THEN pg_notify('work', 'a') END", ""),
        ("SELECT pg_notify('work', 'a'), (SELECT count(*) FROM jobs)", "a"),
        ("SELECT count(*), count(pg_notify('work', (7 / 2.1)::int::text))", "3"),
        ("SELECT pg_notify(c, p) FROM unnest(ARRAY['x', 'work'], ARRAY['a', 'b']) t(c, p)", "b"),
        ("SELECT FROM pg_notify('work', 'a')", "a"),
        ("PREPARE p(text) AS SELECT pg_notify('work', $1); EXECUTE p('a'); EXECUTE p(1 + 1)", "a2"),
        ("BEGIN; PREPARE p AS SELECT pg_notify($1, 'a'); ROLLBACK; EXECUTE p('work')", "a"),
        ("DO $$ BEGIN PERFORM pg_notify('work', 'a'); NOTIFY work, 'b'; END $$", "ab"),
        ("EXPLAIN SELECT pg_notify('work', 'a')", ""),
        ("EXPLAIN ANALYZE SELECT pg_notify('work', 'b')", "b"),
        ("CREATE FUNCTION f() RETURNS void BEGIN ATOMIC SELECT pg_notify('work', ''); END", ""),
        ("CREATE RULE r AS ON INSERT TO t DO ALSO\nNOTIFY work", ""),
        ("NOTIFY work, 'auto:scale'; SELECT pg_notify('work', :scale::text)", ["auto:scale", "1"]),
        ("\\set scale 3\nNOTIFY work, ':scale'", "3"),
    ],
    ids=lambda value: str(value)[-30:],
)  # fmt: skip
def test_who_notifies(sql, payloads):
    result = run(sql)
    assert (heard(result), result["errors"]) == ([(1, each) for each in payloads], [])


def test_a_preset_variable_leaves_a_quoted_channel_alone():
    result = run('l: LISTEN "pool:scale"', "NOTIFY \"pool:scale\", 'auto:scale'")
    assert result["sessions"]["l"]["received"] == [[2, "pool:scale", "auto:scale"]]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT q.enqueue('mail')", "SELECT * FROM add_job('mail')", "SELECT lower(enqueue(1))",
        "CALL work()", "DO $$ BEGIN PERFORM enqueue(); END $$", "SELECT * FROM a_view", "TABLE v",
        "INSERT INTO plain(lane) VALUES ('a'), ('b')", "TRUNCATE t", "COPY t FROM STDIN",
        "CREATE TRIGGER t AFTER INSERT ON plain FOR EACH ROW EXECUTE FUNCTION ring()",
        "GRANT ALL ON t TO app", "EXPLAIN (ANALYZE, BUFFERS) DELETE FROM t", "FETCH 10 FROM k",
        "REFRESH MATERIALIZED VIEW m", "PREPARE p AS SELECT enqueue($1)", "SELECT app.now()",
        "WITH v AS (SELECT * FROM v) SELECT * FROM v", "SELECT (SELECT max(a) FROM v)",
        "SELECT 1 FROM unnest(ARRAY[1]) WITH ORDINALITY, v", "SELECT DISTINCT ON (1) enqueue()",
        "SELECT pg_notify('other', ''), enqueue()", "SELECT query_to_xml('TABLE v', 't', 't', '')",
    ],
)  # fmt: skip
def test_what_could_notify_unseen_is_listed_as_assumed(sql):
    result = run(sql, sql)
    assert (result["assumed"], heard(result)) == ([sql], [])


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 1", "SELECT now(), pg_backend_pid()", "SHOW ALL", "EXPLAIN DELETE FROM t",
        "VACUUM t", "CHECKPOINT", "SELECT count(*) FROM generate_series(1, 100000000)",
        "WITH a AS (SELECT oid FROM pg_catalog.pg_type) SELECT * FROM a JOIN pg_class USING (oid)",
        "SET SESSION AUTHORIZATION DEFAULT; RESET ALL; DISCARD SEQUENCES; SET TIME ZONE 'UTC'",
    ],
)  # fmt: skip
def test_what_cannot_notify_is_not(sql):
    result = run(sql)
    assert (result["assumed"], result["errors"], result.get("notes")) == ([], [], None)


@pytest.mark.parametrize(
    "sql",
    [
        "WITH n AS (SELECT pg_notify('c', '')) SELECT (SELECT count(*) FROM n)",
        "WITH n AS (SELECT pg_notify('c', '')), i AS (INSERT INTO t SELECT 1 FROM n) SELECT 1",
        "WITH i AS (INSERT INTO t VALUES (1) RETURNING pg_notify('c', '')) SELECT 1",
        "SELECT pg_notify('c', pg_backend_pid()::text)",
        "PREPARE p AS SELECT pg_notify('c', $1); EXECUTE p(now())",
        "COPY (SELECT pg_notify('c', '')) TO STDOUT",
    ],
)
def test_a_call_that_cannot_be_evaluated_needs_an_effect(sql):
    with pytest.raises(sim.InputError, match=r"cannot evaluate.*`effects`.*import"):
        run(sql)
    assert heard(run(sql, effects=[{"match": "pg_notify", "notify": "work"}])) == [(1, "")]


@pytest.mark.parametrize(
    "reset",
    [
        "CLOSE ALL; DEALLOCATE ALL; UNLISTEN *",
        "SELECT pg_advisory_unlock_all() \\; CLOSE ALL \\; UNLISTEN * \\; RESET ALL",
        'DO $$BEGIN UNLISTEN "work"; LISTEN "other"; END$$',
        "DISCARD ALL",
    ],
)
def test_a_pool_resets_a_listener(reset):
    result = run(f"l: {reset}", "NOTIFY work")
    assert (heard(result), result["errors"], result["assumed"]) == ([], [], [])


def test_effects_notify_with_distinct_payloads_unless_they_give_one():
    twice = "BEGIN; SELECT q.enqueue('a'); select Q.ENQUEUE('b'); COMMIT"
    result = run(twice, "BEGIN READ ONLY; SELECT q.enqueue('a'); END", effects=[ENQUEUE])
    assert [(step, len(payload)) for step, payload in heard(result)] == [(1, 40), (1, 40)]
    assert (result["assumed"], result["errors"]) == ([], [[2, "25006"]])
    same = {"match": "q.enqueue", "notify": [{"channel": "work", "payload": "p"}]}
    assert heard(run(twice, effects=[same])) == [(1, "p")]


def test_effects_add_up_and_the_longer_match_wins():
    effects = [
        {"match": "add", "notify": [{"channel": "work", "payload": "one"}]},
        {"match": "add_all", "notify": [{"channel": "work", "bytes": 1, "count": 12}]},
        {"match": "sometimes", "notify": [{"channel": "work", "count": 0.25}]},
        {"match": "subscribe", "listen": "work"},
        {"match": "typo"},
    ]
    steps = "SELECT add_all()", "SELECT add(), add_all()", "SELECT sometimes();" * 8
    result = run(*steps, "k: CALL subscribe()", "SELECT add()", effects=effects)
    assert [step for step, _ in heard(result)] == [1] * 12 + [2] * 13 + [3] * 2 + [5]
    assert result["sessions"]["k"]["deliveries"] == 1
    assert "'typo' matches no statement" in result["notes"][0]


def test_a_function_in_a_workload_costs_what_its_work_written_out_does():
    def simulate(loop, **keys):
        sessions = {
            "workers": {"count": 4, "setup": "LISTEN work"},
            "api": {"count": 32, "loop": loop},
        }
        keys |= {
            "duration": "60ms",
            "cores": 8,
            "costs": {"wal_flush": "1ms"},
            "sessions": sessions,
        }
        return sim.run(keys, protocols=["pg18"], jobs=1).runs[0]

    def rate(*arguments, **keys):
        return simulate(*arguments, **keys)["totals"]["transactions_per_s"]

    call = "\\set n random(1, 9)\nSELECT q.enqueue(:n)"
    written_out = rate("BEGIN; INSERT INTO jobs DEFAULT VALUES; NOTIFY work; COMMIT")
    assert rate(call, effects=[ENQUEUE]) == pytest.approx(written_out, rel=0.1)
    assert rate(call, effects=[{"match": "enqueue", "time": "10ms"}]) <= 8 / 0.01
    assert simulate(call + "\n;\\sleep 30 ms")["assumed"] == ["SELECT q.enqueue(:n)"]


@pytest.mark.parametrize(
    ("effect", "cause"),
    [
        ("{match: ''}", "`match` is empty"),
        ("{match: f, notfy: c}", "did you mean 'notify'"),
        ("{match: f, notify: [{channel: c, bytes: 8000}]}", "7,999"),
        ("{match: f, notify: [{channel: c, bytes: 2, payload: abc}]}", "has 3 bytes"),
        ("{match: f, time: 3}", "as a duration"),
        ("{match: f, error: nope}", "SQLSTATE"),
    ],
)
def test_a_bad_effect_names_its_line(write, effect, cause):
    path = write(f"script: [{{n: SELECT f()}}]\neffects:\n  - {effect}\n")
    for read in (load, load_effects):
        with pytest.raises(sim.InputError, match=cause) as caught:
            read(path)
        assert caught.value.line == 3


def test_one_message_is_one_transaction():
    result = run(
        "NOTIFY work \\; NOTIFY work",
        "NOTIFY work, 'a' \\; SELECT 1/0 \\; NOTIFY work, 'b'",
        "NOTIFY work, 'c' \\; COMMIT \\; NOTIFY work, 'd' \\; SAVEPOINT s",
        "NOTIFY work, 'e' \\; COMMIT \\; LISTEN \"\"",
        "NOTIFY work, 'f' \\; BEGIN",
        "COMMIT",
    )
    assert heard(result) == [(1, ""), (3, "c"), (6, "f")]
    assert result["errors"] == [[2, "22012"], [3, "25P01"], [4, "42601"]]


@pytest.mark.parametrize(
    ("sql", "error"),
    [
        ("BEGIN; VACUUM", "25001"),
        ("SELECT 1 \\; CREATE INDEX CONCURRENTLY ON t (a)", "25001"),
        ("BEGIN READ ONLY; SELECT 1; SET TRANSACTION READ WRITE", "25001"),
        ("LOCK TABLE t", "25P01"),
        ("DECLARE k CURSOR FOR SELECT 1", "25P01"),
        ("SET default_transaction_read_only = on; DELETE FROM t", "25006"),
        ("SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY; BEGIN; DELETE FROM t", "25006"),
        ("SELECT pg_notify('work', (2147483647 + 1)::text)", "22003"),
        ("SELECT 9223372036854775807 * 2", "22003"),
        ("SELECT pg_notify('work', 'x'::int::text)", "22P02"),
        ("SELECT pg_notify('work', json_build_object('a', 1))", "42883"),
        ("EXECUTE p", "26000"),
        ("PREPARE p AS SELECT 1; PREPARE p AS SELECT 2", "42P05"),
        ("BEGIN; NOTIFY work; PREPARE TRANSACTION 'x'; COMMIT", "55000"),
        ("SELECT set_config('statement_timeout', '1s', true) \\; SELECT pg_sleep(2)", "57014"),
        ("BEGIN; SET LOCAL statement_timeout = 5; COMMIT; SELECT pg_sleep(2)", None),
        ("SET default_transaction_read_only = on; BEGIN READ WRITE; DELETE FROM t", None),
        ("SELECT 2147483648 + 1", None),
    ],
)
def test_errors(sql, error):
    result = run(sql)
    assert (result["errors"], heard(result)) == ([[1, error]] if error else [], [])


def test_statement_timeout_fails_the_transaction():
    steps = "BEGIN", "NOTIFY work", "SELECT pg_sleep(0.3)", "COMMIT"
    result = run("SET statement_timeout = '50ms'", *steps)
    assert (result["errors"], heard(result)) == ([[4, "57014"]], [])
    assert run(*steps, settings={"statement_timeout": 50})["errors"] == [[3, "57014"]]


@pytest.mark.parametrize(
    ("timeout", "sqlstate"),
    [("idle_in_transaction_session_timeout", "25P03"), ("transaction_timeout", "25P04")],
)
def test_a_timeout_frees_the_tail(timeout, sqlstate):
    def play(limit):
        steps = f"l: SET {timeout} = '{limit}'", "l: BEGIN", "SELECT pg_sleep(0.5)", PAGES, PAGES
        return run(*steps, settings={"max_notify_queue_pages": 64})

    assert (play("100ms")["errors"], play("100ms")["ended"]) == ([], [[3, "l", sqlstate]])
    assert (play("1s")["errors"], play("1s")["ended"]) == ([[5, "54000"]], [])


def test_a_terminated_listener_hears_of_it_and_comes_back():
    kill = (
        "m: SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
        "WHERE query = 'LISTEN work' AND datname = current_database()"
    )
    result = run(kill, "NOTIFY work", "l: LISTEN work", "l: LISTEN work", "NOTIFY work, 'again'")
    assert heard(result) == [(5, "again")]
    assert (result["ended"], result["errors"]) == ([[1, "l", "57P01"]], [[3, "57P01"]])


@pytest.mark.parametrize(
    "sql",
    ["SELECT pg_terminate_backend(1234)", "SELECT pg_cancel_backend(1)", "SET temp_file_limit = 5"],
)
def test_what_is_ignored_is_said(sql):
    assert "The model ignores" in run(sql)["notes"][0]


@pytest.mark.parametrize(("state", "errors"), [("idle", [[1, "22023"]]), ("none", [])])
def test_a_bad_timeout_is_an_error_of_its_statement(state, errors):
    result = run(
        "SELECT set_config('statement_timeout', '5 sec', false), pg_terminate_backend(pid) "
        f"FROM pg_stat_activity WHERE state = '{state}'"
    )
    assert (result["errors"], result["ended"]) == (errors, [])


def test_a_match_is_of_whole_names():
    effects = [{"match": "INSERT INTO jobs", "notify": "work"}]
    steps = "INSERT INTO jobs_log VALUES (1)", 'INSERT INTO "jobs"(a) VALUES (1)'
    assert heard(run(*steps, effects=effects)) == [(2, "")]


@pytest.mark.parametrize(
    ("channel", "sql", "count"),
    [
        ("${lane}", "INSERT INTO t (id, lane) VALUES (1, 'work'), (2, 'x'), (3, 'work')", 2),
        ("wo${lane}", "UPDATE t SET done = true WHERE t.lane = 'rk'", 1),
        ("$2", "SELECT t(1, 'work'::text)", 1),
        ("$1", "PREPARE p AS INSERT INTO t VALUES ($1); EXECUTE p('work'); EXECUTE p('x')", 1),
        ("${a}", "PREPARE p(int, text) AS INSERT INTO t (a) VALUES ($2); EXECUTE p(1, 'work')", 1),
    ],
)
def test_a_channel_may_come_from_the_statement(channel, sql, count):
    effects = [{"match": "t", "notify": [{"channel": channel, "bytes": 9}]}]
    assert len(heard(run(sql, effects=effects))) == count
    with pytest.raises(sim.InputError, match="shows no value for"):
        run("DELETE FROM t", effects=effects)


HEAVY = "SELECT pg_notify('c:i', repeat('x', 7000) || g) FROM generate_series(1, 15000) g"
MANY = "SELECT pg_notify('c:i', g::text) FROM generate_series(1, 1000000) g"


@pytest.mark.parametrize(
    "script",
    [
        [{"n": ["BEGIN", {"repeat": 40, "sql": HEAVY}, "COMMIT"]}],
        [{"n": [{"repeat": 3, "sql": MANY}]}],
        [{"n": MANY.replace(":i", str(i))} for i in range(3)],
        [{"n": {"repeat": 40_000, "sql": MANY.replace("1000000", "100")}}],
        [{"n": f"SELECT $${MANY}$$ FROM generate_series(1, 3) \\gexec"}],
        [{"n": f"PREPARE p AS {MANY}"}, {"n": "EXECUTE p; EXECUTE p; EXECUTE p"}],
        [{"n": "\\set n 1000000"}, *[{"n": MANY.replace("1000000", ":n")}] * 3],
    ],
)
def test_too_much_is_refused_before_it_is_made(monkeypatch, script):
    calls, notify = [], Execution.result
    monkeypatch.setattr(Execution, "result", lambda *a: calls.extend(a[0].notify) or notify(*a))
    with pytest.raises(sim.InputError, match="over the limit"):
        sim.run({"script": script})
    assert 0 < len(calls) < 1000


def commits(*messages, effects=()):
    reader, connection = Reader(effects), Connection(observed=True)
    statements = (each for message in messages for each in reader.message(*message))
    made = (connection.execute(connection.admit(each))[1] for each in statements)
    return [[each[:2] for each in commit.notify] for commit in made if commit and commit.notify]


def test_logged_messages_that_share_a_shape_keep_their_own_values():
    river = (
        "WITH t AS (SELECT concat(coalesce($1::text, current_schema()), '.', $2::text) AS topic, "
        "unnest($3::text[]) AS payload) SELECT pg_notify(t.topic, t.payload) FROM t"
    )
    oban = "SELECT pg_notify($1, payload) FROM json_array_elements_text($2::json) AS payload"
    assert commits(
        ("NOTIFY c, 'a'",), ("NOTIFY c, 'it''s'",), ("NOTIFY c1",), ("NOTIFY c2",),
        ("/* it's */ NOTIFY c, E'\\'' -- it's",), ("SELECT pg_notify($1, 'x')", ["d"]),
        ("SELECT pg_notify($1, 'x')",), ("SELECT pg_notify('c', 1::text); NOTIFY e",),
        ("SELECT pg_notify('c', 2::text); NOTIFY e",), (river, [None, "insert", "{a,b}"]),
        (oban, ["oban", '["{}"]']), ("PREPARE p AS SELECT pg_notify('c', $1)",),
        ("EXECUTE p('one')",), ("EXECUTE p('two')",), ("no SQL ' at all",),
    ) == [
        [("c", "a")], [("c", "it's")], [("c1", "")], [("c2", "")], [("c", "'")], [("d", "x")],
        [("c", "1"), ("e", "")], [("c", "2"), ("e", "")],
        [("public.insert", "a"), ("public.insert", "b")], [("oban", "{}")],
        [("c", "one")], [("c", "two")],
    ]  # fmt: skip


def test_effects_match_the_values_of_a_logged_message(write):
    effects = load_effects(write("""effects: [{match: "add('mail')", notify: mail}]"""))
    texts = "SELECT add('pdf')", "SELECT add('mail')", "BEGIN; SELECT add('mail'); END"
    assert commits(*zip(texts), effects=effects) == [[("mail", "")]] * 2
    assert parse("SELECT add('pdf')", reader=Reader(effects)).statements[0].assumed
