"""Protocols that users derive or plug in."""

import re
import shutil
from dataclasses import replace

import pytest

import sim
from sim.base import plugins
from sim.base.files import bundled
from sim.notify.checking import binding
from sim.notify.mechanism import NOTIFY
from sim.search import graphs, sany
from sim.search.by_tlc import check_by_tlc
from tests.paths import ROOT

EXAMPLES = ROOT / "examples"
SMALL = ("--situation", "steady", "--entries", "2", "--batch", "1")
pytestmark = pytest.mark.usefixtures("no_plugins")


def test_a_derived_protocol_is_a_model_only_and_resolves_from_its_spec():
    mine = sim.derive("multicast", name="mine", threshold=4, cleanup_delay=8, writer_lock="append")
    assert (mine.targets.threshold, mine.cleanup_delay, mine.evidence) == (4, 8, "model only")
    assert sim.protocol(mine.spec) == mine
    assert sim.protocol("latency-target:target=5ms").signals.target == 5_000_000


def test_a_derived_protocol_can_be_checked_and_its_trace_replayed(cli):
    ran = cli("check", "pg19:writer_lock=append", *SMALL, "--json")
    trace = ran.json["checks"][0]["counterexamples"]["CommitOrder"]
    assert sim.replay(trace).violations[0]["property"] == "CommitOrder"


@pytest.mark.long
def test_the_tutorial_s_fix_equals_its_module():
    (patient,) = sim.load_plugin(EXAMPLES / "patient.py")
    assert patient.evidence == "model only"
    assert graphs.compare(NOTIFY.tiny(NOTIFY.model(patient, "steady", {})))["equal"]


def test_a_rule_with_no_module_is_checked_on_the_machine(cli, tmp_path):
    def checked(plugin):
        plugins.loaded.clear()
        ran = cli("check", "eager", "--plugin", plugin, *SMALL, "--json")
        assert ran.status == 1
        return ran.json["checks"][0]

    alone, both = (
        checked(shutil.copy(EXAMPLES / "eager.py", tmp_path)),
        checked(EXAMPLES / "eager.py"),
    )
    assert (alone["engine"], both["engine"]) == ("machine", "tlc")
    assert both["overrides"] == ["PassOver", "NeedsWaking"]
    assert alone["properties"]["NoLost"] == "violated"
    for key in ("properties", "claims", "untested"):
        assert alone[key] == both[key]


def with_module(write, module):
    write(module.encode(), "Eager.tla")
    return write((EXAMPLES / "eager.py").read_text(), "e.py")


def test_indented_definitions_are_bound(write):
    module = (EXAMPLES / "Eager.tla").read_text().replace("\nEager_", "\n  Eager_")
    (eager,) = sim.load_plugin(with_module(write, module))
    found = check_by_tlc(NOTIFY.model(eager, "steady", {"entries": 2, "batch": 1}))
    assert found["overrides"] == ["PassOver", "NeedsWaking"]
    assert found["properties"]["NoLost"] == "violated"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("Eager_PassOver", "Eager_PasOver", "Eager.tla:4: Eager_PasOver replaces nothing"),
        ("Eager_PassOver", "Eagre_PassOver", "call it Eager_PassOver"),
        ("Waking(s, before, after)", "Waking(s)", "as many arguments as NeedsWaking"),
        ("Eager_", "My", "overrides nothing"),
        ("== FALSE", "== FALS", "SANY cannot read it"),
    ],
)
def test_a_definition_that_would_not_take_effect_is_refused(cli, write, old, new, cause):
    module = (EXAMPLES / "Eager.tla").read_text().replace(old, new)
    ran = cli("check", "eager", "--plugin", with_module(write, module), *SMALL)
    assert ran.status == 2
    assert cause in ran.err


def test_our_own_modules_are_read_as_sany_reads_them():
    module = bundled("specs", "Watermark.tla")
    assert binding.overrides(module) == sany.overrides(module, "MC")
    for each in bundled("specs").glob("*.tla"):
        assert not re.search(rf"^ +{each.stem}_\w+(\(.*\))?\s*==", each.read_text(), re.M)


def test_a_plugin_may_keep_helper_protocols(cli, write):
    helpers = 'PG19 = sim.protocol("pg19")\n_A = sim.derive("pg19", cleanup_delay=3)\n'
    helpers += 'FORGOTTEN = replace(PG19, staging="none")\n'
    ran = cli("list", "--plugin", write((EXAMPLES / "eager.py").read_text() + helpers, "e.py"))
    assert ran.status == 0 and "eager" in ran.out
    assert "FORGOTTEN is left out" in ran.err and "PG19" not in ran.err
    assert sim.protocol("pg19").staging == "counted"


def test_a_protocol_changed_in_python_is_not_called_matched():
    changed = replace(sim.protocol("pg19"), staging="none")
    result = sim.hunt(changed, situations="steady", examples=1)
    assert result.checks[0]["evidence"] == "model only"


def test_a_plugin_s_rule_reaches_the_workers(cli):
    situations = ("--situation", "steady", "--situation", "aborts", "--examples", 1, "--jobs", 2)
    ran = cli("hunt", "patient", "--plugin", EXAMPLES / "patient.py", *situations, "--json")
    assert [each["situation"] for each in ran.json["checks"]] == ["steady", "aborts"]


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
