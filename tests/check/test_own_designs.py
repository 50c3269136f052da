"""Protocols that users derive or plug in."""

import shutil
from pathlib import Path

import pytest

import sim
from sim.base import plugins
from sim.notify.mechanism import NOTIFY
from sim.search import graphs

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
SMALL = ("--situation", "steady", "--entries", "2")


@pytest.fixture(autouse=True)
def no_plugins():
    plugins.loaded.clear()
    yield
    plugins.loaded.clear()


def test_a_derived_protocol_is_a_model_only_and_resolves_from_its_spec():
    mine = sim.derive("multicast", name="mine", threshold=4, cleanup_delay=8, writer_lock="append")
    assert (mine.targets.threshold, mine.cleanup_delay, mine.evidence) == (4, 8, "model only")
    assert sim.protocol(mine.spec) == mine
    assert sim.protocol("latency-target:target=5ms").signals.target == 5_000_000


def test_a_derived_protocol_can_be_checked_and_its_trace_replayed(cli):
    ran = cli("check", "pg19:writer_lock=append", *SMALL, "--json")
    trace = ran.json["checks"][0]["counterexamples"]["CommitOrder"]
    assert sim.replay(trace).violations[0]["property"] == "CommitOrder"


def test_the_tutorial_s_fix_equals_its_module():
    (patient,) = sim.load_plugin(EXAMPLES / "patient.py")
    assert patient.evidence == "model only"
    assert graphs.compare(NOTIFY.tiny(NOTIFY.model(patient, "steady", {})))["equal"]


def test_check_never_falls_back_on_the_parent_s_module(cli, tmp_path):
    ran = cli("check", "eager", "--plugin", shutil.copy(EXAMPLES / "eager.py", tmp_path))
    assert ran.status == 2
    assert "Eager.tla" in ran.err


def test_a_module_that_differs_from_its_plugin_gives_no_verdict(cli, write):
    plugin = write((EXAMPLES / "eager.py").read_text().replace("= batch.after", "+= 0"), "e.py")
    write((EXAMPLES / "Eager.tla").read_text(), "Eager.tla")
    ran = cli("check", "eager", "--plugin", plugin, *SMALL)
    assert ran.status == 3
    assert "differ" in ran.out


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("batch.after:", "batch.aftr:", "e.py:12: AttributeError"),
        ("return False", "return (", "SyntaxError"),
        ('name="eager"', 'name="pg18"', "name of its own"),
    ],
)
def test_a_plugin_s_mistake_is_bad_input(cli, write, old, new, cause):
    plugin = write((EXAMPLES / "eager.py").read_text().replace(old, new), "e.py")
    ran = cli("hunt", "eager", "--plugin", plugin, "--situation", "steady")
    assert ran.status == 2
    assert cause in ran.err
