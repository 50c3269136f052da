import re
import subprocess
from pathlib import Path

import pytest

from sim.base.errors import InputError
from sim.core.registry import resolve
from sim.notify.scripts.run import run_script
from sim.scenario import load
from sim.server.build import environment
from sim.server.reproducers.isolation import isolation_spec
from tests.paths import ROOT

AWKWARD = [
    {'step "x" }': 'LISTEN "a}b"'},
    {"session": "LISTEN c /* } */"},
    {"n": "SELECT pg_notify(/* } */ 'a}b', '{\"k\": \"it''s \\\\\"}')"},
    {"n": "BEGIN; INSERT INTO jobs VALUES ('}'); NOTIFY c, $$}$$; \\sleep 1 ms\nCOMMIT"},
    {"session": "BEGIN; \\q"},
    {"n": "NOTIFY c, 'unheard'"},
    {"session": "LISTEN c"},
    {"n": "NOTIFY c, 'again'; BEGIN; INSERT INTO jobs DEFAULT VALUES"},
]


def scenario_of(source):
    return load(source, protocols=["pg18"]).points[0]


@pytest.fixture
def isolationtester(cluster):
    command = [cluster.build.bin_dir / "pg_config", "--pkglibdir"]
    lib = Path(subprocess.check_output(command, text=True).strip())
    program = lib / "pgxs" / "src" / "test" / "isolation" / "isolationtester"
    if not program.exists():
        pytest.skip("this build has no isolationtester")

    def run(scenario):
        cluster.start(scenario.settings.for_server())
        cluster.connect(superuser=True).execute("DROP DATABASE IF EXISTS spec")
        cluster.connect(superuser=True).execute("CREATE DATABASE spec")
        ran = subprocess.run(
            [program, f"{cluster.conninfo(superuser=True)} dbname=spec"],
            input=isolation_spec(scenario), env=environment(), capture_output=True,
            encoding="utf-8", timeout=60,
        )  # fmt: skip
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    return run


def notifications(output):
    return re.findall(r'^(\w+): NOTIFY "(.*)" with payload "(.*)" from \w+$', output, re.MULTILINE)


def test_awkward_names_and_text_survive(isolationtester):
    output = isolationtester(scenario_of({"script": AWKWARD}))
    assert "ERROR" not in output and "WARNING" not in output
    assert notifications(output) == [
        ("stepx", "a}b", '{"k": "it\'s \\\\"}'),
        ("session", "c", "}"),
        ("session2", "c", "again"),
    ]


@pytest.mark.parametrize(
    "name", ["relisten_after_unread_signal", "savepoint_notify", "overflow_no_listener_usage"]
)
def test_isolationtester_shows_what_the_model_does(cluster, isolationtester, name):
    scenario = scenario_of(ROOT / "tests" / "recordings" / f"{name}.yaml")
    if scenario.settings.for_server() and cluster.build.major < 17:
        pytest.skip("max_notify_queue_pages came with PostgreSQL 17")
    output = isolationtester(scenario)
    model = run_script(scenario, resolve(cluster.build.protocol))
    assert output.count("ERROR:") == len(model["errors"])
    for session, own in model["sessions"].items():
        heard = [each[1:] for each in notifications(output) if each[0] == session]
        assert heard == [(channel, payload) for _, channel, payload in own["received"]]


def test_what_a_spec_cannot_say_is_refused():
    two = {"databases": {"o": "db2"}, "script": [{"l": "LISTEN c"}, {"o": "NOTIFY c"}]}
    with pytest.raises(InputError, match="one database"):
        isolation_spec(scenario_of(two))
    with pytest.raises(InputError, match="only a script"):
        isolation_spec(scenario_of({"duration": "1s", "sessions": {"l": {"setup": "LISTEN c"}}}))


def test_the_spec_names_the_settings_it_needs():
    data = {"settings": {"max_notify_queue_pages": 64}, "script": [{"n": "NOTIFY c"}]}
    assert "# The server needs max_notify_queue_pages = 64\n" in isolation_spec(scenario_of(data))
