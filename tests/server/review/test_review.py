"""The installed server passes a review against itself, and each kind of alarm can fire."""

import json
from collections import Counter
from dataclasses import replace
from html import unescape
from pathlib import Path
from random import Random

import pytest

import sim
from sim.search.hunt import RANDOM, Item
from sim.server import hunt
from sim.server.review import compare, costs, known, steps
from sim.server.review.result import BASE, PATCHED
from sim.server.scripts.script import PREPARE, Line, Script
from sim.server.stepping import binary, tracer
from sim.server.trials import KNOWN, RACES, SCRIPTS, HuntOptions, Trials
from tests.server.stepping.helpers import schedule

BRIEFLY = ("--examples", "24", "--time-limit", "2", "--jobs", "1")


@pytest.fixture
def no_benchmark(monkeypatch):
    monkeypatch.setattr(
        costs, "measure", lambda *_: costs.MeasuredCosts([], {BASE: "", PATCHED: ""}, None)
    )


def test_a_build_is_no_worse_than_itself(cli, bin_dir, tmp_path):
    ran = cli("review", bin_dir, bin_dir, *BRIEFLY, "--json", "--out", tmp_path)
    review = ran.json["review"]
    assert (ran.status, review["new"], review["fixed"], review["unreached"]) == (0, [], [], [])
    assert {"first-listen", "failed-read"} <= {each["fault"] for each in review["shared"]}
    assert all(each["trace"]["steps"] for each in review["shared"])
    assert all(review["tried"][part] for part in (RANDOM, RACES, SCRIPTS))
    assert len({each["label"] for each in review["builds"].values()}) == 2
    assert {each["workload"] for each in review["costs"]} == {w.name for w in costs.WORKLOADS}
    for cost in review["costs"]:
        assert cost["spread"]["base"][0] <= cost["base"] <= cost["spread"]["base"][1]
    assert "Benchmarking" in ran.err
    saved = sim.load_result(tmp_path)
    assert str(saved).startswith("No new fault.\n")
    assert saved.to_html() == (tmp_path / "report.html").read_text()


def test_a_fault_that_needs_no_race(cli, bin_dir, broken, tmp_path, monkeypatch):
    lines = ("LISTEN a", "LISTEN b", "BEGIN", "SAVEPOINT s", "NOTIFY a", "ROLLBACK TO s", "COMMIT")
    script = Script(tuple(Line("n", each) for each in lines))
    monkeypatch.setattr("sim.server.trials.generated", lambda *_, **__: script)
    monkeypatch.setattr(known, "TESTS", {})
    patched = broken("AtSubAbort_Notify").bin_dir
    ran = cli("review", bin_dir, patched, "--fail-fast", "--jobs", "1", "--out", tmp_path)
    assert ran.status == 1 and ran.out.startswith("New fault: ")
    (fault,) = sim.load_result(tmp_path).data["review"]["new"]
    said = [each["sql"] for each in fault["trace"]["steps"]]
    assert "LISTEN b" not in said and "ROLLBACK TO s" in said
    assert f"{fault['property']} promises: " in " ".join(ran.out.split())
    assert "<== CAUSE" in ran.out and fault["otherwise"].startswith("On the base build")
    (reproducer,) = (tmp_path / "counterexamples").glob("new-*.psql")
    assert reproducer.read_text() in unescape((tmp_path / "report.html").read_text())

    data = sim.load_result(tmp_path).data
    data["review"]["no_verdict"] = ["Something else is in doubt."]
    unsettled = sim.Result(data)
    assert str(unsettled).index("== New") < str(unsettled).index("Not settled: Something else")
    assert "<h2>No verdict" not in unsettled.to_html()

    (trace,) = (tmp_path / "traces").glob("new-*.json")
    assert "add --server" in cli("replay", trace).out
    assert [cli("replay", trace, "--server", each).status for each in (patched, bin_dir)] == [1, 0]


def compared(base, patched, *items):
    return compare.compare_batch({BASE: base, PATCHED: patched}, HuntOptions(1), items)


def test_a_race_is_new_one_way_and_fixed_the_other(sound, broken, monkeypatch):
    items = [Item(KNOWN, 0), Item(RACES, 0)]
    overtaking = schedule("n NOTIFY a; n AppendPage; o NOTIFY a; o Commit; n Commit")
    monkeypatch.setattr("sim.server.trials.races", lambda: [overtaking])
    unlocked = broken("LockSharedObject")
    for side, builds in ((PATCHED, (sound, unlocked)), (BASE, (unlocked, sound))):
        found = compared(*builds, *items)
        assert "CommitOrder" in [each.kind.property for each in found.own(side)]
        assert not found.own(BASE if side == PATCHED else PATCHED) and not found.undecided()
        assert [each.kind.known for each in found.shared()] == ["first-listen"]


def test_a_fault_is_not_fixed_while_the_patched_build_shows_it_in_another_test(sound, broken):
    found = compared(broken("SendProcSignal"), sound, Item(SCRIPTS, 2))
    (case,) = found.own(BASE)
    found.both[case.kind] = case
    assert not found.own(BASE) and found.shared() == [case]
    found.only[PATCHED][case.kind] = case
    assert found.own(PATCHED) == [case]


def test_a_new_loss_does_not_hide_behind_a_known_one(sound, broken):
    """Without this check a reader passes an entry that has yet to commit, or delivers it."""
    text = "n NOTIFY a; n AppendPage; j LISTEN a; j Commit"
    with Trials(broken("XidInMVCCSnapshot"), HuntOptions(1)) as trials:
        assert [*trials.attempt(known.TESTS["first-listen"]).cases] == [("NoLost", "first-listen")]
        (case,) = trials.attempt(schedule(text, listening="")).cases.values()
    assert case.kind == ("NoLost", None)
    assert [each["step"] for each in case.trace["steps"] if "cause" in each] == ["EndRead"]


def test_a_difference_that_the_oracle_allows(sound, broken, monkeypatch):
    script = Script((Line("n", "BEGIN"), Line("n", "NOTIFY a"), Line("n", PREPARE)))
    monkeypatch.setattr("sim.server.trials.generated", lambda *_, **__: script)
    patched = broken("AtPrepare_Notify")
    (case,) = compared(sound, patched, Item(SCRIPTS, 0)).own(PATCHED)
    assert case.kind.property == "SameAsBase" and "cannot PREPARE" in case.trace["message"]
    assert sim.replay_server(case.trace, patched.bin_dir).violations
    assert not sim.replay_server(case.trace, sound.bin_dir).violations


def test_a_failure_that_does_not_repeat_is_no_fault(sound, broken, monkeypatch):
    monkeypatch.setattr(Trials, "again", lambda *_: None)
    found = compared(sound, broken("SendProcSignal"), Item(SCRIPTS, 2))
    assert not found.own(PATCHED) and not found.shared()
    assert "not again on a fresh server" in hunt.not_repeated(*found.undecided())


def test_a_blind_search_has_no_verdict(cli, bin_dir, monkeypatch, no_benchmark):
    monkeypatch.setattr(known, "TESTS", {})
    monkeypatch.setattr(binary, "QUEUE_LOCK", 0)  # no lock is there, as if a patch had moved it
    ran = cli(
        "review", bin_dir, bin_dir, *BRIEFLY[:2], "--time-limit", "1", "--jobs", "1", "--json"
    )
    assert ran.status == 3 and "ChooseTargets" in ran.json["review"]["unreached"]
    assert str(sim.Result(ran.json)).startswith("No verdict")
    ran = cli("hunt", "--server", bin_dir, "--situation", "steady", "--examples", "2", "--json")
    assert ran.status == 3 and "ChooseTargets" in ran.json["checks"][0]["unreached"]


def test_a_known_fault_is_not_new_where_its_cause_cannot_be_seen(sound, broken, monkeypatch):
    patched, init, usual = (
        broken("pg_listening_channels"),
        tracer.Tracee.__init__,
        binary.QUEUE_LOCK,
    )

    def attach(tracee, pid, postmaster):
        moved = str(Path(f"/proc/{pid}/exe").readlink().parent) == patched.bin_dir
        monkeypatch.setattr(binary, "QUEUE_LOCK", 0 if moved else usual)
        init(tracee, pid, postmaster)

    monkeypatch.setattr(tracer.Tracee, "__init__", attach)
    text = (
        "n NOTIFY a; n TakeWriterLock; m Begin; m QueueUsage; m AdvanceTail; j LISTEN a; j Commit"
    )
    monkeypatch.setattr("sim.server.trials.races", lambda: [schedule(text, listening="")])
    found = compared(sound, patched, Item(RACES, 0))
    assert not found.own(PATCHED)
    assert [each.kind for each in found.undecided()] == [("NoLost", None)]


def test_steps_that_vanish_appear_or_change_their_lock():
    base = Counter({("ChooseTargets", "exclusive"): 3, ("TakeWriterLock", "exclusive"): 3})
    patched = Counter({("ChooseTargets", "shared"): 3, ("StageListen", ""): 1})
    rows = steps.compared({BASE: base, PATCHED: patched})
    assert {each["step"]: each["change"] for each in rows} == {
        "StageListen": "appeared", "TakeWriterLock": "vanished", "ChooseTargets": "lock mode",
    }  # fmt: skip
    assert "TakeWriterLock" in steps.unreached({BASE: base, PATCHED: patched}, PATCHED)
    assert "shared lock in ChooseTargets" in next(steps.weakened(rows))
    assert not [*steps.weakened(steps.compared({BASE: patched, PATCHED: base}))]


def test_a_costly_build(sound):
    logged = dict.fromkeys(("debug_print_parse", "debug_print_rewritten", "debug_print_plan"), "on")
    servers = {BASE: sound, PATCHED: replace(sound, settings=logged)}
    measured = costs.measure(servers, 1, costs.WORKLOADS[1:2], idle=2)
    worse = {each["measure"] for each in measured.costs if each["worse"]}
    assert worse and "wakeups" not in worse and not any(each["better"] for each in measured.costs)


@pytest.mark.parametrize(("factor", "verdicts"), [(1, {0}), (75, {1}), (1 / 75, {-1})])
def test_noise_is_no_difference(factor, verdicts):
    def verdict(random):
        rounds = []
        while len(rounds) < 5 or costs._direction(costs.WAKEUPS, rounds) is None:
            noisy = [30_000 * random.lognormvariate(0, 0.4) for _ in range(2)]
            rounds.append({BASE: noisy[0], PATCHED: noisy[1] * factor})
        assert len(rounds) <= 15
        return costs._direction(costs.WAKEUPS, rounds)

    assert {verdict(Random(seed)) for seed in range(500)} == verdicts


def test_any_start_of_a_search_has_its_share_of_every_part():
    counts = {RANDOM: 1200, RACES: 51, SCRIPTS: 100}
    items = [item for batch in hunt.batches(counts) for item in batch]
    assert len(set(items)) == len(items) == sum(counts.values()) + 1
    for share in (0.05, 0.3, 0.6):
        done = Counter(item.part for item in items[: round(share * len(items))])
        assert all(abs(done[part] - share * n) <= 2 + n / 200 for part, n in counts.items())


@pytest.mark.parametrize("first", [True, False])
def test_a_folder_with_no_build_is_bad_input(cli, bin_dir, tmp_path, first):
    ran = cli("review", *[tmp_path, bin_dir][:: 1 if first else -1])
    assert ran.status == 2 and f"{tmp_path}: no postgres here" in ran.err


def test_a_damaged_review_is_refused(cli, write):
    ran = cli("report", write(json.dumps({"format": 1, "kind": "review", "review": {}}), "r.json"))
    assert ran.status == 2 and "damaged" in ran.err
