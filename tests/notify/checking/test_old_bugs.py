"""The example plugins that put PostgreSQL's older bugs back, and the hooks that they use."""

from dataclasses import replace

import pytest

import sim
from sim.base.files import bundled
from sim.core.check import violated
from sim.notify.mechanism import NOTIFY
from sim.search import graphs
from sim.search.explore import explore
from tests.marks import long_unless

EXAMPLES = bundled("specs").parent / "examples"
BUGS = {
    "commit_log": ("OnlyCommitted", "aborts", {"entries": 2, "batch": 1, "channels": 1}),
    "dropped_slot": ("NoStranded", "mixed", {"entries": 1}),
    "late_tail": (
        "NoTruncatedRead",
        "first-listen",
        {"notifiers": 1, "entries": 1, "cleanup_delay": 1},
    ),
    "lost_latch": ("NoStranded", "in-transaction", {"listeners": 1, "entries": 1, "channels": 1}),
}


def model(bug, protocol=None):
    _, situation, bounds = BUGS[bug]
    (plugin,) = sim.load_plugin(EXAMPLES / f"{bug}.py")
    return NOTIFY.model(protocol or plugin, situation, bounds)


@pytest.mark.parametrize("bug", BUGS)
def test_the_bug_shows_where_18_is_sound(bug):
    assert BUGS[bug][0] in violated(explore(model(bug)))
    assert violated(explore(model(bug, sim.protocol("pg18")))) == []


@pytest.mark.parametrize("bug", long_unless("lost_latch".__eq__, BUGS))
def test_its_module_says_the_same(bug):
    found = graphs.compare(model(bug))
    assert found["equal"], found["difference"]


class Detailed(sim.Internals):
    has_commit_log = has_latch = True


@pytest.mark.parametrize(
    ("bug", "step"), [("commit_log", "MarkCommitted"), ("lost_latch", "ResetLatch")]
)
def test_the_extra_step_alone_breaks_nothing(bug, step):
    check = explore(model(bug, replace(sim.protocol("pg18"), internals=Detailed())))
    assert step in check["reached"] and violated(check) == []


def test_an_invariant_is_reported_under_its_own_name():
    check = explore(model("dropped_slot"))
    assert check["counterexamples"]["ListenerHasSlot"]["steps"][-1]["step"] == "ApplyListens"
    sound = NOTIFY.model(model("dropped_slot").protocol, "steady", {"entries": 1})
    assert explore(sound)["properties"]["ListenerHasSlot"] == "holds"


def test_an_invariant_may_not_take_a_property_s_name():
    class Shadow(sim.IsAdvancing):
        def invariants(self, m):
            return {"NoLost": True}

    with pytest.raises(sim.InputError, match="NoLost"):
        NOTIFY.names(replace(sim.protocol("pg19"), positions=Shadow()))


@pytest.mark.parametrize(
    ("statements", "received"), [("UNLISTEN a; LISTEN b", 0), ("LISTEN b; UNLISTEN a", 1)]
)
def test_a_script_drops_the_slot_only_if_the_unlisten_comes_first(statements, received):
    script = [{"l": "LISTEN a"}, {"l": f"BEGIN; {statements}; COMMIT"}, {"n": "NOTIFY b"}]
    (run,) = sim.run({"script": script}, protocols=[model("dropped_slot").protocol]).runs
    assert run["sessions"]["l"]["deliveries"] == received
