import json

import pytest

import sim
from sim.core import manifest
from sim.server.replayed import render
from sim.server.stepping import replay
from sim.server.stepping.clients import Clients
from sim.server.stepping.traces import trace_of
from tests.paths import ROOT
from tests.server.builds import LOOP
from tests.server.stepping.helpers import (
    FIRST_LISTEN,
    FULL_QUEUE,
    TRACES,
    TRUNCATED_READ,
    play,
    saved,
)


@pytest.mark.parametrize("file", sorted(TRACES.iterdir()), ids=lambda file: file.stem)
def test_the_model_still_fails_at_real_sizes(file):
    trace = saved(file.stem)
    assert replay.plan(trace).symptom["property"] == trace["property"]


def test_a_real_server_loses_the_first_listen(cli, bin_dir):
    ran = cli("replay", TRACES / f"{FIRST_LISTEN}.json", "--server", bin_dir, "--json")
    server = json.loads(ran.out)["server"]
    assert ran.status == 1
    assert server["followed"] == server["steps"] == len(saved(FIRST_LISTEN)["steps"])
    assert [(v["property"], v["known"]) for v in server["violations"]] == [
        ("NoLost", "first-listen")
    ]
    assert all(row["state"] == row["expected"] for row in server["positions"])


def test_a_release_cannot_follow_another_designs_race(stepper):
    plan = replay.plan(saved(TRUNCATED_READ))
    server = replay.drive(stepper, plan)
    assert not server["violations"] and server["followed"] < server["steps"]
    text = " ".join(render(plan.trace, server).split())
    assert f"It cannot take step {server['followed'] + 1}" in text
    assert "l1's pos is" in text and "Not confirmed" in text


def test_an_error_is_made_to_strike_a_read(stepper):
    trace = saved("pg19-landed-read-error-NoStranded")
    server = replay.drive(stepper, replay.plan(trace, protocol=stepper.cluster.build.protocol))
    assert [each["property"] for each in server["violations"]] == ["NoStranded"]
    assert server["departure"] is None and not server["errors"]


def test_the_full_queue_needs_a_server_that_can_have_a_small_one(stepper):
    plan = replay.plan(saved(FULL_QUEUE))
    if stepper.cluster.build.major < 17:
        with pytest.raises(sim.NoVerdict, match="came with 17"):
            replay.drive(stepper, plan)
    else:
        assert replay.drive(stepper, plan)["violations"][0]["property"] == "QueueRecovers"


def test_any_name_reaches_the_server_as_a_name(stepper):
    text = json.dumps(saved(FIRST_LISTEN))
    for plain, awkward in (("a", "A'; \\\"é"), ("j1", "$(j) 1"), ("db1", "template0")):
        text = text.replace(f'"{plain}"', f'"{awkward}"')
    server = replay.drive(stepper, replay.plan(json.loads(text)))
    assert [each["property"] for each in server["violations"]] == ["NoLost"]


def test_a_damaged_trace_of_a_server_is_refused(stepper):
    trace = trace_of(play(stepper, "n NOTIFY a"), None)
    first, *rest = trace["steps"]
    for change, cause in [
        ({"start": -4}, "start"),
        ({"geometry": None}, "max_pages"),
        ({"steps": [first | {"backend": "x"}, *rest]}, "step 1: unknown backend 'x'"),
        ({"steps": [first | {"step": "Comit"}, *rest]}, "did you mean 'Commit'"),
        ({"steps": [first | {"notify": [["a\0", 24]]}, *rest]}, "cannot be a channel"),
        ({"steps": [first | {"actions": [["DROP TABLE", "a"]]}, *rest]}, "actions"),
    ]:
        with pytest.raises(sim.InputError, match=f"t.json: damaged trace: .*{cause}"):
            replay.plan(trace | change, "t.json")


def test_holding_the_tail_cures_the_first_listen(no_plugins):
    sim.load_plugin(ROOT / "examples" / "hold_tail.py")
    small = {"situations": "first-listen", "bounds": {"batch": 1}, "engine": "machine", "jobs": 1}
    before, after = sim.check(["pg18", "hold-tail"], **small).checks
    assert before["properties"]["NoLost"] == "violated"
    assert set(after["properties"].values()) == {"holds"}


@pytest.mark.parametrize(("moved", "shown"), [(0, ["NoLost", "NoStranded"]), (24, ["NoLost"])])
def test_a_sleeper_that_loses_it_too_was_stranded_only_if_it_slept_in_place(
    stepper, monkeypatch, moved, shown
):
    probed = Clients.probed
    # As if the woken listener brought the probe alone.
    monkeypatch.setattr(Clients, "probed", lambda *args: probed(*args[:-1], args[-1][-1:]))
    row = {"protocol": "pg18", "situation": "read-error"}
    plan = replay.plan(manifest.known_trace(row, "NoStranded"))
    plan.schedule.moves[-1]["state"]["slots"][plan.symptom["victim"]]["pos"] += moved
    assert [each["property"] for each in replay.drive(stepper, plan)["violations"]] == shown


def test_a_step_at_which_the_server_hangs_is_not_called_needless(stepper, sabotage):
    sabotage("LockSharedObject", LOOP)
    plan = replay.plan(saved(FIRST_LISTEN))
    text = " ".join(render(plan.trace, replay.drive(stepper, plan)).split())
    assert "NoHang" in text and "needs no pause" not in text
