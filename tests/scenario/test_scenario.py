"""Reading scenario files: as people save them, when they are wrong, and past the limits."""

import json

import pytest

import sim
from sim.scenario import bundled_scenarios, load
from sim.scenario.fields import parse_rate, parse_size

SCRIPT = "protocols: [pg18]\nscript:\n  - l: LISTEN é\n  - n: NOTIFY é, 'ü'\n"
STEP = "script:\n  - l: LISTEN c\n"
GROUP = "sessions:\n  w:\n    loop: NOTIFY c\n"
BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(30)
)
CHAIN = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99))


@pytest.mark.parametrize(
    "content",
    [
        SCRIPT.replace("\n", "\r\n").encode(),
        SCRIPT.encode("utf-8-sig"),
        SCRIPT.replace("\n", "\r\n").encode("utf-16"),
        SCRIPT.encode("utf-16-be"),
        SCRIPT.replace("pg18", "PG18").replace("LISTEN", "Listen").encode(),
        f"---\n{SCRIPT}...\n".encode(),
        json.dumps({"protocols": "pg18", "script": [{"l": "LISTEN é"}, {"n": "NOTIFY é, 'ü'"}]}),
    ],
)
def test_files_as_people_save_them(write, content):
    assert sim.run(write(content)).runs == sim.run(write(SCRIPT, "clean.yaml")).runs


def test_any_word_can_name_a_session(write):
    names = ["n", "y", "on", "no", "1", "01", "null", "true"]
    steps = "".join(f"  - {name}: LISTEN c\n" for name in names)
    path = write(f"databases: {{1: 2, on: off}}\nscript:\n{steps}  - n: NOTIFY c\n")
    sessions = sim.run(path).runs[0]["sessions"]
    assert list(sessions) == names
    assert [name for name in names if not sessions[name]["deliveries"]] == ["on", "1"]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("", 1, "the file is empty"),
        ("# nothing\n", 1, "the file is empty"),
        ("- l: LISTEN c\n", 1, "expected keys, not a list"),
        ("seed: 1\n", 1, "needs `script` or `sessions`"),
        (STEP + "sessions: {a: {}}\n", 3, "not both"),
        (STEP + "protocol: [pg18]\n", 3, "did you mean 'protocols'"),
        ("duration: 1s\npoll: 5s\n", 2, "a key of `model: worker`"),
        ("seed: 1\nscirpt: []\n", 2, "did you mean 'script'"),
        (STEP + "protocols:\n  - pg18\n  - hybird\n", 5, "did you mean 'hybrid'"),
        (STEP + "protocols: []\n", 3, "protocols: list from 1"),
        (STEP + "protocols: [{base: pg19, writer_lok: none}]\n", 3, "did you mean 'writer_lock'"),
        (STEP + "plugin: evil.py\n", 3, "unknown key 'plugin'"),
        (STEP + "settings:\n  max_notify_queue_page: 64\n", 4, "mean 'max_notify_queue_pages'"),
        (STEP + "settings:\n  max_notify_queue_pages: 63\n", 4, "at least 64"),
        (STEP + "settings:\n  notify_buffers: 1 parsec\n", 4, "as a size"),
        (STEP + "  - n: LISTEN c\nsettings: {max_connections: 1}\n", 4, "has 2 sessions"),
        (STEP + "databases: {ll: db}\n", 3, "did you mean 'l'"),
        (STEP + "duration: 1s\n", 3, "a script has no clock"),
        (STEP + "seed: true\n", 3, "expected a whole number"),
        (STEP + "model: notfy\n", 3, "did you mean 'notify'"),
        (STEP + "script: []\n", 3, "already on line 1"),
        (STEP + "---\nseed: 1\n", 3, "second YAML document"),
        (STEP + "  - LISTEN c\n", 3, "expected `session: SQL`"),
        (STEP + "  - n:\n", 3, "not nothing"),
        (STEP + "    n: NOTIFY c\n", 2, "one step has one session"),
        (STEP + "  - n: |\n      BEGIN;\n      NOTFY c;\n", 5, "did you mean 'NOTIFY'"),
        (STEP + "  - n: NOTIFY c_:client_id\n", 3, "unknown variable"),
        (STEP + "  - n: NOTIFY c, 'a #1'\n", 3, "YAML took ' #' for a comment"),
        (STEP + "  - n: NOTIFY c, '{\"a\": 1}'\n", 3, "in a block"),
        (STEP + "\t- n: NOTIFY c\n", 3, "tabs"),
        (STEP + '  - n: "\\ud800"\n', 3, "half of a character"),
        (STEP + "  - n: {file: missing.sql}\n", 3, "there is no file"),
        (STEP + "seed: !!python/object/apply:os.getpid []\n", 3, "tag"),
        (GROUP, 3, "never ends"),
        (GROUP + "duration: 5\n", 4, "as a duration"),
        (GROUP + "    rate: 5 per moon\nduration: 1s\n", 4, "as a rate"),
        (GROUP + "    cuont: 2\nduration: 1s\n", 4, "did you mean 'count'"),
        (GROUP + "    count: -1\nduration: 1s\n", 4, "at least 0"),
        (GROUP + "duration: 1s\nsweep: {sessions.x.count: [1]}\n", 5, "unknown group 'x'"),
        (GROUP + "duration: 1s\nsweep:\n  sessions.w.count: [1, two]\n", 6, "whole number"),
        (GROUP + "duration: 1s\nsweep:\n  durration: [1s]\n", 6, "did you mean 'duration'"),
        (GROUP + "duration: 1s\nsweep: {seed: 1}\n", 5, "expected a list"),
        # The limits.
        (GROUP + "    count: 1000000000\nduration: 1s\n", 4, "limit of 100,000"),
        (STEP + "  - n: SELECT pg_notify('c', repeat('x', 10000000000))\n", 3, "over the limit"),
        (STEP + "  - n: {repeat: 1000000000, sql: NOTIFY c}\n", 3, "limit of 100,000"),
        (STEP + "  - n: {repeat: 9999, sql: {repeat: 999, sql: BEGIN}}\n", 3, "limit of 4 MiB"),
        (STEP + f"sweep:\n  a: &a {list(range(99))}\n  b: *a\n  c: *a\n", 3, "10,000 points"),
        ("seed: " + "[" * 100_000, 1, "nested deeper"),
        (CHAIN, 33, "nested deeper"),
        (BOMB, 6, "aliases written out"),
        ("a: &a [*a]\n", 1, "no finished anchor"),
        ("seed: " + "9" * 5000 + "\n" + STEP, 1, "seed"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_bad_input_exits_2_with_file_line_and_cause(cli, write, text, line, cause):
    path = write(text.encode())
    status, out, err = cli(path, "--json")
    assert (status, out) == (2, "")
    assert err.startswith(f"notifysim: error: {path}:{line}: ")
    assert cause in err


def test_files_that_are_no_scenario(cli, write, tmp_path):
    for path, cause in [
        (write(b"#" * (5 << 20), "big.yaml"), "larger than the limit"),
        (write(b"\x89PNG\xff\xfe", "picture.yaml"), "not UTF-8"),
        (tmp_path / "missing.yaml", "No such file"),
        (tmp_path, "directory"),
        ("ping-pnog", "did you mean 'ping-pong'"),
    ]:
        ran = cli(path)
        assert (ran.status, cause in ran.err) == (2, True), ran.err


def test_an_error_in_an_sql_file_names_that_file(cli, write):
    sql = write("BEGIN;\r\nNOTIFY;\r\n".encode("utf-16"), "loop.sql")
    assert f"{sql}:2: syntax error" in cli(write(STEP + "  - n: {file: loop.sql}\n")).err


def test_sql_in_parts(write):
    parts = ["BEGIN -- now", {"repeat": 2, "sql": "NOTIFY c, ':i'"}, {"file": "end.sql"}]
    write("COMMIT", "end.sql")
    path = write(json.dumps({"script": [{"l": "LISTEN c"}, {"n": parts}]}))
    listener = sim.run(path).runs[0]["sessions"]["l"]
    assert (listener["wakeups"], listener["received"]) == (1, [[1, "c", "0"], [1, "c", "1"]])


def test_sweeps_overrides_and_aliases(write):
    path = write("""
        duration: 1ms
        sessions:
          a: &idle {count: 1, setup: LISTEN c}
          b: {<<: *idle, count: 2}
          c: *idle
        sweep: {sessions.a.count: [3, 4], seed: [7, 8]}
    """)

    def points(**options):
        return [
            (*(group.count for group in each.workload.sessions.values()), each.seed)
            for each in load(path, **options).points
        ]

    assert points() == [(3, 2, 1, 7), (3, 2, 1, 8), (4, 2, 1, 7), (4, 2, 1, 8)]
    assert points(overrides={"seed": 9, "sweep.sessions.a.count": [5]}) == [(5, 2, 1, 9)]


def test_settings_take_postgresql_spellings(write):
    given = "{FSYNC: off, synchronous_commit: local, notify_buffers: 1MB, commit_delay: 10}"
    path = write(f"{STEP}settings: {given}")
    assert load(path).points[0].settings.for_server() == {
        "fsync": "off", "synchronous_commit": "on", "notify_buffers": "128", "commit_delay": "10",
    }  # fmt: skip
    path = write(f"{STEP}settings: {{work_mem: 1MB}}")
    assert "work_mem" in sim.run(path).runs[0]["notes"][0]


def test_units():
    assert list(map(parse_rate, ["500/s", "30 / min", "1/10ms", "2k/s"])) == [500, 0.5, 100, 2000]
    assert list(map(parse_size, [12, "2kB", "1.5 MiB"])) == [12, 2048, 3 << 19]


@pytest.mark.parametrize("name", bundled_scenarios())
def test_bundled_scenarios_load_from_anywhere(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load(name).inputs["description"]
