from functools import partial

import pytest
import yaml

import sim
from sim.scenario.unknowns import Unknown, as_yaml

IDLE = Unknown(
    fact="how many sessions listen",
    range=(2, 8),
    settle="count them",
    light={"sessions.idle.count": 2},
    heavy={"sessions.idle.count": 8},
)


def scenario(unknown=IDLE):
    return yaml.safe_load(as_yaml({"listeners": unknown})) | {
        "protocols": ["pg18"],
        "sessions": {
            "idle": {"count": 4, "setup": "LISTEN other"},
            "writer": {"loop": "NOTIFY c", "transactions": 10, "rate": "10/s", "arrivals": "even"},
        },
    }


def test_a_figure_that_depends_on_an_unknown_is_a_range():
    result = sim.run(scenario(), jobs=1)
    [run] = result.runs
    assert result.data["ranges"] == {"listeners": [2, 8]}
    assert (run["totals"]["wakeups"], run["ranges"]["wakeups"]) == (40, [20, 80])
    assert "notifications" not in run["ranges"]
    for shown in (str(result), result.to_html()):
        assert "20 to 80" in shown
        assert "How many sessions listen: 2 to 8. To settle it, count them." in shown


def test_with_no_heaviest_reading_a_figure_has_no_upper_bound():
    result = sim.run(scenario(IDLE.model_copy(update={"range": (2, None), "heavy": {}})), jobs=1)
    assert result.runs[0]["ranges"]["wakeups"] == [20, None]
    assert "20 or more" in str(result)


@pytest.mark.parametrize("given", [{"sessions.idle.count": 5}, {"unknowns.listeners": None}])
def test_an_override_settles_it(given):
    result = sim.run(scenario(), overrides=given, jobs=1)
    assert "ranges" not in result.data
    assert "ranges" not in result.runs[0]


def test_a_bad_reading_is_blamed_on_its_file(tmp_path):
    file = tmp_path / "s.yaml"
    bad = IDLE.model_copy(update={"heavy": {"sessions.idel.count": 8}})
    file.write_text(yaml.safe_dump(scenario(bad)))
    with pytest.raises(sim.InputError, match=r"s.yaml:\d+: unknown group 'idel'"):
        sim.run(file, jobs=1)


@pytest.mark.parametrize("command", [sim.run, partial(sim.capacity, remedies=False)])
def test_a_fact_that_only_a_later_point_of_a_sweep_leaves_open_is_named(command):
    scenario = {
        "sessions": {"w": {"rate": "100/s", "loop": "INSERT INTO t DEFAULT VALUES \\; NOTIFY c"}},
        "settings": {"commit_delay": 1000, "commit_siblings": 0},
        "duration": "50ms",
        "measured": True,
        "sweep": {"costs.wal_flush": ["500us", "2ms"]},
    }
    data = command(scenario, protocols="pg18").data
    assert [each["name"] for each in data["unknowns"]] == ["flush_includes_delay"]
