"""A mechanism that notifysim has never heard of gets every command."""

from pathlib import Path

import pytest

import sim

TOY = Path(__file__).with_name("toy.py")
pytestmark = pytest.mark.usefixtures("no_plugins")


def test_it_is_short():
    assert len(TOY.read_text().splitlines()) < 100


def test_simulate_and_report(cli, write, tmp_path):
    scenario = write("model: toy\nsweep: {adders: [2, 3]}\n")
    ran = cli(scenario, "--plugin", TOY, "--out", tmp_path / "out", "--jobs", 2)
    assert ran.status == 1 and "counted" in ran.out
    runs = sim.load_result(tmp_path / "out").runs
    assert [run["totals"]["value"] for run in runs] == [2, 1, 3, 1]
    page = (tmp_path / "out" / "report.html").read_text()
    assert "overwrites an addition" in page and "<svg" in page


@pytest.mark.parametrize("command", [("hunt", "--examples", 20), ("check",)])
def test_search_replay_and_report(cli, tmp_path, command):
    assert cli(*command, "locked", "--plugin", TOY).status == 0
    assert cli(*command, "locked:lock=none", "--plugin", TOY, "--out", tmp_path).status == 1
    assert "The counter holds every addition" in (tmp_path / "report.html").read_text()
    (file,) = (tmp_path / "traces").iterdir()
    again = cli("replay", file, "--json")
    assert [step["step"] for step in again.json["trace"]["steps"]] == ["Read"] * 2 + ["Write"] * 2
    assert again.status == 1
    assert cli("replay", file, "--protocol", "locked").status == 0


def test_a_move_that_is_not_enabled_is_refused():
    sim.load_plugin(TOY)
    model = sim.core.mechanism.named("toy").model(sim.protocol("locked"), "all", {})
    machine = model.machine()
    first, second = machine.enabled()
    machine.make(first)
    with pytest.raises(AssertionError, match="a1 cannot take Read"):
        machine.make(second)
