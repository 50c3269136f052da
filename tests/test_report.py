"""Diagrams, charts and the report, as far as no browser is needed."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

import sim
from sim.notify.protocols.catalog import BUNDLED
from sim.report import safety
from sim.report.scenes import Axis, scenes
from sim.report.style import LOOKS, look

ROOT = Path(__file__).parent.parent
RACE = json.loads((ROOT / "results/truncation-race.json").read_text())
RELISTEN = ROOT / "tests/recordings/relisten_after_unread_signal.yaml"
SWEEP = {
    "protocols": ["pg18", "pg19"],
    "sessions": {
        "idle": {"count": 1, "setup": "LISTEN idle_:client_id"},
        "w.x": {"count": 1, "transactions": 20, "loop": "NOTIFY c"},
    },
    "sweep": {"sessions.idle.count": [0, 2, 4], "cores": [1, 2]},
}


@pytest.fixture(scope="module")
def sweep():
    return sim.run(SWEEP, jobs=1)


def texts(svg):
    return [each.text for each in ElementTree.fromstring(svg).iter() if each.tag.endswith("}text")]


def test_the_diagram_has_every_step_in_order_and_the_fault():
    shown = texts(sim.draw(RACE))
    names = [step["step"] for step in RACE["steps"]]
    assert [each for each in shown if each in names] == names
    assert f"NoTruncatedRead: {RACE['message']}." in shown


def test_the_last_scene_of_the_race_has_the_reader_on_a_deleted_page():
    _, made = scenes(RACE, RACE["steps"])
    (slot,) = made[-1]["slots"]
    (_, pos, _), (reading, _) = slot["marks"][0], slot["reading"][0]
    assert reading < made[-1]["deleted"] <= pos
    appended = next(i for i, step in enumerate(RACE["steps"]) if step["step"] == "AppendPage")
    assert [made[i]["entries"][0][3] for i in (appended, -1)] == ["running", "committed"]


def test_the_axis_folds_pages_where_nothing_happens_and_keeps_the_order():
    positions = [0, 20, 40, 8192 * 2 + 8000, 8192 * 1_000_000]
    axis = Axis(positions, 8192)
    assert axis.cells == [(0, 0), (1, 1), (2, 2), (3, 999_999), (1_000_000, 1_000_000)]
    places = [axis.place(each) for each in positions]
    assert places == sorted(set(places))
    assert axis.name(positions[3]) == "2:8000"


def test_a_trace_with_no_geometry_shows_its_state_as_values():
    name = "</text><script>\x00\ud800"
    steps = [
        {"backend": f"{i}{name}", "step": "Pop", "note": "", "state": {"ring": [i], "idle": "w"}}
        for i in range(9)
    ]
    shown = texts(sim.draw({"protocol": "idle-mask", "steps": steps}).encode())
    assert {"ring=[0], idle=w", "ring=[8]", "(others)"} <= set(shown)
    assert "0</text><script>\\x00\\ud800" in shown
    with pytest.raises(sim.InputError, match="not a trace"):
        sim.draw({"runs": []})


def test_each_protocol_has_its_own_colour_and_is_told_apart_without_it():
    looks = [LOOKS[protocol.name] for protocol in BUNDLED]
    assert len({each.colour for each in looks}) == len(BUNDLED)
    assert len({(each.marker, each.dash) for each in looks}) == len(BUNDLED)
    assert look("mine").colour not in {each.colour for each in looks}


def test_a_sweep_is_drawn_with_its_values_labels_and_a_panel_per_setting(sweep):
    chart = sweep.plot("wakeups", per="transactions")
    assert [axes.get_title() for axes in chart.axes] == ["cores: 1", "cores: 2"]
    axes = chart.axes[1]
    assert (axes.get_xlabel(), axes.get_ylabel()) == (
        "sessions in “idle”",
        "wakeups per transaction",
    )
    for line, name in zip(axes.lines, SWEEP["protocols"], strict=True):
        runs = [r for r in sweep.runs if r["protocol"] == name and r["parameters"]["cores"] == 2]
        assert list(line.get_xdata()) == [0, 2, 4]
        assert list(line.get_ydata()) == [run["totals"]["wakeups"] / 20 for run in runs]
        assert line.get_color() == LOOKS[name].colour
    assert len(sweep.plot("sessions.w.x.transactions_per_s", x="cores").axes) == 3
    assert "(pages)" in sweep.plot("series.queue_pages").axes[0].get_ylabel()
    assert chart._repr_png_().startswith(b"\x89PNG")


def test_swept_rates_lie_on_a_numeric_axis_unless_their_units_differ():
    def axes(*rates):
        writers = {"loop": "NOTIFY c", "rate": "1/s", "transactions": 2}
        scenario = {"sessions": {"w": writers}, "sweep": {"sessions.w.rate": list(rates)}}
        return sim.run(scenario, protocols=["pg18"], jobs=1).plot("transactions_per_s").axes[0]

    same, mixed = axes("50/s", "10/s"), axes("50/s", "10/min")
    assert (list(same.lines[0].get_xdata()), same.get_xlabel()[-7:]) == ([10, 50], "(per s)")
    assert [each.get_text() for each in mixed.get_xticklabels()] == ["50/s", "10/min"]


@pytest.mark.parametrize(
    ("measures", "options", "cause"),
    [
        (["wakups"], {}, "did you mean 'wakeups'"),
        (["wakeups"], {"x": "core"}, "did you mean 'cores'"),
        (["wakeups", "series.queue_pages"], {}, "chart of their own"),
        (["series.queue_pages"], {"per": "wakeups"}, "series"),
    ],
)
def test_plot_refuses_what_it_cannot_draw(sweep, measures, options, cause):
    with pytest.raises(sim.InputError, match=cause):
        sweep.plot(*measures, **options)


def labels(result):
    return [each.get_text() for each in result.plot().axes[0].get_yticklabels()]


def test_marks_follow_the_verdicts_on_record_and_the_run(monkeypatch):
    def row(protocol, situation, verdict):
        return {"protocol": protocol, "situation": situation, "properties": {"NoLost": verdict}}

    # Verdicts that are not the real ones, so that no list of names could pass.
    made_up = [row("pg18", "steady", "holds"), row("pg18", "full", "violated")]
    made_up += [row("pg19", "steady", "violated"), row("direct", "full", "violated")]
    monkeypatch.setattr(safety, "manifest", lambda: made_up)
    changed = replace(sim.protocol("direct"), cleanup_delay=9)
    script = {"script": [{"n": "NOTIFY c"}]}
    protocols = ["pg18", "pg19", "direct", "alt1"]
    assert labels(sim.run(script, protocols=protocols)) == ["pg18", "pg19 †", "direct", "alt1 ‡"]
    assert labels(sim.run(script, protocols=[changed])) == ["direct ‡"]
    assert labels(sim.run(RELISTEN, protocols=["pg18", "direct"])) == ["pg18", "direct †"]


def test_the_bundled_verdicts_mark_a_fault_that_the_run_does_not_show():
    result = sim.run({"script": [{"n": "NOTIFY c"}]}, protocols=["pg18", "direct"])
    assert labels(result) == ["pg18", "direct †"]


def test_report_redraws_the_same_page_and_saving_again_removes_stale_forms(cli, tmp_path):
    assert cli(RELISTEN, "--protocol", "alt1", "--out", tmp_path).status == 1
    page, forms = tmp_path / "report.html", tmp_path / "counterexamples"
    first = page.read_bytes()
    page.unlink()
    assert cli("report", tmp_path / "result.json")[:2] == (0, f"{page}\n")
    assert page.read_bytes() == first
    assert {"alt1-NoStranded.svg", "alt1-NoStranded.txt"} <= {f.name for f in forms.iterdir()}

    shutil.copy(forms / "alt1-NoStranded.svg", forms / "mine.svg")
    assert cli(RELISTEN, "--protocol", "pg18", "--out", tmp_path).status == 0
    assert [each.name for each in forms.iterdir()] == ["mine.svg"]


def test_report_refuses_a_damaged_result_and_keeps_the_old_page(cli, write, tmp_path):
    trace = json.loads(json.dumps(RACE))
    trace["steps"][3]["state"]["head"] = "far"
    check = {"protocol": "direct", "situation": "steady", "counterexamples": {"NoLost": trace}}
    damaged = {"format": 1, "checks": [check | {"properties": {"NoLost": "violated"}}]}
    page = write("old", "report.html")
    for content in ("{", '{"format": 1, "runs": [{}]}', json.dumps(damaged)):
        ran = cli("report", write(content, "result.json"))
        assert (ran.status, page.read_text()) == (2, "old")
        assert "result.json" in ran.err
    assert cli("report", tmp_path / "missing.json").status == 2


def test_a_violated_claim_alone_is_a_violation():
    check = {"properties": {"NoLost": "holds"}, "claims": {"TailCatchesUp": "violated"}}
    assert sim.Result({"checks": [check]}).exit_status == 1
