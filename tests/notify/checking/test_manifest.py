"""TLC against the expected verdicts."""

import pytest

from sim.core import manifest
from sim.core.check import violated
from sim.core.mechanism import named
from sim.notify.checking.situations import SITUATIONS
from sim.notify.machine import steps
from sim.notify.machine.monitor import PROPERTIES
from sim.search.explore import explore
from tests.marks import long_unless
from tests.paths import ROOT
from tools.studies import verdicts

MANIFEST = manifest.load()
ROWS = {manifest.key(row): row for row in MANIFEST["models"] + MANIFEST["variants"]}
#: Events whose absence would make a pass empty, beside each step of the machine.
RARE = ("Truncate", "DirectAdvancement", "StopsAtRunning", "QueueFull")
#: Between them, lost and stranded notifications, and a pass.
QUICK = ("pg18/first-listen", "pg19-landed/joining", "watermark/read-error")


@pytest.mark.parametrize("key", long_unless(QUICK.__contains__, MANIFEST["subsets"]["ci"]))
def test_tlc_finds_what_the_manifest_expects(key):
    assert verdicts.measure(ROWS[key])[0] == ROWS[key] | {"engine": "tlc"}


@pytest.mark.parametrize("fault", MANIFEST["known_faults"], ids=manifest.key)
def test_each_known_fault_is_expected_and_found_in_as_few_steps(fault):
    assert manifest.key(fault) in MANIFEST["subsets"]["ci"]
    row, missing = ROWS[manifest.key(fault)], set(fault["fails"])
    assert missing <= set(violated(row))
    found = explore(manifest.model_of(row), enough=lambda n: missing.discard(n) or not missing)
    for name in fault["fails"]:
        assert len(found["counterexamples"][name]["steps"]) == row["trace_steps"][name]


SOUND = [f"{name}/steady" for name in ("alt1", "alt2", "hybrid", "pg18", "pg19")]
SOUND += [f"{p}/{s}" for p in ("pg18", "pg19") for s in ("aborts", "joining")]
SOUND += [f"watermark/{name}" for name, each in SITUATIONS.items() if each.exhaustive]


@pytest.mark.parametrize(
    "key", long_unless(("pg19/joining", "watermark/pages").__contains__, SOUND)
)
def test_a_sound_design_holds_as_the_manifest_expects(key):
    row, _ = verdicts.measure(ROWS[key], "machine")
    assert violated(row) == []
    # The machine also tells states apart by watermark's list of flagged slots.
    assert row["states"] >= ROWS[key]["states"]
    assert verdicts.alike(row | {"states": ROWS[key]["states"]}, ROWS[key])


def test_a_pass_is_not_empty():
    def reached(key):
        return set(explore(manifest.model_of(ROWS[key]))["reached"])

    assert reached("watermark/pages") >= set(RARE) - {"QueueFull"}
    assert "DirectAdvancement" not in (full := reached("pg18/full-newcomer"))
    assert "QueueFull" in full


def test_the_manifest_covers_every_protocol_in_every_situation():
    expected = [manifest.key(row) for row in verdicts.defaults()]
    assert [manifest.key(row) for row in MANIFEST["models"]] == expected
    for row in ROWS.values():
        assert row["bounds"] == manifest.model_of(row).bounds.stated()
        assert list(row["properties"]) == list(named(row["model"]).properties)


def test_every_saved_counterexample_shows_its_fault_and_each_property_has_one():
    shown, taken = set(), set()
    for row in ROWS.values():
        for name, length in row["trace_steps"].items():
            trace = manifest.known_trace(row, name)
            assert (trace["property"], len(trace["steps"])) == (name, length)
            assert trace.get("fault") == row["faults"].get(name)
            assert name in row["claims"] or trace["victim"]
            shown.add(name)
        taken.update(row["reached"])
    assert shown >= {*PROPERTIES, "Refinement", "EventuallyDelivered", "TailCatchesUp"}
    for_plugins = {steps.MARK_COMMITTED, steps.PUBLISH_TAIL}  # test_old_bugs.py takes these
    assert taken >= steps.SOURCE.keys() - for_plugins


def test_files_made_from_the_manifest_are_current():
    stale = [path for path, text in verdicts.plain_files().items() if path.read_text() != text]
    assert stale == [], "run python -m tools.studies verdicts --update"
    assert (ROOT / "results" / "verdicts.md").read_text() == verdicts.page(MANIFEST)
