"""The profiles against published figures, and the fit that makes them."""

import json
from dataclasses import fields, replace
from math import log
from statistics import median

import pytest

from sim.base.errors import InputError
from sim.notify.timed.figures import Figure, compare, figures, simulate, summary
from sim.notify.timed.fit import fit, with_costs
from sim.notify.timed.profile import Profile, load_profile, profile_names
from sim.server.calibrate import probes
from sim.server.calibrate.fitting import fit_profile, predict
from tests.paths import ROOT
from tests.server.servers import bin_dir
from tools.studies import refit


def test_each_machine_of_the_figures_has_a_profile():
    assert {each.machine for each in figures()} == set(profile_names())


def saved_rows():
    return json.loads((ROOT / "results" / "calibration.json").read_text())["figures"]


def test_the_published_errors_of_m3_max_are_the_measured_ones():
    rows = [
        row
        for row in saved_rows()
        if (row["machine"], row["use"]) == ("m3-max", "predict")
        and row["protocol"] in ("pg18", "direct")
    ]
    errors = [abs(row["error"]) for row in rows]
    claim = f"the median error is {median(errors):.0%} and the worst {max(errors):.0%}"
    assert claim in " ".join((ROOT / "README.md").read_text().split())
    for row in rows:
        if row["x"] in (8, 100) or abs(row["error"]) == max(errors):
            figure = Figure(**{each.name: row[each.name] for each in fields(Figure)})
            assert simulate(figure) == pytest.approx(row["simulated"], rel=0.02), figure


@pytest.mark.parametrize("name", profile_names())
def test_a_profile_states_its_measured_error(name):
    profile = load_profile(name)
    assert profile == refit.with_error(profile, saved_rows()), "run `refit --errors`"


@pytest.mark.parametrize("figure", [each for each in figures() if each.parameter == "notifiers"])
def test_wakeups_with_overlapping_notifiers_are_within_a_factor_of_two(figure):
    assert figure.value / 2 <= simulate(figure) <= figure.value * 2


def test_the_comparison_reports_each_row_and_sums_up_only_predictions():
    fitted, predicted = compare(machine="m2-air", jobs=1)
    assert abs(fitted["error"]) < 0.1
    assert predicted["error"] == pytest.approx(predicted["simulated"] / 345_162 - 1, abs=1e-3)
    (line,) = summary([fitted, predicted])
    assert (line["protocol"], line["worst"]) == ("out-of-order", abs(predicted["error"]))


def test_the_fit_sees_only_fit_rows(monkeypatch):
    seen = set()

    def spy(function, tasks):
        seen.update(row.use for row, _ in tasks)
        return [row.value for row, _ in tasks]

    monkeypatch.setattr(refit, "run_tasks", spy)
    for recipe in (refit.m3_max, refit.m2_air, refit.i7_4770, refit.linux_2core):
        recipe()
    assert seen == {"fit"}


def test_the_search_finds_known_factors_and_leaves_an_idle_one():
    def errors(candidates):
        return [[log((a + b) / 3.5), log((10 * a + b) / 30.5)] for a, b, _ in candidates]

    assert fit(errors, 3, rounds=6)[0] == pytest.approx([3, 0.5, 1], rel=0.1)


def test_calibration_recovers_the_costs_of_a_simulated_machine():
    start = Profile(name="made up", cores=2)
    truth = with_costs(start, {"query": 70_000, "wal_flush": 300_000})
    (stage,) = (each for each in probes.stages(2) if ("wal_flush",) in each.knobs)
    stage = replace(stage, probes=stage.probes[:2], knobs=stage.knobs[:2])
    first = probes.stages(2)[0]  # its first probe sets the pace of all CPU costs
    stages = [replace(first, probes=first.probes[:1], knobs=first.knobs[:1]), stage]
    rates = {probe: predict(probe, truth, "pg18", 5000) for each in stages for probe in each.probes}
    costs = fit_profile(start, stages, rates, "pg18").costs
    assert (costs.query, costs.wal_flush) == pytest.approx((70_000, 300_000), rel=0.15)


def test_no_check_of_a_calibration_is_fitted():
    assert not set(probes.checks()) & {each for stage in probes.stages(2) for each in stage.probes}


def test_calibrate_writes_a_profile_that_a_scenario_can_use(cli, write, tmp_path, monkeypatch):
    native = probes.Probe("native", 1, "NOTIFY c;", idle=2, length=60)
    python = probes.Probe("python", 1, "NOTIFY c;", python=True, length=60)
    stage = probes.Stage((native,), (("statement", "client", "context_switch"),))
    monkeypatch.setattr(probes, "stages", lambda cores: [stage])
    monkeypatch.setattr(probes, "checks", lambda: [python])
    out = tmp_path / "mine.yaml"
    ran = cli("calibrate", "--server", bin_dir(), "--rounds", 1, "--out", out, "--json")
    assert ran.status == 0, ran.err
    assert [row["use"] for row in ran.json["rows"]] == ["fit", "predict"]
    assert load_profile(out).error.figures == 1
    assert set(load_profile(out).fitted) == set(stage.knobs[0])
    scenario = write("profile: mine.yaml\nsessions: {w: {transactions: 5, loop: NOTIFY c}}")
    assert cli(scenario, "--jobs", 1, "--json").json["runs"][0]["profile"]["name"] == "mine"


def test_calibrate_refuses_bad_paths_before_it_starts(cli, write, tmp_path):
    assert cli("calibrate", "--server", tmp_path).status == 2
    ran = cli("calibrate", "--server", tmp_path, "--out", write("") / "below-a-file.yaml")
    assert (ran.status, "--out" in ran.err) == (2, True)


def test_a_profile_survives_its_file(write):
    profile = load_profile("m3-max")
    again = load_profile(write(profile.text(), "m3-max.yaml"))
    assert again == profile
    assert 0 < again.costs.byte < 1


@pytest.mark.parametrize(
    ("text", "line"),
    [("", 1), ("cores: 2\nfitted:\n  signal: fast", 3), ("cores: 2\nslow_cores: 2", 2)],
)
def test_a_bad_profile_is_refused_at_its_line(write, text, line):
    with pytest.raises(InputError) as error:
        load_profile(path := write(text))
    assert (error.value.file, error.value.line) == (str(path), line)
