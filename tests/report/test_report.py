"""Diagrams, charts and the report, as far as no browser is needed."""

import json
import re
import shlex
import shutil
from dataclasses import replace
from itertools import product
from xml.etree import ElementTree

import pytest

import sim
from sim.core import manifest
from sim.notify.mechanism import NOTIFY
from sim.notify.protocols.catalog import BUNDLED
from sim.report.queue import Axis
from sim.report.story import Story
from sim.report.style import LOOKS, look
from tests.paths import ROOT
from tests.report.helpers import html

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
    queue = Story(RACE).queue
    assert queue.facts(-1) == "tail 1, head 2, deleted before page 1"
    assert queue.facts(-1, "l1") == "pos 1, reading at 0 up to 2, and now unregisters"
    appended = next(i for i, step in enumerate(RACE["steps"]) if step["step"] == "AppendPage")
    fates = [[each[3] for each in queue.stretches(i)] for i in (appended, appended + 1, -1)]
    assert fates == [["running"], ["committed"], ["committed", "deleted"]]


def test_a_trace_whose_frames_list_no_entries_claims_no_commit():
    trace = json.loads(json.dumps(RACE))
    for step in trace["steps"]:
        del step["state"]["entries"]
    assert {"written", "committed"} & set(texts(sim.draw(trace))) == {"written"}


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


def test_lines_that_hide_each_other_are_named(sweep):
    def footnote(measure):
        return " ".join(sweep.plot(measure).get_supxlabel().split())

    assert "These lines coincide: pg18, pg19." in footnote("transactions")
    assert "coincide" not in footnote("wakeups")


def test_a_share_is_drawn_in_percent(sweep):
    axes = sweep.plot("utilization.cpu").axes[0]
    assert "(% of the time)" in axes.get_ylabel()
    assert axes.lines[0].get_ydata()[0] == 100 * sweep.runs[0]["utilization"]["cpu"]


def test_a_sweep_explains_every_point_and_one_command_repeats_it(cli, write):
    path = write(json.dumps(SWEEP | {"sweep": {"sessions.idle.count": [0, 9], "seed": [4, 5]}}))
    result = sim.run(path, jobs=1)
    said = " ".join(str(result).split())
    assert "Over the whole sweep, transactions per second:" in said
    for count, seed in product((0, 9), (4, 5)):
        assert re.search(f"(At|;) sessions.idle.count = {count}, seed = {seed}[:;]", said)
    command = shlex.split(result._invocation.command(*result.runs))
    assert cli(*command[3:], "--json", "--jobs", 1).json["runs"] == result.runs


def test_predictions_are_rounded_and_say_what_they_rest_on(sweep):
    run = json.loads(json.dumps(sweep.runs[0]))
    run["totals"]["transactions_per_s"] = 3668.4
    run["intervals"] = {"transactions_per_s": {"low": 3667, "high": 3669}}
    run["assumed"] = [f"SELECT\n  f{n}()" for n in range(5)]
    run |= {
        "sensitivity": {"sentence": "Flushes matter.", "halved": 7000.0},
        "cautions": ["It is short."],
    }
    result = sim.Result({"runs": [run]})
    for said in (" ".join(str(result).split()), html(result.data).replace("±", "+-")):
        assert "3,670 +-1%" in said
        assert "Assumed to notify nothing: SELECT f0(); SELECT f1(); SELECT f2() and 2 more" in said
        assert all(
            each in said for each in ("Flushes matter.", "It is short.", "Intervals are 95%")
        )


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
    monkeypatch.setattr(manifest, "known", lambda _: made_up)
    changed = replace(sim.protocol("direct"), cleanup_delay=9)
    script = {"script": [{"n": "NOTIFY c"}]}
    protocols = ["pg18", "pg19", "direct", "alt1"]
    result = sim.run(script, protocols=protocols)
    assert labels(result) == ["pg18", "pg19 †", "direct", "alt1 ‡"]
    verdicts = [line.split("clean  ")[1] for line in str(result).splitlines() if "clean  " in line]
    assert verdicts == ["has faults", "unsafe", "as pg18", "not checked"]
    assert labels(sim.run(script, protocols=[changed])) == ["direct+changed ‡"]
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


def made_up(situation="steady", failing=(), verdict="holds", **more):
    verdicts = {name: "violated" if name in failing else verdict for name in NOTIFY.properties}
    traces = {name: RACE | {"property": name} for name in failing}
    facts = {"properties": verdicts, "counterexamples": traces, "bounds": {"entries": 3}}
    return {"protocol": "pg19", "situation": situation, "states": 1_234_567} | facts | more


def forms(*checks):
    """The result, and its text, page, CSV and chart."""
    result = sim.Result({"format": 1, "checks": list(checks)})
    chart = " ".join(each.get_text() for each in result.plot().axes[0].texts)
    return result, [str(result), html(result.data), result.to_csv(), chart]


def test_what_could_not_fail_reads_not_tested_everywhere_but_in_json():
    result, said = forms(made_up(untested=["QueueRecovers"]))
    assert all("not tested" in each for each in said)
    assert not re.search(r"QueueRecovers +holds", said[0])
    assert result.checks[0]["properties"]["QueueRecovers"] == "holds"
    assert not any("not tested" in each for each in forms(made_up())[1])


@pytest.mark.parametrize("others", [[], [made_up("full")]])
def test_a_check_that_ran_out_of_time_never_says_that_it_found_nothing(others):
    result, said = forms(made_up(verdict="inconclusive", no_verdict="time limit"), *others)
    assert result.exit_status == 3
    assert said[0].split("\n\n")[-1].startswith("No verdict in 1 of")
    assert not any("No violation" in each for each in said)


def test_against_a_baseline_only_what_changed_is_shown_and_counts():
    def beside(theirs):
        return {"protocol": "pg18", "properties": made_up(failing=theirs)["properties"]}

    same = made_up("full", ["QueueRecovers"], regressions=[], baseline=beside(["QueueRecovers"]))
    worse = made_up(failing=["NoLost"], regressions=["NoLost"], baseline=beside(["NoTailPin"]))
    result, (text, page, *_) = forms(same, worse)
    assert (result.exit_status, forms(same)[0].exit_status) == (1, 0)
    assert re.search(r"full .* no regression\nsteady .* BREAKS NoLost; fixes NoTailPin", text)
    assert text.count("One entry per page") == 1
    # The page also has the shared fault's, second, for its cross to link to.
    assert re.findall(r'class="case".*?<b>.*?: (\w+)</b>', page) == ["NoLost", "QueueRecovers"]
    assert "No regression against pg18 found" in forms(same)[1][0]


def test_a_plugins_check_says_how_it_was_made():
    own = {"statements": {"Mine": "My Assert."}, "overrides": ["Lagging"], "engine": "machine"}
    check = made_up(**own)
    check["properties"]["Mine"] = "holds"
    for said in forms(check)[1][:2]:
        assert all(each in said for each in ("My Assert.", "replaces Lagging", "step machine"))


def test_many_situations_fit_80_columns_with_their_bounds():
    failing = list(NOTIFY.properties)
    checks = [made_up(f"situation-{n}", failing[:n], untested=failing[-1:]) for n in range(15)]
    text = str(sim.Result({"checks": checks}))
    assert max(map(len, text.splitlines())) <= 80
    assert all(f"situation-{n}: Bounds: entries 3." in text for n in range(15))
    assert "holds; not tested: QueueRecovers" in text


def test_a_liveness_counterexample_is_saved_too(tmp_path):
    claim = {
        "claims": {"TailCatchesUp": "violated"},
        "claim_counterexamples": {"TailCatchesUp": RACE},
    }
    sim.Result({"format": 1, "checks": [made_up(**claim)]}).save(tmp_path)
    assert json.loads((tmp_path / "traces/pg19-steady-TailCatchesUp.json").read_text()) == RACE


def test_a_failure_to_draw_leaves_the_result_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(sim.Result, "to_html", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        sim.Result({"format": 1, "checks": [made_up()]}).save(tmp_path)
    assert sim.load_result(tmp_path).checks == [made_up()]
