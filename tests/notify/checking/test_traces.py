"""Replaying traces, and their other forms."""

import json

import pytest

import sim
from sim.api.export import export
from sim.core import trace_text as text
from tests.paths import ROOT
from tests.server.servers import bin_dir

RACE = ("direct", "steady", "NoTruncatedRead")


@pytest.fixture(scope="module")
def on_record():
    return json.loads((ROOT / "models/tlc/counterexamples.json").read_text())["traces"]


def test_replay_shows_the_violation(cli, write, counterexample):
    ran = cli("replay", write(json.dumps(counterexample(*RACE)).encode("utf-16"), "t.json"))
    assert ran.status == 1
    assert ran.out.splitlines()[-1].startswith("NoTruncatedRead: l")
    assert "asyncQueueAdvanceTail" in ran.out


@pytest.mark.parametrize(
    ("fault", "fixed"),
    [
        (RACE, "pg19"),
        (RACE, "alt1"),
        (("pg19-landed", "joining", "NoLost"), "pg19"),
        (("alt1-v20", "steady", "NoTailPin"), "alt1"),
    ],
)
def test_a_fixed_design_departs_at_choose_targets(counterexample, fault, fixed):
    outcome = sim.replay(counterexample(*fault), protocol=fixed)
    assert outcome.violations == []
    assert outcome.departure["step"] == "ChooseTargets"
    assert f"{fixed} departs from {fault[0]} at step" in str(outcome)


@pytest.mark.parametrize(
    ("fault", "step", "said"),
    [
        (RACE, "ChooseTargets", "which it is still to read"),
        (("pg18", "first-listen", "NoLost"), "AdvanceTail", "has yet to commit"),
        (("pg18", "read-error", "NoStranded"), "ReadError", "not tried again"),
        (("pg18", "full-newcomer", "QueueRecovers"), "AppendPage", "leaves it so"),
        (("pg19-landed", "joining", "NoLost"), "ChooseTargets", "not yet applied"),
        (("pg19-no-lock", "steady", "NoLost"), "ChooseTargets", "is now past"),
        (("pg19-short-lock", "steady", "NoStranded"), "ReadPage", "stops here"),
        (("direct", "relisten", "NoStranded"), "ChooseTargets", "is not signalled"),
        (("alt1-v20", "steady", "NoTailPin"), "ChooseTargets", "does not wake it"),
        (("alt3", "peers", "NoTruncatedRead"), "RewindPos", "moves back"),
        (("wal", "steady", "CommitOrder"), "Commit", "whose entries come first"),
        (("watermark:register_at=watermark", "relisten", "NoDuplicate"), "Register", "already has"),
    ],
)
def test_the_step_that_goes_wrong_is_marked(on_record, fault, step, said):
    outcome = sim.replay(on_record["/".join(fault)])
    (marked,) = (each for each in outcome.trace["steps"] if "cause" in each)
    assert marked["step"] == step and said in marked["cause"]
    assert str(outcome).count("CAUSE") == 1


def test_a_design_with_the_same_fault_still_fails(counterexample):
    outcome = sim.replay(counterexample(*RACE), protocol="alt3")
    assert "NoTruncatedRead" in [each["property"] for each in outcome.violations]


def test_the_verdict_comes_from_the_steps_not_the_label(counterexample):
    trace = counterexample(*RACE)
    trace["steps"].pop()
    assert sim.replay(trace).violations == []


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda t: t["steps"].pop(1), "step 2, AppendPage by n"),
        (lambda t: t["steps"][2].update(step="AppendPaeg"), "did you mean 'AppendPage'"),
        (lambda t: t["steps"][0].update(backend="nobody"), "step 1"),
        (lambda t: t["steps"][0].update(notify=[["a", 9]]), "larger than a page"),
        (lambda t: t["geometry"].update(page_size=0), "geometry.page_size"),
        (lambda t: t.update(steps=[]), "steps"),
        (lambda t: t.update(format=2), "format 1"),
        (lambda t: t.update(protocol="mine"), "--plugin"),
        (lambda t: t.pop("backends"), "backends"),
        (lambda t: t.clear(), "not a trace"),
    ],
)
def test_a_damaged_trace_gets_a_clear_error(cli, write, counterexample, damage, cause):
    trace = counterexample(*RACE)
    damage(trace)
    ran = cli("replay", write(json.dumps(trace), "t.json"))
    assert (ran.status, ran.out) == (2, "")
    assert "t.json" in ran.err
    assert cause in ran.err


def test_text_fits_a_mail_whatever_the_names():
    name, channel = "a-session-with-a-very-long-name-" + "n" * 28, '"\x1b[2J' + "c" * 50 + '"'
    script = [{f"k{i}": f"LISTEN {channel}"} for i in range(7)]
    script += [{name: f"LISTEN {channel}; BEGIN"}, {"n": f"NOTIFY {channel}"}]
    script += [{name: f"UNLISTEN *; COMMIT; LISTEN {channel}"}, {"n": f"NOTIFY {channel}"}]
    (violation,) = sim.run({"protocols": ["alt1"], "script": script}).runs[0]["violations"]
    rendered = text.render(violation["trace"])
    assert max(map(len, rendered.splitlines())) <= 72
    assert "\x1b" not in rendered
    assert [each["property"] for each in sim.replay(violation["trace"]).violations] == [
        "NoStranded"
    ]


def test_a_trace_from_a_timed_run_replays():
    (run,) = sim.run("truncated-read", protocols=["direct"]).runs
    trace = next(v["trace"] for v in run["violations"] if v["property"] == "NoTruncatedRead")
    assert len(text.shown_steps(trace)) <= 40
    assert sim.replay(trace).violations[0]["property"] == "NoTruncatedRead"


def test_itf_has_a_state_per_step(counterexample):
    trace = counterexample(*RACE)
    itf = json.loads(export(trace, ["itf"])["itf"])
    assert len(itf["states"]) == len(trace["steps"])
    assert all(set(state) == {"#meta", *itf["vars"]} for state in itf["states"])
    assert int(itf["states"][-1]["stopPage"]["#bigint"]) > 0


def test_a_race_between_steps_has_no_script(counterexample):
    assert export(counterexample(*RACE), ["script", "spec"]) == {}


@pytest.mark.parametrize(
    "fault",
    [
        ("hybrid", "relisten", "NoStranded"),
        ("pg19", "full", "QueueRecovers"),
        ("alt1-v20", "steady", "NoTailPin"),
    ],
)
def test_an_exported_script_shows_the_fault_at_real_sizes(cli, write, counterexample, fault):
    made = export(counterexample(*fault), ["script", "spec"])
    ran = cli(write(made["script"]), "--json")
    assert fault[2] in [each["property"] for each in ran.json["runs"][0]["violations"]]
    assert "permutation" in made["spec"]


def test_a_real_server_confirms_the_exported_full_queue(cli, write, counterexample):
    made = export(counterexample("pg18", "full", "QueueRecovers"), ["script"])
    ran = cli(write(made["script"]), "--server", bin_dir(), "--json")
    if ran.status == 2 and "max_notify_queue_pages" in ran.err:
        pytest.skip("a small queue needs PostgreSQL 17 or later")
    server, model = sorted(ran.json["runs"], key=lambda run: run.get("source") != "server")
    assert server["errors"] == model["errors"]
    assert server["errors"][-1][1] == "54000"
