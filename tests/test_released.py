"""What was saved with a release, or written against one, still works."""

import dataclasses
import inspect
import json
import re
from pathlib import Path

import pytest

import sim
from sim.base.files import bundled

OLD = Path(__file__).with_name("released") / "format-1"
SURFACE = json.loads((OLD / "surface.json").read_text())
#: Traces of what a real server cannot do, with the step at which the corrected model parts.
WITHDRAWN = {"direct-steady-NoStranded": "EndRead", "pg19-read-error-NoStranded": "ReadError"}


def test_names_members_and_parameters():
    for path, parameters in SURFACE["names"].items():
        name, _, member = path.partition(".")
        assert name in sim.__all__
        found = getattr(sim, name)
        if member and dataclasses.is_dataclass(found) and member in found.__dataclass_fields__:
            continue
        found = getattr(found, member) if member else found
        now = inspect.signature(found).parameters if parameters else {}
        for place, (key, kind, optional) in enumerate(parameters):
            assert now[key].kind.name == kind, path
            assert not optional or now[key].default is not inspect.Parameter.empty, path
            assert "POSITIONAL" not in kind or list(now)[place] == key, path
        added = [now[key] for key in now.keys() - {each[0] for each in parameters}]
        assert all(each.default is not inspect.Parameter.empty for each in added), path


@pytest.mark.parametrize("command", SURFACE["flags"])
def test_flags(cli, command):
    shown = re.findall(r"--[a-z-]+", cli(*filter(None, [command]), "--help").out)
    assert set(SURFACE["flags"][command]) <= set(shown)


def test_the_operators_that_a_plugin_may_replace():
    text = "".join(file.read_text() for file in bundled("specs").glob("*.tla"))
    arity = {
        name: arguments.count(",") + bool(arguments)
        for name, arguments in re.findall(r"^(\w+)(\(.*?\))?\s*==", text, re.M)
    }
    for each in SURFACE["operators"]:
        assert arity[each.partition("(")[0]] == each.count(",") + ("(" in each), each


@pytest.mark.parametrize("file", sorted((OLD / "results").iterdir()), ids=lambda file: file.stem)
def test_a_result_opens_whole(file, tmp_path):
    result = sim.load_result(file)
    assert result.data == json.loads(file.read_text())
    result.save(tmp_path)
    for each in result.runs + result.checks:
        assert each["protocol"] in str(result)
        assert each["protocol"] in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("file", sorted((OLD / "traces").iterdir()), ids=lambda file: file.stem)
def test_a_trace_replays_or_says_where_the_model_parts_from_it(file):
    trace, outcome = json.loads(file.read_text()), sim.replay(file)
    shows = trace["property"] in [each["property"] for each in outcome.violations]
    if file.stem in WITHDRAWN:
        step = trace["steps"][outcome.departure["number"] - 1]["step"]
        assert not shows and step == WITHDRAWN[file.stem]
        assert "corrected model departs" in str(outcome)
    else:
        assert shows and outcome.departure is None
    assert sim.draw(trace) is not None


def test_an_abort_saved_as_one_step_is_now_several():
    saved = json.loads((OLD / "traces" / "script-QueueRecovers.json").read_text())
    names = [step["step"] for step in sim.replay(saved).trace["steps"]]
    assert "MarkAborted" not in [step["step"] for step in saved["steps"]]
    assert names[names.index("Abort") :][:3] == ["Abort", "MarkAborted", "ReleaseWriterLock"]


def test_a_scenario_and_its_profile_give_the_same_counts():
    then, now = (
        sim.load_result(OLD / "results" / "sweep.json"),
        sim.run(OLD / "scenario.yaml", jobs=1),
    )
    for old, new in zip(then.runs, now.runs, strict=True):
        for key in ("transactions", "notifications", "deliveries"):
            assert old["totals"][key] == new["totals"][key]


@pytest.mark.usefixtures("no_plugins")
@pytest.mark.parametrize(("name", "verdict"), [("eager", "violated"), ("patient", "holds")])
def test_the_example_plugins(name, verdict):
    (protocol,) = sim.load_plugin(OLD / "plugins" / f"{name}.py")
    bounds = {"entries": 2, "batch": 1}
    (check,) = sim.check(protocol, situations="steady", bounds=bounds).checks
    assert (check["engine"], check["properties"]["NoLost"]) == ("tlc", verdict)


def test_an_imported_log_replays_to_the_same_counts():
    then = sim.load_result(OLD / "results" / "replayed.json")
    now = sim.run(OLD / "imported" / "scenario.yaml", jobs=1)
    for old, new in zip(then.runs, now.runs, strict=True):
        for key in ("notifications", "deliveries"):
            assert old["totals"][key] == new["totals"][key]


def test_a_scenario_may_keep_a_name_that_is_now_bundled():
    result = sim.run(OLD / "own-names.yaml", jobs=1)
    assert [run["spec"].partition(":")[0] for run in result.runs] == ["pg18", "pg19"] * 2


def test_a_server_s_trace_still_opens(cli):
    ran = cli("replay", OLD / "server-traces" / "NoLost.json", "--export", "gdb")
    assert ran.status == 1 and "BUG" in ran.out
