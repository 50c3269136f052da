"""The commands and the Python interface, as a user meets them."""

import csv
import inspect
import io
import json
import os
import shlex
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

import sim
from sim.notify.scripts import run as script
from tests.paths import ROOT

DEAF = ROOT / "tests" / "recordings" / "relisten_after_unread_signal.yaml"
SMALL = {
    "profile": "m3-max",
    "sessions": {
        "idle": {"count": 3, "setup": "LISTEN idle_:client_id"},
        "l": {"setup": "LISTEN c"},
        "n": {"count": 2, "transactions": 20, "rate": "5000/s", "loop": "NOTIFY c"},
    },
}
PLUGIN = """
    from dataclasses import dataclass, replace
    import sim

    print("chatter")

    @dataclass(frozen=True)
    class Nobody(sim.ByChannel):
        def interested(self, machine, database, txn):
            return {}

    MINE = replace(sim.protocol("lag-only"), name="mine", targets=Nobody())
"""


def start(*arguments, **options):
    command = [sys.executable, "-m", "sim", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=ROOT, text=True, **pipes | options)


def finish(process):
    out, err = process.communicate(timeout=120)
    return process.returncode, out, err


def test_the_first_scenario(cli):
    status, out, _ = cli(ROOT / "scenario.yaml", "--set", "sessions.writers.transactions=20")
    rows = [line.split() for line in out.splitlines() if "  clean  " in line]
    assert status == 0
    assert [row[0] for row in rows] == ["pg18", "hybrid", "pg19"]
    assert all("160" in row for row in rows)
    assert [row[0] for row in rows if row[-1] == "unsafe"] == ["hybrid"]
    assert out.splitlines()[-1].startswith("  python -m sim check hybrid --situation")
    assert "Fewest wakeups:" in out
    assert "predicted" in out
    assert max(map(len, out.splitlines())) <= 80


def test_a_protocol_is_not_praised_for_sending_less():
    sessions = SMALL["sessions"] | {"idle": {"count": 30, "setup": "LISTEN idle"}}
    sessions["n"] = {"loop": "NOTIFY c"}
    result = sim.run(SMALL | {"sessions": sessions, "duration": "3ms"}, jobs=1)
    assert "Fewest wakeups per notification: pg19" in str(result)
    assert "Most transactions a second: pg19" in str(result)


def test_json_has_the_fixed_fields_and_follows_the_seed(cli, write):
    path = write(json.dumps(SMALL | {"sweep": {"sessions.idle.count": [0, 5]}}))
    flags = path, "--json", "--protocol", "PG18", "--jobs", "1"
    first, again, other = (cli(*flags, "--seed", seed).json for seed in (3, 3, 4))
    assert first == again
    assert first["runs"][0]["totals"] != other["runs"][0]["totals"]
    run = first["runs"][1]
    assert (first["format"], run["protocol"], run["seed"]) == (1, "pg18", 3)
    assert run["parameters"] == {"sessions.idle.count": 5}
    assert run["totals"].keys() >= {
        "transactions", "transactions_per_s", "notifications", "deliveries", "signals", "wakeups",
        "needless_wakeups",
    }  # fmt: skip
    assert first["inputs"]["text"] == path.read_text()
    assert first["inputs"]["profile"] == "m3-max"
    assert str(path.parent) not in json.dumps(first)


def test_a_wide_sweep_still_fits_80_columns():
    sweep = {"sweep": {"sessions.idle.count": [0, 5], "cores": [1]}, "replications": 2}
    protocols = ["pg18", "pg19:cleanup_delay=8,writer_lock=append"]
    text = str(sim.run(SMALL | sweep, protocols=protocols, jobs=1))
    assert max(map(len, text.splitlines())) <= 80
    assert "sessions.idle.count = 5, cores = 1" in text
    assert "A model only: pg19:" in " ".join(text.split())


def test_a_violation_prints_its_steps_and_a_command_that_repeats_it(cli, write):
    derived = "protocols: [{base: alt1, name: mine, cleanup_delay: 8}]\n"
    sweep = "sweep: {script.3.n: [\"NOTIFY c, 'it''s'\"]}\n"
    path = write(derived + sweep + DEAF.read_text().split("\n", 1)[1], "it's odd.yaml")
    status, out, _ = cli(path, "--set", "settings.fsync=off")
    assert status == 1
    assert "ChooseTargets (SignalBackends)" in out
    command = shlex.split(out.splitlines()[-1])
    assert command[:3] == ["python", "-m", "sim"]
    (first,), (again,) = cli(path, "--json").json["runs"], cli(*command[3:], "--json").json["runs"]
    assert again["sessions"] == first["sessions"]
    assert again["violations"] == first["violations"] != []
    assert cli(path, "--protocol", "mine").status == 1


def test_out_saves_what_can_be_loaded_and_replayed(cli, tmp_path):
    printed = cli(DEAF, "--protocol", "alt1,pg19", "--out", tmp_path, "--json")
    loaded = sim.load_result(tmp_path)
    assert loaded.data == printed.json
    assert "NoStranded" in str(loaded)
    loaded.runs[0]["violations"][0]["trace"]["geometry"] = None
    (tmp_path / "damaged.json").write_text(loaded.to_json())
    with pytest.raises(sim.InputError, match="damaged:"):
        sim.load_result(tmp_path / "damaged.json")
    (trace,) = (tmp_path / "traces").iterdir()
    assert cli("replay", trace).status == 1
    assert not (tmp_path / "journal").exists()

    mine = tmp_path / "traces" / "mine.json"
    mine.write_text("{}")
    assert cli(DEAF, "--protocol", "pg19", "--out", tmp_path).status == 0
    assert list((tmp_path / "traces").iterdir()) == [mine]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--protocol", "pg91"], "unknown protocol 'pg91'"),
        (["--set", "seed"], "write it like"),
        (["--set", "sed=1"], "--set sed: unknown key 'sed'; did you mean 'seed'?"),
        (["--set", "script.99.l=BEGIN"], "not '99'"),
        (["--set", "script.0.k=LISTN c"], "--set script.0.k: step 0: syntax error at"),
        (["--set", "protocols=[pg18"], "--set protocols: not valid YAML"),
        (["--seed", "-1"], "at least 0"),
        (["--jobs", "0"], "at least 1"),
        (["--out", DEAF], "--out needs a directory"),
        (["--plugin", "missing.py"], "cannot read the file"),
        (["--server", ROOT / "tests"], "postgres"),
    ],
)
def test_bad_flags(cli, flags, cause):
    status, out, err = cli(DEAF, *flags)
    assert (status, out) == (2, "")
    assert cause in err


def test_help_version_and_list(cli):
    assert "exit status" in cli("--help").out
    assert cli().status == 2
    assert cli("--version").out == f"notifysim {sim.__version__}\n"
    assert "did you mean 'check'" in cli("chek", "pg19").err
    listed = cli("list", "--json").json
    assert sum(each["model"] == "notify" for each in listed["properties"]) == 8
    assert all(each["rule"] and each["source"] and each["evidence"] for each in listed["protocols"])
    text = cli("list").out
    for section in ("protocols", "situations", "scenarios", "profiles"):
        assert all(f"\n  {each['name']}" in text for each in listed[section])
    assert max(map(len, text.splitlines())) <= 80


def test_a_plugin_runs_in_workers_and_is_blamed_for_its_errors(write):
    plugin = write(PLUGIN.replace("{}", "[]"), "good.py")
    broken = write(PLUGIN.replace("{}", "1 / 0"), "bad.py")
    flags = write(json.dumps(SMALL)), "--protocol", "mine,pg19", "--json", "--jobs"
    status, out, _ = finish(start(*flags, 2, "--plugin", plugin))
    assert status == 1
    assert json.loads(out)["runs"][0]["violations"][0]["property"] == "NoStranded"
    status, out, err = finish(start(*flags, 1, "--plugin", broken))
    assert (status, out) == (2, "")
    assert "bad.py:9: ZeroDivisionError" in err


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_ctrl_c_leaves_no_result_and_the_sweep_resumes(write, tmp_path):
    path = write(json.dumps(SMALL | {"sweep": {"sessions.n.transactions": [5, 1_000_000]}}))
    out = tmp_path / "out"
    process = start(
        path, "--protocol", "pg19", "--jobs", 1, "--out", out,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )  # fmt: skip
    while process.poll() is None and not list(out.glob("journal/[!.]*")):
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    status, printed, err = finish(process)
    assert (status, printed) == (130, "")
    assert "Traceback" not in err
    assert [each.parent.name for each in out.rglob("*") if each.is_file()] == ["journal"]


def test_finished_runs_are_not_repeated(tmp_path, monkeypatch):
    real, ran = script.play, []

    def interrupted_once(scenario, machine):
        ran.append(machine.protocol.name)
        if ran == ["pg18", "pg19"]:
            raise KeyboardInterrupt
        return real(scenario, machine)

    monkeypatch.setattr(script, "play", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        sim.run(DEAF, protocols=["pg18", "pg19"], out=tmp_path)
    # Another run into the same directory leaves the journal alone.
    sim.run(DEAF, protocols=["lag-only"], out=tmp_path, overrides={"script": [{"n": "NOTIFY c"}]})
    del ran[2:]
    resumed = sim.run(DEAF, protocols=["pg18", "pg19"], out=tmp_path)
    assert ran == ["pg18", "pg19", "pg19"]
    assert resumed.runs == sim.run(DEAF, protocols=["pg18", "pg19"]).runs


def test_a_closed_pipe_is_quiet():
    process = start("list")
    process.stdout.close()
    assert process.stderr.read() == ""
    assert process.wait() == 141


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("arguments", [["--help"], [DEAF, "--protocol", "alt1", "--json"]])
def test_a_full_disk_on_standard_output_is_told_plainly(arguments):
    with open("/dev/full", "w") as full:
        status, _, err = finish(start(*arguments, stdout=full))
    assert status == 3
    assert err == "notifysim: no verdict: cannot write the output: No space left on device\n"


def test_a_second_run_into_one_directory_keeps_the_first_and_says_so(cli, tmp_path):
    def saved(folder):
        files = (each for each in folder.rglob("*") if each.is_file())
        return {each.relative_to(folder): each.read_bytes() for each in files}

    flags = DEAF, "--out", tmp_path, "--protocol"
    assert "earlier" not in cli(*flags, "alt1").err + cli(*flags, "alt1").err
    first = saved(tmp_path)
    assert f"is now in {tmp_path / 'earlier' / '1'}" in cli(*flags, "pg19").err
    assert saved(tmp_path / "earlier" / "1") == first
    assert sim.load_result(tmp_path).runs[0]["protocol"] == "pg19"


def test_results_that_are_saved_at_once_all_stay_whole(tmp_path):
    results = [sim.run(DEAF, protocols=["pg19"], seed=seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda result: result.save(tmp_path), results))
    kept = [sim.load_result(file) for file in tmp_path.rglob("result.json")]
    assert sorted(each.runs[0]["seed"] for each in kept) == [0, 1, 2, 3]
    for file in tmp_path.rglob("result.csv"):
        assert file.read_bytes().decode() == sim.load_result(file.parent).to_csv()


def test_the_public_names_exist_and_load_lazily():
    assert all(callable(getattr(sim, name)) for name in sim.__all__)
    assert "situations" in inspect.signature(sim.check).parameters
    code = "import sys, sim; assert not {'pydantic', 'simpy', 'rich'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


def test_users_text_stays_text():
    nasty = "=1+<b>"
    steps = [{nasty: "LISTEN c"}, {"n": r"NOTIFY c, E'<i>\x1b[2J'"}]
    result = sim.run({"script": steps, "sweep": {"description": [nasty]}}, protocols="pg19")
    assert r"<i>\x1b[2J" in str(result)
    assert "<b>" not in result._repr_html_()
    assert "<i>" not in result._repr_html_()
    (row,) = csv.DictReader(io.StringIO(result.to_csv()))
    assert (row["description"], row["deliveries"]) == (f"'{nasty}", "1")


def test_a_protocol_changed_in_python_is_run_as_given_and_claims_no_evidence():
    mine = replace(sim.protocol("alt1"), signals=sim.Signals())
    given = sim.run(DEAF, protocols="alt1")
    assert (given.exit_status, given.runs[0]["evidence"]) == (1, "matched")
    changed = sim.run(DEAF, protocols=[mine])
    assert (changed.exit_status, changed.runs[0]["evidence"]) == (0, "model only")
    in_dict = sim.run({"protocols": [mine], "script": [{"l": "LISTEN c"}]})
    assert in_dict.runs[0]["evidence"] == "model only"


def test_dataframe():
    pytest.importorskip("pandas")
    protocols = ["pg18", sim.derive("pg19", name="eager", cleanup_delay=1)]
    frame = sim.run(SMALL, protocols=protocols, jobs=1).to_dataframe().set_index("protocol")
    assert frame["deliveries"].to_dict() == {"pg18": 40, "eager": 40}
    assert frame.loc["pg18", "sessions.idle.wakeups"] > frame.loc["eager", "sessions.idle.wakeups"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"format": 1, "runs": [', "not valid JSON"),
        ("[]", "not a result"),
        ('{"format": 1}', "not a result"),
        ('{"format": 2, "runs": []}', "upgrade"),
        ('{"format": 1, "runs": [{"protocol": "pg18"}]}', "damaged: runs.0: violations is missing"),
        ('{"format": 1, "checks": [7]}', "damaged: checks.0"),
    ],
)
def test_damaged_results(write, text, cause):
    with pytest.raises(sim.InputError, match=cause):
        sim.load_result(write(text, "result.json"))
