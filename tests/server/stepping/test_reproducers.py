"""Exported scripts, run by psql and gdb with no notifysim."""

import json
import os
import shutil
from pathlib import Path

import pytest

from sim.api.export import export
from sim.server import Cluster
from sim.server.stepping.traces import trace_of
from tests.server import servers
from tests.server.builds import last_line_of
from tests.server.stepping.helpers import (
    FIRST_LISTEN,
    FULL_QUEUE,
    STAGED_LISTEN,
    TRACES,
    TRUNCATED_READ,
    play,
    saved,
)

RELISTEN, TAIL_PIN = "direct-relisten-NoStranded", "alt1-v20-steady-NoTailPin"


@pytest.fixture(scope="module")
def cluster():
    with Cluster(servers.bin_dir()) as cluster:
        yield cluster


@pytest.fixture
def last_line(cluster, tmp_path, request):
    def run(form, trace, **env):
        if form == "gdb":
            request.getfixturevalue("bin_dir")  # skips where nothing can be traced
            scope = Path("/proc/sys/kernel/yama/ptrace_scope")
            if not shutil.which("gdb"):
                pytest.skip("gdb is not installed")
            if os.geteuid() and scope.exists() and int(scope.read_text()):
                pytest.skip("Yama does not let gdb attach to a process that it did not start")
        small = trace["property"] == "QueueRecovers"
        if small and cluster.build.major < 17:
            pytest.skip("max_notify_queue_pages came with PostgreSQL 17")
        cluster.start({"max_notify_queue_pages": 64} if small else {})
        command = ["psql", "-X", "-f"] if form == "psql" else ["gdb", "-nx", "-batch", "-x"]
        text = export(trace, [form])[form]
        last = last_line_of(command, text, cluster, servers.bin_dir(), tmp_path, **env)
        settings = cluster.connect(superuser=True).execute("SELECT name FROM pg_file_settings")
        assert ("synchronous_standby_names",) not in settings.fetchall()
        return last

    return run


@pytest.mark.parametrize(
    ("form", "name", "verdict"),
    [
        ("psql", FIRST_LISTEN, "BUG: j1 does not receive"),
        ("psql", FULL_QUEUE, "BUG: the last NOTIFY is refused"),
        ("psql", STAGED_LISTEN, "Sound: j1 receives"),
        ("psql", RELISTEN, "Sound: r1 receives"),
        ("psql", TAIL_PIN, "Sound: the queue ends up under 4 pages"),
        ("gdb", FIRST_LISTEN, "BUG: j1 does not receive"),
        ("gdb", TRUNCATED_READ, "Sound: nobody gets"),
    ],
)
def test_a_script_tells_whether_this_server_has_the_bug(last_line, form, name, verdict):
    assert last_line(form, saved(name)).startswith(verdict)


def test_a_servers_own_trace_is_exported_too(stepper, last_line):
    text = "n NOTIFY a; n AppendPage; m Begin; m QueueUsage; m Truncate; j LISTEN a; j Commit"
    run = play(stepper, text, listening="")
    assert last_line("psql", trace_of(run, run.clients.violations["NoLost"])).startswith("BUG")


def test_no_name_in_a_trace_reaches_a_shell():
    text = json.dumps(saved(FIRST_LISTEN))
    for plain in ("a", "j1", "db1"):
        text = text.replace(f'"{plain}"', f'"$(odd {plain})"')
    scripts = export(json.loads(text), ["psql", "gdb"])
    assert len(scripts) == 2 and not any("odd" in each for each in scripts.values())


def test_a_race_that_no_standby_can_hold_points_to_gdb(cli):
    ran = cli("replay", TRACES / f"{TRUNCATED_READ}.json", "--export", "psql")
    assert ran.status == 3 and "use --export gdb" in ran.err


@pytest.mark.parametrize(
    ("name", "bug"),
    [
        (RELISTEN, 'prints the line r1: NOTIFY "a" with payload'),
        (TAIL_PIN, "The bug: the last query returns 3.81e-06"),
        (FULL_QUEUE, "The bug: the last NOTIFY fails"),
    ],
)
def test_an_isolation_spec_says_which_result_is_the_bug(name, bug):
    assert bug in export(saved(name), ["spec"])["spec"].replace("\n# ", " ")
