"""`schema`, statements as written, and `import SCENARIO --server`."""

import pytest
import yaml

from sim.base.errors import InputError
from sim.scenario import load
from sim.server import run_on_server
from sim.sql.opaque import BUILT_IN

SCHEMA = """\
\\restrict key
SELECT pg_catalog.set_config('search_path', '', false);
CREATE SCHEMA q;
ALTER SCHEMA q OWNER TO app;
CREATE TABLE public.plain (id serial, lane text);
CREATE TABLE public.late (id int UNIQUE);
COPY public.late (id) FROM stdin;
1
\\.
CREATE FUNCTION q.enqueue(task text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO public.plain (lane) VALUES (task);
  PERFORM pg_notify('work', rpad(lastval()::text, 40));
END $$;
CREATE FUNCTION q.wake() RETURNS void LANGUAGE sql AS $$ SELECT pg_notify('work', 'wake') $$;
CREATE FUNCTION q.subscribe() RETURNS void LANGUAGE plpgsql AS 'BEGIN LISTEN work; END';
CREATE FUNCTION public.ring() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN PERFORM pg_notify('work', new.id::text); RETURN new; END $$;
CREATE CONSTRAINT TRIGGER late AFTER INSERT ON public.late INITIALLY DEFERRED
  FOR EACH ROW EXECUTE FUNCTION public.ring();
NOTIFY work;
"""
SCRIPT = """
    schema: {file: schema.sql}
    script:
      - l: LISTEN work
      - n: SELECT q.enqueue('mail')
      - n: INSERT INTO plain(lane) VALUES ('a'), ('b')
      - n: CREATE TRIGGER t AFTER INSERT ON plain FOR EACH ROW EXECUTE FUNCTION ring()
      - n: INSERT INTO plain(lane) VALUES ('a'), ('b')
      - n: BEGIN; SELECT q.wake(); SELECT q.wake(); COMMIT
      - k: SELECT q.subscribe()
      - n: INSERT INTO late VALUES (2); SELECT 1
      - n: INSERT INTO late VALUES (2)
      - n: SELECT pg_notify('work', id::text) FROM late
      - n: PREPARE p AS SELECT q.enqueue($1) \\; EXECUTE p('x')
"""


def scenario(schema, *steps, **keys):
    script = [{"l": "LISTEN work"}, *({"n": sql} for sql in steps)]
    return load({"schema": schema, "script": script, **keys}).points[0]


def test_what_import_observes_makes_the_model_agree(cli, write, bin_dir, tmp_path):
    write(SCHEMA, "schema.sql")
    path, out = write(SCRIPT), tmp_path / "out"
    assert "under `effects`" in cli(path).err
    assert cli("import", path, "--server", bin_dir, "--out", out).status == 0
    ran = cli(out / "scenario.yaml", "--server", bin_dir, "--json")
    server, model = ran.json["runs"]
    assert (ran.status, model["assumed"], server["replaced"]) == (0, [], [])
    assert [each[0] for each in model["sessions"]["l"]["received"]] == [1, 4, 4, 5, 7, 9, 9, 10, 10]
    assert model["errors"] == [[8, "23505"]]


def test_import_observes_a_workload(cli, write, bin_dir, tmp_path, monkeypatch):
    monkeypatch.setattr("sim.server.runs.observe.ROUNDS", 8)
    loop = "\\set n random(1, 99)\nSELECT q.enqueue(':n');\nSELECT count(*) FROM plain"
    keys = {"schema": SCHEMA, "duration": "1s", "sessions": {"api": {"count": 2, "loop": loop}}}
    ran = cli("import", write(yaml.dump(keys)), "--server", bin_dir, "--out", tmp_path, "--json")
    call, read = ran.json["effects"]
    assert (call["match"], call["writes"]) == ("SELECT q.enqueue(':n')", True)
    assert call["notify"] == [{"channel": "work", "bytes": 40}]
    assert (read["writes"], read["notify"]) == (False, [])
    assert load(tmp_path / "scenario.yaml").points[0].effects[0].work > 0


@pytest.fixture
def observed(cli, write, bin_dir, tmp_path, monkeypatch):
    """The effects that `import` finds, and the model's run with them."""
    monkeypatch.setattr("sim.server.runs.observe.ROUNDS", 12)

    def observe(schema, sessions):
        keys = {"schema": schema, "sessions": sessions, "protocols": ["pg18"]}
        ran = cli(
            "import", write(yaml.dump(keys)), "--server", bin_dir, "--out", tmp_path, "--json"
        )
        return ran.json["effects"], cli(tmp_path / "scenario.yaml", "--json").json["runs"][0]

    return observe


def test_import_sees_whether_a_commit_flushes(observed):
    schema = """
        CREATE UNLOGGED TABLE pending(a int); CREATE UNLOGGED TABLE audited(a int);
        CREATE TABLE logged(a int); CREATE TABLE one AS SELECT 1 a;
        CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN INSERT INTO logged VALUES (1); RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER audit AFTER INSERT ON audited INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION audit()"""
    loops = {
        "BEGIN; INSERT INTO pending VALUES (1); NOTIFY c; COMMIT": False,
        "UPDATE logged SET a = 2 WHERE a = 7": False,
        "INSERT INTO logged VALUES (1)": True,
        "INSERT INTO audited VALUES (1)": True,
        "\\set n :n + 1\nUPDATE one SET a = 1 WHERE :n % 4 = 0": 0.25,
    }
    each = {"transactions": 40, "variables": {"n": 0}}
    effects, run = observed(schema, {f"w{n}": {"loop": sql, **each} for n, sql in enumerate(loops)})
    # The server's own processes may write WAL during one of the twelve runs.
    assert [each["writes"] + 0 for each in effects] == pytest.approx(
        [each + 0 for each in loops.values()], abs=0.1
    )
    assert run["totals"]["wal_commits"] == pytest.approx(90, abs=8)


@pytest.mark.parametrize(
    ("name", "whom", "deliveries"),
    [
        ("pg_backend_pid()", "ORDER BY random() LIMIT 1", 1),
        ("left(md5(random()::text), 9)", "", 6),
        ("nextval('s') % 2", "ORDER BY 1 LIMIT 1", 3),
    ],
)
def test_import_keeps_the_channels_of_sessions_apart(observed, name, whom, deliveries):
    schema = f"""
        CREATE TABLE inboxes(name text); CREATE SEQUENCE s;
        CREATE FUNCTION register() RETURNS void LANGUAGE plpgsql AS $$
        DECLARE own text := 'inbox_' || {name};
        BEGIN INSERT INTO inboxes VALUES (own); EXECUTE 'LISTEN ' || own; END $$"""
    loop = f"SELECT pg_notify(name, 'go') FROM (SELECT name FROM inboxes {whom}) chosen"
    sessions = {
        "l": {"count": 6, "setup": "SELECT register()"},
        "n": {"transactions": 30, "loop": loop},
    }
    assert observed(schema, sessions)[1]["totals"]["deliveries"] == 30 * deliveries


def test_import_needs_a_schema(cli, write, tmp_path):
    ran = cli("import", write("script: [{n: SELECT f()}]"), "--server", tmp_path, "--out", tmp_path)
    assert (ran.status, "needs a `schema`" in ran.err) == (2, True)


def test_a_replaced_statement_never_agrees_and_one_as_written_can_differ(cli, write, bin_dir):
    path = write("script: [{l: LISTEN work}, {n: SELECT q.enqueue('mail')}]")
    effect = "effects=[{match: enqueue, writes: true, notify: [{channel: work, bytes: 9}]}]"
    ran = cli(path, "--server", bin_dir, "--set", effect)
    assert (ran.status, "agree" in ran.out, "stand-ins" in ran.out) == (0, False, True)
    write(SCHEMA, "schema.sql")
    ran = cli(path, "--server", bin_dir, "--set", "schema={file: schema.sql}")
    assert (ran.status, "disagree" in ran.out) == (1, True)


def test_neither_a_schema_nor_a_statement_runs_a_program_or_opens_a_file(cluster):
    mark = cluster.directory / "mark"
    forbidden = [
        f"COPY (SELECT 1) TO PROGRAM 'touch {mark}'",
        f"COPY (SELECT 1) TO '{mark}'",
        "SELECT pg_read_file('PG_VERSION')",
        "CREATE FUNCTION f() RETURNS int LANGUAGE c AS 'none'",
        "SET ROLE postgres",
        "GRANT pg_execute_server_program TO CURRENT_USER",
    ]
    schema = "CREATE ROLE boss SUPERUSER; CREATE ROLE postgres; CREATE ROLE pg_write_server_files"
    run = run_on_server(scenario(schema, *forbidden, "SET ROLE boss", forbidden[0]), cluster)
    assert run["errors"] == [[step, "42501"] for step in (1, 2, 3, 4, 5, 6, 8)]
    with pytest.raises(InputError, match=r"42501.*never runs a program"):
        run_on_server(scenario(forbidden[0]), cluster)
    with pytest.raises(InputError, match=r"psql's \\! is refused"):
        run_on_server(scenario(f"\\! touch {mark}"), cluster)
    assert not mark.exists()


def test_an_error_in_the_schema_names_its_line(cluster, write):
    sql = write("CREATE TABLE t (a int);\n\nCREATE TABLE u (a nonsense);\n", "schema.sql")
    with pytest.raises(InputError, match=r'schema.sql:3: .*type "nonsense" does not exist'):
        run_on_server(scenario({"file": str(sql)}), cluster)


def test_the_functions_taken_as_silent_are_built_in(cluster):
    cluster.start()
    rows = cluster.connect().execute(
        "SELECT proname FROM pg_proc WHERE has_function_privilege(oid, 'execute')"
    )
    assert BUILT_IN - {name for (name,) in rows} == set()
