"""The SQL reader and sessions against a real server, in corners that no recording reaches."""

import re
import subprocess
from random import Random

import sim
from sim.server import server_protocol
from sim.sql import parse
from sim.sql.pgbench import spell
from sim.sql.tree import is_keyword
from tests.server.servers import bin_dir

SPELLINGS = r"""
notify C, E'a\tb\\\'\x41\101\u00e9\U0001F600\uD83D\uDE00\q''z\303\251'
NOTIFY c, $$it's; -- not a comment$$
NOTIFY c, $x$ $$ $x$ /* a /* nested */ comment; */
NOTIFY U&"\0063", U&'d\0061t\+000061\\'
NOTIFY c, 'back\slash'
SELECT pg_catalog.pg_notify('c'::text, CAST(12 AS text) || '3'::varchar)
SELECT pg_notify('c', 'a'), pg_notify('c', 'b') AS two, 3, pg_notify('c', 'a') again
SELECT pg_notify('c', NULL), pg_notify('c', 'x' || NULL || 'y')
SELECT pg_notify('c', repeat(NULL, 3)); SELECT pg_notify('c', repeat('x', NULL))
SELECT pg_notify('c', repeat('x', -1) || repeat('ab', '2') || repeat('', 9))
SELECT pg_notify(NULL, 'x')
SELECT pg_notify('c', 'first'), pg_notify('', 'fails')
SELECT pg_notify('c', repeat('x', 100000))
SELECT pg_notify('c', i::text) FROM generate_series(1, 3) i
SELECT count(pg_notify('c', (g.n % 2)::text)) FROM generate_series(9, 1, -3) AS g(n)
SELECT pg_notify('c', generate_series(1, 2)::text)
SELECT pg_notify('c', 'none') FROM generate_series(1, 0)
SELECT pg_notify('c', repeat('x', 7998 + generate_series)) FROM generate_series(0, 2)
SELECT * FROM pg_notify('c', 'from')
SELECT pg_notify('c', 'n' || 1 + 2 * 3 || -7 / 2 || -7 % 3 || 1.50 || true || 2.5::int || 1e3)
SELECT pg_notify('c', concat('a', NULL, 1, true) || concat_ws('-', 1, NULL, 2))
SELECT pg_notify('c', format('%s %I %I %I %L %L %%', 1, 'a', 'A b', 'user', 'it''s', NULL))
SELECT pg_notify('c', lpad('7', 3, '0') || rpad('abc', 2) || lpad('a', 6, 'xy') || rpad('a', 3))
SELECT pg_notify('c', left('abc', -1) || right('abc', -1) || right('abc', 0) || right('abc', 2))
SELECT pg_notify('c', md5('a') || upper('b') || lower('C') || chr(68) || length('éé'))
SELECT pg_notify('c', coalesce(NULL, 'abc'::varchar(2)) || 'xyz'::char || 'a'::char(3) || '.')
SELECT pg_notify('c', json_build_object(1, 'x"y', 'c', json_build_object('d', NULL))::text)
SELECT pg_notify('c', 'mixed'), pg_notification_queue_usage(), pg_sleep(0.001)
START TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY NOT DEFERRABLE; NOTIFY c, 'ro'; END
BEGIN WORK; NOTIFY c, 'chained'; COMMIT AND CHAIN; NOTIFY c, 'gone'; ABORT TRANSACTION
BEGIN; SELECT pg_notify('', ''); COMMIT AND CHAIN; NOTIFY c, 'anew'; END WORK AND NO CHAIN
BEGIN; NOTIFY c, 'gone'; ROLLBACK AND CHAIN; NOTIFY c, 'kept'; COMMIT
COMMIT AND CHAIN; ROLLBACK AND CHAIN
BEGIN; SAVEPOINT savepoint; NOTIFY c, 'gone'; ROLLBACK WORK TO SAVEPOINT; RELEASE SAVEPOINT; END
BEGIN; SAVEPOINT "S"; NOTIFY c, 's'; RELEASE s; ROLLBACK TRANSACTION TO SAVEPOINT "S"; COMMIT
BEGIN; SAVEPOINT s; NOTIFY ""; RELEASE s; ROLLBACK TO t; ROLLBACK TO s; NOTIFY c, 'ok'; COMMIT
BEGIN; NOTIFY c, 'gone'; SELECT 4 / 2; SELECT 1/0; NOTIFY c; COMMIT
BEGIN; DISCARD ALL; SET work_mem = '8MB'; COMMIT
BEGIN READ ONLY; CREATE TEMP TABLE t (); NOTIFY c, 'gone'; COMMIT
SET synchronous_commit TO off; SET LOCAL application_name = 'x'; RESET ALL; SELECT 1; SHOW fsync
LISTEN c; NOTIFY c, 'own'; DISCARD ALL; NOTIFY c, 'not own'
LISTEN c; \q
SELECT format('LISTEN ch_%s', i) FROM generate_series(1, 3) i \gexec
NOTIFY ch_2; NOTIFY ch_4; LISTEN time; NOTIFY "time"; UNLISTEN *;;
"""

FORMULAS = [
    "1 + 2 * 3 - -4", "-7 / 2", "-7 % 3", "7 / 2.0", "1 << 3 + 1", "5 # 3 | 8 & 12", "~1 + 1",
    "1 << 63", "-8 >> 1", "int(2.7)", "int(-2.7)", "int(2.5)", "double(3) / 4", "1e3", "0.1 + 0.2",
    "abs(-3) + greatest(1, 2.5) + least(4, 3)", "pow(2, 10)", "sqrt(2) * pi() + ln(exp(1))",
    "hash(10, 5432)", "hash_fnv1a(10, 5432)", "hash_murmur2(-1, -1)", "mod(54, 32)",
    "1 < 2 AND NOT FALSE", "FALSE OR NULL", "NULL OR TRUE", "FALSE AND NULL", "NULL + 1",
    "1 IS NULL", "NULL ISNULL", "1 IS TRUE", "(1 = 1) IS NOT FALSE", "NOT 1 = 2", "1 != 1.0",
    "CASE WHEN 0 THEN 1 WHEN 2 THEN 3 ELSE 1 / 0 END", "CASE WHEN FALSE THEN 1 END",
]  # fmt: skip


def test_spellings_and_transaction_corners():
    steps = [*SPELLINGS.strip().split("\n"), "NOTIFY c, 'two'  -- halves\n 'joined'"]
    script = [{"l": "LISTEN c"}, *({"n": sql} for sql in steps)]
    server, model = sim.run({"script": script}, server=bin_dir()).runs
    assert model["differences"] == []
    assert len(server["sessions"]["l"]["received"]) > 30
    assert {state for _, state in server["errors"]} == {
        "22012", "22023", "25001", "25006", "25P01", "25P02", "3B001", "42601",
    }  # fmt: skip


def test_a_disagreement_with_the_server_exits_1_at_its_point_of_the_sweep(cli, write):
    path = write("""
        script: [{l: LISTEN c}, {n: NOTIFY c}]
        sweep: {script.1.n: [NOTIFY c, NOTIFY other]}
    """)
    assert cli(path, "--server", bin_dir()).status == 0
    other = "pg19" if server_protocol(bin_dir()) == "pg18" else "pg18"
    ran = cli(path, "--server", bin_dir(), "--protocol", other, "--json")
    assert ran.status == 1
    assert [(run["source"], bool(run.get("differences"))) for run in ran.json["runs"]] == [
        ("server", False), ("model", False), ("server", False), ("model", True),
    ]  # fmt: skip


def test_key_words_are_quoted_as_on_the_server(cluster):
    with cluster.connect() as connection:
        rows = connection.execute("SELECT word, catcode <> 'U' FROM pg_get_keywords()").fetchall()
    wrong = {word for word, quoted in rows if is_keyword(word) != quoted}
    assert len(rows) > 400 and wrong <= {"json"}  # it has changed its category


def test_pgbench_expressions(cluster, tmp_path):
    file = tmp_path / "formulas.sql"
    file.write_text("".join(f"\\set x debug({each})\n" for each in FORMULAS))
    command = [bin_dir() / "pgbench", "-n", "-t1", "-f", file, cluster.conninfo()]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    real = re.findall(r"debug\(.*\): (?:\w+ )?(\S+)", ran.stderr)
    ours = []
    for each in FORMULAS:
        variables = {}
        list(parse(f"\\set x {each}").run(variables, Random(1)))
        ours.append(spell(variables["x"]).lower())
    assert dict(zip(FORMULAS, ours, strict=True)) == dict(zip(FORMULAS, real, strict=True))
