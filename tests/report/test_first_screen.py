"""What a simulation says first, and what it leaves out."""

import re

import pytest

import sim

NOTIFIERS = {"count": 8, "transactions": 50, "loop": "SELECT pg_notify('c', repeat('x', 1000))"}
IDLE = {"count": 10, "setup": "LISTEN idle"}


def run(sessions, protocols=("pg19",), **keys):
    scenario = {"sessions": sessions, "sensitivity": False, **keys}
    return sim.run(scenario, protocols=protocols, jobs=1)


def page(result, folder):
    result.save(folder)
    return (folder / "report.html").read_text(encoding="utf-8")


def test_a_count_that_depends_on_the_schedule_has_several_seeds_and_a_spread():
    result = run({"idle": IDLE, "n": NOTIFIERS})
    spread = result.runs[0]["intervals"]["needless_wakeups"]
    assert result.runs[0]["replications"] == 5
    assert spread["low"] < result.runs[0]["totals"]["needless_wakeups"] < spread["high"]
    assert "over 5 seeds" in " ".join(str(result).split())


@pytest.mark.parametrize(("count", "keys"), [(1, {}), (8, {"replications": 1})])
def test_one_seed_does_for_a_lone_notifier_or_on_request(count, keys):
    result = run({"idle": IDLE, "n": NOTIFIERS | {"count": count}}, **keys)
    assert result.runs[0]["replications"] == 1


@pytest.mark.parametrize(
    ("others", "protocol", "exposed"),
    [(0, "pg18", True), (1, "pg18", False), (0, "pg18-fixed", False)],
)
def test_own_traffic_is_told_of_its_exposure_and_of_no_verdict(others, protocol, exposed, tmp_path):
    sessions = {
        "idle": IDLE | {"count": others},
        "late": {"begin_at": "1ms", "start": "LISTEN c"},
        "n": NOTIFIERS | {"count": 1},
    }
    result = run(sessions, [protocol], measured=True)
    for said in (" ".join(str(result).split()), page(result, tmp_path)):
        assert ("is exposed to a known fault" in said) == exposed
        assert "has faults" not in said and "sim check" not in said


def test_every_cross_links_to_a_counterexample(tmp_path):
    html = page(run({"n": NOTIFIERS | {"count": 1}}, ["pg19", "hybrid"]), tmp_path)
    linked = re.findall(r'<a href="#(counterexample-\d+)"[^>]*>✗</a>', html)
    assert len(linked) == html.count(">✗<") > 10
    assert all(f'id="{each}"' in html for each in linked)
    assert "<h1>Simulation of pg19, hybrid</h1>" in html


def test_a_worker_s_run_has_no_verdict_on_designs():
    said = str(sim.run("worker-wait", protocols=["worker"], overrides={"duration": "1s"}, jobs=1))
    assert "fetches" in said
    assert not re.search("design|What limits it|A model only", said)
