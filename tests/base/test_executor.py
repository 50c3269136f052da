import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import sim
from sim.base import plugins
from sim.base.errors import InputError, NoVerdict
from sim.base.executor import run_tasks
from sim.base.journal import digest
from sim.core import registry

SWEEP = {
    "protocols": ["pg18", "pg19"],
    "duration": "5ms",
    "sessions": {"l": {"setup": "LISTEN c"}, "w": {"rate": "9000/s", "loop": "NOTIFY c"}},
    "sweep": {"sessions.l.count": [1, 5], "costs.signal": ["1us", "50us"]},
}
PLUGIN = "import sim\nMINE = sim.derive('pg19', name='mine', cleanup_delay={})\n"


def logged(task):
    """Notes each call. The first call of a task that has a `fate` meets it."""
    folder, number, fate = task
    log = Path(folder, f"{number}.calls")
    first = not log.exists()
    with log.open("a") as file:
        file.write("x")
    if fate == "dies" or (first and fate == "dies once"):
        os.kill(os.getpid(), signal.SIGKILL)
    if first and fate == "fails once":
        raise InputError("no good", "s.yaml", 7)
    return {"square": number * number}


def tasks(folder, fates):
    return [(str(folder), number, fates.get(number)) for number in range(6)]


def calls(folder):
    return [len(path.read_text()) for path in sorted(folder.glob("*.calls"))]


def delay_of(name):
    return registry.resolve(name).cleanup_delay


SQUARES = [{"square": number * number} for number in range(6)]


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
        worker_dashboard_address=None, scheduler_kwargs={"dashboard": False},
    ) as local:  # fmt: skip
        yield local.scheduler_address


@pytest.fixture
def plugin(write):
    def load(delay):
        plugins.loaded.clear()
        registry.load_plugin(write(PLUGIN.format(delay), "mine.py"))

    yield load
    plugins.loaded.clear()


def test_a_sweep_is_the_same_in_one_process_in_several_and_on_dask(cluster):
    alone = sim.run(SWEEP, jobs=1).runs
    # The points must differ, or results in the wrong order would pass. Commit latency will not do:
    # when every listener is interested, pg18 and pg19 send the same signals.
    assert len({run["latency"]["delivery"]["mean_ms"] for run in alone}) == 8
    assert sim.run(SWEEP, jobs=2).runs == alone
    assert sim.run(SWEEP, scheduler=cluster).runs == alone


def test_a_dead_worker_loses_no_finished_task(tmp_path):
    ticks = []
    work = tasks(tmp_path, {5: "dies once"})
    assert run_tasks(logged, work, jobs=2, on_done=lambda: ticks.append(1)) == SQUARES
    assert len(ticks) == 6
    assert calls(tmp_path)[5] == 2
    assert calls(tmp_path)[:5].count(1) >= 2


def test_a_dead_dask_worker_loses_nothing(tmp_path, cluster):
    assert run_tasks(logged, tasks(tmp_path, {3: "dies once"}), scheduler=cluster) == SQUARES


def test_a_task_that_always_kills_its_worker_is_no_verdict(tmp_path):
    with pytest.raises(NoVerdict, match="died"):
        run_tasks(logged, tasks(tmp_path, {5: "dies"}), jobs=2, journal=tmp_path / "journal")
    assert len(list((tmp_path / "journal").iterdir())) >= 3


def test_errors_cross_intact(tmp_path, cluster):
    for number, where in enumerate([{"jobs": 2}, {"scheduler": cluster}]):
        (folder := tmp_path / str(number)).mkdir()
        with pytest.raises(InputError) as error:
            run_tasks(logged, tasks(folder, {1: "fails once"}), **where)
        assert str(error.value) == "s.yaml:7: no good"


def test_an_interrupted_sweep_resumes_and_redoes_a_damaged_point(tmp_path):
    work, journal = tasks(tmp_path, {4: "fails once"}), tmp_path / "journal"
    with pytest.raises(InputError):
        run_tasks(logged, work, jobs=1, journal=journal)
    (damaged,) = (each for each in journal.iterdir() if '"square": 9' in each.read_text())
    damaged.write_text(damaged.read_text().replace('"square": 9', '"square": 8'))
    assert run_tasks(logged, work, jobs=1, journal=journal) == SQUARES
    assert calls(tmp_path) == [1, 1, 1, 2, 2, 1]


def test_a_changed_plugin_reaches_workers_and_spoils_the_journal(tmp_path, plugin, cluster):
    for delay in (5, 6):
        plugin(delay)
        assert run_tasks(delay_of, ["mine"] * 2, jobs=2, journal=tmp_path / "j") == [delay] * 2
        assert run_tasks(delay_of, ["mine"], scheduler=cluster) == [delay]


def test_a_changed_profile_or_script_changes_the_key(write):
    def key(cores, sql):
        write(f"cores: {cores}", "p.yaml")
        write(sql, "loop.sql")
        file = write("profile: p.yaml\nduration: 1s\nsessions: {w: {loop: {file: loop.sql}}}")
        return digest(sim.scenario.load(file).points[0])

    assert key(2, "NOTIFY a") == key(2, "NOTIFY a")
    assert len({key(2, "NOTIFY a"), key(3, "NOTIFY a"), key(2, "NOTIFY b")}) == 3


def test_a_bad_address_is_bad_input():
    pytest.importorskip("distributed")
    with pytest.raises(InputError, match="address"):
        run_tasks(abs, [1], scheduler="tcp://127.0.0.1:port")


UNGUARDED = """
import subprocess, sys, pathlib
from sim.base.executor import run_tasks

def slow(number):
    child = subprocess.Popen(["sleep", "60"])
    pathlib.Path(FOLDER, str(child.pid)).touch()
    child.wait()

FOLDER = sys.argv[1]
print("started", flush=True)
try:
    run_tasks(slow, range(4), jobs=2)
except KeyboardInterrupt:
    sys.exit(130)
"""


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_stopping_a_script_stops_its_workers_and_their_children(tmp_path, write, how):
    (started := tmp_path / "started").mkdir()
    command = [sys.executable, write(UNGUARDED, "script.py"), started]
    env = os.environ | {"PYTHONPATH": str(Path(sim.__file__).parent.parent)}
    with subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as script:
        deadline = time.monotonic() + 60
        while len(list(started.iterdir())) < 2 and time.monotonic() < deadline:
            time.sleep(0.05)
        family = psutil.Process(script.pid).children(recursive=True)
        script.send_signal(how)
        out, err = script.communicate(timeout=30)
    assert len(family) >= 4
    assert out == b"started\n"
    assert how == signal.SIGKILL or (script.returncode, err) == (130, b"")
    alive = psutil.wait_procs(family, timeout=2)[1]
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in alive)
