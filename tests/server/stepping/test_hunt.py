import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext, suppress
from pathlib import Path

import psutil
import pytest

import sim
from sim.api import stepping as api
from sim.search.hunt import RANDOM, Item
from sim.server import hunt
from sim.server.hunt import search_batch
from sim.server.stepping import binary, tracer
from sim.server.stepping.races import races
from sim.server.stepping.situations import Situation
from sim.server.trials import RACES, HuntOptions
from tests.server.builds import ILLEGAL, RETURN_0
from tests.server.stepping.helpers import play


@pytest.fixture
def search(stepper, monkeypatch):
    """Batches on the shared cluster, to spare an initdb each."""
    server = stepper.cluster.server
    monkeypatch.setattr("sim.server.trials.stepping", lambda _: nullcontext(stepper))

    def run(situation, numbers, **options):
        wanted = HuntOptions(1, Situation.of(situation, {}), **options)
        items = [Item(RANDOM if numbers else RACES, n) for n in numbers or range(len(races()))]
        return search_batch(server, wanted, items)

    return run


def test_a_hunt_finds_shrinks_saves_and_draws_a_bug(cli, bin_dir, sabotage, tmp_path):
    sabotage("LockSharedObject", RETURN_0)
    flags = ["--situation", "steady", "--fail-fast", "--jobs", "1", "--json", "--out", tmp_path]
    ran = cli("hunt", "--server", bin_dir, *flags)
    (check,) = json.loads(ran.out)["checks"]
    assert (ran.status, check["source"]) == (1, "server")
    assert "holds" not in check["properties"].values()
    trace = check["counterexamples"]["CommitOrder"]
    assert [each["step"] for each in trace["steps"]].count("PreCommit") == 2
    assert "queue, by page" in sim.draw(trace)
    assert "against commit order" in (tmp_path / "report.html").read_text()

    file = tmp_path / "traces" / "server-steady-CommitOrder.json"
    assert "add --server" in cli("replay", file).out
    ran = cli("replay", file, "--server", bin_dir, "--json")
    server = json.loads(ran.out)["server"]
    assert (ran.status, server["followed"]) == (1, len(trace["steps"]))
    assert server["trace"]["steps"] == trace["steps"]


def test_a_hunt_goes_on_after_a_crash(search, sabotage):
    sabotage("SimpleLruTruncate", ILLEGAL)
    tally = search("steady", range(8))
    (kind,) = tally.shortest
    assert kind.property == "NoCrash" and tally.first[kind] < tally.tried[RANDOM]
    assert tally.shortest[kind].trace["steps"][-1]["step"] == "Truncate"


def test_the_bundled_races_show_nothing_new_in_a_release_and_a_bug_at_once(
    search, stepper, sabotage
):
    tally = search("anything", None)
    assert tally.tried[RACES] == len(races()) > 40
    assert all(kind.known for kind in tally.shortest)

    sabotage("SendProcSignal", RETURN_0)
    stepper.stop()  # its sessions have been patched already
    tally = search("anything", None, fail_fast=True)
    assert [kind.property for kind in tally.shortest] == ["NoStranded"]


def test_workers_change_no_schedule(bin_dir, monkeypatch):
    monkeypatch.setattr(hunt, "BATCH", 10)
    one, two = (
        api.hunt_server(bin_dir, situations="steady", examples=20, jobs=jobs) for jobs in (1, 2)
    )
    assert one.checks == two.checks and one.exit_status == 0
    assert one.checks[0]["schedules"] == 20 and len(one.checks[0]["properties"]) == 8


def test_the_server_keeps_in_step_with_its_own_model_only(search, stepper):
    own = stepper.cluster.build.protocol
    tally = search("anything", range(50), protocol=sim.protocol(own))
    assert tally.steps > 1500 and all(kind.known for kind in tally.shortest)

    other = sim.protocol("pg18" if own == "pg19" else "pg19")
    (case,) = search("steady", range(20), protocol=other, fail_fast=True).shortest.values()
    assert case.kind.property == "Conformance"
    assert f"departs from {other.name} at step {len(case.trace['steps'])}" in case.trace["message"]


@pytest.mark.parametrize(
    ("number", "jobs"), [(signal.SIGINT, 1), (signal.SIGINT, 2), (signal.SIGKILL, 1)]
)
def test_nothing_is_left_after_a_signal(bin_dir, number, jobs):
    folder = Path(tempfile.mkdtemp(dir="/tmp"))
    folder.chmod(0o777)
    command = [sys.executable, "-m", "sim", "hunt", "--server", bin_dir, "--jobs", str(jobs)]
    env = os.environ | {"TMPDIR": str(folder)}
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as process:
        family = set()

        def a_backend_is_paused():
            with suppress(psutil.Error):
                family.update(psutil.Process(process.pid).children(recursive=True))
                live = (each for each in family if each.is_running())
                return any(each.status() == psutil.STATUS_TRACING_STOP for each in live)

        try:
            wait_until(a_backend_is_paused)
        finally:
            process.send_signal(number)
        assert "Traceback" not in process.communicate(timeout=120)[1]
    wait_until(lambda: not any(map(alive, family)) and not any(folder.iterdir()))
    shutil.rmtree(folder)


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_only_a_backend_of_our_own_server_is_traced(stepper):
    play(stepper, "n NOTIFY a")
    with pytest.raises(sim.NoVerdict, match="not a backend of the server that we started"):
        tracer.Tracee(stepper.cluster.postmaster, stepper.cluster.postmaster)


def test_where_tracing_is_not_permitted(stepper, monkeypatch):
    def refuse(*_):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr(tracer.Tracee, "_ptrace", refuse)
    with pytest.raises(sim.NoVerdict, match=r"not permitted to trace.*(SYS_PTRACE|ptrace_scope)"):
        play(stepper, "n NOTIFY a")


def test_a_missing_symbol_is_named(bin_dir, monkeypatch):
    monkeypatch.setattr(binary, "_REQUIRED", ("LWLockAcquire", "RenamedByThePatch"))
    with pytest.raises(sim.NoVerdict, match="does not export RenamedByThePatch"):
        binary.read(bin_dir / "postgres", 0)


def test_another_platform_has_no_verdict(cli, monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    ran = cli("hunt", "--server", "anywhere")
    assert ran.status == 3 and "needs Linux on x86-64" in ran.err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--server", ".", "--entries", "3"], "--entries bounds a model"),
        (["--server", ".", "--examples", "2000000"], "at most 1,000,000"),
        (["--server", ".", "--baseline", "pg18"], "use --protocol"),
        (["--server", ".", "pg18", "pg19"], "one protocol at a time"),
        (["--server", ".", "--situation", "stedy"], "did you mean 'steady'"),
        (["pg18", "--setting", "a=1"], "--setting needs --server"),
    ],
)
def test_flags_that_do_not_fit(cli, flags, cause):
    ran = cli("hunt", *flags)
    assert ran.status == 2 and cause in ran.err
