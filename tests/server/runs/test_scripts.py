import json
import os
import signal

import pytest

from sim.base.errors import InputError, NoVerdict
from sim.core.registry import resolve
from sim.notify.scripts.run import run_script
from sim.scenario import load
from sim.server import backends, differences, run_on_server, side_by_side
from sim.server.reproducers.scenario import as_yaml
from sim.server.runs.connection import ScenarioConnection
from sim.sql.values import INTEGERS
from tests.paths import ROOT
from tests.server.runs.differential import compare_scripts
from tests.sql.spellings import spellings

RECORDINGS = sorted((ROOT / "tests" / "recordings").glob("*.yaml"))


def script(*steps, **keys):
    steps = [dict([step.split(": ", 1)]) for step in steps]
    return load({"protocols": ["pg18"], "script": steps, **keys}).points[0]


def own_model(cluster):
    return resolve(cluster.build.protocol)


def assert_agrees(scenario, cluster):
    run = run_on_server(scenario, cluster)
    assert differences(run, run_script(scenario, own_model(cluster))) == []
    assert run["violations"] == []
    return run


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
def test_the_server_repeats_its_recording(cluster, path):
    scenario = load(path).points[0]
    if scenario.settings.for_server() and cluster.build.major < 17:
        with pytest.raises(InputError, match=r"yaml:2: .* has no setting max_notify_queue_pages"):
            run_on_server(scenario, cluster)
        return
    run = run_on_server(scenario, cluster)
    outcomes = json.loads(path.with_suffix(".json").read_text())
    (recorded,) = (each for each in outcomes if run["protocol"] in each["protocols"])
    assert run["source"] == "server" and "signals" not in run["totals"]
    assert run["violations"] == []
    assert run["errors"] == recorded["errors"]
    assert dict(run["queue_usage"]) == pytest.approx(dict(recorded["queue_usage"]), rel=1e-6)
    for name, session in run["sessions"].items():
        assert session["wakeups"] == recorded["wakeups"][name]
        heard = [[s, c, text[:12], len(text.encode())] for s, c, text in session["received"]]
        assert heard == recorded["received"][name]


def test_generated_scripts_agree(cluster):
    campaign = compare_scripts(cluster, own_model(cluster), count=25, seed=1, shrink_seconds=10)
    bad = campaign.disagreement
    assert not bad, f"{as_yaml(bad.scenario)}\n{side_by_side(bad.server_run, bad.model_run)}"
    assert len(campaign.agreed) == 25
    assert campaign.seen["deliveries"] > 25 and campaign.seen["wakeups"] > 25


def test_generated_scripts_catch_a_wrong_model(cluster, write):
    own = cluster.build.protocol
    wrong = resolve("pg19" if own == "pg18" else "pg18")
    bad = compare_scripts(cluster, wrong, count=60, seed=1, shrink_seconds=0).disagreement
    assert bad and differences(bad.server_run, bad.model_run)
    assert_agrees(load(write(as_yaml(bad.scenario)), protocols=[own]).points[0], cluster)


def test_generated_statements_catch_a_wrong_reader(cluster, monkeypatch):
    monkeypatch.setitem(INTEGERS, "integer", 1 << 63)  # as if it could not overflow
    strategy = spellings(major=cluster.build.major)
    options = {"count": 30, "seed": 1, "shrink_seconds": 0, "strategy": strategy}
    assert compare_scripts(cluster, own_model(cluster), **options).disagreement


def test_what_ends_a_transaction_or_a_session(cluster):
    kill = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE query = 'LISTEN c'"
    # On a busy machine a shorter timeout can strike before the client has read the reply.
    idle = "BEGIN \\; SET idle_in_transaction_session_timeout = 500;\n\\sleep 1500 ms"
    scenario = script(
        "l: LISTEN c", "k: LISTEN c; SELECT 1", "n: NOTIFY c \\; NOTIFY c",
        "n: SET statement_timeout = 10 \\; NOTIFY c \\; SELECT pg_sleep(9)", f"n: {kill}",
        f"k: {idle}", "n: NOTIFY c",
        "l: LISTEN c", "l: LISTEN c", "n: DELETE FROM jobs", "n: NOTIFY c",
        settings={"default_transaction_read_only": True},
    )  # fmt: skip
    run = assert_agrees(scenario, cluster)
    assert run["ended"] == [[4, "l", "57P01"], [5, "k", "25P03"]]
    assert run["errors"] == [[3, "57014"], [7, "57P01"], [9, "25006"]]


def test_a_transaction_reads_pg_stat_activity_once(cluster):
    kill = "n: SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE query = 'LISTEN c'"
    again = ("l: LISTEN c", "l: LISTEN c")
    run = assert_agrees(script(again[0], "n: BEGIN", kill, *again, kill, "n: END", kill), cluster)
    assert run["ended"] == [[2, "l", "57P01"], [7, "l", "57P01"]]


def test_differences_are_marked(cluster):
    scenario = script("l: LISTEN c", "k: LISTEN d", "n: NOTIFY c, 'a'", 'n: NOTIFY ""')
    server, model = run_on_server(scenario, cluster), run_script(scenario, own_model(cluster))
    assert "<-" not in side_by_side(server, model)
    model["sessions"]["k"]["wakeups"] += 1
    model["sessions"]["l"]["received"] = [[2, "c", "\x1b[2J"]]
    model["errors"], model["queue_usage"] = [], [[1, 0.5]]
    found = [each["what"] for each in differences(server, model)]
    assert found == [
        "errors",
        "statement 3: error",
        "statement 1: queue usage",
        "l: delivery 1",
        "k: wakeups",
    ]
    text = side_by_side(server, model)
    assert text.count("<- differs") == 5 and "disagree in 5 places" in text and "\x1b" not in text


@pytest.mark.parametrize("proc", [True, False])
def test_it_settles_with_and_without_proc(cluster, monkeypatch, tmp_path, proc):
    if not proc:
        monkeypatch.setattr(backends, "PROC", tmp_path)
    more_than_a_socket = "SELECT pg_notify('c', rpad(i::text, 7000)) FROM generate_series(1, 300) i"
    scenario = script(
        "l: LISTEN c", "k: LISTEN c", "k: BEGIN", "k: RELEASE nothing", f"n: {more_than_a_socket}",
        "k: COMMIT", "l: \\q", "n: SELECT round(pg_notification_queue_usage())", "l: LISTEN c",
    )  # fmt: skip
    run = assert_agrees(scenario, cluster)
    assert run["totals"]["deliveries"] == 600


def test_listeners_do_not_overtake_the_notifier(cluster):
    """They would read before it advances the tail, and the second batch would then fit."""
    if cluster.build.major < 17:
        pytest.skip("max_notify_queue_pages came with PostgreSQL 17")
    pages = "SELECT pg_notify('d', rpad(i::text, 7000)) FROM generate_series(1, {}) i".format
    steps = ("l: LISTEN c", f"n: {pages(8)}", f"n: {pages(60)}")
    run = assert_agrees(script(*steps, settings={"max_notify_queue_pages": 64}), cluster)
    assert run["protocol"] != "pg18" or run["errors"] == [[2, "54000"]]


def test_tables_variables_and_odd_names(cluster):
    scenario = script(
        "l: SET trace_notify = off; LISTEN c",
        "n: \\set v random(1, 1000000)\nSELECT pg_notify('c', ':v')",
        "n: BEGIN; UPDATE jobs SET state = 1; SELECT * FROM nowhere; NOTIFY c; COMMIT",
        "n: BEGIN READ ONLY; DELETE FROM jobs; NOTIFY c; COMMIT",
        "n: SELECT pg_read_file('PG_VERSION'); DROP TABLE stand_in",
        'o: NOTIFY "x\n1 DEBUG:  ProcessIncomingNotify"',
        databases={"o": 'template0"; --'},
    )
    run = assert_agrees(scenario, cluster)
    assert run["errors"] == [[3, "25006"], [3, "25P02"]] and run["totals"]["deliveries"] == 2
    assert len(run["replaced"]) == 6 and "SELECT * FROM nowhere" in run["assumed"]


def test_a_crash_gives_no_verdict(cluster, monkeypatch):
    send = ScenarioConnection.send

    def crash(client, statements):
        if statements[0].notify:
            os.kill(client.pid, signal.SIGKILL)
        send(client, statements)

    scenario = script("l: LISTEN c", "n: NOTIFY c")
    with monkeypatch.context() as patch, pytest.raises(NoVerdict, match="terminated by signal 9"):
        patch.setattr(ScenarioConnection, "send", crash)
        run_on_server(scenario, cluster)
    assert_agrees(scenario, cluster)
