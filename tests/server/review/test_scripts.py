"""Generated scripts: what they reach, what their checks catch, and their reproducers."""

import shutil
import subprocess

import pytest

import sim
from sim.api.export import export
from sim.server import coverage
from sim.server.scripts import traces
from sim.server.scripts.generate import generated
from sim.server.scripts.run import Runner
from sim.server.scripts.script import CHANNELS, QUIT, USAGE, Line, Script, statement_of
from sim.server.template import Copy
from tests.marks import long_unless
from tests.server.builds import ILLEGAL, LOOP, RETURN_0, last_line_of

FLOOD = "SELECT pg_notify('b', repeat('x', 7990) || i) FROM generate_series(1, 34) i"


def script(*lines):
    return Script(tuple(Line(*each.split(": ", 1)) for each in lines))


@pytest.fixture(scope="module")
def runner(sound):
    with Copy(sound) as cluster:
        yield Runner(cluster)


def test_they_go_past_every_small_limit():
    scripts = [generated(1, number, small_queue=True) for number in range(48)]
    statements = [statement_of(sql) for s in scripts for _, sql in s.lines if sql != QUIT]
    notes = [note for each in statements for note in each.notify]
    assert max(len(each.payload.encode()) for each in notes) == 7999
    assert max(len(each.channel.encode()) for each in notes) == 63
    assert {15, 16, 17} <= {len(each.notify) for each in statements}
    assert max(len(each.sessions) for each in scripts) > 17
    assert {"SAVEPOINT", "RELEASE", "ROLLBACK TO", "UNLISTEN *"} <= {s.kind for s in statements}
    assert scripts[0] == generated(1, 0, small_queue=True) != generated(2, 0, small_queue=True)


@pytest.mark.parametrize("number", long_unless(lambda number: number < 8, range(32)))
def test_a_release_passes_them(runner, number):
    played = runner.play(generated(3, number, small_queue=runner.cluster.build.major >= 17))
    assert any(row.heard for row in played.rows) or played.script.max_pages == 64
    assert not played.finding or played.finding.fault == "full-queue"


LEFT = ("l: LISTEN a", "l: UNLISTEN a")
BUGS = [
    ("SendProcSignal", RETURN_0, "NoStranded", ("l: LISTEN a", "n: NOTIFY a, '1'")),
    ("SendProcSignal", RETURN_0, "NoTailPin", ("l: LISTEN a", f"n: {FLOOD}", f"n: {USAGE}")),
    ("Async_Unlisten", RETURN_0, "AsDocumented", (*LEFT, f"l: {CHANNELS}")),
    ("Async_Unlisten", RETURN_0, "OnlyCommitted", (*LEFT, "n: NOTIFY a")),
    ("Async_UnlistenAll", ILLEGAL, "NoCrash", ("l: LISTEN a", "l: UNLISTEN *")),
    ("pg_notification_queue_usage", LOOP, "NoHang", (f"n: {USAGE}",)),
]  # fmt: skip


@pytest.mark.parametrize(
    ("function", "code", "name", "lines"),
    long_unless(lambda bug: bug[2] != "NoHang", BUGS),
    ids=[bug[2] for bug in BUGS],
)
def test_a_bug_is_caught_and_its_reproducer_tells_the_builds_apart(
    runner, broken, bin_dir, tmp_path, function, code, name, lines
):
    assert not runner.play(script(*lines)).finding
    with Copy(broken(function, code)) as cluster:
        trace = traces.trace_of(Runner(cluster).play(script(*lines)), cluster)
        assert trace["property"] == name
        text = export(trace, ["psql"])["psql"]
        for server, verdict in ((cluster, "BUG: "), (runner.cluster, "Sound: ")):
            server.start()
            assert last_line_of(["psql", "-X", "-f"], text, server, bin_dir, tmp_path).startswith(
                verdict
            )


def test_a_notification_that_the_message_names_is_shown(broken):
    many = "SELECT pg_notify('a', i::text) FROM generate_series(1, 40) i"
    lines = ("l: LISTEN a", "n: BEGIN", f"n: {many}", "n: SAVEPOINT s", "n: NOTIFY a, '77'")
    with Copy(broken("AtSubAbort_Notify")) as cluster:
        played = Runner(cluster).play(script(*lines, "n: ROLLBACK TO s", "n: COMMIT"))
        trace = traces.trace_of(played, cluster)
    assert "'77'" in trace["message"] and "'77'" in trace["steps"][-1]["note"]


def test_a_long_row_of_like_statements_is_shown_short_and_replays_whole(runner):
    many = script(*(f"l: LISTEN c{number}" for number in range(20)))
    trace = traces.trace_of(runner.play(many), runner.cluster)
    assert sum("note" in each for each in trace["steps"]) == 2
    assert traces.script_of(trace) == many


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("DROP TABLE t", "cannot tell what"),
        ("NOTIFY a; NOTIFY b", "one statement"),
        ("\\! true", ""),
        ("NOTIFY", "syntax error"),
    ],
)
def test_a_saved_script_holds_only_what_can_be_judged(runner, sql, cause):
    trace = traces.trace_of(runner.play(script("n: NOTIFY a")), runner.cluster)
    trace["steps"][0]["sql"] = sql
    with pytest.raises(sim.InputError, match=f"t.json: damaged trace: step 1: .*{cause}"):
        traces.script_of(trace, "t.json")


def test_the_lines_that_never_ran_are_read_from_gcov(tmp_path):
    if not (shutil.which("gcc") and shutil.which("gcov")):
        pytest.skip("gcc is not installed")
    source = "int main(int n, char **_) {\n  if (n > 1)\n    return 3;\n  return 0;\n}\n"
    (tmp_path / "async.c").write_text(source)
    for arguments in (["-c", "async.c"], ["async.o", "-o", "postgres"]):
        subprocess.run(["gcc", "--coverage", *arguments], cwd=tmp_path, check=True)
    counters, folder = coverage.counters(tmp_path), tmp_path / "counted"
    subprocess.run([tmp_path / "postgres"], env=coverage.collect(counters, folder), check=True)
    missed = {n: line.text for n, line in coverage.read(counters, folder).items() if not line.ran}
    assert missed == {3: "return 3;"} and not counters.exists()
